"""The one checksum of pages, frames, large values and the manifest. docs/format.md defines it."""

from ..native.intrinsics import crc32c_byte, crc32c_word, prefetch, read_word
from ..native.kernels import entry_with_gil, inline
from ..native.layout import CACHE_LINE, Bytes

PAGE_BITS = 12
PAGE_SIZE = 1 << PAGE_BITS
SMALLEST_BLOCK = 4 * CACHE_LINE
CRC_START = 0xFFFFFFFF
MIXER = 0x9E3779B1  # Odd, so that no two registers give the same product


@entry_with_gil
def checksum(data: Bytes, file_id: int, offset: int) -> int:
    """Covers where the data belongs too, so that good bytes in the wrong place do not pass."""
    crc = crc32c_word(crc32c_word(CRC_START, file_id), offset)
    done = 0
    while len(data) - done >= PAGE_SIZE:
        crc = _feed_block(crc, data[done : done + PAGE_SIZE])
        done += PAGE_SIZE
    if len(data) - done >= SMALLEST_BLOCK:
        size = len(data) - done & -CACHE_LINE
        crc = _feed_block(crc, data[done : done + size])
        done += size
    while len(data) - done >= 8:
        crc = crc32c_word(crc, read_word(data, done))
        done += 8
    for byte in data[done:]:
        crc = crc32c_byte(crc, byte)
    return crc ^ CRC_START


@inline
def _feed_block(crc: int, block: Bytes) -> int:
    """Four independent registers run at once, where a single one would wait for itself."""
    first, second, third, fourth = CRC_START, CRC_START, CRC_START, CRC_START
    quarter = len(block) >> 2
    for stretch in range(0, quarter, CACHE_LINE // 4):
        prefetch(block, PAGE_SIZE + 4 * stretch)  # The processor does not foresee the next page from four streams.
        for offset in range(stretch, stretch + CACHE_LINE // 4, 8):
            first = crc32c_word(first, read_word(block, offset))
            second = crc32c_word(second, read_word(block, quarter + offset))
            third = crc32c_word(third, read_word(block, 2 * quarter + offset))
            fourth = crc32c_word(fourth, read_word(block, 3 * quarter + offset))
    return crc32c_word(crc32c_word(crc, _mixed(first, second)), _mixed(third, fourth))


@inline
def _mixed(low: int, high: int) -> int:
    """A CRC is linear, so without this a flipped bit in one quarter could undo one in the next."""
    return low * MIXER & CRC_START | high * MIXER << 32
