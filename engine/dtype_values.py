"""The codec of a table whose values have a fixed NumPy dtype."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..native.memory import HUGE_PAGE
from .dtype_casts import convert
from .dtype_encoders import encoder_for
from .dtype_layouts import Array, check_storable, describe, dtype_from, split_subarray, stored_bytes

ALIGNED_BYTES = HUGE_PAGE * 3 // 2  # A smaller array would waste too much of its last page.


def empty_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A large one lies in whole huge pages: the small ones at its ends would take as long to fault in as the rest."""
    size = math.prod(shape) * dtype.itemsize
    if size < ALIGNED_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(size + 2 * HUGE_PAGE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % HUGE_PAGE)


class DtypeCodec:
    """Converts between a table's values and rows of `dtype.itemsize` bytes. Threads may share one.

    `encode(value)` returns one row. It raises TypeError or ValueError for a value that does not fit.
    """

    def __init__(self, dtype_like: DTypeLike) -> None:
        if dtype_like is None:
            raise TypeError("None is not a dtype; pass one such as np.dtype(('f4', 128))")
        try:
            given = np.dtype(dtype_like)
        except (TypeError, ValueError, SyntaxError) as error:
            raise TypeError(f"{dtype_like!r} is not a dtype ({error}); pass one like np.dtype(('f4', 128))") from None
        self.description = describe(given)
        # Built from the description, so that a table behaves the same when it is opened again.
        self.dtype = dtype_from(self.description)
        check_storable(self.dtype)
        self._base, self._shape = split_subarray(self.dtype)
        self._itemsize = self.dtype.itemsize
        self.encode = encoder_for(self.dtype)

    @classmethod
    def from_description(cls, description: object) -> Self:
        return cls(dtype_from(description))

    def decode(self, data: bytes) -> Any:
        """A NumPy scalar, record or writable array that shares no memory with `data`."""
        if len(data) != self._itemsize:
            raise ValueError(f"a stored {self.dtype} value has {self._itemsize} bytes, not {len(data)}")
        array = np.ndarray(self._shape, self._base, bytearray(data))
        return array if self._shape else array[()]

    def encode_array(self, values: object, count: int) -> NDArray[np.uint8]:
        """`count` values as C-contiguous rows of bytes, which may share memory with `values`."""
        return stored_bytes(convert(values, self._base, (count, *self._shape))).reshape(count, self._itemsize)

    def empty(self, count: int) -> tuple[Array, NDArray[np.uint8]]:
        """An uninitialised array of `count` values, and its memory as flat bytes."""
        array = empty_array((count, *self._shape), self._base)
        return array, array.reshape(-1).view(np.uint8)
