"""A source is a sorted layer read by index: a run, or a tier of a delta. Scans and positions see only sources."""

from ..index.keys import Item, count_below
from ..index.sorted_items import SortedItems, items_before
from ..native.intrinsics import address_of, bytes_of, prefetch
from ..native.kernels import cold, inline, kernel
from ..native.layout import CACHE_LINE, I32, Array, Borrowed, Bytes, Inline, Out, Record, record, size_of
from .files import READ_AHEAD, read_ahead
from .lookup import piece_index
from .segment import Segment, ensure_ready, is_probably_cached, offset_of, prefetch_lines, read_following, read_record
from .segment_search import (
    expected_window,
    lower_bound,
    lower_bound_near,
    prefetch_offsets,
    prefetch_window,
    weight_before,
)
from .version import Run

ITEMS_AHEAD = 3
QUIET_READING = 16 << 10  # A scan that reads this much of a segment is taken to go on.
# How far ahead of a scan its records are fetched, at first and once it is taken to go on
PREFETCH_DISTANCE, LONG_PREFETCH_DISTANCE = 24 * CACHE_LINE, 128 * CACHE_LINE


@record
class Tier(Record):
    """The newest item of each key that one table's entries, up to `limit`, changed since the tier before."""

    sorted: Inline[SortedItems]
    weights: Array[I32]  # Before each item, and then in all
    limit: int


@record
class Window(Record):
    """The indexes of one source at which the wanted key may still lie, and where the last guess fell."""

    low: int
    high: int
    before_guess: int
    after_guess: int


@record
class Source(Record):
    item: Inline[Item]  # The one at `index`
    index: int
    reached: int  # For a leap over a gap
    count: int
    tier: Tier  # Null for a run
    chain: Borrowed  # Null unless this is the newest tier of a delta
    run: Run
    # The piece that was read last holds the indexes from `piece_start` up to `piece_stop`.
    piece_start: int
    piece_stop: int
    segment: Segment
    position_shift: int
    # Between these offsets in the segment's records, reading needs no advice to the system.
    advised_start: int
    advised_stop: int
    lead: int  # The prefetch distance, signed
    window: Inline[Window]  # For a search by rank


@inline
def open_tier(source: Source, tier: Tier) -> None:
    source.tier, source.count = tier, len(tier.sorted.items)


@inline
def open_run(source: Source, run: Run) -> None:
    source.run, source.count = run, run.starts[len(run.pieces)]


@inline
def is_tier(source: Source) -> bool:
    return address_of(source.tier) != 0


@kernel
def index_of(source: Source, key: Bytes) -> int:
    """How many of the source's items have a smaller key."""
    if is_tier(source):
        return items_before(source.tier.sorted, key)
    number = piece_index(source.run, key)
    piece = source.run.pieces[number]
    ensure_ready(piece.segment)
    position = min(max(lower_bound(piece.segment, key), piece.start), piece.stop)
    return source.run.starts[number] + position - piece.start


@kernel
def weight_up_to(source: Source, index: int) -> int:
    if is_tier(source):
        return source.tier.weights[index]
    run = source.run
    number = count_below(run.starts, index + 1) - 1
    if run.starts[number] == index:
        return run.weights[number]
    piece = run.pieces[number]
    ensure_ready(piece.segment)
    inside = weight_before(piece.segment, piece.start + index - run.starts[number])
    return run.weights[number] + inside - weight_before(piece.segment, piece.start)


@kernel
def seek_all(sources: Out[Source], key: Bytes) -> None:
    """Sets each source's index to `index_of` the key. They take every step together, so that their waits overlap."""
    for source in sources:
        if not is_tier(source):
            _enter_piece(source, source.run.starts[piece_index(source.run, key)])
            source.window.low, source.window.high = expected_window(source.segment, key)
            prefetch_offsets(source.segment, source.window.low, source.window.high)
    for source in sources:
        if is_tier(source):
            source.index = index_of(source, key)
            prefetch_lines(bytes_of(source.tier.sorted.items), (source.index - 1) * size_of(Item))
        elif len(sources) > 1:
            prefetch_window(source.segment, key, source.window.low, source.window.high)
    for source in sources:
        if is_tier(source):
            for nearby in range(source.index - 1, source.index + ITEMS_AHEAD):
                _prefetch_item(source.tier.sorted.items, nearby)
    for source in sources:
        if not is_tier(source):
            position = lower_bound_near(source.segment, key, source.window.low, source.window.high)
            source.index = min(max(position - source.position_shift, source.piece_start), source.piece_stop)


@inline
def _prefetch_item(items: Array[Item], index: int) -> None:
    """Its key and value lie anywhere in a log."""
    if 0 <= index < len(items):
        prefetch_lines(items[index].key, 0)


@inline
def read_at(source: Source, index: int, step: int, item: Item) -> None:
    """`step` is 1 or -1 for a reader that will go on that way, and 0 for one that jumps."""
    if is_tier(source):
        items = source.tier.sorted.items
        prefetch(items[index].value, 0)
        if step != 0:
            prefetch(items, index + 2 * step * ITEMS_AHEAD)
            _prefetch_item(items, index + step * ITEMS_AHEAD)
        item.key, item.value, item.flags = items[index].key, items[index].value, items[index].flags
        return
    if not source.piece_start <= index < source.piece_stop:
        _enter_piece(source, index)
    segment = source.segment
    offset = offset_of(segment, index + source.position_shift)
    if step != 0:
        if not source.advised_start <= offset < source.advised_stop:
            _advise(source, offset, step)
        prefetch_lines(segment.records, offset + source.lead)
    read_record(segment, offset, item)


@inline
def read_on(source: Source, index: int, previous: Item, items: Out[Item], bound: Bytes) -> int:
    """After `read_at` has given the item before `index`: what `read_following` can quickly add to it."""
    if is_tier(source):
        return 0
    room = items[: min(len(items), source.piece_stop - index)]
    return read_following(source.segment, previous, room, bound, source.lead)


@kernel
def _enter_piece(source: Source, index: int) -> None:
    run = source.run
    number = count_below(run.starts, index + 1) - 1
    piece = run.pieces[number]
    ensure_ready(piece.segment)
    source.piece_start, source.piece_stop = run.starts[number], run.starts[number + 1]
    source.segment, source.position_shift = piece.segment, piece.start - run.starts[number]
    source.advised_start, source.advised_stop = 0, 0


@cold
def _advise(source: Source, offset: int, step: int) -> None:
    records = source.segment.records
    if source.advised_stop == 0:
        source.advised_start, source.advised_stop = offset - QUIET_READING, offset + QUIET_READING
        source.lead = step * PREFETCH_DISTANCE
        for distance in range(0, PREFETCH_DISTANCE, CACHE_LINE):
            prefetch(records, offset + step * distance)
        return
    source.lead = step * LONG_PREFETCH_DISTANCE
    reach = min(2 * (source.advised_stop - source.advised_start), 2 * READ_AHEAD)
    source.advised_start, source.advised_stop = offset - reach // 2, offset + reach // 2
    start, stop = max(min(offset, offset + step * reach), 0), min(max(offset, offset + step * reach), len(records))
    if start < stop and not is_probably_cached(source.segment, records[start:stop]):
        read_ahead(records[start:stop])
