"""Reading and writing through NumPy arrays. Imported on first use, so that other programs never load NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..native.arenas import new_stock
from ..native.bridge import keep_forever
from ..retrain.task import Task
from .array_kernels import Progress, find_rows, scan_rows
from .binding import Handle
from .codec import Codec
from .dtype_values import DtypeCodec, empty_array
from .gets import pin
from .key_arrays import CHUNK, NOTHING, NUMBER_DTYPES, decoded_tuples, key_from, packed, plain_keys
from .key_encoding import STR
from .puts import put_rows
from .ranges import aim, bounds_of, count_within, cursor_of
from .text_keys import KeyMemory, make_keys

OBJECTS_AT_ONCE = 1 << 19  # Other threads and signals wait for about as long as Python lets them anyway.
_STOCK = new_stock()
keep_forever(_STOCK)


def _dtype_codec(handle: Handle, call: str) -> DtypeCodec:
    codec = handle._binding.codec
    if codec.dtype_codec is None:
        raise TypeError(f"{call} needs a table whose values are a NumPy dtype; these are {codec.value_type!r}")
    return codec.dtype_codec


def _find(handle: Handle, keys: Any, rows: Any, row_size: int) -> tuple[NDArray[np.bool_], int]:
    codec, present, absent = handle._binding.codec, np.empty(len(keys), np.bool_), 0
    view, limit = pin(handle)
    handle._binding.store.reads += len(keys)
    for start, stop, items in packed(codec, keys):
        absent += find_rows(codec, view, limit, items, present[start:stop], rows[start * row_size : stop * row_size])
    return present, absent


def contains_many(handle: Handle, keys: Any) -> NDArray[np.bool_]:
    return _find(handle, plain_keys(handle, keys), NOTHING, 0)[0]


def get_array(handle: Handle, keys: Any, default: tuple[Any, ...]) -> NDArray[Any]:
    """`default` holds one value, or none."""
    values = _dtype_codec(handle, "get_array")
    filler = _default_row(values, default[0]) if default else None
    keys = plain_keys(handle, keys)
    result, rows = values.empty(len(keys))
    present, absent = _find(handle, keys, rows, values.dtype.itemsize)
    if filler is not None:
        rows.reshape(-1, len(filler))[~present] = filler
    elif absent:
        raise KeyError(key_from(keys, int(present.argmin())))
    return result


def _default_row(values: DtypeCodec, default: Any) -> NDArray[np.uint8]:
    """A scalar fills a whole row."""
    if values.dtype.shape and np.isscalar(default):
        return np.frombuffer(DtypeCodec(values.dtype.base).encode(default) * int(np.prod(values.dtype.shape)), np.uint8)
    return np.frombuffer(values.encode(default), np.uint8)


def checked_rows(handle: Handle, keys: Any, values: Any) -> tuple[Any, NDArray[np.uint8]]:
    """Raises before anything is written, so that even a transaction is left as it was."""
    value_codec, keys = _dtype_codec(handle, "put_array"), plain_keys(handle, keys)
    if isinstance(keys, tuple) and len(keys) > CHUNK:
        for _ in packed(handle._binding.codec, keys):
            pass
    return keys, value_codec.encode_array(values, len(keys))


def put_checked_rows(handle: Handle, keys: Any, rows: NDArray[np.uint8]) -> None:
    for start, stop, items in packed(handle._binding.codec, keys):
        put_rows(handle, items, rows[start:stop], rows.shape[1])


def scan_array(handle: Handle, start: Any, stop: Any, prefix: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    bounds, cursor = bounds_of(handle, start, stop, prefix), cursor_of(handle, 0)
    count = count_within(cursor, bounds)
    if count or handle._binding.codec.key_types.name != "tuple":
        return _read(handle, cursor, bounds, count)
    # The table's first key lends its fields, so that an empty range needs no special care.
    everything = bounds_of(handle, None, None, None)
    keys, values = _read(handle, cursor, everything, min(count_within(cursor, everything), 1))
    return keys[:0], values[:0]


def _read(handle: Handle, cursor: object, bounds: object, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    codec, values = handle._binding.codec, _dtype_codec(handle, "scan_array")
    result, rows = values.empty(count)
    row_size, number_dtype = values.dtype.itemsize, NUMBER_DTYPES.get(codec.key_types.name)
    progress = Progress()
    aim(cursor, bounds, 1)

    # `_bounds` keeps them alive for a thread that an interrupt leaves behind.
    def read(first: int, keys: NDArray[Any], _bounds: object = bounds) -> NDArray[Any]:
        part = rows[first * row_size : (first + len(keys)) * row_size]
        if scan_rows(codec, cursor, part, keys, number_dtype is not None, progress) != len(keys):
            handle._raise_wrong_weights()
        return keys

    if codec.keys.kind <= STR:
        return _text_keys(codec, partial(read, 0), progress, count, len(rows)), result
    if number_dtype is None:
        chunks = (read(first, np.empty(min(count - first, CHUNK), np.int64)) for first in range(0, count, CHUNK))
        return decoded_tuples(codec, chunks, count), result
    keys = empty_array((count,), number_dtype)
    for first in range(0, count, CHUNK):
        read(first, keys[first : first + CHUNK])
    return keys, result


def _text_keys(codec: Codec, read: Callable[[Any], object], progress: Progress, count: int, size: int) -> NDArray[Any]:
    slots = empty_array((count,), np.dtype(np.int64))
    memory = KeyMemory(slots)

    def read_all() -> None:
        try:
            read(slots)
        finally:
            progress.is_finished = 1

    reading = Task(read_all, size)
    try:
        for start in range(0, count, OBJECTS_AT_ONCE):
            make_keys(codec.keys, memory.keys, min(start + OBJECTS_AT_ONCE, count), progress, _STOCK)
    finally:
        reading.result()
    return np.asarray(memory)
