"""Comparing and hashing keys, and the item record that every layer of a table hands out."""

from ..native.intrinsics import (
    address_of,
    choose,
    multiply_high,
    prefetch,
    read_u32,
    read_word,
    shift_right,
    swap_bytes,
    trailing_zeros,
)
from ..native.kernels import inline, kernel, outline
from ..native.layout import Array, Bytes, Record, record, signed
from ..native.libc import memcmp

SIGN_BIT = signed(1 << 63)
LARGEST = (1 << 63) - 1
HEAD_BYTES = 7
CACHED_NUMBERS = 1024  # A search through more is likely to wait for memory.
FEW_TIES = 8  # Their end is found without a second search through all heads.
# A longer key is hashed in whole blocks, going over its end again to fill the last. That costs less than
# a loop whose end the processor cannot predict.
SHORT_KEY, BLOCK = 32, 128
GOLDEN_RATIO = signed(0x9E3779B97F4A7C15)

# An item's flags
TOMBSTONE = 1  # The key is deleted.
REFERENCE = 2  # The value is a reference to a value file.
REPLACES = 4  # The key is live in the layers beneath.
FLAG_BITS = 3


@record
class Item(Record):
    """Borrows its key and value from the layer that it was read from."""

    key: Bytes
    value: Bytes
    flags: int


@inline
def weight_of(flags: int) -> int:
    """What an item adds to the number of live keys. Summed over all layers, weights give lengths and ranks."""
    return int((flags & TOMBSTONE) == 0) - int((flags & REPLACES) != 0)


@inline
def word_at(key: Bytes, offset: int) -> int:
    """Up to eight little-endian bytes; those past the end are zero."""
    size = len(key)
    if offset >= size:
        return 0
    if size >= 8:
        start = min(offset, size - 8)
        return shift_right(read_word(key, start), 8 * (offset - start))
    if size >= 4:
        word = read_u32(key, 0) | read_u32(key, size - 4) << 8 * (size - 4)
    else:
        word = key[0] | key[size >> 1] << 8 * (size >> 1) | key[size - 1] << 8 * (size - 1)
    return word >> 8 * offset


@inline
def first_difference(left: Bytes, right: Bytes) -> tuple[int, int, int]:
    """The offset and content of the first words that differ within the shorter key, or else of its last word."""
    size = min(len(left), len(right))
    if size < 8:
        return 0, word_at(left[:size], 0), word_at(right[:size], 0)
    offset = 0
    while offset < size - 8 and read_word(left, offset) == read_word(right, offset):
        offset += 8
    offset = min(offset, size - 8)
    return offset, read_word(left, offset), read_word(right, offset)


@inline
def compare(left: Bytes, right: Bytes) -> int:
    """Negative, zero or positive, in the order of Python's bytes."""
    _, left_word, right_word = first_difference(left, right)
    if left_word == right_word:
        return len(left) - len(right)
    return choose(swap_bytes(left_word) ^ SIGN_BIT < swap_bytes(right_word) ^ SIGN_BIT, -1, 1)


@inline
def equal(left: Bytes, right: Bytes) -> bool:
    size = len(right)
    if len(left) != size:
        return False
    if size < 8:
        return word_at(left, 0) == word_at(right, 0)
    if size <= 16:
        return _word_difference(left, right, 0) | _word_difference(left, right, size - 8) == 0
    if size <= SHORT_KEY:
        return _pair_difference(left, right, 0) | _pair_difference(left, right, size - 16) == 0
    return memcmp(address_of(left), address_of(right), size) == 0


@inline
def _word_difference(left: Bytes, right: Bytes, offset: int) -> int:
    return read_word(left, offset) ^ read_word(right, offset)


@inline
def _pair_difference(left: Bytes, right: Bytes, offset: int) -> int:
    return _word_difference(left, right, offset) | _word_difference(left, right, offset + 8)


@kernel
def common_prefix_size(left: Bytes, right: Bytes) -> int:
    offset, left_word, right_word = first_difference(left, right)
    return min(offset + (trailing_zeros(left_word ^ right_word) >> 3), min(len(left), len(right)))


@inline
def compare_to_prefix(key: Bytes, prefix: Bytes) -> int:
    """Zero if the key starts with the prefix; otherwise its order against all keys that do."""
    return compare(key[: min(len(key), len(prefix))], prefix)


@inline
def head_of(key: Bytes, skip: int) -> int:
    """Seven bytes after `skip`, then how many are left (up to eight), as a number.

    Among keys that share their first `skip` bytes, a smaller head means a smaller key.
    """
    return ((swap_bytes(word_at(key, skip)) & ~0xFF) | max(min(len(key) - skip, HEAD_BYTES + 1), 0)) ^ SIGN_BIT


@inline
def head_is_whole_key(head: int) -> bool:
    return head & 0xFF <= HEAD_BYTES


@inline
def fold(left: int, right: int) -> int:
    return (left * right) ^ multiply_high(left, right)


@inline
def hash_of(key: Bytes, seed: int) -> int:
    """The one hash of a key, for delta, filters and slots. Each store draws its own seed."""
    size = len(key)
    state = seed + size * GOLDEN_RATIO
    if size < 8:
        state = fold(word_at(key, 0) ^ seed, state)
    elif size <= 16:
        state = _absorb(key, 0, size - 8, seed, state)
    elif size <= SHORT_KEY:
        state = _absorb(key, size - 16, size - 8, seed, _absorb(key, 0, 8, seed, state))
    else:
        state = _absorb_blocks(key, seed, state)
    return fold(state, GOLDEN_RATIO)


@inline
def _absorb(key: Bytes, first: int, second: int, seed: int, state: int) -> int:
    return fold(read_word(key, first) ^ seed, read_word(key, second) ^ state)


@outline
def _absorb_blocks(key: Bytes, seed: int, state: int) -> int:
    for block in range(0, len(key), BLOCK):
        total = 0  # Of terms that do not wait for each other
        for offset in range(0, BLOCK, 16):
            start = min(block + offset, len(key) - 16)
            total += _absorb(key, start, start + 8, seed + offset * GOLDEN_RATIO, state)
        state = total
    return state


@inline
def count_below(numbers: Array[int], number: int) -> int:
    """How many of the sorted numbers are smaller. A binary search without branches."""
    low, size = 0, len(numbers)
    if size == 0:
        return 0
    while size > 1:
        half = size >> 1
        if len(numbers) > CACHED_NUMBERS:  # The next step reads next to one of these.
            prefetch(numbers, low + (half >> 1))
            prefetch(numbers, low + half + (half >> 1))
        low = choose(numbers[low + half - 1] < number, low + half, low)
        size -= half
    return low + int(numbers[low] < number)


@inline
def tied_range(heads: Array[int], head: int) -> tuple[int, int]:
    """Which of the sorted heads equal this one. A head is never `LARGEST`."""
    start = count_below(heads, head)
    if start == len(heads) or heads[start] != head:
        return start, start
    stop = start + FEW_TIES if start + FEW_TIES < len(heads) and heads[start + FEW_TIES] != head else len(heads)
    return start, start + count_below(heads[start:stop], head + 1)
