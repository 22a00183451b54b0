"""The array of objects that `scan_array` makes of bytes and str keys.

Making them needs the GIL and most of the time. So another thread does all the rest: it reads the records, copies the
values, and leaves in each slot of the array where that key lies.
"""

from typing import Any

from ..native.arenas import Stock, stand_in, step_down
from ..native.cpython import PyObject_Free, drop_reference, header_of, is_bytes, release_gil, restore_gil
from ..native.intrinsics import address_of, array_at, bytes_of, defer, is_set, object_at, prefetch
from ..native.kernels import cold, entry_with_gil, inline, method
from ..native.layout import CACHE_LINE, U8, Out, Record, buffer_address, record
from ..native.libc import usleep
from .array_kernels import Progress, key_at
from .key_encoding import KeyCodec, decode_key

KEYS_AHEAD, OBJECTS_AHEAD = 32, 64
POOL_LEAD = 16 * CACHE_LINE  # New objects of one size follow each other in memory, which is fetched this far ahead.
MANY_OBJECTS = 1 << 16  # Enough to fill a huge page
WAIT_MICROSECONDS = 50


@record
class KeySlots(Record):
    slots: Out[int]
    made: int  # So many are objects by now.


class KeyMemory:
    """`np.asarray` makes the array, once all keys are made, and that keeps this alive.

    If NumPy owned the objects, it would wait for each to come from memory as it freed them.
    """

    __slots__ = ("__array_interface__", "keys")
    keys: KeySlots

    def __init__(self, words: Any) -> None:
        self.keys = KeySlots(slots=words)
        data = buffer_address(words), False
        self.__array_interface__ = {"version": 3, "shape": words.shape, "typestr": "|O", "data": data}

    @method
    def __del__(self) -> None:
        if is_set(self, "keys"):
            slots = self.keys.slots
            for index in range(self.keys.made - 1, -1, -1):  # The last to be used may still be in the cache.
                prefetch(bytes_of(header_of(object_at(slots[max(index - OBJECTS_AHEAD, 0)]))), 0)
                if slots[index] != 0:  # NumPy may leave a null for None.
                    _drop(object_at(slots[index]))


@inline
def _drop(key: object) -> None:
    if is_bytes(key) and header_of(key).reference_count == 1:
        PyObject_Free(address_of(key))
    else:
        drop_reference(key)


@entry_with_gil
def make_keys(codec: KeyCodec, keys: KeySlots, stop: int, progress: Progress, stock: Stock) -> None:
    """Follows `scan_rows` up to `stop`, unless that ends sooner. The caller keeps its cursor alive."""
    if stop - keys.made >= MANY_OBJECTS:
        defer(step_down, stand_in(stock))
    while keys.made < stop:
        is_finished = progress.is_finished != 0
        found = min(progress.rows, stop)
        if found > keys.made:
            _make_found(codec, keys, keys.slots[:found])
        elif is_finished:
            return
        else:
            _wait()


@inline
def _make_found(codec: KeyCodec, keys: KeySlots, slots: Out[int]) -> None:
    for index in range(keys.made, len(slots)):
        upcoming = key_at(slots[min(index + KEYS_AHEAD, len(slots) - 1)])
        prefetch(upcoming, 0)
        prefetch(upcoming, len(upcoming) - 1)
        slots[index] = address_of(decode_key(codec, key_at(slots[index])))
        keys.made = index + 1
        following = array_at(slots[index] + POOL_LEAD, 0, U8)
        prefetch(following, 0)
        prefetch(following, CACHE_LINE)


@cold
def _wait() -> None:
    defer(restore_gil, release_gil())
    usleep(WAIT_MICROSECONDS)
