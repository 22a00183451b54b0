"""Merges sources, newest first, into one sorted stream in which each key has its newest item."""

from ..index.gaps import add_gap, bounds_up_to
from ..index.keys import REPLACES, TOMBSTONE, Item, compare, equal
from ..native.cpython import PyList_New, content_of, has_gil, is_none, list_items, new_reference, with_last_byte
from ..native.intrinsics import address_of, array_of, clear, local, owned, record_at
from ..native.kernels import cold, inline, kernel, outline
from ..native.layout import U8, Array, Borrowed, Bytes, Out, Record, record, size_of
from .positions import live_count, rank_of, select
from .sources import Source, index_of, is_tier, read_at, read_on, seek_all
from .tiers import gaps_of, give_gaps, take_gaps

DEAD_KEYS_WALKED = 64  # After so many deleted keys in a row, a search by rank is likely to be quicker.
SHORTEST_GAP = 16  # Fewer are not worth noting.


@record
class Merge(Record):
    sources: Out[Source]
    heap: Out[int]  # Numbers of the sources that have items left; the one with the next item is first.
    active: int
    step: int  # 1 or -1
    end: Bytes  # Going up, the first key that is not wanted. Going down, the last that is.
    has_end: bool
    keeps_deletions: bool  # For a stream that becomes a layer above others
    may_jump: bool  # Set where the sources are all layers of a table, so that their weights tell live keys from dead


@inline
def merge_room(sources: int) -> int:
    return size_of(Merge) + sources * (size_of(Source) + size_of(int))


@kernel
def lay_out_merge(room: Out[U8], sources: int) -> Merge:
    """The caller opens the sources next."""
    clear(room[: merge_room(sources)])
    merge, heap_start = record_at(room, 0, Merge), size_of(Merge) + sources * size_of(Source)
    merge.sources = array_of(room[size_of(Merge) : heap_start], Source)
    merge.heap = array_of(room[heap_start : merge_room(sources)], int)
    return merge


@kernel
def start_merge(merge: Merge, start: Bytes, stop: Bytes, has_stop: bool, step: int) -> None:
    """Aims at the keys from `start` up to `stop`; both must outlive the merge."""
    merge.step = step
    merge.end, merge.has_end = stop if step > 0 else start, has_stop if step > 0 else len(start) > 0
    has_start = len(start) > 0 if step > 0 else has_stop
    if has_start:
        seek_all(merge.sources, start if step > 0 else stop)
    for source in merge.sources:
        source.advised_start, source.advised_stop = 0, 0
        if not has_start:
            source.index = 0 if step > 0 else source.count
        source.index -= int(step < 0)
    _build_heap(merge)


@kernel
def _build_heap(merge: Merge) -> None:
    merge.active = 0
    for number in range(len(merge.sources)):
        if _read_current(merge.sources[number], merge.step):
            merge.heap[merge.active] = number
            merge.active += 1
    for parent in range((merge.active >> 1) - 1, -1, -1):
        _sink(merge, parent)


@inline
def _read_current(source: Source, step: int) -> bool:
    if not 0 <= source.index < source.count:
        return False
    read_at(source, source.index, step, source.item)
    return True


@inline
def _comes_first(merge: Merge, left: int, right: int) -> bool:
    order = compare(merge.sources[left].item.key, merge.sources[right].item.key) * merge.step
    return 2 * order < int(left < right)


@inline
def _sink(merge: Merge, parent: int) -> None:
    heap, sinking = merge.heap[: merge.active], merge.heap[parent]
    child = 2 * parent + 1
    while child < len(heap):
        if child + 1 < len(heap):
            child += int(_comes_first(merge, heap[child + 1], heap[child]))
        if _comes_first(merge, sinking, heap[child]):
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    merge.heap[parent] = sinking


@kernel
def _advance(merge: Merge) -> None:
    source = merge.sources[merge.heap[0]]
    source.index += merge.step
    if not _read_current(source, merge.step):
        merge.active -= 1
        merge.heap[0] = merge.heap[merge.active]
    _sink(merge, 0)


@inline
def _is_past_end(merge: Merge, key: Bytes) -> bool:
    return merge.has_end and (compare(key, merge.end) >= 0) == (merge.step > 0)


@inline
def _is_wanted(merge: Merge, flags: int) -> bool:
    """A tombstone is of use only while a layer beneath has the key."""
    return flags & TOMBSTONE == 0 or (merge.keeps_deletions and flags & REPLACES != 0)


@kernel
def fill(merge: Merge, items: Out[Item]) -> int:
    """Returns how many items it wrote: fewer than there is room for only at the end. May let the GIL go."""
    count, last = 0, -1
    while count < len(items) and merge.active > 0:
        first = merge.heap[0]
        if first == last or merge.active == 1:
            count += _fill_from_first(merge, items[count:])
            last = -1
            if count == len(items) or merge.active == 0:
                break
        else:
            last = first
        if _take_next(merge, items[count]):
            count += 1
        elif merge.may_jump and _is_at_dead_key(merge):
            _pass_dead_keys(merge)
    return count


@inline
def _next_item(merge: Merge) -> Item:
    return merge.sources[merge.heap[0]].item


@inline
def _is_at_dead_key(merge: Merge) -> bool:
    if merge.active == 0:
        return False
    return _next_item(merge).flags & TOMBSTONE != 0 and not _is_past_end(merge, _next_item(merge).key)


@outline
def _pass_dead_keys(merge: Merge) -> None:
    first, walked, has_leapt, knows_gaps, dead = _next_item(merge).key, 0, False, has_gil(), local(Item)
    while _is_at_dead_key(merge):
        if knows_gaps and _leap_over_gap(merge):
            has_leapt = True
        else:
            _take_next(merge, dead)
            walked += 1
            if walked == DEAD_KEYS_WALKED and merge.active > 0:
                _jump_to_live_key(merge, dead.key)
    if knows_gaps and (has_leapt or walked >= SHORTEST_GAP):
        _note_passed(merge, first)


@inline
def _leap_over_gap(merge: Merge) -> bool:
    """A delta's gaps say nothing of newer layers, so their sources stay where they are."""
    for number in range(merge.heap[0] + 1):
        chain = merge.sources[number].chain
        if address_of(chain) != 0 and not is_none(gaps_of(chain)):
            index = bounds_up_to(gaps_of(chain), _next_item(merge).key)
            if index & 1 != 0:
                _leap(merge, merge.sources[number:], list_items(gaps_of(chain)), index - int(merge.step < 0))
                return True
    return False


@kernel
def _leap(merge: Merge, sources: Out[Source], bounds: Array[Borrowed], index: int) -> None:
    """To the bound at this index, or else to the end. Always onwards, even where damage has put keys out of order."""
    for source in sources:
        source.reached = source.index
    merge.sources[merge.heap[0]].reached += merge.step
    if index < len(bounds):
        seek_all(sources, content_of(owned(new_reference(bounds[index]))))
    for source in sources:
        if merge.step < 0:
            source.index = min(source.index - 1, source.reached)
        else:
            source.index = max(source.index, source.reached) if index < len(bounds) else source.count
    _build_heap(merge)


@inline
def _note_passed(merge: Merge, first: Bytes) -> None:
    """All keys from this one on were dead, until the next."""
    reached = _next_item(merge).key if merge.active > 0 else first[:0]
    if merge.step > 0:
        _note_gap(merge.sources, first, reached, merge.active > 0)
    else:
        start = content_of(owned(with_last_byte(reached, 0))) if merge.active > 0 else reached
        _note_gap(merge.sources, start, content_of(owned(with_last_byte(first, 0))), True)


@kernel
def _note_gap(sources: Out[Source], start: Bytes, stop: Bytes, has_stop: bool) -> None:
    """With the oldest delta for which it is known to hold, so that it outlasts a transaction with other changes."""
    chain = sources[0].chain
    for number in range(1, len(sources)):
        newer = sources[number - 1]
        if not is_tier(newer) or index_of(newer, start) < (index_of(newer, stop) if has_stop else newer.count):
            break
        if address_of(sources[number].chain) != 0:
            chain = sources[number].chain
    if address_of(chain) != 0:
        gaps = owned(PyList_New(0) if is_none(gaps_of(chain)) else take_gaps(chain))
        add_gap(gaps, start, stop, has_stop)
        give_gaps(chain, gaps)


@cold
def _jump_to_live_key(merge: Merge, dead_key: Bytes) -> None:
    rank, total = rank_of(merge.sources, dead_key) - int(merge.step < 0), live_count(merge.sources)
    if not 0 <= rank < total:
        merge.active = 0
    elif select(merge.sources, rank, total, local(Item)):
        for source in merge.sources:
            source.index = source.window.before_guess if merge.step > 0 else source.window.after_guess - 1
        _build_heap(merge)


@inline
def _take_next(merge: Merge, item: Item) -> bool:
    """Passes all versions of the next key, and returns whether the item that they make is wanted."""
    newest = _next_item(merge)
    item.key, item.value, item.flags = newest.key, newest.value, newest.flags
    if _is_past_end(merge, item.key):
        merge.active = 0
        return False
    while True:
        # What lies beneath the merged item is what lies beneath its oldest version.
        item.flags = item.flags & ~REPLACES | _next_item(merge).flags & REPLACES
        _advance(merge)
        if merge.active == 0 or not equal(_next_item(merge).key, item.key):
            return _is_wanted(merge, item.flags)


@inline
def _fill_from_first(merge: Merge, items: Out[Item]) -> int:
    """A source that comes first twice often has many more keys before any other's, and these need no heap."""
    source, is_alone = merge.sources[merge.heap[0]], merge.active == 1
    runner_up = 0 if is_alone else 1 + int(merge.active > 2 and _comes_first(merge, merge.heap[2], merge.heap[1]))
    rival = merge.sources[merge.heap[runner_up]].item.key
    bound = merge.end if merge.has_end else rival[:0]  # For going up. Nothing gets past an empty end to use it.
    if not is_alone and (not merge.has_end or compare(rival, bound) < 0):
        bound = rival
    count, index, step = 0, source.index, merge.step
    while count < len(items) and 0 <= index < source.count:
        item = items[count]
        read_at(source, index, step, item)
        is_first = is_alone or compare(item.key, rival) * step < 0
        if not is_first or _is_past_end(merge, item.key) or not _is_wanted(merge, item.flags):
            break
        count, index = count + 1, index + step
        if step > 0:
            more = read_on(source, index, item, items[count:], bound)
            count, index = count + more, index + more
    source.index = index - step
    _advance(merge)
    return count
