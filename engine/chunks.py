"""A chunk is as many pairs of a load as make about one segment. One thread fills it, and another writes it."""

from typing import Any

from ..index.delta import Delta, Entry, empty_delta, read_entry
from ..index.keys import Item
from ..index.sorting import keys_ascend, sort_distinct
from ..native.cpython import PyList_Append, is_tuple, items_of, length_of, list_items, new_reference
from ..native.intrinsics import address_of, call_method, fail, local, owned, prefetch
from ..native.kernels import cold, entry, entry_with_gil, inline
from ..native.layout import U8, Out, Record, record, size_of
from ..native.memory import reserve
from ..storage.limits import LIMITS
from ..storage.manifest import RunInfo
from ..storage.output import Output
from ..storage.tiers import mark_replacements
from ..storage.version import View
from .binding import Handle
from .codec import KEY_SPACE, Room, key_bytes, value_bytes
from .puts import prefetch_pairs

LOOK_AHEAD = 48


@record
class Chunk(Record):
    """Holds copies of its pairs in a delta, or else refers to the objects of a list, which cannot change."""

    items: Out[Item]
    delta: Delta
    listed: int

    def __init__(self) -> None:
        self._records = LIMITS.max_segment_records
        self.memory = memoryview(reserve(self._records * size_of(Item), huge=True))
        super().__init__(items=self.memory, delta=None)
        self._kept: list[Any] = []
        self._listed_bytes = 0

    @property
    def count(self) -> int:
        return self.delta.count if self.delta else self.listed

    @property
    def size(self) -> int:
        return self.delta.end if self.delta else self._listed_bytes

    def open_delta(self, size: int, seed: int) -> Delta:
        """Empties the chunk, and returns where to copy pairs to."""
        self._kept = []
        if self.delta and len(self.delta.data) == size:
            _empty(self.delta)
        else:
            self.delta = Delta(reserve(size, huge=True), seed)
            if self.delta.capacity > self._records:
                self.delta.entries = reserve((self._records + 1) * size_of(Entry))
        return self.delta

    def refer_to(self, handle: Handle, pairs: list[Any], start: int, size: int) -> None:
        """Holds the pairs from `start` on in place of its own, until their keys and values reach this size."""
        self.delta, self.listed, key_space = None, 0, reserve(size + KEY_SPACE)  # type: ignore[assignment]
        self._kept = [key_space]
        self.listed, self._listed_bytes = _refer(handle, pairs, start, size, self.items, key_space, self._kept)

    def write(self, view: View, output: Output, *, is_temporary: bool) -> RunInfo:
        """The view has no deltas, and its runs only tell which keys are replaced."""
        space = output.workspace
        count, is_moved = _put_in_order(self, view, space.items, space.builder.memory)
        items = (space.items if is_moved else self.memory)[: count * size_of(Item)]
        with_filter = bool(view.runs) and not is_temporary
        return tuple(
            output.write(view, items, LIMITS.max_segment_bytes, with_filter=with_filter, is_temporary=is_temporary)
        )


@entry_with_gil
def _empty(delta: Delta) -> None:
    empty_delta(delta)


@entry_with_gil
def _refer(
    handle: Handle, pairs: object, start: int, size: int, items: Out[Item], key_space: Out[U8], kept: object
) -> tuple[int, int]:
    """Returns how many items it filled, and their bytes. The list `kept` gets the objects that they point into."""
    codec, room = handle._binding.codec, local(Room)
    room.space, room.kept = key_space, kept
    count, taken = 0, 0
    while start + count < len(list_items(pairs)) and count < len(items) and taken < size:
        prefetch_pairs(list_items(pairs), start + count)
        pair, item = list_items(pairs)[start + count], items[count]
        if is_pair(pair):
            append_to(kept, pair)
        else:
            pair = _keep_as_pair(handle, pair, start + count, kept)
        item.key, item.value = key_bytes(codec, items_of(pair)[0], room), value_bytes(codec, items_of(pair)[1], room)
        item.flags = 0
        count, taken = count + 1, taken + len(item.key) + len(item.value)
    return count, taken


@inline
def is_pair(element: object) -> bool:
    return is_tuple(element) and length_of(element) == 2


@inline
def append_to(target: object, element: object) -> None:
    if PyList_Append(target, element) != 0:
        fail()


@cold
def _keep_as_pair(handle: Handle, element: object, index: int, kept: object) -> Any:
    pair = owned(call_method(handle, "_as_pair", owned(new_reference(element)), index))
    append_to(kept, pair)
    return pair


@entry
def _put_in_order(chunk: Chunk, view: View, spare: Out[Item], room: Out[U8]) -> tuple[int, bool]:
    """Returns how many keys there are, and whether their items have moved to `spare`."""
    items = chunk.items[: chunk.listed]
    if address_of(chunk.delta) != 0:
        delta, items = chunk.delta, chunk.items[: chunk.delta.count]
        for index in range(len(items)):
            prefetch(delta.data, delta.entries[min(index + LOOK_AHEAD, len(items))].offset)
            read_entry(delta, index + 1, items[index])
    is_moved = not keys_ascend(items)
    if is_moved:
        items = spare[: sort_distinct(items, spare, room)]
    mark_replacements(view, 0, 0, items)
    return len(items), is_moved
