"""Searching items in memory through an array of their heads, which spares most visits to the keys."""

from ..native.intrinsics import copy, prefetch
from ..native.kernels import inline, kernel
from ..native.layout import Array, Bytes, Out, Record, record
from .keys import REPLACES, TOMBSTONE, Item, common_prefix_size, compare, compare_to_prefix, equal, head_of, tied_range

LOOK_AHEAD = 8


@record
class SortedItems(Record):
    items: Array[Item]
    heads: Array[int]
    prefix: Bytes


@inline
def _prefix_of(items: Array[Item]) -> Bytes:
    return items[0].key[: common_prefix_size(items[0].key, items[len(items) - 1].key)]


@kernel
def index_items(indexed: SortedItems, items: Array[Item], heads: Out[int]) -> None:
    """The items are in key order, and `heads` has room for as many."""
    indexed.items, indexed.heads = items, heads[: len(items)]
    if len(items) > 0:
        indexed.prefix = _prefix_of(items)
        for index in range(len(items)):
            heads[index] = head_of(items[index].key, len(indexed.prefix))


@inline
def items_before(indexed: SortedItems, key: Bytes) -> int:
    if len(indexed.items) == 0:
        return 0
    order = compare_to_prefix(key, indexed.prefix)
    if order != 0:
        return 0 if order < 0 else len(indexed.items)
    low, high = tied_range(indexed.heads, head_of(key, len(indexed.prefix)))
    while low < high:
        middle = (low + high) >> 1
        if compare(indexed.items[middle].key, key) < 0:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def merge_items(merged: SortedItems, newer: Array[Item], older: SortedItems) -> None:
    """Fills `merged`, which has room for both, and cuts it down. What lies between two newer items moves as a block."""
    items, heads, skip = merged.items[:], merged.heads[:], len(older.prefix)
    count, done = 0, 0
    for index in range(len(newer)):
        prefetch(newer[min(index + LOOK_AHEAD, len(newer) - 1)].key, 0)
        item = newer[index]
        place = items_before(older, item.key)
        count += _move(merged, count, older, done, place)
        head, flags, done = head_of(item.key, skip), item.flags, place
        if place < len(older.items) and older.heads[place] == head and equal(older.items[place].key, item.key):
            flags, done = flags & ~REPLACES | older.items[place].flags & REPLACES, place + 1
        items[count], heads[count] = item, head
        items[count].flags = flags
        count += int(flags & (TOMBSTONE | REPLACES) != TOMBSTONE)
    count += _move(merged, count, older, done, len(older.items))
    if count > 0 and len(_prefix_of(items[:count])) == skip:
        merged.items, merged.heads, merged.prefix = items[:count], heads[:count], items[0].key[:skip]
    else:
        index_items(merged, items[:count], heads)


@inline
def _move(target: SortedItems, index: int, source: SortedItems, start: int, stop: int) -> int:
    if start < stop:
        copy(target.items[:], index, source.items[start:stop])
        copy(target.heads[:], index, source.heads[start:stop])
    return stop - start
