"""The order of a delta, worked out when a scan, a position or a flush first needs it.

A table's entries are covered by a short chain of immutable tiers, each far smaller than the next. A chain is None, or
a tuple of the newest tier's memory, the rest of the chain, and None or the gaps that scans have found in the table as
of that tier. What lies beneath a tier may be rewritten, but always has the same live keys; so the gaps stay true, as
the weights do. Everything here needs the GIL, and may let it go.
"""

from typing import Any

from ..index.delta import Delta, newest_in_chain, read_entry
from ..index.gaps import split_gaps
from ..index.keys import REPLACES, TOMBSTONE, Item, compare, weight_of
from ..index.sorted_items import index_items, merge_items
from ..index.sorting import sort_distinct, sorting_room
from ..native.cpython import PyTuple_New, content_of, is_none, items_of, new_reference, release_gil, restore_gil
from ..native.intrinsics import array_of, bytes_of, clear, copy, defer, local_array, owned, prefetch, record_at
from ..native.kernels import inline, kernel
from ..native.layout import I32, U8, Bytes, Out, size_of
from ..native.memory import new_scratch
from .lookup import BATCH, prepare_lookups, spot_batch
from .sources import Tier
from .version import View

MEMORY, OLDER, GAPS = range(3)
GROWTH = 16  # A tier absorbs the next one unless that is this many times larger.
WORTH_RELEASING_GIL = 4096
LOOK_AHEAD = 48
SMALL_SCRATCH = 1024


@inline
def _tier_in(memory: object) -> Tier:
    return record_at(content_of(memory), 0, Tier)


@inline
def newest_tier(chain: object) -> Tier:
    return _tier_in(items_of(chain)[MEMORY])


@inline
def older_tiers(chain: object) -> Any:
    return items_of(chain)[OLDER]


@inline
def gaps_of(chain: object) -> Any:
    return items_of(chain)[GAPS]


@inline
def take_gaps(chain: object) -> Any:
    """Hands the chain's reference over. Whoever changes gaps takes them first, so that a failure only loses them."""
    gaps, items_of(chain)[GAPS] = gaps_of(chain), new_reference(None)
    return gaps


@kernel
def give_gaps(chain: object, gaps: object) -> None:
    owned(gaps_of(chain))
    items_of(chain)[GAPS] = new_reference(gaps)


@kernel
def tiers_of(view: View, depth: int, limit: int) -> Any:
    """A new reference to the chain for the entries up to `limit` of the delta at `depth`."""
    layer = view.deltas[depth]
    limit = min(limit, layer.delta.count)
    chain = layer.shelf.tiers
    while not is_none(chain) and newest_tier(chain).limit > limit:
        chain = older_tiers(chain)
    covered = 0 if is_none(chain) else newest_tier(chain).limit
    newest = newest_in_chain(layer.delta, view.table)
    while covered < limit < newest:
        newest = layer.delta.entries[newest].older_in_chain
    if covered == limit or newest <= covered:
        return new_reference(chain)
    extended = _extend(view, depth, owned(new_reference(chain)), newest, covered)
    if is_none(layer.shelf.tiers) or newest_tier(layer.shelf.tiers).limit < newest:
        layer.shelf.tiers = extended
    return extended


@kernel
def _new_tier(capacity: int, limit: int) -> Any:
    """Memory for a tier, which has `capacity` items and heads for its maker to fill and then cut down."""
    heads_start = size_of(Tier) + capacity * size_of(Item)
    weights_start = heads_start + capacity * size_of(int)
    memory = new_scratch(weights_start + (capacity + 1) * size_of(I32))
    tier, room = _tier_in(memory), content_of(memory)
    clear(bytes_of(tier))
    tier.sorted.items = array_of(room[size_of(Tier) : heads_start], Item)
    tier.sorted.heads = array_of(room[heads_start:weights_start], int)
    tier.weights, tier.limit = array_of(room[weights_start:], I32), limit
    return memory


@kernel
def _sum_weights(tier: Tier) -> None:
    items, weights, total = tier.sorted.items, tier.weights[:], 0
    for index in range(len(items)):
        weights[index] = total
        total += weight_of(items[index].flags)
    weights[len(items)] = total


@kernel
def _extend(view: View, depth: int, chain: object, newest: int, covered: int) -> Any:
    """The chain with the entries after `covered` up to `newest` added. It takes the gaps over."""
    delta = view.deltas[depth].delta
    count, number = 0, newest
    while number > covered:
        count, number = count + 1, delta.entries[number].older_in_chain
    if covered > 0 or depth + 1 < len(view.deltas):
        prepare_lookups(view)
    memory = owned(_new_tier(count, newest))
    _sort_entries(view, depth, covered, _tier_in(memory))
    extended = owned(_absorb_small_tiers(memory, chain))
    if not is_none(chain) and not is_none(gaps_of(chain)) and count < WORTH_RELEASING_GIL:
        gaps = owned(take_gaps(chain))
        split_gaps(gaps, _tier_in(memory).sorted.items)
        give_gaps(extended, gaps)
    return new_reference(extended)


@kernel
def _sort_entries(view: View, depth: int, covered: int, tier: Tier) -> None:
    items = tier.sorted.items[:]
    scratch, needed = local_array(U8, SMALL_SCRATCH), len(items) * size_of(Item) + sorting_room(len(items))
    if needed > SMALL_SCRATCH:
        scratch = content_of(owned(new_scratch(needed)))
    defer(restore_gil, release_gil() if len(items) >= WORTH_RELEASING_GIL else 0)
    first, is_ascending = _gather(view.deltas[depth].delta, view.table, tier.limit, items)
    count = len(items) - first
    if first > 0 or not is_ascending:
        unsorted = array_of(scratch, Item)[:count]
        copy(unsorted, 0, items[first:])
        count = sort_distinct(unsorted, items, scratch[count * size_of(Item) :]) if count > 0 else 0
    mark_replacements(view, depth, covered, items[:count])
    index_items(tier.sorted, items[:count], tier.sorted.heads[:])
    _sum_weights(tier)


@inline
def _gather(delta: Delta, table: int, number: int, items: Out[Item]) -> tuple[int, bool]:
    """Follows the chain for `len(items)` entries, and fills the end of `items` with this table's, oldest first.

    Returns where they begin, and whether their keys ascend.
    """
    first, is_ascending = len(items), True
    for _ in range(len(items)):
        prefetch(delta.data, delta.entries[max(number - LOOK_AHEAD, 0)].offset)
        first -= int(read_entry(delta, number, items[first - 1]) == table)
        if is_ascending and first + 1 < len(items):
            is_ascending = compare(items[first].key, items[first + 1].key) < 0
        number = delta.entries[number].older_in_chain
    return first, is_ascending


@inline
def _lies_above_runs(view: View, key: Bytes) -> bool:
    """As appended keys do, which then replace nothing."""
    is_above = True
    for run in view.runs:
        is_above = is_above and compare(key, run.pieces[len(run.pieces) - 1].last_key) > 0
    return is_above


@kernel
def mark_replacements(view: View, depth: int, covered: int, items: Out[Item]) -> None:
    """Of sorted items, those whose keys are live in the first `covered` entries of the delta at `depth`, or beneath."""
    if covered == 0 and depth + 1 >= len(view.deltas) and (len(items) == 0 or _lies_above_runs(view, items[0].key)):
        return
    found = local_array(Item, BATCH)
    for start in range(0, len(items), BATCH):
        batch = items[start : min(start + BATCH, len(items))]
        for upcoming in items[start + len(batch) : min(start + 2 * BATCH, len(items))]:
            prefetch(upcoming.key, 0)
        spot_batch(view, depth, covered, batch, found)
        for index in range(len(batch)):
            batch[index].flags |= REPLACES if found[index].flags & TOMBSTONE == 0 else 0


@inline
def _absorb_small_tiers(memory: object, chain: object) -> Any:
    """The chain with this tier on top."""
    link = owned(PyTuple_New(GAPS + 1))
    parts = items_of(link)
    parts[MEMORY], parts[OLDER], parts[GAPS] = new_reference(memory), new_reference(chain), new_reference(None)
    while not is_none(parts[OLDER]) and _size(parts[OLDER]) <= GROWTH * _size(link):
        _absorb_next_tier(link)
    return new_reference(link)


@inline
def _size(chain: object) -> int:
    return len(newest_tier(chain).sorted.items)


@kernel
def _absorb_next_tier(chain: object) -> None:
    """Only while no one else has the chain."""
    parts, newer, older = items_of(chain), newest_tier(chain), older_tiers(chain)
    merged = _new_tier(_size(chain) + _size(older), newer.limit)
    owned(parts[MEMORY])
    parts[MEMORY], parts[OLDER] = merged, new_reference(older_tiers(owned(older)))
    _merge_tiers(_tier_in(merged), newer, newest_tier(older))


@inline
def _merge_tiers(merged: Tier, newer: Tier, older: Tier) -> None:
    defer(restore_gil, release_gil() if len(merged.sorted.items) >= WORTH_RELEASING_GIL else 0)
    merge_items(merged.sorted, newer.sorted.items, older.sorted)
    _sum_weights(merged)
