"""The memory that holds a transaction's writes, kept from one transaction to the next."""

from typing import Any

from ..index.delta import Change, Delta, add_entry, empty_delta
from ..index.ends import forget_ends
from ..native.cpython import header_of, list_items, new_reference
from ..native.intrinsics import call_method, copy, record_at, record_of
from ..native.kernels import entry_with_gil, inline
from ..native.memory import reserve
from ..storage.limits import LIMITS
from ..storage.log import FRAME_ALIGNMENT, FRAME_HEADER
from ..storage.version import Version, View

SMALL_BYTES = 1 << 20  # Most transactions need no more, and a scan that outlives one keeps its whole batch.
KEPT_BYTES = 16 << 20  # A batch that has held more is given back to the system.


class Batch:
    """Changes, and for a transaction the views of tables that they make above one version."""

    __slots__ = ("delta", "version", "views")
    delta: Delta
    version: Any  # None unless the batch came from `over`
    views: Any  # Likewise, or a list. Scans and memoryviews hold the view that they read.

    def __init__(self, seed: int, first_change: int = 0, *, small: bool = False) -> None:
        usual = min(SMALL_BYTES, LIMITS.batch_bytes) if small else LIMITS.batch_bytes
        self.delta = Delta(reserve(max(usual, FRAME_HEADER + first_change + FRAME_ALIGNMENT), huge=True), seed)
        self.version = self.views = None

    def over(self, version: Version) -> "Batch":
        """The same changes above this version."""
        if version is self.version:
            return self
        batch = object.__new__(Batch)
        batch.delta, batch.version, batch.views = self.delta, version, []
        return batch

    def add_view(self, table_id: int) -> View | None:
        version: Version = self.version
        if table_id not in version.runs:
            return None
        view = version.view_of(table_id, [self.delta, *version.deltas(table_id)], version.runs[table_id])
        self.views.append(view)
        return view

    @property
    def is_small(self) -> bool:
        return len(self.delta.data) < LIMITS.batch_bytes

    def grown(self, next_change: int) -> "Batch":
        """A copy of full size. That of an empty batch has room for the next change, however large."""
        batch = Batch(self.delta.seed, 0 if self.delta.count else next_change)
        _copy_changes(self.delta, batch.delta)
        return batch.over(self.version)


@entry_with_gil
def _copy_changes(source: Delta, target: Delta) -> None:
    copy(target.data, 0, source.data[: source.end])
    for entry in source.entries[1 : source.count + 1]:
        add_entry(target, entry.offset, record_at(target.data, entry.offset, Change))
    target.end, target.count = source.end, source.count


@inline
def view_in(batch: Batch, table_id: int) -> Any:
    """A new reference to the table's view, or to None if the version has no such table."""
    for view in list_items(batch.views):
        if record_of(view, View).table == table_id:
            return new_reference(view)
    return call_method(batch, "add_view", table_id)


@inline
def empty_for_reuse(batch: Batch) -> bool:
    """False, leaving it as it is, if it is too large to keep or anything but its one owner can still read it."""
    if batch.delta.end > KEPT_BYTES or header_of(batch).reference_count > 1:
        return False
    for view in list_items(batch.views):
        if header_of(view).reference_count > 1:
            return False
    empty_delta(batch.delta)
    for view in list_items(batch.views):
        layer = record_of(view, View).deltas[0]
        layer.shelf.tiers = None
        forget_ends(layer.ends)
    return True


@inline
def forget_version(batch: Batch) -> None:
    """A spare batch would otherwise keep the files of an old version on disk."""
    batch.views, batch.version = None, None
