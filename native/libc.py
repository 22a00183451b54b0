"""What kernels use of the C library. None of it needs the GIL."""

# mypy: disable-error-code="empty-body"

import sys
import time

from .intrinsics import address_of, array_at, local
from .kernels import external, inline
from .layout import I32, Record, record

MONOTONIC_CLOCK = time.CLOCK_MONOTONIC


@record
class Timespec(Record):
    seconds: int
    nanoseconds: int


@external
def clock_gettime(clock: I32, timespec_address: int) -> I32: ...
@external
def faccessat(directory: I32, name_address: int, mode: I32, flags: I32) -> I32: ...
@external
def getpid() -> I32: ...
@external
def lseek(descriptor: I32, offset: int, whence: I32) -> int: ...
@external
def memcmp(left: int, right: int, size: int) -> I32: ...
@external
def madvise(address: int, size: int, advice: I32) -> I32: ...
@external
def usleep(microseconds: I32) -> I32: ...
@external
def mmap(address: int, size: int, protection: I32, flags: I32, descriptor: I32, offset: int) -> int: ...


if sys.platform == "darwin":

    @external
    def __error() -> int: ...

    errno_address = __error
else:

    @external
    def __errno_location() -> int: ...

    errno_address = __errno_location


@inline
def errno() -> int:
    return array_at(errno_address(), 1, I32)[0]


@inline
def monotonic_nanoseconds() -> int:
    now = local(Timespec)
    clock_gettime(MONOTONIC_CLOCK, address_of(now))
    return now.seconds * 1_000_000_000 + now.nanoseconds
