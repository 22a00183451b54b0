"""The learned alphabet, which turns a key into a number without wasting range on bytes that never occur.

After a common prefix, a key is read in mixed radix over the bytes seen at each position; an alphabet with no positions
reads plain bytes. The mapping never reverses the order of two keys, stored or not, but two may get the same number.
"""

from ..native.intrinsics import clear, local_array, multiply_high, prefetch, shift_right, swap_bytes
from ..native.kernels import inline, kernel
from ..native.layout import U16, Array, Bytes, Out, Record, record
from .keys import GOLDEN_RATIO, Item, common_prefix_size, compare_to_prefix, word_at

BYTE_VALUES = 256
MAX_POSITIONS = 48
NUMBER_BITS = 62
NUMBER_LIMIT = 1 << NUMBER_BITS
UNSEEN = 1 << 15  # Marks the digit of a byte outside the alphabet: the digit of the next byte inside it.
FEWEST_SAMPLES, MOST_SAMPLES, KEYS_PER_SAMPLE = 1024, 4096, 8
LOOK_AHEAD = 8
NEIGHBOUR_SAMPLE_SIZE = 64
OUTLIER_SHARE = 64  # Up to one key in this many, at each end, may lack the prefix.


@record
class Alphabet(Record):
    prefix: Bytes
    digits: Array[U16]  # A row for each position, indexed by byte. Its last entry serves all larger bytes too.
    place_values: Array[int]
    row_size: int


@inline
def number_of(alphabet: Alphabet, key: Bytes) -> int:
    order = compare_to_prefix(key, alphabet.prefix)
    if order != 0:
        return -1 if order < 0 else NUMBER_LIMIT
    if len(alphabet.place_values) == 0:
        return shift_right(swap_bytes(word_at(key, len(alphabet.prefix))), 64 - NUMBER_BITS)
    rest, digits, place_values = key[len(alphabet.prefix) :], alphabet.digits, alphabet.place_values
    number = 0
    for position in range(min(len(rest), len(place_values))):
        digit = digits[position * alphabet.row_size + min(rest[position], alphabet.row_size - 1)]
        if digit >= UNSEEN:
            return number + (digit - UNSEEN) * place_values[position]
        number += digit * place_values[position]
    return number


@inline
def drawn_position(draw: int, count: int) -> int:
    """Any number of draws spreads evenly over the positions, without falling in step with a period of the keys."""
    return multiply_high(draw * GOLDEN_RATIO, count)


@kernel
def _learn_prefix(items: Array[Item]) -> Bytes:
    """The prefix of all keys, or of all but a few at the ends where theirs is clearly longer."""
    last = len(items) - 1
    margin = len(items) // OUTLIER_SHARE
    whole = common_prefix_size(items[0].key, items[last].key)
    inner = common_prefix_size(items[margin].key, items[last - margin].key)
    return items[margin].key[: inner if inner > whole + 1 else whole]


@kernel
def learn_alphabet(alphabet: Alphabet, items: Array[Item], digits: Out[U16], place_values: Out[int]) -> None:
    """The alphabet borrows the two tables, which have room for MAX_POSITIONS rows of BYTE_VALUES."""
    prefix, reaching = _learn_prefix(items), local_array(int, MAX_POSITIONS)
    positions, room, needed = 0, NUMBER_LIMIT, min(max(_telling_size(items) - len(prefix), 0), MAX_POSITIONS)
    sampled = _count_bytes(items, prefix, digits[: needed * BYTE_VALUES], reaching[:needed])
    while positions < needed and room > 1 and reaching[positions] * OUTLIER_SHARE > sampled:
        ended = (sampled if positions == 0 else reaching[positions - 1]) - reaching[positions]
        row = digits[positions * BYTE_VALUES : (positions + 1) * BYTE_VALUES]
        radix = _assign_digits(row, reaching[positions], ended * OUTLIER_SHARE * 16 > sampled, room)
        room //= radix
        place_values[positions] = radix
        positions += 1
    place_value = 1
    for position in range(positions - 1, -1, -1):
        place_values[position], place_value = place_value, place_value * place_values[position]
    alphabet.prefix, alphabet.place_values = prefix, place_values[:positions]
    alphabet.row_size = _shorten_rows(digits, positions)
    alphabet.digits = digits[: positions * alphabet.row_size]


@kernel
def _shorten_rows(digits: Out[U16], rows: int) -> int:
    """Cuts off the repeats that all rows end with, and returns the new size of a row."""
    size = 1
    for row in range(rows):
        for byte in range(size, BYTE_VALUES):
            if digits[row * BYTE_VALUES + byte] != digits[row * BYTE_VALUES + byte - 1]:
                size = byte + 1
    for row in range(rows):
        for byte in range(size):
            digits[row * size + byte] = digits[row * BYTE_VALUES + byte]
    return size


@kernel
def _telling_size(items: Array[Item]) -> int:
    """How many bytes tell all sampled neighbours apart. More would only make numbers slower to compute."""
    size = 0
    for draw in range(min(len(items) - 1, NEIGHBOUR_SAMPLE_SIZE)):
        position = drawn_position(draw, len(items) - 1)
        size = max(size, common_prefix_size(items[position].key, items[position + 1].key) + 1)
    return size


@kernel
def _count_bytes(items: Array[Item], prefix: Bytes, counts: Out[U16], reaching: Out[int]) -> int:
    """Counts over a sample each byte at each position, and the keys that are long enough to reach it."""
    clear(counts)
    clear(reaching)
    sampled, draws = 0, min(max(len(items) // KEYS_PER_SAMPLE, FEWEST_SAMPLES), MOST_SAMPLES)
    for draw in range(min(len(items), draws)):
        prefetch(items, drawn_position(draw + 2 * LOOK_AHEAD, len(items)))
        prefetch(items[drawn_position(draw + LOOK_AHEAD, len(items))].key, len(prefix))
        key = items[draw if len(items) <= draws else drawn_position(draw, len(items))].key
        if compare_to_prefix(key, prefix) == 0:
            sampled += 1
            for position in range(min(len(key) - len(prefix), len(reaching))):
                counts[position * BYTE_VALUES + key[len(prefix) + position]] += 1
                reaching[position] += 1
    return sampled


@kernel
def _assign_digits(row: Out[U16], total: int, keys_end_here: bool, room: int) -> int:
    """Replaces one position's counts with digits, and returns the radix. A key that has ended reads as digit 0."""
    distinct = 0
    for count in row:
        distinct += int(count > 0)
    # A byte far rarer than the others would leave a gap in the numbers after every carry.
    rare = min(total // (distinct * OUTLIER_SHARE), total // 512)
    radix = int(keys_end_here)
    for count in row:
        radix += int(count > rare)
    # The last position may have to share digits between bytes.
    coarse_radix = min(radix, room)
    rank = int(keys_end_here)
    for byte in range(BYTE_VALUES):
        is_seen = row[byte] > rare
        row[byte] = rank * coarse_radix // radix + (0 if is_seen else UNSEEN)
        rank += int(is_seen)
    return coarse_radix
