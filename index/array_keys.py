"""Turns NumPy keys and queries into int64 numbers in the same order, for the stand-alone indexes."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .keys import LARGEST, SIGN_BIT

Numbers = NDArray[np.int64]

WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}
TIME_KINDS = "mM"
SAVED_TYPE = re.compile(r"<[iuf]8|<[mM]8(\[([1-9]\d{0,8})?[A-Za-z]+\])?")
MAX_KEYS = (1 << 31) - 1


def _is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in TIME_KINDS or (dtype.kind in WIDEST and dtype.itemsize <= np.dtype(np.int64).itemsize)


def _as_array(given: ArrayLike) -> NDArray[Any]:
    if np.ma.is_masked(given):
        raise ValueError("a masked value has no place in the order; fill or drop it first")
    values = np.asarray(given)
    if values.dtype.kind == "f" and values.size and isinstance(given, list | tuple):
        # NumPy rounds a list of integers to floats if some need a sign and others 64 bits.
        exact = np.array(given, object)
        if all(isinstance(value, int | np.integer) for value in exact.flat):
            return exact.astype(np.uint64) if exact.min() >= 0 else exact
    return values


def checked_keys(keys: ArrayLike) -> NDArray[Any]:
    """The keys as an array of eight-byte items, not necessarily a copy."""
    values = _as_array(keys)
    if not _is_supported(values.dtype):
        raise TypeError(f"keys must be integers or floats of up to 64 bits, or datetime64, not {values.dtype}")
    if values.ndim != 1:
        raise ValueError(f"keys must have one dimension, and these have the shape {values.shape}")
    if len(values) > MAX_KEYS:
        raise ValueError(f"an index takes up to {MAX_KEYS:,} keys, not {len(values):,}")
    if values.dtype.kind not in "biu" and (missing := np.isnan(values)).any():
        raise ValueError(
            f"key {missing.argmax()} is {values[missing.argmax()]}: NaN and NaT have no place in the order"
        )
    return values.astype(WIDEST.get(values.dtype.kind, values.dtype.newbyteorder("=")), copy=False)


def to_numbers(values: NDArray[Any]) -> Numbers:
    """For eight-byte items. NaN and NaT come last, as in NumPy; to make room for NaT, times move down by one."""
    kind = values.dtype.kind
    if kind == "f":
        bits = np.where(np.isnan(values), LARGEST, (values + 0.0).view(np.int64))  # The sum turns -0.0 into 0.0.
        return np.asarray(bits ^ (bits >> 63 & LARGEST))
    words = np.ascontiguousarray(values).view(np.int64)
    return words ^ SIGN_BIT if kind == "u" else words - 1 if kind in TIME_KINDS else words


def to_keys(numbers: Numbers, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Undoes `to_numbers`."""
    if dtype.kind == "f":
        return (numbers ^ (numbers >> 63 & LARGEST)).view(dtype)
    return (numbers ^ SIGN_BIT if dtype.kind == "u" else numbers + 1 if dtype.kind in TIME_KINDS else numbers).view(
        dtype
    )


def keys_from_bytes(content: bytes, type_code: str) -> NDArray[Any]:
    if not SAVED_TYPE.fullmatch(type_code):
        raise ValueError(f"{type_code!r} is not a type of keys")
    return np.frombuffer(content, type_code)


def _is_of_calendar(dtype: np.dtype[Any]) -> bool:
    """Whether its units differ in length."""
    return np.datetime_data(dtype)[0] in ("Y", "M")


class Queries:
    """Queries of any type that compares with the keys', flattened.

    A query that the keys' type cannot hold gets the number of a neighbour that it can, with nothing between the two.
    """

    def __init__(self, given: ArrayLike, dtype: np.dtype[Any]) -> None:
        values = _as_array(given)
        self.shape = values.shape
        # Negative where the number stands for less than the query, positive for more; None if all are exact.
        self.offsets: NDArray[np.int8] | None = None
        values = values.ravel()
        if values.dtype != dtype:
            values = self._convert(values, dtype) if len(values) else np.empty(0, dtype)
        self.numbers = to_numbers(values)

    def _convert(self, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        if dtype.kind in TIME_KINDS and values.dtype.kind in "OU":
            values = values.astype(dtype.kind + "8")
        is_time = values.dtype.kind in TIME_KINDS
        is_numeric = not is_time and (_is_supported(values.dtype) or values.dtype.kind == "O")
        if not (values.dtype.kind == dtype.kind if dtype.kind in TIME_KINDS else is_numeric):
            raise TypeError(f"queries of type {values.dtype} do not compare with keys of type {dtype}")
        if values.dtype.kind == "O" and not all(isinstance(value, int | np.integer) for value in values):
            raise TypeError("an array of objects must hold only integers to serve as queries")
        if is_time:
            return self._change_unit(values, dtype)
        if dtype.kind == "f" or np.can_cast(values.dtype, dtype):
            return values.astype(dtype)
        if values.dtype.kind == "f":
            return self._round_down(values.astype(np.float64), dtype)
        limits, own = np.iinfo(dtype), np.iinfo(dtype if values.dtype.kind == "O" else values.dtype)
        near = values.clip(max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
        self.offsets = (near > values).astype(np.int8) - (near < values)
        return near

    def _change_unit(self, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        if dtype.kind == "M" and _is_of_calendar(values.dtype) and not _is_of_calendar(dtype):
            values = values.astype("M8[D]")
        if not np.can_cast(values.dtype, dtype):
            near = values.astype(dtype)
            self.offsets = -(near < values).astype(np.int8)
            return near
        # A finer unit has a narrower range, beyond which NumPy raises or, before 2.5, wraps around.
        counts, most = values.astype(np.int64), np.array(LARGEST).view(dtype).astype(values.dtype).astype(np.int64)
        overflows = (np.abs(counts) > most) & ~np.isnat(values)
        near = np.where(overflows, np.zeros_like(values), values).astype(dtype)
        self.offsets = np.where(overflows, -np.sign(counts), 0).astype(np.int8)
        return np.where(overflows, (self.offsets * np.int64(-LARGEST)).view(dtype), near)

    def _round_down(self, values: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
        limits = np.iinfo(dtype)
        too_small, too_large = values < limits.min, ~(values < float(limits.max + 1))
        whole = np.floor(np.where(too_small | too_large, limits.min, values))
        self.offsets = np.where(too_small, 1, -(whole != values).astype(np.int8)).astype(np.int8)
        return np.where(too_large, dtype.type(limits.max), whole.astype(dtype))
