"""What one manifest makes of a store's files: for each table, a stack of deltas and runs to read through."""

import itertools
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

from ..index.delta import Delta, Shelf
from ..index.ends import ENDS_BYTES
from ..index.keys import Item
from ..index.signposts import Signposts, set_up_signposts, words_needed
from ..native.kernels import entry_with_gil
from ..native.layout import U8, Array, Bytes, Inline, Out, Pointer, Shared, record, size_of
from .files import Directory, file_name
from .log import Log
from .manifest import Manifest, PieceInfo, RunInfo
from .misses import Misses
from .page_cache import fits_in_memory
from .segment import SUFFIX, Segment
from .value_files import ValueFile, ValueFiles

NO_LIMIT = (1 << 63) - 1


@record
class Piece(Shared):
    segment: Segment
    is_whole: bool
    start: int
    stop: int
    first_key: Bytes
    last_key: Bytes


@record
class Run(Shared):
    pieces: Array[Pointer[Piece]]
    signposts: Inline[Signposts]
    starts: Array[int]  # The records before each piece, and then in all
    weights: Array[int]  # Likewise their weight
    first_items: Out[Item]
    signpost_words: Out[int]
    has_just_missed: bool  # Misses tend to come in a row, and hits too. Each has its own fastest path.

    def __init__(self, pieces: list[Piece], info: RunInfo) -> None:
        super().__init__(
            pieces=pieces,
            starts=array("q", (itertools.accumulate((piece.records for piece in info), initial=0))),
            weights=array("q", (itertools.accumulate((piece.weight for piece in info), initial=0))),
            first_items=bytearray(len(pieces) * size_of(Item)),
            signpost_words=bytearray(words_needed(len(pieces)) * size_of(int)),
        )
        _put_up_signposts(self)


@entry_with_gil
def _put_up_signposts(run: Run) -> None:
    items = run.first_items
    for index in range(len(items)):
        items[index].key = run.pieces[index].first_key
    set_up_signposts(run.signposts, items, run.pieces[len(items) - 1].last_key, run.signpost_words)


@record
class DeltaLayer(Shared):
    delta: Delta
    shelf: Shelf
    ends: Out[U8]  # Of the table that this layer and those beneath make


@record
class View(Shared):
    """One table's layers, newest first. Only the first delta can still grow; a limit says how much of it counts."""

    table: int
    seed: int
    deltas: Array[Pointer[DeltaLayer]]
    runs: Array[Pointer[Run]]
    value_files: ValueFiles
    misses: Misses


class Files:
    """Opens each immutable file once, for as long as any version uses it."""

    def __init__(self, directory: Directory, misses: Misses) -> None:
        self._directory, self.misses = directory, misses
        self.is_cacheable = False  # Whether the latest version fits in memory
        self._open: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()

    def _cached(self, key: Any, make: Any, *arguments: Any) -> Any:
        found = self._open.get(key)
        if found is None:
            found = self._open[key] = make(*arguments)
        return found

    def run(self, info: RunInfo) -> Run:
        run: Run = self._cached(("run", info), lambda: Run([self._piece(piece) for piece in info], info))
        return run

    def segment(self, info: PieceInfo) -> Segment:
        name, is_all_new = file_name(info.file_id, SUFFIX), info.weight == info.records

        def make() -> Segment:
            # Cutting a piece may change `is_all_new`, at a time when the file has lost its name.
            file = self._cached(("mapping", name, info.file_size), self._directory.map, name, info.file_size)
            path, is_cacheable = self._directory.path_of(name), self.is_cacheable
            return Segment(path, file, info.file_id, info.file_count, is_all_new=is_all_new, is_cacheable=is_cacheable)

        segment: Segment = self._cached(("segment", info.file_id, info.file_size, info.file_count, is_all_new), make)
        return segment

    def _piece(self, info: PieceInfo) -> Any:
        def make() -> Piece:
            bounds = {name: getattr(info, name) for name in ("start", "stop", "first_key", "last_key")}
            return Piece(segment=self.segment(info), is_whole=info.records == info.file_count, **bounds)

        return self._cached(("piece", info), make)

    def value_files(self, manifest: Manifest) -> ValueFiles:
        files = {
            file_id: self._cached(("values", file_id), ValueFile, self._directory, file_id, *info)
            for file_id, info in manifest.value_files.items()
        }
        return ValueFiles(self._directory.path, files)


class Version:
    """Maps every file at once, so it stays readable after they are unlinked."""

    def __init__(self, files: Files, manifest: Manifest, logs: Sequence[Log]) -> None:
        self.manifest = manifest
        self.logs = logs
        files.is_cacheable = fits_in_memory(manifest.size)
        self.runs = {table_id: [files.run(run) for run in table.runs] for table_id, table in manifest.tables.items()}
        self.value_files = files.value_files(manifest)
        self._misses = files.misses
        self._views: dict[int, View] = {}

    def view(self, table_id: int) -> View | None:
        """None for a table that does not exist."""
        if table_id not in self._views and table_id in self.runs:
            self._views[table_id] = self.view_of(table_id, self.deltas(table_id), self.runs[table_id])
        return self._views.get(table_id)

    def deltas(self, table_id: int) -> list[Delta]:
        return [log.delta for age, log in enumerate(self.logs) if age == 0 or log.delta.may_hold(table_id)]

    def view_of(self, table_id: int, deltas: Sequence[Delta], runs: Sequence[Run]) -> View:
        layers = [DeltaLayer(delta=delta, shelf=delta.shelf(table_id), ends=bytearray(ENDS_BYTES)) for delta in deltas]
        seed = self.manifest.store_id
        return View(
            table=table_id, seed=seed, deltas=layers, runs=runs, value_files=self.value_files, misses=self._misses
        )
