"""Gaps: ranges that are known to hold no live key, so that a scan need not walk over the deleted ones there.

They are a list of bytes in order. Each gap reaches from a bound at an even index up to the next, or without end if
there is none. A change that fails leaves the list unusable. Everything here needs the GIL, and keeps it.
"""

from ..native.cpython import PyList_Insert, PyList_SetSlice, content_of, list_items, new_bytes, with_last_byte
from ..native.intrinsics import fail, object_at, owned
from ..native.kernels import inline, kernel
from ..native.layout import Array, Bytes
from .keys import TOMBSTONE, Item, compare

MAX_BOUNDS = 1024


@kernel
def bounds_up_to(gaps: object, key: Bytes) -> int:
    """Odd if the key lies in a gap."""
    bounds, low = list_items(gaps), 0
    high = len(bounds)
    while low < high:
        middle = (low + high) >> 1
        if compare(content_of(bounds[middle]), key) <= 0:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _insert(gaps: object, index: int, bound: object) -> None:
    """Takes the reference to the bound over."""
    if PyList_Insert(gaps, index, owned(bound)) != 0:
        fail()


@inline
def _remove(gaps: object, start: int, stop: int) -> None:
    if PyList_SetSlice(gaps, start, stop, object_at(0)) != 0:
        fail()


@inline
def _make_room(gaps: object) -> None:
    if len(list_items(gaps)) > MAX_BOUNDS:
        _remove(gaps, 0, len(list_items(gaps)))


@kernel
def add_gap(gaps: object, start: Bytes, stop: Bytes, has_stop: bool) -> None:
    _make_room(gaps)
    first, last = bounds_up_to(gaps, start), bounds_up_to(gaps, stop) if has_stop else len(list_items(gaps))
    if has_stop and last & 1 == 0:
        _insert(gaps, last, new_bytes(stop))
    _remove(gaps, first, last)
    if first & 1 == 0:
        _insert(gaps, first, new_bytes(start))


@kernel
def split_gaps(gaps: object, changes: Array[Item]) -> None:
    """Takes the keys that these changes put out of the gaps."""
    for change in changes:
        index = bounds_up_to(gaps, change.key) if change.flags & TOMBSTONE == 0 else 0
        if index & 1 != 0:
            _insert(gaps, index, with_last_byte(change.key, 0))
            _insert(gaps, index, new_bytes(change.key))
            _make_room(gaps)
