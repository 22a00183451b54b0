"""Every operation that changes a store's files passes through here: the seam at which tests inject faults.

Writes and syncs, which compiled code makes too, go through the C function pointers of `SYSTEM`. Names are made,
replaced and removed by the methods of `Directory`. Stores into mapped files cannot fail, and so need no seam.
"""

import collections
import contextlib
import ctypes
import errno as error_numbers
import fcntl
import mmap
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from ..native.intrinsics import address_of, call_address, raise_from
from ..native.kernels import entry, inline, kernel
from ..native.layout import Bytes, Record, Shared, record
from ..native.libc import errno, lseek, madvise
from ..native.libc import mmap as map_memory
from ..native.memory import borrow, finalize_last
from .checksum import PAGE_BITS
from .errors import ClosedError, CorruptionError

EINTR, EINVAL, EIO = error_numbers.EINTR, error_numbers.EINVAL, error_numbers.EIO
SEEK_END = os.SEEK_END
WILL_NEED, DONT_NEED = mmap.MADV_WILLNEED, mmap.MADV_DONTNEED
SYSTEM_PAGE = mmap.PAGESIZE
READ_AHEAD = 512 << 10  # The system honours only so much advice at once.
LONGEST_WRITE = 1 << 30
F_FULLFSYNC = 51
SYNC_FILE_RANGE_WRITE = 2
FALLOC_FL_KEEP_SIZE = 1
POPULATE_WRITE = 23  # Advice that Linux has taken since 5.14
READABLE, SHARED_AT_ADDRESS = mmap.PROT_READ, mmap.MAP_SHARED | 0x10  # With MAP_FIXED
SIGNALS_NAME = "signals"
USUAL_MODE = 0o666
IS_MACOS = sys.platform == "darwin"

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


@record
class System(Record):
    write: int  # (descriptor, address, size, offset), as pwrite
    sync_data: int  # (descriptor), as fdatasync
    sync_all: int  # (descriptor), as fsync
    write_back: int  # (descriptor, offset, size, flags), as sync_file_range; 0 where there is none
    allocate: int  # (descriptor, mode, offset, size), as fallocate; likewise


def _function(name: str) -> int | None:
    return ctypes.cast(getattr(_libc, name), ctypes.c_void_p).value


# On macOS only fcntl(descriptor, F_FULLFSYNC) empties the drive's cache.
SYSTEM = System(
    write=_function("pwrite"),
    sync_data=_function("fcntl" if IS_MACOS else "fdatasync"),
    sync_all=_function("fcntl" if IS_MACOS else "fsync"),
    write_back=0 if IS_MACOS else _function("sync_file_range"),
    allocate=0 if IS_MACOS else _function("fallocate"),
)


def new_id() -> int:
    """Random, so that no name is ever used twice, whichever process draws it. Never zero."""
    return int.from_bytes(os.urandom(8)) >> 1 or 1


def file_name(file_id: int, suffix: str) -> str:
    return f"{file_id:016x}.{suffix}"


class Mapping:
    """Mapped memory that holds no descriptor, and lasts as long as this object or any view of it."""

    _size = 0

    def __init__(self, descriptor: int, size: int, path: str, *, writable: bool = False) -> None:
        protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        self.address: int = _libc.mmap(None, size, protection, mmap.MAP_SHARED, descriptor, 0)
        if self.address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        self._size = size
        finalize_last(self)

    def __del__(self, unmap: Any = _libc.munmap) -> None:
        if self._size:
            unmap(self.address, self._size)

    def view(self) -> memoryview:
        return borrow(self.address, self._size, self)


@record
class File(Shared):
    """Closes when the last reference goes, so that a thread still using it never meets a reused descriptor."""

    descriptor: int
    system: System
    is_directory: bool

    def __init__(self, descriptor: int, path: str, *, is_directory: bool = False) -> None:
        super().__init__(descriptor=descriptor, system=SYSTEM, is_directory=is_directory)
        self.path = path
        finalize_last(self)

    def __del__(self, close: Any = os.close) -> None:
        if self.owner and self.descriptor >= 0:  # An interrupted `__init__` leaves zeros, and 0 is not ours.
            close(self.descriptor)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def raise_error(self, number: int) -> NoReturn:
        raise OSError(number, os.strerror(number), self.path)


@entry
def write_at(file: File, data: Bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        size = min(len(data) - done, LONGEST_WRITE)
        written = call_address(file.system.write, file.descriptor, address_of(data[done:]), size, offset + done)
        if written > 0:
            done += written
        elif written == 0 or errno() != EINTR:
            raise_from(file.owner, "raise_error", EIO if written == 0 else errno())


@kernel
def try_sync(file: File) -> int:
    """Zero, or the error number."""
    function = file.system.sync_all if file.is_directory else file.system.sync_data
    while call_address(function, file.descriptor, F_FULLFSYNC, 0, 0) & 0xFFFFFFFF != 0:
        if errno() == EINVAL and file.is_directory:
            return 0  # This file system has no such operation.
        if errno() != EINTR:
            return errno()
    return 0


@entry
def sync(file: File) -> None:
    number = try_sync(file)
    if number != 0:
        raise_from(file.owner, "raise_error", number)


@entry
def start_writeback(file: File, offset: int, size: int) -> None:
    """Only a hint, which shortens a later sync."""
    if file.system.write_back != 0:
        call_address(file.system.write_back, file.descriptor, offset, size, SYNC_FILE_RANGE_WRITE)


@entry
def announce_size(file: File, size: int) -> None:
    """Only a hint, after which the file system need not account for each page as it is written."""
    if file.system.allocate != 0:
        call_address(file.system.allocate, file.descriptor, FALLOC_FL_KEEP_SIZE, 0, size)


@inline
def map_over(memory: Bytes, file: File, offset: int) -> None:
    """Puts the file's pages, for reading, in the place of whole pages of private memory."""
    if map_memory(address_of(memory), len(memory), READABLE, SHARED_AT_ADDRESS, file.descriptor, offset) == -1:
        raise_from(file.owner, "raise_error", errno())


@inline
def try_to_ready_for_stores(mapped: Bytes) -> bool:
    """Has the file system set room aside now, where it can refuse. A store that it refused would kill the process."""
    start = address_of(mapped) & -SYSTEM_PAGE
    return not IS_MACOS and madvise(start, address_of(mapped) + len(mapped) - start, POPULATE_WRITE) == 0


@inline
def end_stores(mapped: Bytes) -> None:
    """Otherwise writing each page back would interrupt every processor that runs this process."""
    start = address_of(mapped) & -SYSTEM_PAGE
    madvise(start, (address_of(mapped) + len(mapped) & -SYSTEM_PAGE) - start, DONT_NEED)


@inline
def size_on_disk(file: File) -> int:
    size = lseek(file.descriptor, 0, SEEK_END)
    if size < 0:
        raise_from(file.owner, "raise_error", errno())
    return size


@kernel
def read_ahead(mapped: Bytes) -> None:
    """Immutable files are mapped for random access, so whoever reads a long stretch says so."""
    start, stop = address_of(mapped) & -SYSTEM_PAGE, address_of(mapped) + len(mapped)
    for address in range(start, stop, READ_AHEAD):
        madvise(address, min(stop - address, READ_AHEAD), WILL_NEED)


class Directory:
    """Files are reached through one descriptor, so another directory put at the same path is never touched."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: File | None = File(os.open(path, os.O_RDONLY | os.O_DIRECTORY), path, is_directory=True)
        self._spared: collections.OrderedDict[str, None] = collections.OrderedDict()

    @staticmethod
    def make(path: str) -> None:
        """Makes missing parents too. None of it is durable before `sync_own_entry`."""
        os.makedirs(path, exist_ok=True)

    @property
    def file(self) -> File:
        if (file := self._file) is None:
            raise ClosedError(f"the database {self.path} is closed")
        return file

    def close(self) -> None:
        self._file = None

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name)

    def names(self) -> list[str]:
        # A descriptor of its own, because listing moves a position that threads and forked children would share.
        listed = self.open(".")
        return os.listdir(listed.descriptor)

    def open(self, name: str, flags: int = os.O_RDONLY) -> File:
        directory, mode = self.file, self._mode_of_new_files() if flags & os.O_CREAT else 0
        try:
            return File(os.open(name, flags, mode, dir_fd=directory.descriptor), self.path_of(name))
        except OSError as error:
            error.filename = self.path_of(name)
            raise

    def _mode_of_new_files(self) -> int:
        """That of the store's first file, so that whoever made it decides who may read and write them all."""
        try:
            return os.stat(SIGNALS_NAME, dir_fd=self.file.descriptor).st_mode & USUAL_MODE
        except FileNotFoundError:
            return USUAL_MODE

    def read(self, name: str) -> bytes:
        file = self.open(name)
        with open(file.descriptor, "rb", buffering=0, closefd=False) as stream:
            return stream.read()

    def map(self, name: str, size: int) -> memoryview:
        """The first `size` bytes of a file in which they no longer change."""
        file = self.open(name)
        if (found := file.size()) < size:
            raise CorruptionError(file.path, f"it has {found} bytes instead of {size}", found >> PAGE_BITS)
        mapping = Mapping(file.descriptor, size, file.path)
        _libc.madvise(mapping.address, size, mmap.MADV_RANDOM)
        return mapping.view()

    def create(self, name: str, *, exclusive: bool = True) -> File:
        return self.open(name, os.O_RDWR | os.O_CREAT | (os.O_EXCL if exclusive else 0))

    def rename(self, source: str, target: str) -> None:
        directory = self.file
        os.rename(source, target, src_dir_fd=directory.descriptor, dst_dir_fd=directory.descriptor)

    def remove(self, name: str) -> None:
        """Raises BlockingIOError for a file that a reader has pinned; see pinning.py."""
        directory = self.file
        try:
            locked = File(os.open(name, os.O_RDWR, dir_fd=directory.descriptor), name)
            fcntl.flock(locked.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=directory.descriptor)

    def discard(self, names: Iterable[str]) -> None:
        """Removes files that nothing needs. One that stays only takes up space, until the next sweep."""
        for name in sorted(names):
            self._remove_or_spare(name)
        with contextlib.suppress(KeyError):
            while self._remove_or_spare(self._spared.popitem(last=False)[0]):
                pass

    def _remove_or_spare(self, name: str) -> bool:
        """False for a pinned file. Later discards try those again, in turn."""
        with contextlib.suppress(OSError, ClosedError):
            try:
                self.remove(name)
            except BlockingIOError:
                self._spared[name] = None
                return False
        return True

    def sync(self) -> None:
        sync(self.file)

    def sync_own_entry(self) -> None:
        """And the entries above it on the same file system, since whoever made them may not have synced them."""
        device = os.fstat(self.file.descriptor).st_dev
        for parent in Path(self.path).resolve().parents:
            if parent.stat().st_dev != device or os.statvfs(parent).f_flag & os.ST_RDONLY:
                return
            with contextlib.suppress(PermissionError):  # Only a directory that can be read can be synced.
                Directory(str(parent)).sync()
