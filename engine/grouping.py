"""Divides a list of pairs into chunks. A shuffled one is dealt out by key, so that a load has nothing to merge."""

from collections.abc import Iterator
from typing import Any

from ..index.delta import LARGE_VALUE
from ..index.keys import Item
from ..index.signposts import Signposts, range_at, set_up_signposts, words_needed
from ..index.sorting import keys_ascend, sort_distinct, sorting_room
from ..native.cpython import PyErr_CheckSignals, content_of, is_pair, items_of, list_items, new_memory, new_reference
from ..native.intrinsics import array_of, defer, fail, local, local_array, owned
from ..native.kernels import entry_with_gil, inline
from ..native.layout import U8, Array, Out, size_of
from ..storage.limits import LIMITS
from .binding import Handle
from .chunks import Chunk, append_to
from .codec import KEY_SPACE, Codec, Room, empty_room, key_bytes
from .puts import SIGNAL_CHECK_PAIRS, prefetch_pairs

MOST_DEALT = 1 << 24  # The groups take about nine bytes for each pair.
PAIRS_PER_SAMPLE, USUAL_SAMPLES = 256, 256  # The first in a long list, the second in a short one
FEWEST_SAMPLES = 32
HEADROOM = 2  # A chunk holds so many groups of the mean size, because a sample only comes near the truth.


def in_groups(handle: Handle, pairs: list[Any], scratch: Chunk) -> Iterator[list[Any]] | None:
    """New lists, each likely to fit a chunk, in which equal keys keep their order. None if no sample can be had."""
    total = max(len(pairs), 1)  # Encoding may run Python code, and that may change the list.
    sample = pairs[:: max(min(total // USUAL_SAMPLES, PAIRS_PER_SAMPLE), 1)]
    if set(map(type, sample)) != {tuple} or set(map(len, sample)) != {2}:
        return None
    scratch.refer_to(handle, sample, 0, 0)
    if scratch.count < min(len(sample), FEWEST_SAMPLES):
        scratch.clear()  # Huge values have filled it.
        return None
    sampled = scratch.memory[: scratch.count * size_of(Item)]
    size = _record_bytes(sampled) * total // scratch.count
    group_bytes = min(LIMITS.segment_bytes(size), LIMITS.batch_bytes // HEADROOM)
    count = min(max(size // group_bytes, HEADROOM * total // LIMITS.max_segment_records + 1), total)
    groups = _dealt(handle._binding.codec, pairs, sampled, count) if count > 1 and total <= MOST_DEALT else []
    scratch.clear()
    if groups:
        return (groups.pop(0) for _ in range(count))
    length = -(-total // count)
    return (pairs[start : start + length] for start in range(0, len(pairs), length))


@entry_with_gil
def _record_bytes(items: Array[Item]) -> int:
    """A large value stays out of its segment, and one in a sample must not pass for many."""
    size = 0
    for item in items:
        size += len(item.key) + min(len(item.value), LARGE_VALUE)
    return size


def _dealt(codec: Codec, pairs: list[Any], sample: memoryview, count: int) -> list[list[Any]]:
    groups: list[list[Any]] = [[] for _ in range(count)]
    starts, words = bytearray(count * size_of(Item)), bytearray(words_needed(count) * size_of(int))
    return groups if _deal(codec, pairs, sample, groups, starts, words) else []


@entry_with_gil
def _deal(codec: Codec, pairs: object, sample: Array[Item], groups: object, starts: Out[Item], words: Out[int]) -> bool:
    """False if the sample is in order, or an element is not a plain pair."""
    if len(sample) > 1 and keys_ascend(sample):
        return False
    item_bytes, posts = len(sample) * size_of(Item), local(Signposts)
    room = content_of(owned(new_memory(item_bytes + sorting_room(len(sample)))))
    ordered = array_of(room[:item_bytes], Item)
    count = sort_distinct(sample, ordered, room[item_bytes:])
    for group in range(len(starts)):
        starts[group] = ordered[group * count // len(starts)]
    set_up_signposts(posts, starts, ordered[count - 1].key, words)
    index = 0
    while index < len(list_items(pairs)):
        prefetch_pairs(list_items(pairs), index)
        if not is_pair(list_items(pairs)[index]):
            return False
        _deal_pair(codec, list_items(pairs)[index], posts, groups)
        index += 1
        if index % SIGNAL_CHECK_PAIRS == 0 and PyErr_CheckSignals() != 0:
            fail()
    return True


@inline
def _deal_pair(codec: Codec, pair: object, posts: Signposts, groups: object) -> None:
    owned(new_reference(pair))  # Encoding may run Python code, and that may change the list.
    room = local(Room)
    room.space = local_array(U8, KEY_SPACE)
    defer(empty_room, room)
    append_to(list_items(groups)[range_at(posts, key_bytes(codec, items_of(pair)[0], room))], pair)
