"""Writes the runs of a bulk load on several threads, while the caller goes on producing pairs."""

import collections
import itertools
import threading
from collections.abc import Callable, Sequence

from ..storage.files import Directory
from ..storage.limits import LIMITS
from ..storage.manifest import RunInfo
from ..storage.output import Output, open_stream
from ..storage.positions import key_in_run
from ..storage.version import View
from .task import Task

THREADS = 2  # Each needs about 120 MB at full size.
RANGE_BYTES = 256 << 20  # A final merge works in ranges of at most about this size, so that an interrupt is prompt.
SAMPLES_PER_RANGE = 4


class Crew:
    """`runs` gets the results in the order of the tasks, and `output` their files. Leaving it waits for all."""

    def __init__(self, directory: Directory, output: Output) -> None:
        self._directory, self._output = directory, output
        self._tasks: collections.deque[tuple[Task[RunInfo], Output]] = collections.deque()
        self._idle: list[Output] = []
        self.runs: list[RunInfo] = []

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *error: object) -> None:
        for task, output in self._tasks:
            task.join()
            output.discard()

    def start(self, work: Callable[[Output], RunInfo], size: int) -> None:
        """Returns with at most THREADS tasks unfinished. `size` is about the bytes that this one writes.

        Waits for the task's first steps, each of which would otherwise wait for the caller to let the GIL go.
        """
        if len(self._tasks) == THREADS:
            self._collect()
        output = self._idle.pop() if self._idle else Output(self._directory)
        is_under_way = threading.Event()
        output.on_building = is_under_way.set

        def run() -> RunInfo:
            try:
                return work(output)
            finally:
                is_under_way.set()

        self._tasks.append((Task(run, size), output))
        is_under_way.wait()

    def _collect(self) -> None:
        task, output = self._tasks[0]
        self.runs.append(task.result())
        self._output.absorb(output)
        self._idle.append(self._tasks.popleft()[1])

    def finish(self) -> list[RunInfo]:
        while self._tasks:
            self._collect()
        runs, self.runs = self.runs, []
        return runs

    def merge(self, view: View, chunks: Sequence[RunInfo], *, with_filter: bool) -> RunInfo:
        """One run from the view's runs, which `chunks` describes."""
        size = sum(piece.share_of(piece.file_size) for chunk in chunks for piece in chunk)
        parts = THREADS * (size // (THREADS * RANGE_BYTES) + 1)
        cuts = _quantiles(view, chunks, parts)
        for start, stop in zip([b"", *cuts], [*cuts, None], strict=True):

            def work(output: Output, start: bytes = start, stop: bytes | None = stop) -> RunInfo:
                cursor = open_stream(view, len(chunks), start, stop or b"", stop is not None)
                return tuple(output.write(view, cursor, LIMITS.segment_bytes(size), with_filter=with_filter))

            self.start(work, size // parts)
        return tuple(itertools.chain.from_iterable(self.finish()))


def _quantiles(view: View, chunks: Sequence[RunInfo], parts: int) -> list[bytes]:
    counts = [sum(piece.records for piece in chunk) for chunk in chunks]
    step = max(sum(counts) // (SAMPLES_PER_RANGE * parts * len(chunks)), 1)
    sample = sorted(
        key_in_run(run, index)
        for run, count in zip(view.runs, counts, strict=True)
        for index in range(min(step, count) // 2, count, step)
    )
    return [sample[len(sample) * part // parts] for part in range(1, parts)]
