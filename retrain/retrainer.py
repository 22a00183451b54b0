"""Decides when flushes and merges run, and on which thread; paces writers that outrun them."""

import contextlib
import queue
import threading
from collections.abc import Callable

from ..storage.errors import ClosedError
from ..storage.shared_state import WRITEBACK_STEP, Hold
from ..storage.signals import RETRAIN_BYTE, RETRAIN_WANTED_BYTE, ByteLocks
from ..storage.store import Store
from ..storage.version import Version
from ..storage.waiting import Deadline
from .pacing import MAX_BACKLOG, PACING_BYTES, Pacer, backlog_of
from .recovery import become_writer
from .settling import Credit, bytes_to_settle
from .shift import Shift, Workspaces, has_work

POLL_SECONDS = 0.25


class Retrainer:
    """Its thread exists only while there is work, or a store that is yet to settle."""

    runs_in_background = True  # Tests switch this off to make file operations repeatable.

    def __init__(self, store: Store, timeout: float | None) -> None:
        self._store, self._timeout = store, timeout
        self._is_stopping = False
        self._error: BaseException | None = None
        self._pacer, self._paced = Pacer(), 0
        self._has_swept = False
        self.forget_thread()

    def forget_thread(self) -> None:
        """For a forked child too, where the thread is gone."""
        self._thread: threading.Thread | None = None
        self._is_working = False
        self._mutex = threading.RLock()
        # Unlike an Event, this has no Python code in which an interrupt could leave a lock held.
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()

    # Writers

    def begin_write(self, hold: Hold) -> None:
        """Paces the writer, and then gives it the lock."""
        store = self._store
        if store.appended >= store.pause_at:
            self._pace()
        become_writer(store, hold, self._timeout)

    def _pace(self) -> None:
        store = self._store
        store.check_writable()
        store.check_not_nested()
        self.raise_pending_error()
        written, self._paced = store.appended - self._paced, store.appended
        if not store.is_durable and (tail := store.tail) is not None:
            tail.start_writeback()
        version = store.current()
        backlog = backlog_of(version)
        is_behind = backlog > 0 or self._is_working
        if backlog >= MAX_BACKLOG:
            self._work_until(lambda version: backlog_of(version) < MAX_BACKLOG)
        elif is_behind:
            self._pacer.delay(version, written)
        store.pause_at = store.appended + (PACING_BYTES if is_behind else WRITEBACK_STEP)
        if not self._has_thread or (backlog > 0 and not self._is_working):
            self.wake()

    def make_room(self, used: int, changes: int) -> None:
        """Prepares the log for one frame. The caller is the writer."""
        tail = self._store.tail
        self._store.make_room(used, changes)
        if self._store.tail is not tail:
            self._store.tail.is_checked = True
            self.manifest_changed()

    def manifest_changed(self) -> None:
        self._store.pause_at = 0
        self.wake()

    def raise_pending_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            error.add_note("Raised while retraining in the background. Nothing was lost, and this call did nothing.")
            raise error

    # Work on the caller's thread

    def wait(self) -> None:
        self._check_caller()
        self._work_until(lambda version: False)
        self.raise_pending_error()

    def compact(self) -> None:
        self._check_caller()
        shift = Shift(self._store, Workspaces(), self._timeout, self._check)
        with ByteLocks(self._store.directory) as locks, shift:
            self._wait_for_turn(locks, self._timeout, lambda: True, is_urgent=True)
            shift.freeze_live_log()
            shift.flush_frozen_logs()
            # Which value files are sparse shows only once the first pass has dropped the references that were hidden.
            for _ in range(2 if self._store.version.manifest.value_files else 1):
                shift.merge_everything(thorough=True)
                while shift.is_merging_everything:
                    shift.advance()
            shift.finish()
            shift.sweep()

    def _check_caller(self) -> None:
        self._store.check_writable()
        self._store.check_not_nested()
        self.raise_pending_error()

    def _check(self) -> None:
        if self._is_stopping:
            raise ClosedError(f"the database {self._store.path} is closed")

    def _wait_for_turn(
        self, locks: ByteLocks, timeout: float | None, is_needed: Callable[[], bool], *, is_urgent: bool = False
    ) -> bool:
        """Takes the retrain lock, unless the need passes first. Others make way for an urgent caller."""
        deadline = Deadline(timeout, self._store.path)
        while is_needed():
            may_try = locks.try_lock(RETRAIN_WANTED_BYTE) if is_urgent else not _is_wanted(locks)
            if may_try and locks.try_lock(RETRAIN_BYTE):
                return True
            self._check()
            deadline.pause()
        return False

    def _work_until(self, is_enough: Callable[[Version], bool], workspaces: Workspaces | None = None) -> None:
        """Returns once that holds or no work is due, whoever did the work. Only the thread passes workspaces."""

        def is_needed() -> bool:
            version = self._store.current()
            return not is_enough(version) and has_work(version.manifest)

        timeout = self._timeout if workspaces is None else None
        while is_needed():
            with ByteLocks(self._store.directory) as locks:
                if self._wait_for_turn(locks, timeout, is_needed):
                    shift = Shift(self._store, workspaces or Workspaces(), timeout, self._check)
                    self._run_shift(shift, locks, is_enough)

    def _run_shift(self, shift: Shift, locks: ByteLocks, is_enough: Callable[[Version], bool]) -> None:
        if not self._has_swept:
            shift.sweep()
            self._has_swept = True
        with shift:
            while not _is_wanted(locks) and not is_enough(self._store.version) and shift.advance():
                pass

    # The thread

    @property
    def _has_thread(self) -> bool:
        """An interrupt can leave one that was made but never started."""
        return (thread := self._thread) is not None and thread.is_alive()

    def wake(self) -> None:
        version = self._store.version
        if not (self.runs_in_background and (bytes_to_settle(version) or has_work(version.manifest))):
            return
        with self._mutex:
            self._wake_ups.put(None)
            if not self._has_thread and not self._is_stopping and self._error is None:
                self._thread = threading.Thread(target=self._run, name="ogive-retrainer", daemon=True)
                # No thread can start while the interpreter exits. Writers then do the work, once it piles up.
                with contextlib.suppress(RuntimeError):
                    self._thread.start()

    def _run(self) -> None:
        try:
            self._work_and_settle()
        except BaseException as error:
            if not self._is_stopping:
                self._error, self._store.pause_at = error, 0
            with self._mutex:
                self._thread = None
        finally:
            self._is_working = False

    def _work_and_settle(self) -> None:
        store, workspaces, credit = self._store, None, Credit(self._store)
        while True:
            while not self._wake_ups.empty():
                self._wake_ups.get()
            self._check()
            if has_work(store.current().manifest):
                self._is_working, workspaces = True, workspaces or Workspaces()
                self._work_until(lambda version: False, workspaces)
            self._is_working = False
            cost = bytes_to_settle(store.current())
            with self._mutex:
                if cost == 0 and self._wake_ups.empty():
                    self._thread = None
                    return
            with contextlib.suppress(queue.Empty):
                self._wake_ups.get(timeout=POLL_SECONDS)
                continue
            workspaces = None
            if credit.earned_bytes() >= cost:
                self._settle()
                credit = Credit(store)

    def _settle(self) -> None:
        with ByteLocks(self._store.directory) as locks:
            if self._wait_for_turn(locks, None, lambda: bytes_to_settle(self._store.current()) > 0):
                shift = Shift(self._store, Workspaces(), None, self._check)
                shift.freeze_live_log()
                shift.flush_frozen_logs()
                shift.merge_everything(thorough=False)
                self._run_shift(shift, locks, lambda version: False)

    def stop(self, *, wait: bool) -> None:
        """The thread gives up after the segment that it is writing."""
        with self._mutex:
            self._is_stopping, thread = True, self._thread
            self._wake_ups.put(None)
        if wait and thread is not None and thread.is_alive() and thread is not threading.current_thread():
            thread.join()


def _is_wanted(locks: ByteLocks) -> bool:
    return locks.is_held_elsewhere(RETRAIN_WANTED_BYTE)
