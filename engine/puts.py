"""Compiled writes: into a transaction's batch, or as a commit of their own."""

from ..index.delta import Delta, add_entry, change_size, read_entry, write_change
from ..index.keys import TOMBSTONE, Item
from ..native.cpython import (
    Py_DecRef,
    Py_IncRef,
    PyErr_CheckSignals,
    PyObject_GetIter,
    content_of,
    header_of,
    is_list,
    is_pair,
    items_of,
    list_items,
    new_memory,
    new_reference,
    next_item,
)
from ..native.intrinsics import address_of, bytes_of, call_method, defer, fail, local, local_array, owned, prefetch
from ..native.kernels import cold, entry_with_gil, inline, kernel
from ..native.layout import CACHE_LINE, U8, Array, Borrowed, Bytes
from ..storage.cursor import merge_of
from ..storage.log import FRAME_ALIGNMENT, FRAME_HEADER, frame_size
from ..storage.merging import fill
from ..storage.shared_state import Tail, append, is_ready_for, make_durable, release, try_lock, unlock
from .binding import Handle, current_view
from .codec import KEY_SPACE, Room, empty_room, key_bytes, value_bytes
from .gets import find_key

SMALL_FRAME = 4096
SIGNAL_CHECK_PAIRS = 4096
LOOK_AHEAD = 12


@entry_with_gil
def batch_has_room(batch: Delta, size: int) -> bool:
    """A batch is laid out as the frame that it may become."""
    return max(batch.end, FRAME_HEADER) + size + FRAME_ALIGNMENT <= len(batch.data) and batch.added + 1 < len(
        batch.entries
    )


@inline
def _add_to_batch(batch: Delta, table: int, item: Item) -> None:
    offset = max(batch.end, FRAME_HEADER)
    add_entry(batch, offset, write_change(batch.data, offset, table, item))
    batch.end, batch.count = offset + change_size(item), batch.added


@inline
def stage(handle: Handle, item: Item) -> None:
    binding = handle._binding
    while (
        address_of(binding.batch) == 0
        or binding.store.holder != binding.holder
        or not batch_has_room(binding.batch, change_size(item))
    ):
        Py_DecRef(call_method(handle, "_make_room", change_size(item)))
    _add_to_batch(binding.batch, binding.table, item)


@inline
def stage_deletion(handle: Handle, key: Bytes) -> None:
    item = local(Item)
    item.key, item.value, item.flags = key, key[:0], TOMBSTONE
    stage(handle, item)


@kernel
def _is_present(handle: Handle, key: Bytes) -> bool:
    view, item = current_view(handle), local(Item)
    owned(new_reference(view.owner))
    item.key = key
    return find_key(handle, view, item)


@inline
def _write(handle: Handle, item: Item) -> bool:
    """False, and nothing is written, for the deletion of an absent key."""
    if handle._binding.is_live:
        return _commit(handle, item)
    if item.flags & TOMBSTONE != 0 and not _is_present(handle, item.key):
        return False
    stage(handle, item)
    return True


@inline
def _commit(handle: Handle, item: Item) -> bool:
    store, used = handle._binding.store, FRAME_HEADER + change_size(item)
    tail, end = _try_append(handle, item, used)
    if end < 0:
        tail, end = _wait_and_append(handle, item, used)
    owned(tail.owner)
    if end > 0 and store.is_durable:
        make_durable(store, tail, end)
    return end > 0


@inline
def _try_append(handle: Handle, item: Item, used: int) -> tuple[Tail, int]:
    """The end is negative if the lock is taken or the log needs Python's attention."""
    store = handle._binding.store
    if try_lock(store, address_of(store), 0):
        defer(unlock, store)
        if is_ready_for(store, used):
            return _append(handle, item, used)
    return store.tail, -1


@cold
def _wait_and_append(handle: Handle, item: Item, used: int) -> tuple[Tail, int]:
    defer(release, owned(call_method(handle, "_lock_for", used)))
    return _append(handle, item, used)


@kernel
def _append(handle: Handle, item: Item, used: int) -> tuple[Tail, int]:
    """A new reference to the tail, and the end of the frame in it; 0 if there was nothing to delete."""
    binding, end = handle._binding, 0
    table = current_view(handle).table
    if item.flags & TOMBSTONE == 0 or _is_present(handle, item.key):
        space = local_array(U8, SMALL_FRAME)
        if used > SMALL_FRAME:
            space = content_of(owned(new_memory(frame_size(used))))
        write_change(space, FRAME_HEADER, table, item)
        end = append(binding.store, space, used)
    Py_IncRef(binding.store.tail.owner)
    return binding.store.tail, end


@kernel
def put(handle: Handle, key: object, value: object) -> None:
    codec, room, item = handle._binding.codec, local(Room), local(Item)
    room.space = local_array(U8, KEY_SPACE)
    defer(empty_room, room)
    item.key, item.value = key_bytes(codec, key, room), value_bytes(codec, value, room)
    _write(handle, item)


@kernel
def delete(handle: Handle, key: object) -> bool:
    room, item = local(Room), local(Item)
    room.space = local_array(U8, KEY_SPACE)
    defer(empty_room, room)
    item.key, item.flags = key_bytes(handle._binding.codec, key, room), TOMBSTONE
    item.value = item.key[:0]
    return _write(handle, item)


# Many changes, through a transaction's handle


@entry_with_gil
def put_pairs(handle: Handle, pairs: object) -> None:
    """`pairs` is an iterable. Each is encoded before the next is asked for, so it may reuse its buffers."""
    count, iterator, is_listed = 0, owned(PyObject_GetIter(pairs)), is_list(pairs)
    while True:
        if is_listed:
            prefetch_pairs(list_items(pairs), count)
        pair = next_item(iterator)
        if address_of(pair) == 0:
            return
        _put_pair(handle, pair, count)
        count += 1
        if count % SIGNAL_CHECK_PAIRS == 0 and PyErr_CheckSignals() != 0:
            fail()


@inline
def prefetch_pairs(pairs: Array[Borrowed], index: int) -> None:
    if index + 2 * LOOK_AHEAD < len(pairs):
        _prefetch_object(pairs[index + 2 * LOOK_AHEAD], 2)
        pair = pairs[index + LOOK_AHEAD]
        if is_pair(pair):
            _prefetch_object(items_of(pair)[0], 2)
            _prefetch_object(items_of(pair)[1], 3)


@inline
def _prefetch_object(value: object, lines: int) -> None:
    for line in range(lines):
        prefetch(bytes_of(header_of(value)), line * CACHE_LINE)


@inline
def _put_pair(handle: Handle, pair: object, index: int) -> None:
    owned(pair)
    if not is_pair(pair):
        pair = owned(call_method(handle, "_as_pair", pair, index))
    codec, room, item = handle._binding.codec, local(Room), local(Item)
    room.space = local_array(U8, KEY_SPACE)
    defer(empty_room, room)
    item.key, item.value = key_bytes(codec, items_of(pair)[0], room), value_bytes(codec, items_of(pair)[1], room)
    stage(handle, item)


@entry_with_gil
def put_rows(handle: Handle, keys: Array[Item], rows: Bytes, row_size: int) -> None:
    item = local(Item)
    for index in range(len(keys)):
        item.key, item.value = keys[index].key, rows[index * row_size : (index + 1) * row_size]
        stage(handle, item)


@entry_with_gil
def delete_stream(handle: Handle, cursor: object) -> None:
    """Deletes what an aimed cursor yields."""
    items = local_array(Item, 1)
    while fill(merge_of(cursor), items) == 1:
        stage_deletion(handle, items[0].key)


@entry_with_gil
def stage_batch(handle: Handle, batch: Delta) -> None:
    item = local(Item)
    for number in range(1, batch.count + 1):
        read_entry(batch, number, item)
        stage(handle, item)
