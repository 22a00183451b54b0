"""The stored keys of a dupsort database, which are the engine's encoding of `(key, value)`.

The pairs of one key are a group. They all start with the encoding of `(key,)`, which stands for the group here.
"""

from typing import Any

from ...engine.key_encoding import BYTES_TAG, CONTINUED, TUPLE, decode_element, encode_plain
from ...index.keys import equal
from ...native.cpython import (
    PyTuple_New,
    content_of,
    items_of,
    length_of,
    new_bytes,
    new_memory,
    new_pair,
    new_reference,
    with_last_byte,
)
from ...native.intrinsics import local_array, owned, raise_from
from ...native.kernels import inline, kernel
from ...native.layout import U8, Bytes
from .state import Space, TransactionState

SHORT_PAIR = 2048


@kernel
def _encode(parts: object, is_end: bool) -> Any:
    most, space = 0, local_array(U8, SHORT_PAIR)
    for part in items_of(parts):
        most += 2 * (length_of(part) + 1)
    if most > SHORT_PAIR:
        space = content_of(owned(new_memory(most)))
    stored = encode_plain(TUPLE, parts, space)
    return with_last_byte(stored, CONTINUED) if is_end else new_bytes(stored)


@inline
def stored_pair(key: object, value: object) -> Any:
    return _encode(owned(new_pair(key, value)), False)


@inline
def end_of_key(key: object) -> Any:
    """Bytes that follow all of the key's pairs, and precede the next key's."""
    parts = owned(PyTuple_New(1))
    items_of(parts)[0] = new_reference(key)
    return _encode(parts, True)


@inline
def end_of_group(group: Bytes) -> Any:
    return with_last_byte(group, CONTINUED)


@inline
def group_before(end: object) -> Bytes:
    return content_of(end)[: length_of(end) - 1]


@inline
def _ends_element(stored: Bytes, size: int) -> bool:
    return size == len(stored) or stored[size] != CONTINUED


@kernel
def group_of(stored: Bytes) -> Bytes:
    for index in range(len(stored)):
        if stored[index] == 0 and _ends_element(stored, index + 1):
            return stored[: index + 1]
    return stored


@inline
def lies_in(stored: Bytes, group: Bytes) -> bool:
    return len(stored) >= len(group) and equal(stored[: len(group)], group) and _ends_element(stored, len(group))


@inline
def _decode(txn: TransactionState, space: Space, stored: Bytes, is_last: bool) -> tuple[Any, int]:
    if len(stored) == 0 or stored[0] != BYTES_TAG:
        raise_from(txn, "_raise_no_pair")
    element, size = decode_element(space.table._binding.codec.keys, stored)
    if is_last != (size == len(stored)):
        owned(element)
        raise_from(txn, "_raise_no_pair")
    return element, size


@kernel
def key_in(txn: TransactionState, space: Space, stored: Bytes) -> tuple[Any, int]:
    """The key, and the size of its group."""
    return _decode(txn, space, stored, False)


@kernel
def value_in(txn: TransactionState, space: Space, stored: Bytes, group_size: int) -> Any:
    return _decode(txn, space, stored[group_size:], True)[0]
