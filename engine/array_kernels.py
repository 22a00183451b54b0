"""Compiled steps of the calls that take or give arrays.

Keys travel into the store as items, and out of it as places: an address and a size in one word.
"""

from typing import Any

from ..index.delta import MAX_KEY_SIZE
from ..index.keys import TOMBSTONE, Item
from ..native.cpython import drop_reference, items_of, new_reference, release_gil, restore_gil
from ..native.intrinsics import address_of, array_at, copy, defer, local, local_array, raise_from, shift_right
from ..native.kernels import entry, entry_with_gil, inline
from ..native.layout import U8, Array, Atomic, Borrowed, Bytes, Out, Record, record
from ..storage.cursor import merge_of, view_of
from ..storage.lookup import BATCH, read_batch
from ..storage.merging import fill
from ..storage.value_files import value_of
from ..storage.version import View
from .codec import Codec, Room, empty_room, key_bytes
from .key_encoding import (
    INT,
    INT64_ELEMENT,
    INT64_TAG,
    NUMBER_SIZE,
    decode_key,
    read_number,
    stored_number,
    write_int64_element,
    write_number,
)

ITEMS_AT_ONCE = 64
ROWS_PER_REPORT = 16 * ITEMS_AT_ONCE
SIZE_BITS = MAX_KEY_SIZE.bit_length()  # A process's addresses fit in the others.


@record
class Progress(Record):
    """For another thread to follow."""

    rows: Atomic
    is_finished: Atomic


@inline
def _place_of(key: Bytes) -> int:
    return address_of(key) << SIZE_BITS | len(key)


@inline
def key_at(place: int) -> Bytes:
    return array_at(shift_right(place, SIZE_BITS), place & MAX_KEY_SIZE, U8)


@entry_with_gil
def pack_numbers(codec: Codec, words: Array[int], items: Out[Item], space: Out[U8]) -> None:
    for index in range(len(words)):
        write_number(codec.keys.kind, words[index], space, index * NUMBER_SIZE)
        items[index].key = space[index * NUMBER_SIZE : (index + 1) * NUMBER_SIZE]


@entry_with_gil
def pack_integer_tuples(numbers: Array[int], width: int, items: Out[Item], space: Out[U8]) -> None:
    """Each `width` numbers are one key."""
    for index in range(len(numbers)):
        write_int64_element(numbers[index], space, index * INT64_ELEMENT)
    size = width * INT64_ELEMENT
    for index in range(len(numbers) // width):
        items[index].key = space[index * size : (index + 1) * size]


@entry
def unpack_integer_tuples(places: Array[int], width: int, numbers: Out[int]) -> bool:
    """False unless every key is a tuple of `width` int64s."""
    for index in range(len(places)):
        key = key_at(places[index])
        if len(key) != width * INT64_ELEMENT:
            return False
        for field in range(width):
            if key[field * INT64_ELEMENT] != INT64_TAG:
                return False
            numbers[index * width + field] = read_number(INT, key, field * INT64_ELEMENT + 1)
    return True


@entry_with_gil
def pack_objects(codec: Codec, keys: object, items: Out[Item], space: Out[U8]) -> Any:
    """The items borrow from the tuple `keys`, from `space` and from the result."""
    room = local(Room)
    room.space = space
    defer(empty_room, room)
    for index in range(len(items_of(keys))):
        items[index].key = key_bytes(codec, items_of(keys)[index], room)
    return new_reference(keys if address_of(room.kept) == 0 else room.kept)


@inline
def _copy_row(codec: Codec, view: View, item: Item, rows: Out[U8], index: int, row_size: int) -> None:
    value = value_of(view.value_files, item)
    if len(value) != row_size:
        raise_from(codec.owner, "raise_wrong_size")
    copy(rows, index * row_size, value)


@entry
def find_rows(codec: Codec, view: View, limit: int, wanted: Array[Item], present: Out[U8], rows: Out[U8]) -> int:
    """Marks the keys that are present and, unless `rows` is empty, copies their values. Returns how many are not."""
    found, row_size, absent = local_array(Item, BATCH), len(rows) // max(len(wanted), 1), 0
    for start in range(0, len(wanted), BATCH):
        stop = min(start + BATCH, len(wanted))
        read_batch(view, limit, wanted[start:stop], found)
        for index in range(start, stop):
            present[index] = int(found[index - start].flags & TOMBSTONE == 0)
            if present[index] == 0:
                absent += 1
            elif row_size > 0:
                _copy_row(codec, view, found[index - start], rows, index, row_size)
    return absent


@entry_with_gil
def scan_rows(codec: Codec, cursor: object, rows: Out[U8], keys: Out[int], as_numbers: bool, progress: Progress) -> int:
    """Reads values from an aimed cursor, and their keys as numbers or as places. Returns how many it got."""
    merge, view, items = merge_of(cursor), view_of(cursor), local_array(Item, ITEMS_AT_ONCE)
    row_size, done = len(rows) // max(len(keys), 1), 0
    defer(restore_gil, release_gil())
    while done < len(keys) and merge.active > 0:
        for item in items[: fill(merge, items[: min(len(keys) - done, ITEMS_AT_ONCE)])]:
            _copy_row(codec, view, item, rows, done, row_size)
            keys[done] = stored_number(codec.keys, item.key) if as_numbers else _place_of(item.key)
            done += 1
        if done % ROWS_PER_REPORT == 0 or done == len(keys):
            progress.rows = done
    return done


@entry_with_gil
def decode_keys(codec: Codec, places: Array[int], keys: Out[Borrowed]) -> None:
    """`keys` is a NumPy array of objects."""
    for index in range(len(places)):
        replaced = keys[index]
        keys[index] = decode_key(codec.keys, key_at(places[index]))
        drop_reference(replaced)
