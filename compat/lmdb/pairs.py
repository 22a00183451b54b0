"""Compiled reads and writes of one pair.

Here a key or a value is bytes in the table's order; see conversion.py. A stored key is what the table holds: the key,
or in a dupsort database the encoded pair.
"""

from typing import Any

from ...engine.binding import Handle, current_view
from ...engine.codec import MAX_VALUE_SIZE
from ...engine.gets import find_key
from ...engine.puts import stage
from ...engine.ranges import outermost
from ...index.delta import MAX_KEY_SIZE, highest_key
from ...index.keys import TOMBSTONE, Item, compare
from ...native.cpython import (
    PyList_Append,
    content_of,
    is_none,
    length_of,
    new_bytes,
    new_memory,
    new_pair,
    new_reference,
)
from ...native.intrinsics import defer, fail, local, local_array, owned, raise_from
from ...native.kernels import cold, entry_with_gil, inline, kernel
from ...native.layout import Bytes
from ...storage.cursor import merge_of
from ...storage.merging import fill
from ...storage.value_files import value_of
from ...storage.version import View
from .conversion import hand_out, in_users_order, pass_out
from .duplicates import end_of_key, group_before, stored_pair, value_in
from .groups import note_changed_group, stream_of_group
from .state import Space, TransactionState, is_yes, note_change, scope_of
from .translation import translate_failure

# What `store` may do
DUPDATA, OVERWRITE, APPEND = 1, 2, 4


@inline
def stored_key(space: Space, key: object, value: object) -> Any:
    return stored_pair(key, value) if is_yes(space.db.has_duplicates) else new_reference(key)


# Reading


@inline
def find_item(space: Space, stored: Bytes, item: Item) -> tuple[bool, View]:
    """The caller owns a reference to the view, which holds the item."""
    view = current_view(space.table)
    owned(new_reference(view.owner))
    space.table._binding.store.reads += 1
    item.key = stored
    is_found = find_key(space.table, view, item)
    new_reference(view.owner)
    return is_found, view


@kernel
def _look_up(space: Space, stored: object, wants_value: bool) -> Any:
    """None if it is absent. Otherwise its value if that is wanted, or else the stored key."""
    item = local(Item)
    is_found, view = find_item(space, content_of(stored), item)
    owned(view.owner)
    if is_found and wants_value:
        return new_bytes(value_of(view.value_files, item))
    return new_reference(stored) if is_found else new_reference(None)


@inline
def _holds(space: Space, stored: object) -> bool:
    return not is_none(owned(_look_up(space, stored, False)))


@inline
def _first_of(stream: object) -> Any:
    """A stored key, or None."""
    items = local_array(Item, 1)
    return new_bytes(items[0].key) if fill(merge_of(stream), items) == 1 else new_reference(None)


@kernel
def _first_duplicate(txn: TransactionState, space: Space, key: object) -> Any:
    """The key's first value, or None."""
    end, items = owned(end_of_key(key)), local_array(Item, 1)
    if fill(merge_of(owned(stream_of_group(space, end, 1))), items) == 0:
        return new_reference(None)
    return value_in(txn, space, items[0].key, len(group_before(end)))


@inline
def fetch(txn: TransactionState, space: Space, key: object, default: object) -> Any:
    """The key's first value, for the user."""
    defer(translate_failure, txn)
    if is_yes(space.db.has_duplicates):
        value = _first_duplicate(txn, space, key)
        if is_none(value):
            owned(value)
            return new_reference(default)
        return pass_out(txn, value, space.db.reverses_values)
    item = local(Item)
    is_found, view = find_item(space, content_of(key), item)
    owned(view.owner)
    return hand_out(txn, value_of(view.value_files, item), None, view.owner) if is_found else new_reference(default)


# Writing


@inline
def require_writable(txn: TransactionState) -> None:
    scope_of(txn)
    if not is_yes(txn._writes):
        raise_from(txn, "_raise_readonly")


@entry_with_gil
def write(table: Handle, stored: object, value: object) -> None:
    """A value of None deletes. The sizes have been checked."""
    item = local(Item)
    item.key = content_of(stored)
    if is_none(value):
        item.value, item.flags = item.key[:0], TOMBSTONE
    else:
        item.value = content_of(value)
    stage(table, item)


@cold
def _remember(txn: TransactionState, space: Space, stored: object) -> None:
    """Lets a nested transaction take back the change that comes next."""
    undo = owned(new_reference(txn._undo))
    change = owned(new_pair(stored, owned(_look_up(space, stored, True))))
    if PyList_Append(undo, owned(new_pair(space, change))) != 0:
        fail()


@inline
def change(txn: TransactionState, space: Space, stored: object, value: object) -> None:
    """Like `write`, with all that the layer must note. The transaction is writable."""
    if not is_none(txn._undo):
        _remember(txn, space, stored)
    write(space.table, stored, value)
    if not is_none(space.groups):
        note_changed_group(space, content_of(stored))
    note_change(space, stored)


@inline
def _exceeds(left: object, right: object) -> bool:
    return compare(content_of(left), content_of(right)) > 0


@entry_with_gil
def find_highest(space: Space) -> None:
    view, last = current_view(space.table), local_array(Item, 1)
    owned(new_reference(view.owner))
    space.highest = owned(new_bytes(last[0].key) if outermost(space.table, view, -1, last) == 1 else new_memory(0))


@kernel
def _bound_highest(space: Space) -> None:
    """Unlike `find_highest`, this takes deleted keys for live, and so need not sort what was just written."""
    view = current_view(space.table)
    owned(new_reference(view.owner))
    bound: Bytes = view.deltas[0].delta.data[:0]
    for layer in view.deltas:
        bound = _higher(bound, highest_key(layer.delta, view.table))
    for run in view.runs:
        bound = _higher(bound, run.pieces[len(run.pieces) - 1].last_key)
    space.highest = owned(new_bytes(bound))


@inline
def _higher(left: Bytes, right: Bytes) -> Bytes:
    return left if compare(left, right) > 0 else right


@inline
def _comes_last(space: Space, stored: object) -> bool:
    if is_none(space.highest):
        _bound_highest(space)
    if not _exceeds(stored, space.highest):
        find_highest(space)
    return _exceeds(stored, space.highest)


@kernel
def _refuses_duplicate(space: Space, key: object, stored: object, options: int) -> bool:
    if options & (APPEND | OVERWRITE) == OVERWRITE:
        return options & DUPDATA == 0 and _holds(space, stored)
    if options & APPEND != 0 and is_none(space.highest):
        _bound_highest(space)
    if options & OVERWRITE != 0 and _exceeds(stored, space.highest):
        return False
    last = owned(_first_of(owned(stream_of_group(space, owned(end_of_key(key)), -1))))
    return not is_none(last) and (options & OVERWRITE == 0 or not _exceeds(stored, last))


@inline
def _refuses(space: Space, key: object, stored: object, options: int) -> bool:
    if options == DUPDATA | OVERWRITE:
        return False
    if is_yes(space.db.has_duplicates):
        return _refuses_duplicate(space, key, stored, options)
    if options & APPEND != 0:
        return not _comes_last(space, stored)
    return options & OVERWRITE == 0 and _holds(space, stored)


@inline
def _check_sizes(txn: TransactionState, stored: object, value: object) -> None:
    if length_of(stored) > MAX_KEY_SIZE:
        raise_from(txn, "_raise_too_long", length_of(stored), MAX_KEY_SIZE)
    if length_of(value) > MAX_VALUE_SIZE:
        raise_from(txn, "_raise_too_long", length_of(value), MAX_VALUE_SIZE)


@kernel
def store(txn: TransactionState, space: Space, key: object, stored: object, value: object, options: int) -> bool:
    """False, and nothing is written, if the options forbid it."""
    defer(translate_failure, txn)
    require_writable(txn)
    _check_sizes(txn, stored, value)
    if _refuses(space, key, stored, options):
        return False
    if not is_none(space.highest) and _exceeds(stored, space.highest):
        space.highest = stored
    change(txn, space, stored, owned(new_memory(0)) if is_yes(space.db.has_duplicates) else value)
    return True


@kernel
def erase(txn: TransactionState, space: Space, stored: object) -> bool:
    defer(translate_failure, txn)
    require_writable(txn)
    was_there = _holds(space, stored)
    if was_there:
        change(txn, space, stored, None)
    return was_there


@kernel
def erase_present(txn: TransactionState, space: Space, stored: Bytes) -> None:
    change(txn, space, owned(new_bytes(stored)), None)


@kernel
def erase_group(txn: TransactionState, space: Space, end: object) -> Any:
    """Returns its first value, or None."""
    defer(translate_failure, txn)
    require_writable(txn)
    merge, items = merge_of(owned(stream_of_group(space, end, 1))), local_array(Item, 1)
    if fill(merge, items) == 0:
        return new_reference(None)
    first = owned(value_in(txn, space, items[0].key, len(group_before(end))))
    erase_present(txn, space, items[0].key)
    while fill(merge, items) == 1:
        erase_present(txn, space, items[0].key)
    return new_reference(first)


@inline
def erase_key(txn: TransactionState, space: Space, key: object) -> bool:
    """With all its values."""
    if is_yes(space.db.has_duplicates):
        return not is_none(owned(erase_group(txn, space, owned(end_of_key(key)))))
    return erase(txn, space, key)


@kernel
def exchange(txn: TransactionState, space: Space, key: object, stored: object, value: object) -> Any:
    """Makes this the key's only value, and returns the first that it had, for the user."""
    defer(translate_failure, txn)
    _check_sizes(txn, stored, value)
    has_duplicates = is_yes(space.db.has_duplicates)
    old = owned(erase_group(txn, space, owned(end_of_key(key))) if has_duplicates else _look_up(space, key, True))
    store(txn, space, key, stored, value, DUPDATA | OVERWRITE)
    return in_users_order(new_reference(old), space.db.reverses_values)


@kernel
def take_out(txn: TransactionState, space: Space, key: object) -> Any:
    """Removes the key's first value and returns it, for the user."""
    defer(translate_failure, txn)
    old = owned(_first_duplicate(txn, space, key) if is_yes(space.db.has_duplicates) else _look_up(space, key, True))
    if not is_none(old):
        require_writable(txn)
        change(txn, space, owned(stored_key(space, key, old)), None)
    return in_users_order(new_reference(old), space.db.reverses_values)
