"""Writes the file of a segment from a small buffer: its pages, a huge page at a time, and then their checksums.

So the buffer stays in the processor's cache, the disk starts early, and the system can keep the file in huge pages.
"""

from ..native.intrinsics import bytes_of, copy
from ..native.kernels import inline, kernel
from ..native.layout import U8, U32, Bytes, Out, Record, record, size_of
from ..native.memory import HUGE_PAGE, reserve
from .checksum import PAGE_BITS, PAGE_SIZE, checksum
from .files import File, announce_size, start_writeback, write_at
from .segment import BYTES_PER_PAGE


@record
class PageWriter(Record):
    checksums: Out[U32]
    step: int
    # Of the file in hand
    file: File
    file_id: int
    written: int
    is_temporary: bool  # Then the disk need not see it.

    step_bytes = HUGE_PAGE

    def __init__(self, largest_file: int) -> None:
        self.checksum_bytes = largest_file // PAGE_SIZE * size_of(U32)
        super().__init__(checksums=reserve(self.checksum_bytes), step=self.step_bytes)


@inline
def begin_file(writer: PageWriter, file: File, file_id: int, size: int, is_temporary: bool) -> None:
    """`size` is that of the pages."""
    writer.file, writer.file_id, writer.written, writer.is_temporary = file, file_id, 0, is_temporary
    if not is_temporary:
        announce_size(file, (size >> PAGE_BITS) * BYTES_PER_PAGE)


@kernel
def write_pages(writer: PageWriter, pages: Bytes) -> None:
    _sum_pages(writer, pages)
    _write_out(writer, pages)


@kernel
def write_last_pages(writer: PageWriter, buffer: Out[U8], size: int) -> int:
    """The buffer has room for the checksums after `size` bytes of pages. Returns the size of the file."""
    _sum_pages(writer, buffer[:size])
    checksums = bytes_of(writer.checksums[: writer.written + size >> PAGE_BITS])
    copy(buffer, size, checksums)
    _write_out(writer, buffer[: size + len(checksums)])
    return writer.written


@inline
def _sum_pages(writer: PageWriter, pages: Bytes) -> None:
    for start in range(0, len(pages), PAGE_SIZE):
        offset = writer.written + start
        writer.checksums[offset >> PAGE_BITS] = checksum(pages[start : start + PAGE_SIZE], writer.file_id, offset)


@inline
def _write_out(writer: PageWriter, content: Bytes) -> None:
    write_at(writer.file, content, writer.written)
    if not writer.is_temporary:
        start_writeback(writer.file, writer.written, len(content))
    writer.written += len(content)
