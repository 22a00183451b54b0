"""Writes the runs of a bulk load on several threads, while the caller goes on producing pairs."""

import collections
import contextlib
import functools
import itertools
import queue
from collections.abc import Callable, Sequence

from ..storage.files import Directory
from ..storage.limits import LIMITS
from ..storage.manifest import RunInfo
from ..storage.output import Output, open_stream
from ..storage.positions import key_in_run
from ..storage.version import View
from .task import Task

THREADS = 2  # Each needs up to 50 MB, beside its chunk.
RANGE_BYTES = 256 << 20  # A final merge works in ranges of at most about this size, so that an interrupt is prompt.
SAMPLES_PER_RANGE = 4

Work = Callable[[Output], RunInfo]


class Crew:
    """`output` gets the files that it writes. Leaving it waits for its threads, which end when no job is waiting."""

    def __init__(self, directory: Directory, output: Output) -> None:
        self._output, self._outputs = output, [Output(directory) for _ in range(THREADS)]
        self._idle = list(self._outputs)
        self._tasks: list[Task[None]] = []
        self._waiting: collections.deque[tuple[int, Work]] = collections.deque()
        # The number of a job that is under way, or the output of a thread that is ending
        self._news: queue.SimpleQueue[int | Output] = queue.SimpleQueue()
        self._is_left = False
        self._errors: list[BaseException] = []
        self.runs: list[RunInfo] = []  # For each job in turn; empty until it is done

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *error: object) -> None:
        self._is_left = True
        self._waiting.clear()
        self._wait_for_threads()
        self._errors.clear()  # Their tracebacks refer to this.
        for output in self._outputs:
            output.discard()

    def _wait_for_threads(self) -> None:
        for task in self._tasks:
            task.join()
        while not self._news.empty():
            self._news.get()
        self._idle = list(self._outputs)

    def start(self, work: Work, size: int) -> None:
        """`size` is about the bytes that the job writes.

        Returns once the job calls its output's `on_under_way`, or is done. Until a job builds a segment, it takes
        several steps that each would wait for the caller to let the GIL go.
        """
        number = len(self.runs)
        self.runs.append(())
        self._waiting.append((number, work))
        while True:
            if self._waiting and self._idle:
                self._tasks = [task for task in self._tasks if not task.is_done]
                self._tasks.append(Task(functools.partial(self._serve, self._idle.pop()), size))
            if (news := self._news.get()) == number:
                return self._check()
            if isinstance(news, Output):
                self._idle.append(news)

    def _serve(self, output: Output) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._do(output, *self._waiting.popleft())
        if self._is_left:  # An interrupt may have kept the caller from waiting for this thread.
            output.discard()
        self._news.put(output)

    def _do(self, output: Output, number: int, work: Work) -> None:
        output.on_under_way = functools.partial(self._news.put, number)
        try:
            self.runs[number] = work(output)
        except BaseException as error:
            self._errors.append(error)
        self._news.put(number)

    def _check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def finish(self) -> list[RunInfo]:
        self._wait_for_threads()
        self._check()
        for output in self._outputs:
            self._output.absorb(output)
        runs, self.runs = self.runs, []
        return runs

    def give_back_memory(self) -> None:
        """After `finish`."""
        for output in self._outputs:
            output.give_back_workspace()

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
