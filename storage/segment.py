"""A segment: an immutable file of sorted records and their indexes. docs/format.md gives the layout.

Nothing in a page is trusted until `touch` has checked that page; `is_spotted` says why it is the exception.
"""

from typing import Any, NoReturn

from ..index.alphabet import Alphabet
from ..index.btree import FANOUT, TreePages
from ..index.hash_slots import HashSlots, learned_scale, slots_needed
from ..index.keys import REPLACES, TOMBSTONE, Item, compare, equal
from ..index.learned_filter import filter_is_sound
from ..index.rmi import FRACTION_BITS, Leaf, Rmi, Slope
from ..native.cpython import release_gil, restore_gil
from ..native.intrinsics import (
    address_of,
    array_of,
    bytes_of,
    copy,
    defer,
    local,
    multiply_high,
    prefetch,
    raise_from,
    read_u32,
    record_at,
    shift_right,
    unsigned_less,
)
from ..native.kernels import cold, entry_with_gil, inline, kernel, outline
from ..native.layout import (
    CACHE_LINE,
    I32,
    U8,
    U16,
    U32,
    Array,
    Atomic,
    Bytes,
    Inline,
    Out,
    Record,
    Shared,
    record,
    size_of,
)
from .checksum import PAGE_BITS, PAGE_SIZE, checksum
from .errors import CorruptionError
from .files import read_ahead
from .page_cache import PAGES_PER_READ, allow_reading_around

SUFFIX = "seg"
MAGIC = int.from_bytes(b"OgiveSeg", "little")
RECORD_SLACK = 4  # Bytes after the last record, so that any record's header can be read as one word.
BALANCE_BITS = 6
INDEX_BLOCK_PAGES = 64  # Lookups soon need most pages of the indexes, so the disk is asked for this many at once.
SIZE_FRACTION_BITS = 16
PREFETCHED_BYTES = 1280  # Of a long record. Beyond this the processor follows the copy by itself.
PREFETCHED_LINES = 4
BYTES_PER_PAGE = PAGE_SIZE + size_of(U32)


@record
class Section(Record):
    offset: U32
    size: U32


@record
class RecordLayout(Record):
    """A record is a header, a key and a value. The header's bits say how far it departs from these bases."""

    key_base: U32
    value_base: U32
    flags_base: U32
    key_mask: U32
    value_mask: U32
    flags_mask: U32
    value_shift: U32
    flags_shift: U32
    header_size: U32
    stride: U32  # The size of every record, or 0 if they differ.


@record
class Header(Record):
    magic: int
    count: U32
    leaves_per_piece: U32
    home_buckets: U32
    location_bits: U32
    has_learned_hash: U32
    hashed_keys: U32
    tree_keys: U32
    models_end: U32
    layout: Inline[RecordLayout]
    prefix: Inline[Section]
    digits: Inline[Section]
    place_values: Inline[Section]
    knots: Inline[Section]
    slopes: Inline[Section]
    leaves: Inline[Section]
    learned_filter: Inline[Section]
    tree_heads: Inline[Section]
    tree_skips: Inline[Section]
    balances: Inline[Section]
    filter: Inline[Section]
    slots: Inline[Section]
    offsets: Inline[Section]
    records: Inline[Section]


@record
class Segment(Shared):
    is_ready: Atomic  # Until then, only `file`, `verified`, `file_id` and `count` are set.
    file: Bytes
    verified: Out[U8]  # A bit for each page. Racing threads may lose a bit, which only costs a second check.
    records: Bytes
    layout: Inline[RecordLayout]
    location_unit: int  # Bytes of records per unit of a slot's location
    reach: int  # From the start of a record to the last byte that is worth fetching before its size is known
    mean_size: int  # Of a record, with SIZE_FRACTION_BITS more bits
    hash: Inline[HashSlots]
    filter: Array[int]
    learned_filter: Array[int]  # A segment has at most one of the two.
    alphabet: Inline[Alphabet]
    rmi: Inline[Rmi]
    tree: Inline[TreePages]
    offsets: Array[U32]
    balances: Array[I32]  # The weight before every `1 << BALANCE_BITS` records; empty if all have the same flags.
    file_id: int
    count: int
    lone_reads: int  # First touches of records left until the system may read around pages; 0 for never.
    reads_around: bool
    ignored_flags: int

    def __init__(
        self, path: str, file: memoryview, file_id: int, count: int, *, is_all_new: bool, is_cacheable: bool
    ) -> None:
        """`is_all_new` is set once the records that these replaced, if any, are gone."""
        self.path, size = path, len(file)
        verified = bytearray(size // (8 * PAGE_SIZE) + 1)
        super().__init__(file=file, verified=verified, file_id=file_id, count=count)
        self.lone_reads = size // (PAGES_PER_READ * PAGE_SIZE) + 1 if is_cacheable else 0
        self.ignored_flags = REPLACES if is_all_new else 0

    def header(self) -> Header:
        prepare(self)
        return Header.from_buffer_copy(self.file)

    def holds_only_replacements(self) -> bool:
        layout = self.header().layout
        return layout.flags_mask == 0 and layout.flags_base & (REPLACES | TOMBSTONE) == REPLACES

    def forget_checks(self) -> None:
        """Before a rewrite, which would give new checksums to pages that have decayed since they were checked."""
        verified: Any = self.verified
        verified[:] = bytes(len(verified))

    def raise_bad_checksum(self, page: int) -> NoReturn:
        raise CorruptionError(self.path, "the checksum does not match", page)

    def raise_malformed(self, page: int) -> NoReturn:
        raise CorruptionError(self.path, "its content contradicts itself", page)


@inline
def page_count(file: Bytes) -> int:
    """The pages come first, then a checksum for each."""
    return len(file) // BYTES_PER_PAGE


@inline
def page_checksum(file: Bytes, file_id: int, page: int) -> int:
    return checksum(file[page << PAGE_BITS : page + 1 << PAGE_BITS], file_id, page << PAGE_BITS)


@inline
def _is_verified(segment: Segment, page: int) -> int:
    return segment.verified[page >> 3] >> (page & 7) & 1


@inline
def touch(segment: Segment, part: Bytes) -> None:
    """Checks the pages under a part of the file, and may let the GIL go to do so."""
    start = address_of(part) - address_of(segment.file)
    first, last = start >> PAGE_BITS, start + len(part) - 1 >> PAGE_BITS
    if _is_verified(segment, first) & _is_verified(segment, last) & int(len(part) <= PAGE_SIZE) == 0:
        _verify_pages(segment, first, last)


@inline
def touch_line(segment: Segment, part: Bytes) -> None:
    """`touch` for an item of a section that lies within one cache line."""
    page = address_of(part) - address_of(segment.file) >> PAGE_BITS
    if _is_verified(segment, page) == 0:
        _verify_pages(segment, page, page)


@inline
def is_probably_cached(segment: Segment, part: Bytes) -> bool:
    """It was read before. Should it have left the cache since, the system will read ahead by itself."""
    start = address_of(part) - address_of(segment.file)
    first, last = start >> PAGE_BITS, start + len(part) - 1 >> PAGE_BITS
    return segment.reads_around and _is_verified(segment, first) & _is_verified(segment, last) != 0


@cold
def _verify_pages(segment: Segment, first: int, last: int) -> None:
    while first <= last and _is_verified(segment, first) != 0:
        first += 1
    if first > last:
        return
    defer(restore_gil, release_gil())
    if segment.lone_reads > 0 and segment.is_ready != 0 and first >= _first_record_page(segment):
        segment.lone_reads -= 1
        if segment.lone_reads == 0:
            allow_reading_around(segment.file)
            segment.reads_around = True
    if last > first:
        read_ahead(segment.file[first << PAGE_BITS : last + 1 << PAGE_BITS])
    elif segment.is_ready != 0:
        _read_index_block(segment, first)
    expected = array_of(segment.file[page_count(segment.file) << PAGE_BITS :], U32)
    for page in range(first, last + 1):
        if page_checksum(segment.file, segment.file_id, page) != expected[page]:
            raise_from(segment.owner, "raise_bad_checksum", page)
        segment.verified[page >> 3] |= 1 << (page & 7)


@inline
def _first_record_page(segment: Segment) -> int:
    return address_of(segment.records) - address_of(segment.file) >> PAGE_BITS


@inline
def _read_index_block(segment: Segment, page: int) -> None:
    """If the page is the first of its block to be touched. Blocks count from the end of the models."""
    indexes_start = (record_at(segment.file, 0, Header).models_end + PAGE_SIZE - 1) >> PAGE_BITS
    indexes_stop = _first_record_page(segment)
    if not indexes_start <= page < indexes_stop:
        return
    start = page - (page - indexes_start) % INDEX_BLOCK_PAGES
    stop = min(start + INDEX_BLOCK_PAGES, indexes_stop)
    for other in range(start, stop):
        if _is_verified(segment, other) != 0:
            return
    read_ahead(segment.file[start << PAGE_BITS : stop << PAGE_BITS])


@inline
def require(segment: Segment, condition: bool, place: Bytes) -> None:
    """For what a file with good checksums could still get wrong, were it written by something else."""
    if not condition:
        _reject(segment, place)


@cold
def _reject(segment: Segment, place: Bytes) -> None:
    raise_from(segment.owner, "raise_malformed", address_of(place) - address_of(segment.file) >> PAGE_BITS)


@inline
def ensure_ready(segment: Segment) -> None:
    if segment.is_ready == 0:
        _prepare_once(segment)


@cold
def _prepare_once(segment: Segment) -> None:
    prepare(segment)


@entry_with_gil
def prepare(segment: Segment) -> None:
    """Checks the header and the models, and points the segment's fields into the file. Threads may race here."""
    file = segment.file
    require(segment, page_count(file) > 0, file)
    read_ahead(file[: min(INDEX_BLOCK_PAGES, page_count(file)) << PAGE_BITS])
    read_ahead(file[page_count(file) << PAGE_BITS :])
    touch(segment, file[:PAGE_SIZE])
    header = record_at(file, 0, Header)
    require(segment, header.magic == MAGIC and header.count == segment.count and header.location_bits < 32, file)
    require(segment, 0 < header.models_end <= page_count(file) << PAGE_BITS and header.count > 0, file)
    touch(segment, file[: header.models_end])

    alphabet, rmi, tree, slots = segment.alphabet, segment.rmi, segment.tree, segment.hash
    alphabet.prefix = _section(segment, header.prefix, header.models_end)
    alphabet.digits = array_of(_section(segment, header.digits, header.models_end), U16)
    alphabet.place_values = array_of(_section(segment, header.place_values, header.models_end), int)
    alphabet.row_size = max(len(alphabet.digits) // max(len(alphabet.place_values), 1), 1)
    rmi.knots = array_of(_section(segment, header.knots, header.models_end), int)
    rmi.slopes = array_of(_section(segment, header.slopes, header.models_end), Slope)
    rmi.leaves = array_of(_section(segment, header.leaves, header.models_end), Leaf)
    rmi.leaves_per_piece = header.leaves_per_piece
    segment.learned_filter = array_of(_section(segment, header.learned_filter, header.models_end), int)
    require(segment, len(segment.learned_filter) == 0 or filter_is_sound(segment.learned_filter), file)

    end = page_count(file) << PAGE_BITS
    tree.heads = array_of(_section(segment, header.tree_heads, end), int)
    tree.skips = array_of(_section(segment, header.tree_skips, header.models_end), U16)
    segment.balances = array_of(_section(segment, header.balances, end), I32)
    segment.filter = array_of(_section(segment, header.filter, end), int)
    segment.offsets = array_of(_section(segment, header.offsets, end), U32)
    segment.records = _section(segment, header.records, end - RECORD_SLACK)
    layout = local(RecordLayout)
    copy(bytes_of(layout), 0, bytes_of(header.layout))
    layout.flags_base &= ~segment.ignored_flags
    segment.layout = layout
    segment.location_unit = max(header.layout.stride, 1)
    segment.mean_size = (len(segment.records) << SIZE_FRACTION_BITS) // header.count
    largest = _fixed_size(header.layout) + header.layout.key_mask + header.layout.value_mask
    segment.reach = min(min(largest, 3 * len(segment.records) // (2 * header.count)), PREFETCHED_BYTES) - 1
    slots.slots = array_of(_section(segment, header.slots, end), U32)
    slots.location_mask = (1 << header.location_bits) - 1
    slots.home_buckets = header.home_buckets
    slots.learned_scale = learned_scale(header.home_buckets, header.count) if header.has_learned_hash != 0 else 0
    require(segment, _sizes_agree(segment) and _model_is_sound(rmi, header.count), file)
    segment.is_ready = 1


@kernel
def _section(segment: Segment, section: Section, end: int) -> Bytes:
    require(segment, size_of(Header) <= section.offset <= end - section.size, segment.file)
    require(segment, section.offset % CACHE_LINE == 0, segment.file)
    return segment.file[section.offset : section.offset + section.size]


@inline
def _sizes_agree(segment: Segment) -> bool:
    layout, count = segment.layout, segment.count
    if layout.stride == 0 and len(segment.offsets) != count:
        return False
    if layout.stride != 0 and (len(segment.records) != count * layout.stride or layout.stride != _fixed_size(layout)):
        return False
    return (
        max(layout.value_shift, layout.flags_shift) < 32
        and len(segment.alphabet.digits) == len(segment.alphabet.place_values) * segment.alphabet.row_size
        and len(segment.tree.heads) == len(segment.tree.skips) * FANOUT
        and len(segment.balances) == (0 if layout.flags_mask == 0 else (count >> BALANCE_BITS) + 1)
        and 0 < segment.hash.home_buckets <= count
        and len(segment.hash.slots) == slots_needed(segment.hash.home_buckets)
    )


@inline
def _fixed_size(layout: RecordLayout) -> int:
    return layout.header_size + layout.key_base + layout.value_base


@kernel
def _model_is_sound(rmi: Rmi, count: int) -> bool:
    """Whether every estimate stays inside the leaves and the positions."""
    pieces, leaf_count = len(rmi.slopes), len(rmi.leaves) - 1
    if leaf_count < 1 or len(rmi.knots) != pieces + 1 or leaf_count != pieces * rmi.leaves_per_piece:
        return False
    for piece in range(pieces):
        slope = rmi.slopes[piece]
        if slope.shift > 63 or rmi.knots[piece] > rmi.knots[piece + 1]:
            return False
        width = rmi.knots[piece + 1] - rmi.knots[piece]
        if shift_right(width << slope.shift, slope.shift) != width:
            return False
        if multiply_high(width << slope.shift, slope.scale) >> FRACTION_BITS != 0:
            return False
    for leaf in range(leaf_count):
        if rmi.leaves[leaf].start > rmi.leaves[leaf + 1].start:
            return False
    return rmi.leaves[leaf_count].start == count


@inline
def offset_of(segment: Segment, position: int) -> int:
    if segment.layout.stride != 0:
        return position * segment.layout.stride
    touch_line(segment, bytes_of(segment.offsets[position : position + 1]))
    return segment.offsets[position]


@inline
def read_record(segment: Segment, offset: int, item: Item) -> None:
    layout = segment.layout
    require(segment, not unsigned_less(len(segment.records), offset), segment.records)
    rest = segment.records[offset:]
    if layout.header_size != 0:
        touch(segment, rest[: min(layout.header_size, len(rest))])
        header = read_u32(segment.file, address_of(rest) - address_of(segment.file))
        key_start, value_start, end, flags = _parts(layout, header)
    else:
        key_start, value_start, end, flags = _parts(layout, 0)
    require(segment, end <= len(rest), rest)
    touch(segment, rest[:end])
    item.key, item.value, item.flags = rest[key_start:value_start], rest[value_start:end], flags


@inline
def is_all_live(segment: Segment) -> bool:
    return segment.layout.flags_mask == 0 and segment.layout.flags_base & TOMBSTONE == 0


@inline
def is_spotted(segment: Segment, offset: int, key: Bytes) -> bool:
    """Whether a live record of the key lies where a slot with its fingerprint points. False proves nothing.

    This alone needs no checked page: damage does not turn another key of that fingerprint into this very one.
    """
    layout, records = segment.layout, segment.records
    start = offset + layout.header_size
    if not is_all_live(segment) or start + len(key) > len(records):
        return False
    header = read_u32(segment.file, address_of(records) + offset - address_of(segment.file))
    return layout.key_base + (header & layout.key_mask) == len(key) and equal(records[start : start + len(key)], key)


@inline
def _parts(layout: RecordLayout, header: int) -> tuple[int, int, int, int]:
    """Where a record's key starts, where its value starts and ends, and its flags."""
    value_start = layout.header_size + layout.key_base + (header & layout.key_mask)
    end = value_start + layout.value_base + (header >> layout.value_shift & layout.value_mask)
    return layout.header_size, value_start, end, layout.flags_base + (header >> layout.flags_shift & layout.flags_mask)


@outline
def read_following(segment: Segment, previous: Item, items: Out[Item], bound: Bytes, lead: int) -> int:
    """Reads on from a record while keys are live and below the bound, if there is one. Returns how many it read.

    It stops at a page that has not been checked yet, and asks for the memory `lead` bytes ahead.
    """
    file, layout = segment.file, local(RecordLayout)
    copy(bytes_of(layout), 0, bytes_of(segment.layout))  # Which the compiler can keep in registers
    start = address_of(previous.value) + len(previous.value) - address_of(file)
    last, checked = address_of(segment.records) + len(segment.records) - address_of(file), start
    for count in range(len(items)):
        # The header is only trusted once the record that it describes, itself included, proves to be checked.
        header = read_u32(file, start) if layout.header_size != 0 else 0
        key_start, value_start, end, flags = _parts(layout, header)
        while checked < start + end:
            if checked == last or _is_verified(segment, checked >> PAGE_BITS) == 0:
                return count
            checked = min((checked | PAGE_SIZE - 1) + 1, last)
        key = file[start + key_start : start + value_start]
        if flags & TOMBSTONE != 0 or (len(bound) > 0 and compare(key, bound) >= 0):
            return count
        prefetch_lines(file, start + lead)
        item = items[count]
        item.key, item.value, item.flags = key, file[start + value_start : start + end], flags
        start += end
    return len(items)


@inline
def prefetch_lines(data: Bytes, offset: int) -> None:
    """As many as most records have."""
    for line in range(PREFETCHED_LINES):
        prefetch(data, offset + line * CACHE_LINE)


@inline
def read_position(segment: Segment, position: int, item: Item) -> None:
    read_record(segment, offset_of(segment, position), item)
