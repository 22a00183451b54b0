"""The first or the last few pairs of a table, kept up to date from a delta's new entries without sorting those.

Queues, stacks and appends ask for an end after every write. Everything here needs the GIL, and keeps it.
"""

from ..native.intrinsics import array_of, copy, local, record_at
from ..native.kernels import inline, kernel
from ..native.layout import U8, Array, Out, Record, record, size_of
from .delta import Delta, read_entry
from .keys import TOMBSTONE, Item, compare

FEWEST_KEPT, MOST_KEPT = 2, 64
GROWTH = 4
MAX_ENTRIES_FOLLOWED = 256


@record
class End(Record):
    """Its items follow it, with the outermost last. All zeros is one of which nothing is known."""

    limit: int  # As of this entry, the table has no pair between the items or beyond them.
    count: int
    is_whole: bool  # Nor any other
    wanted: int  # At the last refill


END_BYTES = size_of(End) + MOST_KEPT * size_of(Item)
ENDS_BYTES = 2 * END_BYTES


@inline
def end_in(ends: Out[U8], step: int) -> tuple[End, Out[Item]]:
    """That at which a scan by this step begins."""
    room = ends[:END_BYTES] if step > 0 else ends[END_BYTES:]
    return record_at(room, 0, End), array_of(room[size_of(End) :], Item)


@inline
def forget_ends(ends: Out[U8]) -> None:
    for step in (1, -1):
        _forget(end_in(ends, step)[0])


@inline
def _forget(end: End) -> None:
    end.limit, end.count, end.is_whole, end.wanted = 0, 0, False, 0


@kernel
def read_end(ends: Out[U8], step: int, delta: Delta, table: int, limit: int, found: Out[Item]) -> int:
    """Fills `found` from the outermost pair inwards, and returns how many there are; -1 if that is not known."""
    end, items = end_in(ends, step)
    if limit < end.limit:
        return -1
    if limit - end.limit > MAX_ENTRIES_FOLLOWED:
        _forget(end)
    change = local(Item)
    while end.limit < limit and (end.count > 0 or end.is_whole):
        end.limit += 1
        if read_entry(delta, end.limit, change) == table:
            _apply(end, items, step, change)
    if end.count < len(found) and not end.is_whole:
        return -1
    for index in range(min(len(found), end.count)):
        found[index] = items[end.count - 1 - index]
    return min(len(found), end.count)


@inline
def _apply(end: End, items: Out[Item], step: int, change: Item) -> None:
    if not end.is_whole and compare(change.key, items[0].key) * step > 0:
        return
    place, order = end.count, 1
    while place > 0 and order > 0:
        order = compare(change.key, items[place - 1].key) * step
        place -= int(order >= 0)
    if order == 0:
        end.count -= 1
        for index in range(place, end.count):
            items[index] = items[index + 1]
    if change.flags & TOMBSTONE == 0:
        for index in range(end.count, place, -1):
            items[index] = items[index - 1]
        items[place] = change
        end.count += 1
    if end.count == MOST_KEPT:
        end.count, end.is_whole = MOST_KEPT // 2, False
        copy(items, 0, items[end.count :])


@inline
def wanted_for_end(ends: Out[U8], step: int, limit: int) -> int:
    """How many pairs to read for it: more each time that deletions have used them up."""
    end, _ = end_in(ends, step)
    return min(max(end.wanted * GROWTH, FEWEST_KEPT), MOST_KEPT - 1) if limit >= end.limit else FEWEST_KEPT


@kernel
def keep_end(ends: Out[U8], step: int, limit: int, pairs: Array[Item], wanted: int) -> None:
    """`pairs` are what a scan by this step gave as of `limit`, when asked for `wanted`."""
    end, items = end_in(ends, step)
    if limit >= end.limit:
        end.limit, end.count, end.is_whole, end.wanted = limit, len(pairs), len(pairs) < wanted, wanted
        for index in range(len(pairs)):
            items[len(pairs) - 1 - index] = pairs[index]
