"""A chunk is as many pairs of a load as make about one segment. One thread fills it, and another writes it."""

from typing import Any

from ..index.delta import MAX_KEY_SIZE, Delta, Entry, empty_delta, read_entry
from ..index.keys import Item
from ..index.sorting import keys_ascend, sort_distinct
from ..native.cpython import PyList_Append, is_pair, items_of, list_items
from ..native.intrinsics import address_of, array_of, call_method, copy, fail, local, local_array, owned, prefetch
from ..native.kernels import cold, entry, entry_with_gil, inline
from ..native.layout import U8, Out, Record, record, size_of
from ..native.memory import reserve, reserve_used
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
    """Holds copies of its pairs in a delta. Of pairs from a list it copies only the keys."""

    room: Out[U8]  # For the items, and then those keys
    delta: Delta
    listed: int
    first_index: int

    def __init__(self) -> None:
        self._records, self._listed_bytes = LIMITS.max_segment_records, 0
        self._most_bytes = LIMITS.batch_bytes
        self.memory = memoryview(reserve_used(self._records * size_of(Item) + self._most_bytes + MAX_KEY_SIZE))
        super().__init__(room=self.memory, delta=None)
        self._kept: list[Any] = []

    @property
    def count(self) -> int:
        return self.delta.count if self.delta else self.listed

    @property
    def size(self) -> int:
        return self.delta.end if self.delta else self._listed_bytes

    def clear(self) -> None:
        self.listed, self._listed_bytes, self._kept = 0, 0, []
        if self.delta:
            _empty(self.delta)

    def open_delta(self, size: int, seed: int) -> Delta:
        """Of an empty chunk."""
        if not (self.delta and len(self.delta.data) == size):
            self.delta = Delta(reserve(size, huge=True), seed)
            if self.delta.capacity > self._records:
                self.delta.entries = reserve((self._records + 1) * size_of(Entry))
        return self.delta

    def refer_to(self, handle: Handle, pairs: list[Any], start: int, first_index: int) -> None:
        """Fills an empty chunk from `start` on, of a list that no one changes. Errors count from `first_index`."""
        self.delta, self._kept, self.first_index = None, [pairs], first_index  # type: ignore[assignment]
        count = min(len(pairs) - start, self._records)
        self.listed, self._listed_bytes = _refer(self, handle, pairs, start, count, self._most_bytes, self._kept)

    def write(self, view: View, output: Output, *, is_temporary: bool) -> RunInfo:
        """The view has no deltas, and its runs only tell which keys are replaced."""
        if self.listed:
            output.on_under_way()  # The next chunk is filled so quickly that this may as well wait for the GIL.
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
    chunk: Chunk, handle: Handle, pairs: object, start: int, count: int, most_bytes: int, kept: object
) -> tuple[int, int]:
    """Returns how many pairs it took, and their bytes. The list `kept` gets the objects that encoding makes."""
    codec, room, space = handle._binding.codec, local(Room), local_array(U8, KEY_SPACE)
    items, keys = array_of(chunk.room, Item)[:count], chunk.room[count * size_of(Item) :]
    room.kept, size = kept, 0
    for index in range(count):
        prefetch_pairs(list_items(pairs), start + index)
        pair, item, room.space = list_items(pairs)[start + index], items[index], space
        if size >= most_bytes:
            return index, size
        if not is_pair(pair):
            pair = _keep_as_pair(handle, pair, chunk.first_index + start + index, kept)
        key = key_bytes(codec, items_of(pair)[0], room)
        copy(keys, 0, key)
        item.key, item.value, item.flags = keys[: len(key)], value_bytes(codec, items_of(pair)[1], room), 0
        keys, size = keys[len(key) :], size + len(key) + len(item.value)
    return count, size


@inline
def append_to(target: object, element: object) -> None:
    if PyList_Append(target, element) != 0:
        fail()


@cold
def _keep_as_pair(handle: Handle, element: object, index: int, kept: object) -> Any:
    pair = owned(call_method(handle, "_as_pair", element, index))
    append_to(kept, pair)
    return pair


@entry
def _put_in_order(chunk: Chunk, view: View, spare: Out[Item], room: Out[U8]) -> tuple[int, bool]:
    """Returns how many keys there are, and whether their items have moved to `spare`."""
    delta = chunk.delta
    items = array_of(chunk.room, Item)[: chunk.listed if address_of(delta) == 0 else delta.count]
    if address_of(delta) != 0:
        for index in range(len(items)):
            prefetch(delta.data, delta.entries[min(index + LOOK_AHEAD, len(items))].offset)
            read_entry(delta, index + 1, items[index])
    is_moved = not keys_ascend(items)
    if is_moved:
        items = spare[: sort_distinct(items, spare, room)]
    mark_replacements(view, 0, 0, items)
    return len(items), is_moved
