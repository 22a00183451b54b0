"""Compiled reads in key order: ranges, neighbours, counts and positions."""

from typing import Any

from ..index.ends import MOST_KEPT, keep_end, read_end, wanted_for_end
from ..index.keys import Item, compare
from ..native.cpython import (
    content_of,
    is_bytes,
    is_none,
    items_of,
    new_bytes,
    new_memory,
    new_pair,
    new_reference,
    to_index,
    with_last_byte,
)
from ..native.intrinsics import address_of, call_method, copy, local, local_array, owned, raise_from
from ..native.kernels import entry_with_gil, kernel
from ..native.layout import U8, Bytes, Out
from ..storage.cursor import merge_of, new_cursor, view_of
from ..storage.merging import fill, start_merge
from ..storage.positions import live_count, rank_of, select
from ..storage.value_files import value_of
from ..storage.version import View
from .binding import Handle, current_view, limit_of
from .codec import KEY_SPACE, Codec, decode_value
from .key_encoding import BYTES, CONTINUED, STR, TUPLE, decode_key, encode_plain

LAST_BYTE = 0xFF

# Bounds are a pair: the encoded start, and the encoded stop or None.


@kernel
def encode_bound(codec: Codec, key: object) -> Any:
    if is_none(key) or (codec.keys.kind == BYTES and is_bytes(key)):
        return new_reference(key)
    stored = encode_plain(codec.keys.kind, key, local_array(U8, KEY_SPACE))
    return call_method(codec.keys.owner, "encode_bound", key) if address_of(stored) == 0 else new_bytes(stored)


@kernel
def _end_of_prefix(codec: Codec, prefix: Bytes) -> Any:
    if codec.keys.kind == TUPLE:
        return with_last_byte(prefix, CONTINUED)
    if codec.keys.kind > STR:
        raise_from(codec.keys.owner, "raise_no_prefixes")
    size = len(prefix)
    while size > 0 and prefix[size - 1] == LAST_BYTE:
        size -= 1
    return new_reference(None) if size == 0 else with_last_byte(prefix[: size - 1], prefix[size - 1] + 1)


@kernel
def _narrow(codec: Codec, start: object, stop: object, prefix: object) -> Any:
    """`start` and `stop` are encoded or None."""
    if not is_none(prefix):
        first = owned(encode_bound(codec, prefix))
        end = owned(_end_of_prefix(codec, content_of(first)))
        if is_none(start) or compare(content_of(start), content_of(first)) < 0:
            start = first
        if is_none(stop) or (not is_none(end) and compare(content_of(end), content_of(stop)) < 0):
            stop = end
    return new_pair(owned(new_memory(0)) if is_none(start) else start, stop)


@entry_with_gil
def bounds_of(handle: Handle, start: object, stop: object, prefix: object) -> Any:
    codec = handle._binding.codec
    return _narrow(codec, owned(encode_bound(codec, start)), owned(encode_bound(codec, stop)), prefix)


@entry_with_gil
def cursor_of(handle: Handle, extra: int) -> Any:
    """Over the table as it is now."""
    view = current_view(handle)
    owned(new_reference(view.owner))
    return _cursor_over(handle, view, limit_of(handle._binding, view), extra)


@kernel
def _cursor_over(handle: Handle, view: View, limit: int, extra: int) -> Any:
    binding = handle._binding
    binding.store.reads += 1
    cursor = owned(new_cursor(view, limit, binding.past, len(view.runs), extra))
    if is_none(binding.view):  # If a transaction ended meanwhile, later commits may lie beneath its changes.
        raise_from(handle, "_raise_closed")
    merge_of(cursor).may_jump = True
    return new_reference(cursor)


@entry_with_gil
def aim(cursor: object, bounds: object, step: int) -> None:
    """The caller keeps the bounds alive."""
    start, stop = items_of(bounds)[0], items_of(bounds)[1]
    start_merge(
        merge_of(cursor), content_of(start), content_of(start if is_none(stop) else stop), not is_none(stop), step
    )


@entry_with_gil
def count_within(cursor: object, bounds: object) -> int:
    merge, start, stop = merge_of(cursor), content_of(items_of(bounds)[0]), items_of(bounds)[1]
    below_stop = live_count(merge.sources) if is_none(stop) else rank_of(merge.sources, content_of(stop))
    return max(below_stop - (rank_of(merge.sources, start) if len(start) > 0 else 0), 0)


@kernel
def count_range(handle: Handle, start: object, stop: object, prefix: object) -> int:
    bounds = owned(bounds_of(handle, start, stop, prefix))
    return count_within(owned(cursor_of(handle, 0)), bounds)


@kernel
def outermost(handle: Handle, view: View, step: int, found: Out[Item]) -> int:
    """Reads up to FEWEST_KEPT pairs with which a scan would begin, and returns how many. The caller holds the view."""
    limit = limit_of(handle._binding, view)
    depth = int(limit == 0 and len(view.deltas) > 1)  # What is kept beneath a transaction's changes serves the next.
    layer = view.deltas[depth]
    as_of = limit if depth == 0 else layer.delta.count
    count = read_end(layer.ends, step, layer.delta, view.table, as_of, found)
    if count >= 0:
        return count
    wanted, pairs = wanted_for_end(layer.ends, step, as_of), local_array(Item, MOST_KEPT)
    merge, nothing = merge_of(owned(_cursor_over(handle, view, limit, 0))), layer.ends[:0]
    start_merge(merge, nothing, nothing, False, step)
    pairs = pairs[: fill(merge, pairs[:wanted])]
    keep_end(layer.ends, step, as_of, pairs, wanted)
    copy(found, 0, pairs[: min(len(pairs), len(found))])
    return min(len(pairs), len(found))


@kernel
def decode_pair(codec: Codec, view: View, item: Item) -> Any:
    key = owned(decode_key(codec.keys, item.key))
    return new_pair(key, owned(decode_value(codec, value_of(view.value_files, item))))


@kernel
def nearest(handle: Handle, key: object, prefix: object, step: int) -> Any:
    """The first pair from the key on, going up or down; None if there is none."""
    codec, items = handle._binding.codec, local_array(Item, 1)
    stored = owned(call_method(codec.keys.owner, "encode_bound", key) if is_none(key) else encode_bound(codec, key))
    if step > 0:
        bounds = _narrow(codec, stored, None, prefix)
    else:
        bounds = _narrow(codec, None, owned(with_last_byte(content_of(stored), 0)), prefix)
    owned(bounds)
    cursor = owned(cursor_of(handle, 0))
    aim(cursor, bounds, step)
    return decode_pair(codec, view_of(cursor), items[0]) if fill(merge_of(cursor), items) == 1 else new_reference(None)


@kernel
def _select(handle: Handle, cursor: object, index: int, item: Item) -> None:
    merge = merge_of(cursor)
    total = live_count(merge.sources)
    if not -total <= index < total:
        raise_from(handle, "_raise_no_position", index, total)
    if not select(merge.sources, index + total if index < 0 else index, total, item):
        raise_from(handle, "_raise_wrong_weights")


@kernel
def pair_at(handle: Handle, position: object) -> Any:
    index, item = to_index(position), local(Item)
    cursor = owned(cursor_of(handle, 0))
    _select(handle, cursor, index, item)
    return decode_pair(handle._binding.codec, view_of(cursor), item)


@entry_with_gil
def key_at(handle: Handle, cursor: object, index: int) -> Any:
    item = local(Item)
    _select(handle, cursor, index, item)
    return decode_key(handle._binding.codec.keys, item.key)
