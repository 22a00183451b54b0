"""Merging without building: where newer runs only give a segment's keys other values of the same size.

The new segment is then a copy with those values in it. Its models, slots and filter hold as they are.
"""

from ..index.keys import REFERENCE, TOMBSTONE, Item
from ..native.intrinsics import address_of, copy, local, local_array, prefetch
from ..native.kernels import entry, inline, kernel
from ..native.layout import CACHE_LINE, U8, Array, Bytes, Out
from .checksum import PAGE_BITS
from .files import File
from .lookup import BATCH, find_batch
from .page_writer import PageWriter, begin_file, write_last_pages, write_pages
from .segment import Segment, ensure_ready, page_count, touch
from .sources import Source, index_of, open_run, read_at
from .version import Run, View

NOT_PATCHABLE = -1
LOOK_AHEAD = 8


@entry
def find_patches(newer: View, target: View, start: Bytes, stop: Bytes, patches: Out[Item]) -> int:
    """How many there are in a range, for a target that is one whole segment; or NOT_PATCHABLE.

    A patch is a value, with the bytes that it replaces for a key. The older come first.
    """
    segment, count = _segment_of(target), 0
    ensure_ready(segment)
    touch(segment, _pages_of(segment))
    for age in range(len(newer.runs) - 1, -1, -1):
        added = _find_in_run(newer.runs[age], target, start, stop, patches[count:])
        if added == NOT_PATCHABLE:
            return NOT_PATCHABLE
        count += added
    return count


@inline
def _segment_of(target: View) -> Segment:
    return target.runs[0].pieces[0].segment


@inline
def _pages_of(segment: Segment) -> Bytes:
    return segment.file[: page_count(segment.file) << PAGE_BITS]


@kernel
def _find_in_run(run: Run, target: View, start: Bytes, stop: Bytes, patches: Out[Item]) -> int:
    source, found = local(Source), local_array(Item, BATCH)
    open_run(source, run)
    first = index_of(source, start)
    count = index_of(source, stop) - first
    if count > len(patches):
        return NOT_PATCHABLE
    for done in range(0, count, BATCH):
        batch = patches[done : min(done + BATCH, count)]
        for index in range(len(batch)):
            read_at(source, first + done + index, 1, batch[index])
        find_batch(target, 0, 0, batch, found)
        for index in range(len(batch)):
            new, old = batch[index], found[index]
            if (new.flags | old.flags) & (TOMBSTONE | REFERENCE) != 0 or len(new.value) != len(old.value):
                return NOT_PATCHABLE
            new.key = old.value
    return count


@entry
def write_patched(
    writer: PageWriter, buffer: Out[U8], target: View, patches: Array[Item], file: File, file_id: int
) -> None:
    """After `find_patches`, which has checked the pages."""
    pages = _pages_of(_segment_of(target))
    begin_file(writer, file, file_id, len(pages), False)
    for start in range(0, len(pages), writer.step):
        part = pages[start : min(start + writer.step, len(pages))]
        copy(buffer, 0, part)
        _apply(patches, part, buffer)
        if start + len(part) < len(pages):
            write_pages(writer, buffer[: len(part)])
        else:
            write_last_pages(writer, buffer, len(part))


@kernel
def _apply(patches: Array[Item], part: Bytes, buffer: Out[U8]) -> None:
    for index in range(len(patches)):
        value, offset = patches[index].value, address_of(patches[index].key) - address_of(part)
        first, last = max(-offset, 0), min(len(part) - offset, len(value))
        if first < last:
            upcoming = patches[min(index + LOOK_AHEAD, len(patches) - 1)]
            for line in range(0, 2 * CACHE_LINE, CACHE_LINE):
                prefetch(upcoming.value, line)
                prefetch(buffer, address_of(upcoming.key) - address_of(part) + line)
            copy(buffer, offset + first, value[first:last])
