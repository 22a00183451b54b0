"""Point lookups in one segment that is ready, in steps that a batch can interleave."""

from ..index.alphabet import number_of
from ..index.bloom import may_contain, word_index
from ..index.hash_slots import PROBES, candidates, classic_home, has_room, learned_home, location_of
from ..index.keys import Item, equal
from ..index.learned_filter import passes_backup, passes_front
from ..index.rmi import FRACTION_BITS, estimate
from ..native.intrinsics import LANES, bytes_of, prefetch
from ..native.kernels import cold, inline, outline
from ..native.layout import CACHE_LINE, Array, Bytes
from .segment import SIZE_FRACTION_BITS, Segment, read_position, read_record, touch_line
from .segment_search import lower_bound

NEARBY_LINES = 9
EVEN_SIZE_SPREAD = 7  # Where sizes differ by no more, a position times the mean size is near the record's offset.
LEANING_EIGHTHS = 3  # The errors of a leaf mostly lie on one side, by this much of the difference of its bounds.
NO_RECORD = -1


@inline
def prefetch_filter(segment: Segment, key_hash: int) -> None:
    prefetch(segment.filter, word_index(segment.filter, key_hash))


@inline
def passes_filter(segment: Segment, key: Bytes, key_hash: int, expects_miss: bool) -> bool:
    if len(segment.filter) == 0:
        return _passes_learned_filter(segment.learned_filter, key, key_hash, expects_miss)
    index = word_index(segment.filter, key_hash)
    touch_line(segment, bytes_of(segment.filter[index : index + 1]))
    return may_contain(segment.filter, key_hash)


@outline
def _passes_learned_filter(learned: Array[int], key: Bytes, key_hash: int, expects_miss: bool) -> bool:
    """The classifier only slows a hit, so it runs only where a miss is expected."""
    if len(learned) == 0:
        return True
    return passes_front(learned, key_hash) and (not expects_miss or passes_backup(learned, key, key_hash))


@inline
def home_of(segment: Segment, key: Bytes, key_hash: int) -> int:
    if segment.hash.learned_scale == 0:
        return classic_home(segment.hash, key_hash)
    return _learned_home_of(segment, key)


@outline
def _learned_home_of(segment: Segment, key: Bytes) -> int:
    _, position = estimate(segment.rmi, number_of(segment.alphabet, key))
    return learned_home(segment.hash, position)


@inline
def prefetch_slots(segment: Segment, home: int) -> None:
    prefetch(segment.hash.slots, home)
    prefetch(segment.hash.slots, home + 2 * LANES)


@inline
def home_for_one(segment: Segment, key: Bytes, key_hash: int, looks_ahead: bool) -> int:
    """Like `home_of`, for a lookup that has no others to overlap with.

    While the slot is on its way, this fetches the records around the model's estimate, so most hits wait just once.
    """
    table, layout, home = segment.hash, segment.layout, 0
    if table.learned_scale == 0:
        home = classic_home(table, key_hash)
        prefetch_slots(segment, home)
        if not looks_ahead or layout.value_mask | layout.key_mask > EVEN_SIZE_SPREAD:
            return home
    return _look_ahead(segment, key, home)


@outline
def _look_ahead(segment: Segment, key: Bytes, home: int) -> int:
    table = segment.hash
    index, position = estimate(segment.rmi, number_of(segment.alphabet, key))
    if table.learned_scale != 0:
        home = learned_home(table, position)
        prefetch_slots(segment, home)
        prefetch_record(segment, _near_offset(segment, position >> FRACTION_BITS), segment.reach)
        return home
    leaf, records = segment.rmi.leaves[index], segment.records
    if leaf.tree == 0 and _near_offset(segment, min(leaf.below, leaf.above)) <= 2 * NEARBY_LINES * CACHE_LINE:
        usual_error = LEANING_EIGHTHS * (leaf.above - leaf.below) >> 3
        offset = _near_offset(segment, (position >> FRACTION_BITS) + usual_error)
        for line in range(NEARBY_LINES + 1):
            prefetch(records, offset - line * CACHE_LINE)
            prefetch(records, offset + (line + 1) * CACHE_LINE)
    return home


@inline
def _near_offset(segment: Segment, position: int) -> int:
    return position * segment.mean_size >> SIZE_FRACTION_BITS


@inline
def prefetch_record(segment: Segment, offset: int, reach: int) -> None:
    records = segment.records
    prefetch(records, offset)
    prefetch(records, offset + min(reach, CACHE_LINE))
    prefetch(records, offset + reach)
    if reach > 2 * CACHE_LINE:
        _prefetch_middle(records, offset + 2 * CACHE_LINE, offset + reach)


@inline
def prefetch_record_of(segment: Segment, offset: int, key: Bytes, lines: int) -> None:
    """For a batch, where the lines count and not the wait: none beyond the key's record, and no branch on its size."""
    layout = segment.layout
    reach = min(segment.reach, layout.header_size + len(key) + layout.value_base + layout.value_mask - 1)
    for line in range(lines):
        prefetch(segment.records, offset + min(reach, line * CACHE_LINE))


@outline
def _prefetch_middle(records: Bytes, start: int, stop: int) -> None:
    while start < stop:
        prefetch(records, start)
        start += CACHE_LINE


@inline
def _candidates_in(segment: Segment, bucket: int, key_hash: int) -> int:
    touch_line(segment, bytes_of(segment.hash.slots[bucket : bucket + LANES]))
    return candidates(segment.hash, bucket, key_hash)


@inline
def _offset_in(segment: Segment, bucket: int, lanes: int) -> int:
    return location_of(segment.hash, bucket, lanes) * segment.location_unit


@inline
def first_candidate(segment: Segment, home: int, key_hash: int) -> int:
    """The offset of the record that most likely has the key, or NO_RECORD if none does."""
    bucket = home
    while True:
        lanes = _candidates_in(segment, bucket, key_hash)
        if lanes != 0:
            if lanes & lanes - 1 != 0:
                prefetch_record(segment, _offset_in(segment, bucket, lanes & lanes - 1), segment.reach)
            return _offset_in(segment, bucket, lanes)
        if has_room(segment.hash, bucket):
            return NO_RECORD
        bucket += LANES
        if bucket == home + PROBES * LANES:
            return 0  # The key may have no slot, which `confirm` finds out.


@inline
def confirm(segment: Segment, offset: int, key: Bytes, key_hash: int, item: Item) -> bool:
    """Whether the segment has the key, given its first candidate."""
    read_record(segment, offset, item)
    return equal(item.key, key) or probe(segment, key, key_hash, item)


@outline
def probe(segment: Segment, key: Bytes, key_hash: int, item: Item) -> bool:
    """Tries every candidate."""
    table, home = segment.hash, home_of(segment, key, key_hash)
    for bucket in range(home, home + PROBES * LANES, LANES):
        lanes = _candidates_in(segment, bucket, key_hash)
        while lanes != 0:
            offset = _offset_in(segment, bucket, lanes)
            prefetch_record(segment, offset, segment.reach)
            read_record(segment, offset, item)
            if equal(item.key, key):
                return True
            lanes &= lanes - 1
        if has_room(table, bucket):
            return False
    return _find_by_range_index(segment, key, item)


@cold
def _find_by_range_index(segment: Segment, key: Bytes, item: Item) -> bool:
    position = lower_bound(segment, key)
    if position == segment.count:
        return False
    read_position(segment, position, item)
    return equal(item.key, key)
