"""What a cursor's methods and its iterators do, compiled."""

# mypy: disable-error-code="empty-body"

from typing import Any

from ...engine.puts import SIGNAL_CHECK_PAIRS
from ...native.cpython import (
    PyErr_CheckSignals,
    PyList_Append,
    PyList_New,
    PyType_GenericAlloc,
    content_of,
    is_none,
    is_pair,
    items_of,
    length_of,
    list_items,
    new_memory,
    new_pair,
    new_reference,
    next_item,
)
from ...native.intrinsics import address_of, defer, fail, object_at, owned, raise_from, record_at
from ...native.kernels import entry_with_gil, external, inline, kernel, method
from ...native.layout import Record, record, size_of
from .conversion import hand_out, key_from, value_from
from .duplicates import end_of_group, group_of, stored_pair
from .pairs import (
    APPEND,
    DUPDATA,
    OVERWRITE,
    erase_group,
    erase_present,
    require_writable,
    store,
    stored_key,
)
from .showing import key_out, pair_out, value_out
from .state import Scope, Space, TransactionState, count_changes, is_yes, option, scope_of, space_of
from .walking import (
    NEVER,
    SAME_KEY,
    CursorState,
    anywhere,
    claim,
    group_at_place,
    has_duplicates,
    let_go,
    move,
    move_on,
    new_walk,
    put_at,
    refresh,
    require_duplicates,
    require_open,
    seek_end,
    seek_from,
    seek_key,
    seek_stored,
    walk_of,
)

KEY, VALUE, PAIR = range(3)
TRACKED_CURSORS = 16  # A transaction with more is too long for a new batch to matter.


@external
def PyWeakref_NewRef(target: object, callback: object) -> Any: ...
@external
def PyObject_CallNoArgs(function: object) -> Any: ...


@kernel
def new_cursor(txn: TransactionState, db: object) -> Any:
    space, memory = owned(space_of(txn, db)), owned(new_walk())
    count_changes(space)
    cursor = owned(_set_up_cursor(PyType_GenericAlloc(txn.env._cursor_class, 0), txn, space, memory))
    require_open(cursor)
    if is_yes(txn._writes):
        _track(txn, cursor)
    return new_reference(cursor)


@kernel
def _track(txn: TransactionState, cursor: CursorState) -> None:
    reference, fresh = owned(PyWeakref_NewRef(cursor, None)), owned(PyList_New(0))
    scope = scope_of(txn)
    if is_none(scope.cursors):
        scope.cursors = fresh
    if length_of(scope.cursors) < TRACKED_CURSORS and PyList_Append(scope.cursors, reference) != 0:
        fail()


@kernel
def release_cursors(scope: Scope) -> None:
    """A cursor that outlives its transaction would keep the engine from reusing that one's batch."""
    if not is_none(scope.cursors):
        for reference in list_items(scope.cursors):
            _release(PyObject_CallNoArgs(reference))


@kernel
def _release(cursor: CursorState) -> None:
    """Takes the reference over, which may be to None."""
    owned(cursor)
    if not (is_none(cursor) or walk_of(cursor).is_busy):
        walk_of(cursor).is_closed = True
        cursor._stream, cursor._ahead, cursor._view, cursor._space.groups = None, None, None, None


@inline
def _set_up_cursor(cursor: CursorState, txn: TransactionState, space: Space, memory: object) -> CursorState:
    cursor.txn, cursor.db, cursor._space, cursor._memory = txn, space.db, space, memory
    cursor._stream, cursor._ahead, cursor._view, cursor._anchor = None, None, None, None
    return cursor


# Reading


@kernel
def step_by(cursor: CursorState, step: int, reach: int) -> bool:
    defer(let_go, claim(cursor))
    return move(cursor, step, reach)


@kernel
def _part(cursor: CursorState, part: int) -> Any:
    if part == KEY:
        return key_out(cursor)
    return value_out(cursor) if part == VALUE else pair_out(cursor)


@kernel
def current(cursor: CursorState, part: int) -> Any:
    defer(let_go, claim(cursor))
    if refresh(cursor):
        return _part(cursor, part)
    nothing = owned(hand_out(cursor.txn, anywhere(cursor), None, None))
    return new_pair(nothing, nothing) if part == PAIR else new_reference(nothing)


@kernel
def go_to_key(cursor: CursorState, given: object) -> bool:
    key = owned(key_from(cursor.txn, cursor._space, given))
    defer(let_go, claim(cursor))
    return seek_key(cursor, key)


@kernel
def go_to_pair(cursor: CursorState, given_key: object, given_value: object, is_exact: bool) -> bool:
    space = cursor._space
    key, value = owned(key_from(cursor.txn, space, given_key)), owned(value_from(cursor.txn, space, given_value))
    defer(let_go, claim(cursor))
    require_duplicates(cursor)
    stored = owned(stored_pair(key, value))
    if is_exact:
        return seek_stored(cursor, stored)
    return seek_from(cursor, content_of(stored), stored, group_of(content_of(stored)))


@entry_with_gil
def get_each(cursor: CursorState, keys: object, part: int, takes_duplicates: bool) -> Any:
    """A list of what the cursor finds at the keys of an iterator."""
    require_open(cursor)
    found = owned(PyList_New(0))
    while True:
        key = next_item(keys)
        if address_of(key) == 0:
            return new_reference(found)
        _get_one(cursor, key, part, takes_duplicates, found)


@kernel
def _get_one(cursor: CursorState, given: object, part: int, takes_duplicates: bool, found: object) -> None:
    """Takes the reference to the key over."""
    key = owned(key_from(cursor.txn, cursor._space, owned(given)))
    defer(let_go, claim(cursor))
    is_there = seek_key(cursor, key)
    while is_there:
        append_to(found, _part(cursor, part))
        is_there = takes_duplicates and move(cursor, 1, SAME_KEY)


@kernel
def append_to(target: object, item: object) -> None:
    """Takes the reference to the item over."""
    if PyList_Append(target, owned(item)) != 0:
        fail()


# Writing


@inline
def put_options(dupdata: object, overwrite: object, append: object) -> int:
    return DUPDATA * option(dupdata, True) | OVERWRITE * option(overwrite, True) | APPEND * option(append, False)


@entry_with_gil
def rest_at(cursor: CursorState, stored: object) -> None:
    defer(let_go, claim(cursor))
    put_at(cursor, stored)


@kernel
def put_here(cursor: CursorState, given_key: object, given_value: object, options: int) -> bool:
    txn, space = cursor.txn, cursor._space
    key, value = owned(key_from(txn, space, given_key)), owned(value_from(txn, space, given_value))
    stored = owned(stored_key(space, key, value))
    defer(let_go, claim(cursor))
    is_stored = store(txn, space, key, stored, value, options)
    if is_stored or (options & (OVERWRITE | APPEND) == OVERWRITE):
        put_at(cursor, stored)
    else:
        _go_to_obstacle(cursor, key, options)
    return is_stored


@kernel
def _go_to_obstacle(cursor: CursorState, key: object, options: int) -> None:
    """In py-lmdb no put makes a cursor count as positioned, so a loop over it still starts at the first pair."""
    walk = walk_of(cursor)
    was_positioned = walk.is_positioned
    if options & APPEND != 0 and not has_duplicates(cursor):
        seek_end(cursor, -1)
    else:
        seek_key(cursor, key)
    walk.is_positioned, walk.shown_as_of = was_positioned, NEVER


@kernel
def put_all(cursor: CursorState, pairs: object, options: int, first_index: int) -> tuple[int, int]:
    consumed, added = 0, 0
    while True:
        pair = next_item(pairs)
        if address_of(pair) == 0:
            return consumed, added
        added += int(_put_one(cursor, pair, options, first_index + consumed))
        consumed += 1
        if consumed % SIGNAL_CHECK_PAIRS == 0 and PyErr_CheckSignals() != 0:
            fail()


@inline
def _put_one(cursor: CursorState, pair: object, options: int, index: int) -> bool:
    owned(pair)
    if not is_pair(pair):
        raise_from(cursor, "_raise_not_a_pair", index)
    if is_none(items_of(pair)[1]):
        raise_from(cursor.txn, "_raise_not_bytes", items_of(pair)[1])
    return put_here(cursor, items_of(pair)[0], items_of(pair)[1], options)


@kernel
def delete_here(cursor: CursorState, whole_key: bool) -> bool:
    defer(let_go, claim(cursor))
    if not (walk_of(cursor).is_positioned and refresh(cursor)):
        return False
    require_writable(cursor.txn)
    if whole_key and has_duplicates(cursor):
        owned(erase_group(cursor.txn, cursor._space, owned(end_of_group(group_at_place(cursor)))))
    else:
        erase_present(cursor.txn, cursor._space, walk_of(cursor).item.key)
    move_on(cursor)
    return True


# Iterating


@record
class Plan(Record):
    step: int
    reach: int
    part: int
    has_started: bool


class _Iterator:
    """Moves its cursor, so it goes on from wherever other calls have put that."""

    __slots__ = ("_cursor", "_plan")
    _cursor: CursorState
    _plan: Any

    def __new__(cls) -> Any:
        raise TypeError("an iterator is made by a cursor")

    @method
    def __iter__(self) -> "_Iterator":
        return new_reference(self)  # type: ignore[no-any-return]

    @method
    def __next__(self) -> Any:
        cursor, plan = self._cursor, record_at(content_of(self._plan), 0, Plan)
        defer(let_go, claim(cursor))
        if not walk_of(cursor).is_positioned:
            return object_at(0)
        has_started, plan.has_started = plan.has_started, True
        is_there = move(cursor, plan.step, plan.reach) if has_started else refresh(cursor)
        return _part(cursor, plan.part) if is_there else object_at(0)


@inline
def part_for(keys: object, values: object, by_default: int) -> int:
    if not option(values, by_default != KEY):
        return KEY
    return PAIR if option(keys, by_default != VALUE) else VALUE


@kernel
def new_iterator(cursor: CursorState, step: int, reach: int, part: int) -> Any:
    defer(let_go, claim(cursor))
    if reach != SAME_KEY and not walk_of(cursor).is_positioned:
        seek_end(cursor, step)
    memory = owned(new_memory(size_of(Plan)))
    plan = record_at(content_of(memory), 0, Plan)
    plan.step, plan.reach, plan.part, plan.has_started = step, reach, part, False
    return _set_up_iterator(PyType_GenericAlloc(cursor.txn.env._iterator_class, 0), cursor, memory)


@inline
def _set_up_iterator(iterator: _Iterator, cursor: CursorState, plan: object) -> _Iterator:
    iterator._cursor, iterator._plan = cursor, plan
    return iterator
