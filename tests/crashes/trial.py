"""Runs steps on a recorded store while tracking what it owes its caller, and holds crash images to that."""

import collections
import contextlib
import itertools
import random
import shutil
import threading

import ogive

from . import workloads
from .disk import Disk, Recording, read_image, write_image
from .faults import Death
from .model import EMPTY, state_after, state_of, stored

STORE = "new/parents/store"
REFUSED = "no store, and no room for a new one"


class Trial:
    def __init__(self, root, state, *, sync):
        self.root, self.path, self._sync = root, root / STORE, sync
        self.fault = None  # Called before each operation, with it and the recording
        self.recording = Recording(root)
        self._one_at_a_time = threading.RLock()  # Of the threads of a load
        self.db = None
        self.state = state  # After the last step that returned
        self.attempted = state  # After the last step that began
        self.allowed = (state,)  # From the last durable state on

    def listen(self, operation):
        with self._one_at_a_time:
            if operation.kind != "open":
                self.recording.look(self.allowed)
            answer = self.fault and self.fault(operation, self.recording)
            if operation.kind == "sync":
                self.recording.sync(operation.target)
            return answer

    def open(self):
        if self.db is None or self.db.closed:
            self.db = ogive.open(self.path, sync=self._sync)
        return self.db

    def perform(self, step):
        self.attempted = state_after(step, self.state)
        is_commit = self.attempted != self.state
        self.allowed += (self.attempted,) * is_commit
        step(self.open())
        self.state = self.attempted
        if (is_commit and self._sync) or step in (workloads.sync, workloads.close):
            self.allowed = (self.state,)
        self.recording.look(self.allowed)

    def settle(self, possible):
        """Learns what became of a step that failed, which is known once a writer has had its turn."""
        with self.open().transaction():
            self.state = state_of(self.db)
        assert self.state in possible

    def die_and_go_on(self, steps, number, *, has_survivor):
        """A survivor had the store open all along. False if the steps took too few operations."""
        survivor = ogive.open(self.path, sync=self._sync) if has_survivor and self.path.exists() else None
        death = self.fault = Death(number, self.path / "signals")
        try:
            for step in steps:
                if not death.has_struck:
                    self.perform(step)
        except OSError:
            assert death.has_struck
        if death.has_struck and self.db is not None:
            with contextlib.suppress(OSError):
                self.db.close()
        death.lift()
        if death.has_struck:
            self.db = survivor
            assert state_of(self.open()) in (self.state, self.attempted)
            self.settle((self.state, self.attempted))
            self.perform(workloads.put(20))
            self.perform(workloads.sync)
        return death.has_struck


class Laboratory:
    def __init__(self, folder, seam):
        self._folder, self._seam, self._numbers = folder, seam, itertools.count()
        self._recovered = {}
        self.counts = collections.Counter()  # For the summary of a run
        self.random = random.Random(0)

    @contextlib.contextmanager
    def _tree(self, image):
        root = self._folder / str(next(self._numbers))
        write_image(root, image)
        yield root
        shutil.rmtree(root)

    def prepare(self, steps):
        """The image and the state that the steps leave."""
        with self.trial({"": None}, EMPTY, sync=False) as trial:
            for step in steps:
                trial.perform(step)
            if steps:
                trial.db.close()
            return read_image(trial.root), trial.state

    @contextlib.contextmanager
    def trial(self, image, state, *, sync):
        with self._tree(image) as root:
            trial = Trial(root, state, sync=sync)
            self._seam.listener = trial.listen
            try:
                yield trial
            finally:
                self._seam.listener = None
                trial.recording.close()
                if trial.db is not None:
                    trial.db.close()

    def record(self, image, state, steps, *, sync):
        with self.trial(image, state, sync=sync) as trial:
            for step in steps:
                trial.perform(step)
        return trial.recording

    def record_copy(self, copy, steps):
        """Records `copy(source, target)`. Until it returns the target may be no store, but never a part of one."""
        image, state = self.prepare(steps)
        with self._tree(image) as source, self.trial({"": None}, EMPTY, sync=True) as trial:
            trial.allowed += (REFUSED, state)
            copy(source / STORE, trial.path)
            trial.recording.look((state,))
        return trial.recording

    def record_deaths(self, workload, *, sync, stride=1):
        """For each operation, the recording of a writer who is killed there and of the one who takes over."""
        start = self.prepare(workload.before)
        for number in itertools.count(self.random.randrange(stride), stride):
            with self.trial(*start, sync=sync) as trial:
                has_died = trial.die_and_go_on(workload.steps, number, has_survivor=self.random.random() < 0.5)
            if not has_died:
                return
            self.counts["deaths"] += 1
            yield trial.recording

    def recover(self, image):
        """The state that a reader finds in the image. A writer must find the same, and be able to go on."""
        identity = hash(tuple(image.items()))
        if identity not in self._recovered:
            with self._tree(image) as root:
                self._recovered[identity] = _recover(root / STORE)
            self.counts["crash states"] += 1
        return self._recovered[identity]

    def cut(self, recording, fates, *, share=1.0):
        """Cuts the power at this share of the moments, and always at the last."""
        disk = Disk(recording)
        for allowed in disk.moments():
            if self.random.random() < share:
                self._check(disk, allowed, fates)
        self._check(disk, allowed, fates)

    def _check(self, disk, allowed, fates):
        for fate in fates:
            is_allowed = self.recover(disk.image(fate, self.random)) in allowed
            assert is_allowed, f"{fate} lost a durable commit, or left what no prefix of the commits gives"


def _recover(path):
    try:
        state = stored(path)
    except FileNotFoundError:
        state = EMPTY
    except ogive.Error:
        if (path / "manifest").exists():
            raise
        return REFUSED
    with ogive.open(path) as writer:
        writer[b"after"] = b"the cut"
        assert state_of(writer) == state | {None: state[None] | {b"after": b"the cut"}}
    return state
