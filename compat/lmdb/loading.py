"""`putmulti` of many pairs, through the engine's bulk loader.

The iterator may be any program, and use the transaction. So that is out of use while the load is open, as if it had a
child, and the first call that needs it finishes the load.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Iterator
from typing import Any

from ...engine.binding import Handle
from ...engine.codec import MAX_VALUE_SIZE
from ...engine.open_load import OpenLoad
from ...engine.puts import SIGNAL_CHECK_PAIRS
from ...index.delta import MAX_KEY_SIZE
from ...index.keys import compare
from ...native.cpython import (
    PyErr_CheckSignals,
    content_of,
    is_bytes,
    is_pair,
    items_of,
    length_of,
    list_items,
    new_reference,
    next_item,
    same,
)
from ...native.intrinsics import address_of, defer, fail, owned
from ...native.kernels import entry_with_gil, external, inline
from ...native.layout import I32
from .cursor_calls import append_to, rest_at
from .pairs import find_highest, write
from .state import TransactionState, note_change
from .translation import translate_failure, translating


@external
def PyList_SetItem(target: object, index: int, item: object) -> I32: ...


class Load:
    """Into the database of a cursor, which has no flags."""

    @translating
    def __init__(self, cursor: Any, appends: bool) -> None:
        self._cursor, self._appends, space = cursor, appends, cursor._space
        if appends:
            find_highest(space)
        self._floor = space.highest if appends else None
        self._latest = [self._floor]
        self._scope, self._load = cursor.txn._open_scope(), OpenLoad(space.table, space.table._session)

    def take_from(self, pairs: Iterator[Any]) -> tuple[int, list[Any]]:
        """How many it stored; and unless that was all, a list of the one that it took and could not store."""
        txn, left_over = self._cursor.txn, list[Any]()
        try:
            txn._child, txn._scope = self, None
            count = _write_plain_pairs(txn, self._load.new_handle(), pairs, self._appends, self._latest, left_over)
        finally:
            self.finish()
        return count, left_over

    @translating
    def finish(self) -> None:
        txn, space = self._cursor.txn, self._cursor._space
        try:
            self._load.finish()
        finally:
            if txn._child is self:
                space.highest = None
                note_change(space, None)
                txn._scope, txn._child = self._scope, None
                if self._latest[0] is not self._floor and space.table._binding.view is not None:
                    rest_at(self._cursor, self._latest[0])


@entry_with_gil
def _write_plain_pairs(
    txn: TransactionState, target: Handle, pairs: object, appends: bool, latest: object, left_over: object
) -> int:
    """`latest` is a list of one key, which an appended key must exceed. Each key takes its place."""
    count, load = 0, owned(new_reference(txn._child))
    while True:
        pair = next_item(pairs)
        if address_of(pair) == 0:
            return count
        if not (same(txn._child, load) and _is_plain(pair, appends, latest)):
            append_to(left_over, pair)
            return count
        _write_pair(txn, target, pair, latest)
        count += 1
        if count % SIGNAL_CHECK_PAIRS == 0 and PyErr_CheckSignals() != 0:
            fail()


@inline
def _is_plain(pair: object, appends: bool, latest: object) -> bool:
    """Whether a put would store it just as it is."""
    if not is_pair(pair):
        return False
    key, value = items_of(pair)[0], items_of(pair)[1]
    if not (is_bytes(key) and is_bytes(value)):
        return False
    if not (0 < length_of(key) <= MAX_KEY_SIZE and length_of(value) <= MAX_VALUE_SIZE):
        return False
    return not appends or compare(content_of(list_items(latest)[0]), content_of(key)) < 0


@inline
def _write_pair(txn: TransactionState, target: Handle, pair: object, latest: object) -> None:
    """Takes the reference to the pair over."""
    owned(pair)
    defer(translate_failure, txn)
    write(target, items_of(pair)[0], items_of(pair)[1])
    PyList_SetItem(latest, 0, new_reference(items_of(pair)[0]))
