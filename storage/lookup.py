"""Point lookups through all layers of a view, one at a time or in batches that overlap their cache misses."""

from ..index.delta import find_in_delta, hash_new_entries, home_slot, newest_in_chain
from ..index.keys import TOMBSTONE, Item, compare, hash_of
from ..index.signposts import range_at, range_holding
from ..native.intrinsics import local_array, prefetch
from ..native.kernels import cold, inline, kernel, outline
from ..native.layout import Array, Bytes, Out, Record, record
from .misses import note_miss
from .segment import ensure_ready, is_all_live, is_spotted
from .segment_probe import (
    NO_RECORD,
    confirm,
    first_candidate,
    home_for_one,
    home_of,
    passes_filter,
    prefetch_filter,
    prefetch_record,
    prefetch_record_of,
    prefetch_slots,
    probe,
)
from .version import NO_LIMIT, Piece, Run, View

BATCH = 64
FEW_HITS = 1  # In a batch; fewer than the misses that a front filter lets through
BATCH_LINES, KEY_LINES = 5, 2  # Of each record, so that those of a batch fit the nearest cache
READING, INSPECTING, SPOTTING = 0, 1, 2  # What a batch is for
CACHED_RECORDS = 1 << 17  # The slots of a smaller run stay in the processor's cache, so there is no wait to hide.


@inline
def prepare_lookups(view: View) -> None:
    """Call with the GIL, after the limit is fixed and before any lookup."""
    for layer in view.deltas:
        if layer.delta.hashed < layer.delta.count and newest_in_chain(layer.delta, view.table) != 0:
            hash_new_entries(layer.delta)


@inline
def piece_index(run: Run, key: Bytes) -> int:
    return range_at(run.signposts, key)


@cold
def _lies_in(piece: Piece, key: Bytes) -> bool:
    return compare(piece.first_key, key) <= 0 <= compare(piece.last_key, key)


@inline
def _piece_holding(run: Run, key: Bytes) -> Piece:
    """The only one that can."""
    return run.pieces[range_holding(run.signposts, key)]


@inline
def _ready_piece(run: Run, key: Bytes) -> Piece:
    piece = _piece_holding(run, key)
    ensure_ready(piece.segment)
    return piece


@inline
def _is_in(piece: Piece, offset: int, key: Bytes, key_hash: int, item: Item) -> bool:
    return confirm(piece.segment, offset, key, key_hash, item) and (piece.is_whole or _lies_in(piece, key))


@inline
def find(view: View, limit: int, key: Bytes, item: Item) -> bool:
    """Whether the key is live, and if so its item. Needs the GIL, and may let it go.

    A settled table takes a path without loops over layers: the shorter a get, the more of the next one the processor
    starts while it waits for memory.
    """
    key_hash = hash_of(key, view.seed)
    has_changes = len(view.deltas) > 1 or newest_in_chain(view.deltas[0].delta, view.table) != 0
    if (has_changes and _find_in_deltas(view, limit, key, key_hash, item)) or _find_in_runs(view, key, key_hash, item):
        return item.flags & TOMBSTONE == 0
    note_miss(view.misses, view.table, key, key_hash)
    return False


@outline
def _find_in_deltas(view: View, limit: int, key: Bytes, key_hash: int, item: Item) -> bool:
    limit = min(limit, view.deltas[0].delta.count)
    prepare_lookups(view)
    for layer in view.deltas:
        delta = layer.delta
        if newest_in_chain(delta, view.table) != 0 and find_in_delta(delta, limit, view.table, key, key_hash, item):
            return True
        limit = NO_LIMIT
    return False


@inline
def _find_in_runs(view: View, key: Bytes, key_hash: int, item: Item) -> bool:
    """The oldest run most likely has the key, so its slots are on their way while the newer ones are asked."""
    newer = len(view.runs) - 1
    if newer < 0:
        return False
    run = view.runs[newer]
    piece = _piece_holding(run, key)
    segment = piece.segment
    if run.has_just_missed or segment.is_ready == 0:
        return (newer > 0 and _find_in_newer(view, key, key_hash, item)) or _sift(run, piece, key, key_hash, item)
    home = home_for_one(segment, key, key_hash, run.starts[len(run.pieces)] >= CACHED_RECORDS)
    if newer > 0 and _find_in_newer(view, key, key_hash, item):
        return True
    offset = first_candidate(segment, home, key_hash)
    if offset != NO_RECORD:
        prefetch_record(segment, offset, segment.reach)
        if _is_in(piece, offset, key, key_hash, item):
            return True
    run.has_just_missed = True
    return False


@outline
def _find_in_newer(view: View, key: Bytes, key_hash: int, item: Item) -> bool:
    for age in range(len(view.runs) - 1):
        run = view.runs[age]
        if _sift(run, _piece_holding(run, key), key, key_hash, item):
            return True
    return False


@inline
def _sift(run: Run, piece: Piece, key: Bytes, key_hash: int, item: Item) -> bool:
    """Asks the filter first."""
    ensure_ready(piece.segment)
    if not passes_filter(piece.segment, key, key_hash, run.has_just_missed):
        return False
    is_found = probe(piece.segment, key, key_hash, item) and (piece.is_whole or _lies_in(piece, key))
    run.has_just_missed = not is_found
    return is_found


@record
class Pending(Record):
    """A key of a batch that no layer has answered yet."""

    index: int
    hash: int
    piece: Piece
    place: int  # Its home slot, and then its first candidate; NO_RECORD once the piece is known to lack it


@inline
def find_batch(view: View, depth: int, limit: int, wanted: Array[Item], found: Out[Item]) -> None:
    """Looks up at most BATCH keys, from the delta at `depth` down. An absent key is found as a tombstone."""
    _find_batch(view, depth, limit, wanted, found, INSPECTING)


@inline
def spot_batch(view: View, depth: int, limit: int, wanted: Array[Item], found: Out[Item]) -> None:
    """`find_batch` for one who only asks which keys are live. Nothing but TOMBSTONE counts in what it finds."""
    _find_batch(view, depth, limit, wanted, found, SPOTTING)


@inline
def read_batch(view: View, limit: int, wanted: Array[Item], found: Out[Item]) -> None:
    """`find_batch` for a user's keys, whose misses are sampled."""
    _find_batch(view, 0, limit, wanted, found, READING)


@kernel
def _find_batch(view: View, depth: int, limit: int, wanted: Array[Item], found: Out[Item], purpose: int) -> None:
    pending = local_array(Pending, BATCH)[: len(wanted)]
    for index in range(len(wanted)):
        pending[index].index, pending[index].hash = index, hash_of(wanted[index].key, view.seed)
    for layer in view.deltas[depth:]:
        delta = layer.delta
        if limit > 0 and newest_in_chain(delta, view.table) != 0:
            for each in pending:
                prefetch(delta.slots, home_slot(delta, view.table, each.hash))
            left = 0
            for each in pending:
                if not find_in_delta(delta, limit, view.table, wanted[each.index].key, each.hash, found[each.index]):
                    pending[left] = each
                    left += 1
            pending = pending[:left]
        limit = NO_LIMIT
    oldest = len(view.runs) - 1
    is_upwards = purpose == SPOTTING and len(pending) > BATCH // 2 and _lacks_deletions(view)
    for turn in range(len(view.runs)):
        age = oldest - turn if is_upwards else turn
        pending = pending[: _find_in_run(view.runs[age], age < oldest, purpose, wanted, found, pending)]
    for each in pending:
        found[each.index].flags = TOMBSTONE
        if purpose == READING:
            note_miss(view.misses, view.table, wanted[each.index].key, each.hash)


@outline
def _lacks_deletions(view: View) -> bool:
    """As far as is known. Then a key that any run has is live, and the oldest has the most."""
    for run in view.runs:
        if run.weights[len(run.pieces)] != run.starts[len(run.pieces)]:
            for piece in run.pieces:
                if not (piece.segment.is_ready != 0 and is_all_live(piece.segment)):
                    return False
    return True


@inline
def _find_in_run(
    run: Run, is_filtered: bool, purpose: int, wanted: Array[Item], found: Out[Item], pending: Out[Pending]
) -> int:
    """Each pass asks for the memory that the next one reads. Returns how many keys are still pending."""
    asked = len(pending)
    if is_filtered:
        _ask_filters(run, wanted, pending)
    else:
        _ask_slots(run, wanted, pending)
    _ask_records(wanted, pending, BATCH_LINES if purpose == READING else KEY_LINES)
    if purpose == SPOTTING:
        pending = pending[: _spot_records(wanted, found, pending)]
    left = _take_records(wanted, found, pending)
    if is_filtered:
        run.has_just_missed = asked - left <= FEW_HITS
    return left


@outline
def _ask_filters(run: Run, wanted: Array[Item], pending: Out[Pending]) -> None:
    for each in pending:
        each.piece, each.place = _ready_piece(run, wanted[each.index].key), NO_RECORD
        prefetch_filter(each.piece.segment, each.hash)
    for each in pending:
        if passes_filter(each.piece.segment, wanted[each.index].key, each.hash, run.has_just_missed):
            each.place = home_of(each.piece.segment, wanted[each.index].key, each.hash)
            prefetch_slots(each.piece.segment, each.place)


@outline
def _ask_slots(run: Run, wanted: Array[Item], pending: Out[Pending]) -> None:
    for each in pending:
        key = wanted[each.index].key
        piece = each.piece = _ready_piece(run, key)
        each.place = home_of(piece.segment, key, each.hash)
        prefetch_slots(piece.segment, each.place)


@outline
def _ask_records(wanted: Array[Item], pending: Out[Pending], lines: int) -> None:
    for each in pending:
        if each.place != NO_RECORD:
            segment = each.piece.segment
            each.place = offset = first_candidate(segment, each.place, each.hash)
            prefetch_record_of(segment, offset, wanted[each.index].key, lines)


@outline
def _spot_records(wanted: Array[Item], found: Out[Item], pending: Out[Pending]) -> int:
    left = 0
    for each in pending:
        piece, key = each.piece, wanted[each.index].key
        if each.place != NO_RECORD and piece.is_whole and is_spotted(piece.segment, each.place, key):
            found[each.index].flags = 0
        else:
            pending[left] = each
            left += 1
    return left


@outline
def _take_records(wanted: Array[Item], found: Out[Item], pending: Out[Pending]) -> int:
    left = 0
    for each in pending:
        index = each.index
        if each.place == NO_RECORD or not _is_in(each.piece, each.place, wanted[index].key, each.hash, found[index]):
            pending[left] = each
            left += 1
    return left
