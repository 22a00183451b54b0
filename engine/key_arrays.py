"""Keys on their way from NumPy arrays to items, and back.

Plain keys are an array of the table's number dtype; a row of int64s for each tuple; or else a tuple of objects.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..index.delta import MAX_KEY_SIZE
from ..index.keys import Item
from ..native.layout import size_of
from .array_kernels import decode_keys, pack_integer_tuples, pack_numbers, pack_objects, unpack_integer_tuples
from .binding import Handle
from .codec import Codec
from .gets import as_tuple
from .key_encoding import INT64_ELEMENT, NUMBER_SIZE, STR
from .key_types import INTEGER_RANGES

NUMBER_DTYPES = {"int": np.dtype(np.int64), "uint": np.dtype(np.uint64), "float": np.dtype(np.float64)}
EXACT_INTEGERS = {**INTEGER_RANGES, "float": range(-(1 << 53), 1 << 53)}
CHUNK = 1 << 15  # Keys that are packed at once
TUPLE_SPACE = 64  # For each key; longer ones get memory of their own.
ITEM_SIZE = size_of(Item)
NOTHING = bytearray()


def plain_keys(handle: Handle, keys: Any) -> Any:
    """No key is cast to one that differs from it."""
    if isinstance(keys, (list, tuple)) or not hasattr(keys, "__array__"):
        return as_tuple(handle, keys)
    if isinstance(keys, np.ma.MaskedArray):
        raise TypeError("keys cannot be a masked array; fill or compress it first")
    keys = np.asarray(keys.to_records(index=False) if hasattr(keys, "to_records") else keys)
    name = handle._binding.codec.key_types.name
    if _holds_times(keys.dtype):
        raise TypeError("a datetime or timedelta cannot be a key; pass .astype('int64') of a unit that you choose")
    if keys.dtype.kind == "b":
        raise TypeError("an array of bools is a mask, not keys; pass keys[mask] or np.flatnonzero(mask)")
    if name == "tuple" and keys.ndim == (1 if keys.dtype.names else 2):
        return _plain_tuples(keys)
    if keys.ndim != 1:
        raise ValueError(f"an array of keys must have one dimension, not {keys.ndim}")
    if name in NUMBER_DTYPES and _fits(keys, name):
        return np.ascontiguousarray(keys, NUMBER_DTYPES[name])
    return tuple(keys.tolist())


def _plain_tuples(keys: NDArray[Any]) -> Any:
    columns = [keys[field] for field in keys.dtype.names] if keys.dtype.names else list(keys.T)
    if 0 < len(columns) * INT64_ELEMENT <= MAX_KEY_SIZE and all(_fits(column, "int") for column in columns):
        return np.ascontiguousarray(np.stack(columns, axis=1, dtype=np.int64, casting="unsafe"))
    return tuple(map(tuple, keys.tolist()))


def _holds_times(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "mM" or any(_holds_times(dtype[name]) for name in dtype.names or ())


def _fits(keys: NDArray[Any], name: str) -> bool:
    """Keys that do not are taken one by one, which finds the one to blame."""
    if keys.dtype.kind == "f":
        return name == "float" and keys.itemsize <= NUMBER_SIZE and not np.isnan(keys).any()
    if keys.dtype.kind not in "iu" or keys.ndim != 1:
        return False
    if not len(keys) or (name != "float" and np.can_cast(keys.dtype, NUMBER_DTYPES[name])):
        return True
    return int(keys.min()) in EXACT_INTEGERS[name] and int(keys.max()) in EXACT_INTEGERS[name]


def key_from(keys: Any, index: int) -> Any:
    """One of the plain keys, as Python has it."""
    if isinstance(keys, tuple):
        return keys[index]
    return keys[index].item() if keys.ndim == 1 else tuple(keys[index].tolist())


def packed(codec: Codec, keys: Any) -> Iterator[tuple[int, int, NDArray[np.uint8]]]:
    """Each chunk's start, stop and items; these are valid until the next chunk."""
    width = 0 if isinstance(keys, tuple) or keys.ndim == 1 else keys.shape[1]
    items = np.empty((min(len(keys), CHUNK), ITEM_SIZE), np.uint8)
    key_space = width * INT64_ELEMENT or TUPLE_SPACE
    space: Any = NOTHING if codec.keys.kind <= STR else np.empty(len(items) * key_space, np.uint8)
    for start in range(0, len(keys), CHUNK):
        chunk = keys[start : start + CHUNK]
        if width:
            pack_integer_tuples(chunk, width, items, space)
        else:
            _kept = (pack_objects if isinstance(chunk, tuple) else pack_numbers)(codec, chunk, items, space)
        yield start, start + len(chunk), items[: len(chunk)]


def decoded_tuples(codec: Codec, chunks: Iterator[NDArray[np.int64]], count: int) -> NDArray[Any]:
    """With fields f0, f1 and so on. The chunks hold `count` places in all."""
    numbers, done = np.empty((0, 0), np.int64), 0
    if count:
        places = next(chunks)
        width, chunks = _integer_width(codec, places[:1]), itertools.chain([places], chunks)
        numbers = np.empty((count, width), np.int64)
        for places in chunks:
            if not (width and unpack_integer_tuples(places, width, numbers[done:])):
                chunks = itertools.chain([places], chunks)
                break
            done += len(places)
        else:
            return numbers.view(_record_of([numbers.dtype] * width)).reshape(count)
    keys = np.empty(count, object)
    keys[:done] = np.fromiter(map(tuple, numbers[:done].tolist()), object, done)
    for places in chunks:
        decode_keys(codec, places, keys[done:])
        done += len(places)
    return _structured(keys)


def _integer_width(codec: Codec, place: NDArray[np.int64]) -> int:
    """The length of one tuple if it holds only ints, and otherwise 0."""
    key = np.empty(1, object)
    decode_keys(codec, place, key)
    return len(key[0]) if set(map(type, key[0])) == {int} else 0


def _structured(keys: NDArray[Any]) -> NDArray[Any]:
    """Tuples of different lengths, or of none, have no fields in common and stay as they are."""
    if len(set(map(len, keys))) != 1 or not keys[0]:
        return keys
    columns = [_column([key[index] for key in keys]) for index in range(len(keys[0]))]
    structured = np.empty(len(keys), _record_of([column.dtype for column in columns]))
    for field, column in zip(structured.dtype.names or (), columns, strict=True):
        structured[field] = column
    return structured


def _record_of(dtypes: list[Any]) -> np.dtype[Any]:
    return np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(dtypes)])


def _column(elements: list[Any]) -> NDArray[Any]:
    """Of the first number dtype that holds every element exactly, or else of objects."""
    if set(map(type, elements)) <= {int, float}:
        for dtype in NUMBER_DTYPES.values():
            try:
                column = np.array(elements, dtype)
            except (OverflowError, ValueError):
                continue
            if column.tolist() == elements:
                return column
    return np.fromiter(elements, object, len(elements))
