"""Bulk loading: pairs fill a chunk, each full chunk becomes a sorted run, and the runs are merged into one."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from ..index.delta import Delta
from ..native.memory import give_back
from ..retrain.crew import Crew
from ..retrain.draft import Draft
from ..storage.limits import LIMITS
from ..storage.log import FRAME_ALIGNMENT, FRAME_HEADER
from ..storage.manifest import RunInfo
from ..storage.output import Output
from ..storage.version import Version
from .binding import Handle
from .catalog import new_binding
from .chunks import Chunk
from .grouping import in_groups
from .puts import put_pairs

NEARLY_SORTED = 3  # So few runs are merged in the usual way, which keeps the segments that need no change.
RECENT_RUNS = 4  # At least two of these are finished.
CHUNK_GROWTH = 2  # Chunks grow faster than segments do, because the final size is yet to come.
CHUNK_SLACK = 8  # Changes are larger than records, and a segment should not fall just short of its size.


def load_pairs(handle: Handle, pairs: Iterable[Any]) -> None:
    """To the handle of a load."""
    if type(pairs) is list and len(pairs) > LIMITS.max_logged_load:
        cast(Loader, handle._session).add_list(handle, pairs)
    else:
        put_pairs(handle, pairs)


def _joined(runs: list[RunInfo]) -> list[RunInfo]:
    """Newest first, with each run that continues the one before it made part of that."""
    joined: list[RunInfo] = []
    for run in filter(None, runs):
        if joined and joined[-1][-1].last_key < run[0].first_key:
            joined[-1] += run
        else:
            joined.append(run)
    return joined[::-1]


class Loader:
    """Takes the place of the session for one handle, whose writes then stay apart from the transaction's."""

    def __init__(self, target: Handle, draft: Draft, spill: Callable[[], None], *, replace: bool) -> None:
        """`spill` flushes all that lies beneath the load into the draft's runs."""
        self._target, self._draft, self._spill, self._replace = target, draft, spill, replace
        self._store, self._table = target._session.store, target._binding.table
        self._crew = Crew(self._store.directory, draft.output)
        self._spare_chunks: list[Chunk] = []
        self._loaded_bytes = 0
        self._is_sorted = True  # As far as the finished chunks show
        self._binding = new_binding(self._store, self._table, target._binding.codec)
        self._binding.holder = target._binding.holder
        self._chunk = Chunk()

    def new_handle(self) -> Handle:
        """What the pairs are written to."""
        handle = object.__new__(type(self._target))
        handle._binding, handle._session, handle._name = self._binding, self, self._target._name  # type: ignore[assignment]
        return handle

    def run(self, produce: Callable[[Handle], None], *, may_log: bool = True) -> Delta | None:
        """Adds what `produce` writes to the draft; or, if that is so little that the log is faster, returns it."""
        with self._crew:
            produce(self.new_handle())
            self._target._session.check_open()
            is_few = not self._chunk.listed and self._chunk.count <= LIMITS.max_logged_load
            if may_log and is_few and not (self._crew.runs or self._replace):
                return self._chunk.delta or self._open_delta(0)
            self._hand_over(is_last=True)
            chunks = _joined(self._crew.finish())
            while self._spare_chunks:
                give_back(self._spare_chunks.pop().memory.obj)
            if len(chunks) > NEARLY_SORTED:
                chunks = _joined([self._merged(chunks)])
            self._crew.give_back_memory()
        self._draft.add_chunks(self._table, chunks, replace=self._replace)
        return None

    def make_room(self, handle: Handle, size: int) -> None:
        self._next_chunk()
        self._binding.batch = self._open_delta(size)

    def add_list(self, handle: Handle, pairs: list[Any]) -> None:
        """Without copying the values, if it can."""
        self._next_chunk()
        if (groups := in_groups(handle, pairs, self._chunk)) is None:
            return put_pairs(handle, pairs)
        passed = 0
        for group in groups:
            start = 0
            while start < len(group):
                self._next_chunk()
                self._chunk.refer_to(handle, group, start, passed)
                start += self._chunk.count
            passed += len(group)

    def _open_delta(self, first_change: int) -> Delta:
        wanted = min(LIMITS.segment_bytes(CHUNK_GROWTH * self._loaded_bytes), LIMITS.batch_bytes)
        size = max(wanted + wanted // CHUNK_SLACK, FRAME_HEADER + first_change + FRAME_ALIGNMENT)
        return self._chunk.open_delta(size, self._draft.manifest.store_id)

    def _next_chunk(self) -> None:
        """Leaves an empty one."""
        self._target._session.check_open()
        self._binding.batch = None  # type: ignore[assignment]
        if self._chunk.count:
            self._hand_over(is_last=False)
            self._chunk = self._spare_chunks.pop() if self._spare_chunks else Chunk()
            self._chunk.clear()

    def _hand_over(self, *, is_last: bool) -> None:
        if not self._crew.runs:
            self._spill()
        chunk, version, is_temporary = self._chunk, self._draft.version, not self._is_sorted
        view = version.view_of(self._table, (), () if self._replace else version.runs[self._table])
        spare_chunks = self._spare_chunks

        def write(output: Output) -> RunInfo:
            run = chunk.write(view, output, is_temporary=is_temporary)
            spare_chunks.append(chunk)
            return run

        self._loaded_bytes += chunk.size
        self._crew.start(write, 0 if is_last else chunk.size)
        self._is_sorted = self._is_sorted and len(_joined(self._crew.runs[-RECENT_RUNS:])) <= 1

    def _merged(self, chunks: list[RunInfo]) -> RunInfo:
        described, files = self._draft.manifest, self._store.files
        table = described.tables[self._table]
        described = described.with_table(self._table, table._replace(runs=tuple(chunks)))
        view = Version(files, described.with_value_files(self._draft.output.value_files), ()).view(self._table)
        assert view is not None
        return self._crew.merge(view, chunks, with_filter=bool(table.runs) and not self._replace)
