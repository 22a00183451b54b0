"""Large scratch memory, and views of memory that Python did not allocate."""

import collections
import contextlib
import ctypes
import mmap
from typing import Any

from .cpython import content_of, new_memory
from .intrinsics import address_of
from .kernels import kernel
from .libc import madvise

HUGE_PAGE = 2 << 20
HUGE_PAGE_ADVICE: int = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
LAZY_FREE_ADVICE: int = getattr(mmap, "MADV_FREE", mmap.MADV_DONTNEED)
SPARES_OF_A_SIZE, SPARE_BYTES = 3, 2 * HUGE_PAGE


def reserve(size: int, *, huge: bool = False) -> Any:
    """Zeroed memory that costs nothing until it is touched. A forked child gets its own copy."""
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
    if huge and size >= HUGE_PAGE:
        with contextlib.suppress(OSError):
            memory.madvise(HUGE_PAGE_ADVICE)
    return memory


_spares: collections.defaultdict[int, list[mmap.mmap]] = collections.defaultdict(list)


def reserve_used(size: int) -> Any:
    """Like `reserve` in huge pages, but it may hold anything: what was given back is quicker to touch."""
    with contextlib.suppress(IndexError):
        return _spares[size].pop()
    return reserve(size, huge=True)


def give_back(memory: Any) -> None:
    """Of `reserve_used`, when nothing will touch it again. Only its start stays, until the system wants that."""
    spares = _spares[len(memory)]
    if len(spares) < SPARES_OF_A_SIZE:
        with contextlib.suppress(OSError):
            if len(memory) > SPARE_BYTES:
                memory.madvise(mmap.MADV_DONTNEED, SPARE_BYTES)
            memory.madvise(LAZY_FREE_ADVICE)
            spares.append(memory)


@kernel
def new_scratch(size: int) -> Any:
    """Like `new_memory`, with fewer page faults for a large size."""
    memory = new_memory(size)
    if size >= 2 * HUGE_PAGE:
        start = (address_of(content_of(memory)) + HUGE_PAGE - 1) & -HUGE_PAGE
        madvise(start, (size - HUGE_PAGE) & -HUGE_PAGE, HUGE_PAGE_ADVICE)
    return memory


class _Window(ctypes.Array[ctypes.c_ubyte]):
    """One array type for all sizes, because ctypes takes long to make a type."""

    _type_ = ctypes.c_ubyte
    _length_ = 1 << 46
    owner: object


def borrow(address: int, size: int, owner: object) -> memoryview:
    """A read-only view of memory that stays valid while `owner` lives; the view keeps it alive."""
    window = _Window.from_address(address)
    window.owner = owner
    return memoryview(window).cast("B")[:size].toreadonly()


_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


def finalize_last(owner: object) -> None:
    """Its `__del__` then runs only when nothing refers to it. It must be in no cycle itself.

    The collector would call it in any order with those of all that is dropped with it, which may still use its memory.
    """
    _untrack(owner)
