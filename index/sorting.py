"""Sorts items by key: a stable radix sort on heads, most significant bits first, that reloads heads where they tie."""

from ..native.intrinsics import array_of, clear, copy, leading_zeros, local, local_array, prefetch, shift_right
from ..native.kernels import inline, kernel, outline
from ..native.layout import U8, U32, Array, Out, Record, record, size_of
from .keys import HEAD_BYTES, LARGEST, SIGN_BIT, Item, common_prefix_size, compare, equal, head_is_whole_key, head_of

SMALL_GROUP = 32
RADIX_BITS = 11
BUCKETS = 1 << RADIX_BITS
LONGEST_SKIP = 256  # At once, or keys that part one by one would be read to their ends at each parting.
LOOK_AHEAD = 16


@record
class Ticket(Record):
    head: int
    index: int


@record
class Group(Record):
    """Tickets that are still to be sorted among themselves. Their heads begin after `skip` bytes that all share."""

    start: U32
    stop: U32
    skip: U32


@record
class Agenda(Record):
    groups: Out[Group]
    count: int


@inline
def sorting_room(count: int) -> int:
    return 2 * count * size_of(Ticket) + (count // 2 + 1) * size_of(Group)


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
    agenda = local(Agenda)
    agenda.groups = array_of(room[2 * ticket_bytes :], Group)
    _put_off(agenda, 0, count, _load_heads(items, tickets, 0))
    _sort(items, tickets, array_of(room[ticket_bytes:], Ticket), agenda)
    kept = 0
    for index in range(count):
        prefetch(items, tickets[min(index + LOOK_AHEAD, count - 1)].index)
        item = items[tickets[index].index]
        if index > 0 and tickets[index].head == tickets[index - 1].head and equal(item.key, target[kept - 1].key):
            kept -= 1
        target[kept] = item
        kept += 1
    return kept


@outline
def _load_heads(items: Array[Item], tickets: Out[Ticket], known: int) -> int:
    """The keys share `known` bytes. Returns how many the heads skip, which is more if they would all be the same."""
    if _load_heads_after(items, tickets, known) or head_is_whole_key(tickets[0].head):
        return known
    first = items[tickets[0].index].key
    shared = first[known : min(known + LONGEST_SKIP, len(first))]
    for ticket in tickets[1:]:
        shared = shared[: common_prefix_size(shared, items[ticket.index].key[known:])]
    _load_heads_after(items, tickets, known + len(shared))
    return known + len(shared)


@inline
def _load_heads_after(items: Array[Item], tickets: Out[Ticket], skip: int) -> bool:
    """Returns whether any differ."""
    differences = 0
    for place in range(len(tickets)):
        prefetch(items[tickets[min(place + LOOK_AHEAD, len(tickets) - 1)].index].key, skip)
        tickets[place].head = head_of(items[tickets[place].index].key, skip)
        differences |= tickets[place].head ^ tickets[0].head
    return differences != 0


@inline
def _put_off(agenda: Agenda, start: int, stop: int, skip: int) -> None:
    group = agenda.groups[agenda.count]
    group.start, group.stop, group.skip = start, stop, skip
    agenda.count += 1


@kernel
def _sort(items: Array[Item], tickets: Out[Ticket], spare: Out[Ticket], agenda: Agenda) -> None:
    ends = local_array(U32, BUCKETS)
    while agenda.count > 0:
        agenda.count -= 1
        due = agenda.groups[agenda.count]
        base, skip, group = due.start, due.skip, tickets[due.start : due.stop]
        lowest, highest = LARGEST, SIGN_BIT
        for ticket in group:
            lowest, highest = min(lowest, ticket.head), max(highest, ticket.head)
        if lowest == highest or len(group) <= SMALL_GROUP:
            if lowest != highest:
                _sort_few(group, spare)
            _put_off_ties(items, group, agenda, base, skip)
            continue
        bits = min(64 - leading_zeros(len(group)), RADIX_BITS)
        used = ends[: 1 << bits]
        _distribute(group, spare, used, lowest, max(64 - leading_zeros(highest - lowest) - bits, 0))
        start = 0
        for stop in used:
            if stop - start > SMALL_GROUP:
                _put_off(agenda, base + start, base + stop, skip)
            elif stop - start > 1:
                _sort_few(group[start:stop], spare)
                _put_off_ties(items, group[start:stop], agenda, base + start, skip)
            start = stop


@inline
def _put_off_ties(items: Array[Item], group: Out[Ticket], agenda: Agenda, base: int, skip: int) -> None:
    """The tickets are in the order of their heads. Those that tie get new heads."""
    start = 0
    for stop in range(1, len(group) + 1):
        if stop == len(group) or group[stop].head != group[start].head:
            if stop - start > 1 and not head_is_whole_key(group[start].head):
                _put_off(agenda, base + start, base + stop, _load_heads(items, group[start:stop], skip + HEAD_BYTES))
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


@inline
def _sort_few(group: Out[Ticket], spare: Out[Ticket]) -> None:
    """Counts the tickets before each, which costs less than the mispredicted branches of an insertion sort."""
    for place in range(len(group)):
        head, rank = group[place].head, 0
        for other in range(len(group)):
            rank += int(group[other].head < head + int(other < place))
        spare[rank] = group[place]
    copy(group, 0, spare[: len(group)])
