"""Trains a segment's models and writes its file.

The indexes are laid out in memory, and the records then pass through the same memory on their way to the file.
"""

from ..index import bloom
from ..index.alphabet import BYTE_VALUES, MAX_POSITIONS, Alphabet, learn_alphabet, number_of
from ..index.btree import FANOUT, TreePages, assign_trees, build_tree
from ..index.delta import LARGE_VALUE, MAX_KEY_SIZE
from ..index.hash_slots import HashSlots, classic_home, insert, learned_home, learned_scale, slots_needed
from ..index.keys import FLAG_BITS, LARGEST, Item, hash_of, weight_of
from ..index.rmi import Leaf, Rmi, Slope, train
from ..index.tuning import (
    NO_MODEL,
    Prices,
    home_buckets,
    prefers_digits,
    prefers_learned_hash,
    set_segment_prices,
    tune_rmi,
)
from ..native.intrinsics import (
    array_of,
    bytes_of,
    clear,
    copy,
    leading_zeros,
    local,
    local_array,
    prefetch,
    write_u32,
)
from ..native.kernels import entry, inline, kernel, outline
from ..native.layout import CACHE_LINE, I32, U8, U16, U32, Array, Out, Record, record, size_of
from ..native.memory import reserve_used
from .checksum import PAGE_SIZE
from .files import File
from .page_writer import PageWriter, begin_file, write_last_pages, write_pages
from .segment import BALANCE_BITS, MAGIC, RECORD_SLACK, Header, RecordLayout, Section

SECTION_ALIGNMENT = 64
DIGIT_TABLE = MAX_POSITIONS * BYTE_VALUES
LOOK_AHEAD = 12
INDEX_BYTES_PER_RECORD = 32  # More than headers, offsets, slots, filter and models ever take together.
FIXED_BYTES = 256 << 10  # More than the header, the prefix, the alphabet and all padding.
NUMBER_BYTES_PER_RECORD = 2 * size_of(int)  # Its estimate and its hash
LARGEST_RECORD = size_of(U32) + MAX_KEY_SIZE + LARGE_VALUE


@record
class Builder(Record):
    """Memory that serves one segment after another."""

    memory: Out[U8]  # Each segment uses only its start, and others may use it between segments.
    writer: PageWriter
    learns: bool
    # Of the segment in hand
    estimates: Out[int]
    hashes: Out[int]
    image: Out[U8]  # Of the file, from what is yet to be written on
    used: int

    learns_by_default = True  # Without it, segments get B-Tree pages alone.

    def __init__(self, records: int, record_bytes: int) -> None:
        indexes = records * INDEX_BYTES_PER_RECORD + FIXED_BYTES
        writer = PageWriter(indexes + record_bytes)
        image = indexes + writer.step + LARGEST_RECORD + writer.checksum_bytes
        memory = reserve_used(records * NUMBER_BYTES_PER_RECORD + image)
        super().__init__(memory=memory, writer=writer, learns=self.learns_by_default)


@entry
def build_segment(
    builder: Builder,
    items: Array[Item],
    file: File,
    file_id: int,
    seed: int,
    with_filter: bool,
    learned_filter: Array[U8],
    is_temporary: bool,
) -> tuple[int, int]:
    """The items are sorted, and at least one. Returns the size of the file, and their total weight.

    Without `with_filter`, which is for runs that lie above others, the filter is a lean one.
    """
    numbers = array_of(builder.memory, int)
    estimates, hashes = numbers[: len(items)], numbers[len(items) : 2 * len(items)]
    builder.estimates, builder.hashes = estimates, hashes
    builder.image = builder.memory[len(items) * NUMBER_BYTES_PER_RECORD + CACHE_LINE - 1 & -CACHE_LINE :]
    builder.used = size_of(Header)
    header = local(Header)
    header.magic, header.count = MAGIC, len(items)
    record_bytes = _choose_layout(header.layout, items)

    alphabet = local(Alphabet)
    _write_alphabet(builder, header, items, alphabet)
    for position in range(len(items)):
        prefetch(items[min(position + LOOK_AHEAD, len(items) - 1)].key, 0)
        estimates[position] = number_of(alphabet, items[position].key)
        hashes[position] = hash_of(items[position].key, seed)
    _store(builder, header.learned_filter, learned_filter)
    _train_range_index(builder, header, items, PAGE_SIZE * len(items) // max(record_bytes, 1))

    weight = _write_balances(builder, header, items)
    if len(learned_filter) == 0:
        _write_bloom_filter(builder, header, hashes, bloom.BITS_PER_KEY if with_filter else bloom.LEAN_BITS_PER_KEY)
    else:
        _take(builder, header.filter, 0)
    _write_slots(builder, header, items, record_bytes)
    _reserve(builder, header.records, 0)
    header.records.size = record_bytes
    copy(builder.image, 0, bytes_of(header))
    begin_file(builder.writer, file, file_id, _whole_pages(builder.used + record_bytes), is_temporary)
    _write_records(builder, header.layout, items)
    return _seal(builder, header), weight


@kernel
def _reserve(builder: Builder, section: Section, size: int) -> Out[U8]:
    start = (builder.used + SECTION_ALIGNMENT - 1) & -SECTION_ALIGNMENT
    clear(builder.image[builder.used : start])
    section.offset, section.size, builder.used = start, size, start + size
    return builder.image[start : start + size]


@kernel
def _take(builder: Builder, section: Section, size: int) -> Out[U8]:
    """Places a section, and zeroes it."""
    space = _reserve(builder, section, size)
    clear(space)
    return space


@inline
def _bit_length(number: int) -> int:
    return 64 - leading_zeros(number)


@outline
def _choose_layout(layout: RecordLayout, items: Array[Item]) -> int:
    """Spends header bits only on what differs between the records. Returns the size of them all."""
    least_key, most_key, least_value, most_value, flags_differ, total = LARGEST, 0, LARGEST, 0, 0, 0
    for item in items:
        least_key, most_key = min(least_key, len(item.key)), max(most_key, len(item.key))
        least_value, most_value = min(least_value, len(item.value)), max(most_value, len(item.value))
        flags_differ |= item.flags ^ items[0].flags
        total += len(item.key) + len(item.value)
    key_bits, value_bits = _bit_length(most_key - least_key), _bit_length(most_value - least_value)
    flag_bits = FLAG_BITS if flags_differ != 0 else 0
    layout.key_base, layout.key_mask = least_key, (1 << key_bits) - 1
    layout.value_base, layout.value_mask, layout.value_shift = least_value, (1 << value_bits) - 1, key_bits
    layout.flags_base, layout.flags_mask = 0 if flags_differ != 0 else items[0].flags, (1 << flag_bits) - 1
    layout.flags_shift = key_bits + value_bits
    layout.header_size = (key_bits + value_bits + flag_bits + 7) >> 3
    layout.stride = layout.header_size + least_key + least_value if key_bits + value_bits == 0 else 0
    return total + layout.header_size * len(items)


@outline
def _write_alphabet(builder: Builder, header: Header, items: Array[Item], alphabet: Alphabet) -> None:
    learn_alphabet(alphabet, items, local_array(U16, DIGIT_TABLE), local_array(int, MAX_POSITIONS))
    if not (builder.learns and prefers_digits(alphabet, items)):
        alphabet.digits, alphabet.place_values = alphabet.digits[:0], alphabet.place_values[:0]
    _store(builder, header.prefix, alphabet.prefix)
    alphabet.digits = array_of(_store(builder, header.digits, bytes_of(alphabet.digits)), U16)
    alphabet.place_values = array_of(_store(builder, header.place_values, bytes_of(alphabet.place_values)), int)


@kernel
def _store(builder: Builder, section: Section, content: Array[U8]) -> Out[U8]:
    space = _reserve(builder, section, len(content))
    copy(space, 0, content)
    return space


@outline
def _train_range_index(builder: Builder, header: Header, items: Array[Item], records_per_page: int) -> None:
    """Turns the builder's numbers into estimates."""
    rmi, tree, prices = local(Rmi), local(TreePages), local(Prices)
    set_segment_prices(prices, records_per_page)
    if not builder.learns:
        prices.error_limit = NO_MODEL
    pieces, leaves_per_piece = tune_rmi(builder.estimates, prices)
    header.leaves_per_piece = rmi.leaves_per_piece = leaves_per_piece
    rmi.knots = array_of(_take(builder, header.knots, (pieces + 1) * size_of(int)), int)
    rmi.slopes = array_of(_take(builder, header.slopes, pieces * size_of(Slope)), Slope)
    rmi.leaves = array_of(_take(builder, header.leaves, (pieces * leaves_per_piece + 1) * size_of(Leaf)), Leaf)
    train(rmi, builder.estimates)

    pages, header.tree_keys = assign_trees(rmi, prices.error_limit)
    tree.skips = array_of(_take(builder, header.tree_skips, pages * size_of(U16)), U16)
    header.models_end = builder.used
    tree.heads = array_of(_take(builder, header.tree_heads, pages * FANOUT * size_of(int)), int)
    for index in range(len(rmi.leaves) - 1):
        leaf = rmi.leaves[index]
        if leaf.tree != 0:
            build_tree(tree, leaf.tree - 1, items[leaf.start : rmi.leaves[index + 1].start])


@kernel
def _write_balances(builder: Builder, header: Header, items: Array[Item]) -> int:
    if header.layout.flags_mask == 0:
        _take(builder, header.balances, 0)
        return len(items) * weight_of(items[0].flags)
    balances = array_of(_take(builder, header.balances, ((len(items) >> BALANCE_BITS) + 1) * size_of(I32)), I32)
    weight = 0
    for position in range(len(items)):
        weight += weight_of(items[position].flags)
        if (position + 1) & ((1 << BALANCE_BITS) - 1) == 0:
            balances[position + 1 >> BALANCE_BITS] = weight
    return weight


@outline
def _write_bloom_filter(builder: Builder, header: Header, hashes: Array[int], bits_per_key: int) -> None:
    words = array_of(_take(builder, header.filter, bloom.words_needed(len(hashes), bits_per_key) * size_of(int)), int)
    for key_hash in hashes:
        bloom.add(words, key_hash)


@outline
def _write_slots(builder: Builder, header: Header, items: Array[Item], record_bytes: int) -> None:
    """A location is a position where records have one size, and an offset otherwise."""
    estimates, hashes, table = builder.estimates, builder.hashes, local(HashSlots)
    is_fixed, header_size = header.layout.stride != 0, header.layout.header_size
    is_learned = prefers_learned_hash(estimates)
    header.has_learned_hash = int(is_learned)
    header.location_bits = _bit_length(len(items) if is_fixed else record_bytes)
    header.home_buckets = table.home_buckets = home_buckets(len(items))
    table.location_mask = (1 << header.location_bits) - 1
    table.learned_scale = learned_scale(table.home_buckets, len(items))
    table.slots = array_of(_take(builder, header.slots, slots_needed(table.home_buckets) * size_of(U32)), U32)
    offsets = array_of(_reserve(builder, header.offsets, 0 if is_fixed else len(items) * size_of(U32)), U32)
    location, hashed = 0, 0
    for position in range(len(items)):
        if is_learned:
            home = learned_home(table, estimates[position])
        else:
            prefetch(table.slots, classic_home(table, hashes[min(position + LOOK_AHEAD, len(items) - 1)]))
            home = classic_home(table, hashes[position])
        hashed += int(insert(table, home, hashes[position], location))
        if is_fixed:
            location += 1
        else:
            offsets[position] = location
            location += header_size + len(items[position].key) + len(items[position].value)
    header.hashed_keys = hashed


@outline
def _write_records(builder: Builder, chosen: RecordLayout, items: Array[Item]) -> None:
    layout = local_array(RecordLayout, 1)[0]
    copy(bytes_of(layout), 0, bytes_of(chosen))  # Which the compiler can keep in registers
    image, offset, step = builder.image[:], builder.used, builder.writer.step
    for position in range(len(items)):
        if offset >= step:
            offset = _write_whole_steps(builder, offset)
        item, upcoming = items[position], items[min(position + LOOK_AHEAD, len(items) - 1)]
        prefetch(upcoming.key, 0)
        prefetch(upcoming.value, 0)
        prefetch(upcoming.value, CACHE_LINE)
        prefetch(upcoming.value, len(upcoming.value))
        sizes = len(item.key) - layout.key_base | len(item.value) - layout.value_base << layout.value_shift
        write_u32(image, offset, sizes | (item.flags - layout.flags_base) << layout.flags_shift)
        offset += layout.header_size
        copy(image, offset, item.key)
        copy(image, offset + len(item.key), item.value)
        offset += len(item.key) + len(item.value)
    builder.used = offset


@outline
def _write_whole_steps(builder: Builder, used: int) -> int:
    """Moves the rest to the start of the image, and returns its size."""
    size = used - used % builder.writer.step
    write_pages(builder.writer, builder.image[:size])
    copy(builder.image, 0, builder.image[size:used])
    return used - size


@inline
def _whole_pages(records_end: int) -> int:
    return records_end + RECORD_SLACK + size_of(Header) + PAGE_SIZE - 1 & -PAGE_SIZE


@kernel
def _seal(builder: Builder, header: Header) -> int:
    """The last page ends with a copy of the header, so that salvage survives the loss of the first."""
    size = _whole_pages(builder.used)
    clear(builder.image[builder.used : size])
    copy(builder.image, size - size_of(Header), bytes_of(header))
    return write_last_pages(builder.writer, builder.image, size)
