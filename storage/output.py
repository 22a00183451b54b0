"""New files that no manifest names yet: segments and value files written from merged items, and empty logs."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..index.keys import Item
from ..native.cpython import is_none, new_bytes, new_reference, release_gil, restore_gil
from ..native.intrinsics import defer, local, owned
from ..native.kernels import entry_with_gil, inline
from ..native.layout import Array, Bytes, Out, Record, record, size_of
from ..native.memory import give_back, reserve, reserve_used
from . import log, segment, value_files
from .cursor import merge_of, new_cursor
from .files import Directory, File, file_name, new_id, start_writeback, sync
from .limits import LIMITS
from .log import Log
from .manifest import LogInfo, Manifest, PieceInfo, ValueFileInfo
from .merging import fill, start_merge
from .segment_builder import LARGEST_RECORD, Builder, build_segment
from .segment_filter import learned_filter_for
from .segment_patch import NOT_PATCHABLE, find_patches, write_patched
from .value_files import Reference
from .value_placement import Placement, bytes_to_copy, copy_values, is_large, refer_to_values
from .version import NO_LIMIT, View

TAKEN_AT_ONCE = 32
MAX_UNSYNCED_FILES = 64


class Workspace:
    """The memory for making one segment after another. Touching fresh memory is slow, so it is worth keeping."""

    def __init__(self) -> None:
        self.records = LIMITS.max_segment_records
        self.items = memoryview(reserve_used(self.records * size_of(Item)))
        self.references = reserve(self.records * size_of(Reference))
        self.builder = Builder(self.records, LIMITS.max_segment_bytes + TAKEN_AT_ONCE * LARGEST_RECORD)


@entry_with_gil
def open_stream(view: View, runs: int, start: Bytes, stop: Bytes, has_stop: bool) -> Any:
    """A cursor that keeps deletions, over the deltas and the newest `runs` runs. The caller keeps `stop` alive."""
    cursor = owned(new_cursor(view, NO_LIMIT, None, runs, 0))
    merge_of(cursor).keeps_deletions = True
    start_merge(merge_of(cursor), start, stop, has_stop, 1)
    return new_reference(cursor)


@record
class Tally(Record):
    """Of the items for one segment."""

    count: int
    record_bytes: int
    large: int  # How many have large values
    copied: int  # The bytes of those that must move


@inline
def _add_up(tally: Tally, placement: Placement, items: Array[Item]) -> None:
    for item in items:
        tally.record_bytes += len(item.key) + (size_of(Reference) if is_large(item) else len(item.value))
        if is_large(item):
            tally.large += 1
            tally.copied += bytes_to_copy(placement, item)
    tally.count += len(items)


@entry_with_gil
def _take(cursor: object, placement: Placement, items: Out[Item], size: int, value_size: int) -> tuple[int, int, int]:
    """Takes items for one segment: from the cursor, or without one as they lie. Returns the fields of their tally."""
    tally, has_more = local(Tally), True
    defer(restore_gil, 0 if is_none(cursor) else release_gil())
    while has_more and tally.count < len(items) and tally.record_bytes < size and tally.copied < value_size:
        taken = items[tally.count : min(tally.count + TAKEN_AT_ONCE, len(items))]
        if not is_none(cursor):
            taken = taken[: fill(merge_of(cursor), taken)]
            has_more = merge_of(cursor).active > 0
        _add_up(tally, placement, taken)
    return tally.count, tally.large, tally.copied


@entry_with_gil
def _key_at(items: Array[Item], index: int) -> Any:
    return new_bytes(items[index].key)


class Output:
    """The files of one rotation, flush, merge step or transaction. Unless adopted, they go when it does."""

    def __init__(self, directory: Directory, workspace: Workspace | None = None) -> None:
        self._names: set[str] = set()
        self._process = os.getpid()
        self._directory, self._workspace = directory, workspace
        self._unsynced: dict[str, File] = {}
        self.value_files: dict[int, ValueFileInfo] = {}
        self.written_bytes = 0
        self.on_under_way: Callable[[], None] = lambda: None  # Called before a long stretch without the GIL

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *error: object) -> None:
        self.discard()

    def __del__(self) -> None:
        if hasattr(self, "_names"):  # An interrupt may have ended `__init__`.
            self.discard()

    @property
    def workspace(self) -> Workspace:
        space = self._workspace = self._workspace or Workspace()
        return space

    def give_back_workspace(self) -> None:
        """Its own, once no write is under way."""
        space, self._workspace = self._workspace, None
        if space is not None:
            give_back(space.items.obj)
            give_back(space.builder.memory)

    def write(
        self,
        view: View,
        source: object,
        segment_bytes: int,
        *,
        with_filter: bool,
        kept_logs: Sequence[Log] = (),
        emptied: Iterable[int] = (),
        is_temporary: bool = False,
    ) -> Iterator[PieceInfo]:
        """Writes one segment for each step of the iteration. `source` is a cursor, or a memoryview of sorted items."""
        space = self.workspace
        cursor, room = (None, source) if isinstance(source, memoryview) else (source, space.items)
        placement = Placement(
            files=view.value_files,
            kept_logs=kept_logs,
            emptied=array("q", sorted(emptied)),
            references=space.references,
        )
        self.value_files |= {each.file_id: ValueFileInfo(log.SUFFIX, each.delta.end) for each in kept_logs}
        while True:
            count, large, copied = _take(cursor, placement, room, segment_bytes, LIMITS.max_value_file_bytes)
            if count == 0:
                return
            items = room[: count * size_of(Item)]
            if cursor is None:
                room = room[len(items) :]
            values = self._place_values(placement, items, copied) if large else ()
            file_id = new_id()
            learned_filter = learned_filter_for(view, items) if with_filter else b""
            file = self._create(file_name(file_id, segment.SUFFIX))
            self.on_under_way()
            size, weight = build_segment(
                space.builder, items, file, file_id, view.seed, with_filter, learned_filter, is_temporary
            )
            self.written_bytes += size + copied
            yield PieceInfo(
                file_id, size, count, values, 0, count, _key_at(items, 0), _key_at(items, count - 1), weight
            )

    def write_patched(self, newer: View, target: View, piece: PieceInfo, start: bytes, stop: bytes) -> PieceInfo | None:
        """The target is just that piece. None, and nothing is written, unless the newer runs only patch it."""
        space = self.workspace
        count = find_patches(newer, target, start, stop, space.items)
        if count == NOT_PATCHABLE:
            return None
        file_id = new_id()
        file = self._create(file_name(file_id, segment.SUFFIX))
        write_patched(
            space.builder.writer, space.builder.memory, target, space.items[: count * size_of(Item)], file, file_id
        )
        self.written_bytes += piece.file_size
        return piece._replace(file_id=file_id)

    def _place_values(self, placement: Placement, items: memoryview, copied: int) -> tuple[tuple[int, int], ...]:
        if copied:
            file_id = new_id()
            file = self._create(file_name(file_id, value_files.SUFFIX))
            copy_values(placement, items, file, file_id)
            start_writeback(file, 0, copied)
            self.value_files[file_id] = ValueFileInfo(value_files.SUFFIX, copied)
        ids = array("q", sorted({*placement.files.ids, *self.value_files}))
        totals = array("q", [0]) * len(ids)
        refer_to_values(placement, items, ids, totals)
        return tuple((file_id, total) for file_id, total in zip(ids, totals, strict=True) if total)

    def new_log(self, described: Manifest, min_capacity: int = 0) -> LogInfo:
        """An empty log that suits a store of this size."""
        capacity = LIMITS.log_bytes(described.size, len(described.tables)) & -log.FRAME_ALIGNMENT
        info = LogInfo(new_id(), max(capacity, min_capacity))
        self._create(file_name(info.file_id, log.SUFFIX))
        return info

    def _limit_unsynced(self) -> None:
        if len(self._unsynced) >= MAX_UNSYNCED_FILES:
            self._sync_file(next(iter(self._unsynced)))

    def _create(self, name: str) -> File:
        self._limit_unsynced()
        self._names.add(name)
        file = self._unsynced[name] = self._directory.create(name)
        return file

    def _sync_file(self, name: str) -> None:
        """A failure is final: the file stays listed, without the descriptor on which a retry would wrongly pass."""
        file = self._unsynced[name]
        try:
            sync(file)
        except OSError:
            self._unsynced[name] = File(-1, file.path)
            raise
        del self._unsynced[name]

    def sync(self) -> None:
        for name in list(self._unsynced):
            self._sync_file(name)
        if self._names:
            self._directory.sync()

    def absorb(self, other: "Output") -> None:
        """Takes over the files that the other has written so far."""
        self._names |= other._names
        other._names = set()
        self.value_files |= other.value_files
        while other._unsynced:
            self._limit_unsynced()
            name, self._unsynced[name] = other._unsynced.popitem()

    def move_in(self, folder: str, names: Iterable[str]) -> None:
        """Takes over synced files from a folder inside the directory."""
        for name in names:
            self._names.add(name)
            self._directory.rename(os.path.join(folder, name), name)

    def keep_only(self, *manifests: Manifest) -> None:
        if unused := self._names.difference(*(each.file_names() for each in manifests)):
            for name in unused:
                self._unsynced.pop(name, None)
            self._directory.discard(unused)
            self._names -= unused

    def adopt(self) -> None:
        """Called just before a manifest may name the files. Should that fail, a later sweep removes them."""
        self._names = set()

    def discard(self) -> None:
        if self._names and self._process == os.getpid():
            self.keep_only()
