"""Sorts items by key: a stable radix sort on heads, most significant bits first, that reloads heads where they tie."""

from ..native.intrinsics import array_of, clear, copy, leading_zeros, local_array, prefetch, shift_right
from ..native.kernels import inline, kernel
from ..native.layout import U8, U32, Array, Bytes, Out, Record, record, size_of
from .keys import LARGEST, SIGN_BIT, Item, common_prefix_size, compare, equal, head_is_whole_key, head_of

SMALL_GROUP = 24
RADIX_BITS = 11
BUCKETS = 1 << RADIX_BITS
LOOK_AHEAD = 16


@record
class Ticket(Record):
    head: int
    index: int


@record
class Group(Record):
    """Tickets that are still to be sorted among themselves."""

    start: int
    stop: int


@inline
def sorting_room(count: int) -> int:
    return 2 * count * size_of(Ticket) + (count // SMALL_GROUP + 1) * size_of(Group)


@kernel
def keys_ascend(items: Array[Item]) -> bool:
    for index in range(1, len(items)):
        prefetch(items[min(index + LOOK_AHEAD, len(items) - 1)].key, 0)
        if compare(items[index - 1].key, items[index].key) >= 0:
            return False
    return True


@kernel
def sort_distinct(items: Array[Item], target: Out[Item], room: Out[U8]) -> int:
    """Writes the last item of each key to `target` in key order, and returns how many. Needs `sorting_room`."""
    count = len(items)
    ticket_bytes = count * size_of(Ticket)
    tickets = array_of(room[:ticket_bytes], Ticket)
    for index in range(count):
        tickets[index].index = index
    _load_heads(items, tickets)
    _sort(items, tickets, array_of(room[ticket_bytes:], Ticket), array_of(room[2 * ticket_bytes :], Group))
    kept = 0
    for index in range(count):
        prefetch(items, tickets[min(index + LOOK_AHEAD, count - 1)].index)
        item = items[tickets[index].index]
        if index > 0 and tickets[index].head == tickets[index - 1].head and equal(item.key, target[kept - 1].key):
            kept -= 1
        target[kept] = item
        kept += 1
    return kept


@kernel
def _load_heads(items: Array[Item], tickets: Out[Ticket]) -> None:
    first = items[tickets[0].index].key
    skip = len(first)
    for place in range(len(tickets)):
        skip = common_prefix_size(first[:skip], _key_at(items, tickets, place))
        if skip == 0:
            break
    for place in range(len(tickets)):
        tickets[place].head = head_of(_key_at(items, tickets, place), skip)


@inline
def _key_at(items: Array[Item], tickets: Array[Ticket], place: int) -> Bytes:
    """For a reader that goes on to the next."""
    prefetch(items[tickets[min(place + LOOK_AHEAD, len(tickets) - 1)].index].key, 0)
    return items[tickets[place].index].key


@kernel
def _sort(items: Array[Item], tickets: Out[Ticket], spare: Out[Ticket], groups: Out[Group]) -> None:
    ends = local_array(U32, BUCKETS)
    groups[0].start, groups[0].stop = 0, len(tickets)
    waiting = 1
    while waiting > 0:
        waiting -= 1
        base = groups[waiting].start
        group = tickets[base : groups[waiting].stop]
        if len(group) <= SMALL_GROUP:
            _insertion_sort(items, group)
            continue
        lowest, highest = LARGEST, SIGN_BIT
        for ticket in group:
            lowest, highest = min(lowest, ticket.head), max(highest, ticket.head)
        if lowest == highest:
            if not head_is_whole_key(lowest):
                _load_heads(items, group)
                waiting += 1
            continue
        bits = min(64 - leading_zeros(len(group)), RADIX_BITS)
        used = ends[: 1 << bits]
        _distribute(group, spare, used, lowest, max(64 - leading_zeros(highest - lowest) - bits, 0))
        start = 0
        for stop in used:
            if stop - start > SMALL_GROUP:
                groups[waiting].start, groups[waiting].stop = base + start, base + stop
                waiting += 1
            elif stop - start > 1:
                _insertion_sort(items, group[start:stop])
            start = stop


@inline
def _distribute(group: Out[Ticket], spare: Out[Ticket], ends: Out[U32], lowest: int, shift: int) -> None:
    """Orders the tickets by bucket, and leaves in `ends` where each bucket ends."""
    clear(ends)
    for ticket in group:
        ends[shift_right(ticket.head - lowest, shift)] += 1
    total = 0
    for bucket in range(len(ends)):
        ends[bucket], total = total, total + ends[bucket]
    for ticket in group:
        bucket = shift_right(ticket.head - lowest, shift)
        spare[ends[bucket]] = ticket
        ends[bucket] += 1
    copy(group, 0, spare[: len(group)])


@kernel
def _insertion_sort(items: Array[Item], tickets: Out[Ticket]) -> None:
    for unsorted in range(1, len(tickets)):
        head, index = tickets[unsorted].head, tickets[unsorted].index
        place = unsorted
        while place > 0:
            before = tickets[place - 1]
            if before.head < head or (before.head == head and compare(items[before.index].key, items[index].key) <= 0):
                break
            tickets[place] = before
            place -= 1
        tickets[place].head, tickets[place].index = head, index
