"""The compiled moves of a cursor.

A cursor's place is a stored key, so it survives any write. It reads ahead from there through one of the engine's
streams, and aims a new one when the table has changed.
"""

from typing import Any, NoReturn

from ...engine.binding import current_view
from ...engine.ranges import cursor_of, outermost
from ...index.ends import FEWEST_KEPT
from ...index.keys import Item, compare, equal
from ...native.cpython import content_of, is_none, new_bytes, new_memory, new_reference
from ...native.intrinsics import array_of, bytes_of, clear, local, owned, raise_from, record_at
from ...native.kernels import inline, kernel
from ...native.layout import Bytes, Inline, Out, Record, record, size_of
from ...storage.cursor import merge_of, view_of
from ...storage.merging import fill, start_merge
from ...storage.positions import rank_of
from .databases import _Database
from .duplicates import end_of_group, end_of_key, group_before, group_of, lies_in
from .errors import Error, IncompatibleError, InvalidParameterError
from .groups import stream_of_group
from .pairs import find_item
from .state import Space, TransactionState, changes_of, is_yes, scope_of
from .translation import Translator, translate_failure

NOWHERE, AT_KEY, PAST_END = range(3)
# How far a move may go: to any pair, to another value of the same key, or to another key
ANY, SAME_KEY, OTHER_KEY = range(3)
STREAM, NOTHING, UNKNOWN = range(3)  # What follows the items that were read ahead
NO_EDGE, FIRST_VALUE, LAST_PAIR = range(3)
NEVER = -1
FILL_GROWTH, LARGEST_FILL = 4, 32
VALUES_PASSED = 16  # On the way to another key, or to count them. A seek is quicker than passing more.


@record
class Walk(Record):
    """Fields whose names end in `_as_of` hold the count of the space's changes at which something was true."""

    item: Inline[Item]  # Its key is the place, whether or not the table still has it.
    place: int
    edge: int  # What else the move that showed the pair learned of it
    is_positioned: bool  # A move that fails leaves the place as it was, but shows no pair.
    is_busy: bool
    is_closed: bool
    shown_as_of: int  # The item and `is_positioned` were right.
    stream_as_of: int  # The stream showed the table.
    ahead_as_of: int  # The stream and `items` went on from the place, by `step`.
    step: int
    items: Out[Item]
    next: int
    filled: int
    fill_size: int
    rest: int


class CursorState(Translator):
    __slots__ = ("__weakref__", "_ahead", "_anchor", "_memory", "_space", "_stream", "_view", "db", "txn")
    txn: TransactionState
    db: _Database
    _space: Space
    _memory: Any  # A Walk, and then its items
    _stream: Any
    _ahead: Any  # The view that holds the items
    _view: Any  # Holds the item's value, and its key unless `_anchor` does.
    _anchor: Any

    def _raise_closed(self) -> NoReturn:
        raise Error("the cursor or its environment is closed, or its database was dropped")

    def _raise_busy(self) -> NoReturn:
        raise Error("another thread is using the cursor")

    def _raise_no_duplicates(self) -> NoReturn:
        raise IncompatibleError("this call needs a database that was created with dupsort=True")

    def _raise_unpositioned(self) -> NoReturn:
        raise InvalidParameterError("the cursor is not positioned")


@inline
def walk_of(cursor: CursorState) -> Walk:
    return record_at(content_of(cursor._memory), 0, Walk)


@kernel
def new_walk() -> Any:
    memory = new_memory(size_of(Walk) + LARGEST_FILL * size_of(Item))
    walk = record_at(content_of(memory), 0, Walk)
    clear(bytes_of(walk))
    walk.items = array_of(content_of(memory)[size_of(Walk) :], Item)
    walk.stream_as_of, walk.ahead_as_of = NEVER, NEVER
    return memory


@inline
def require_open(cursor: CursorState) -> None:
    scope_of(cursor.txn)
    if walk_of(cursor).is_closed or is_none(cursor._space.table._binding.view):
        raise_from(cursor, "_raise_closed")


@inline
def claim(cursor: CursorState) -> CursorState:
    """Use as `defer(let_go, claim(cursor))` around all else in this module: reading may let the GIL go."""
    require_open(cursor)
    if walk_of(cursor).is_busy:
        raise_from(cursor, "_raise_busy")
    walk_of(cursor).is_busy = True
    return cursor


@inline
def let_go(cursor: CursorState) -> None:
    walk_of(cursor).is_busy = False
    translate_failure(cursor)


@inline
def has_duplicates(cursor: CursorState) -> bool:
    return is_yes(cursor.db.has_duplicates)


@inline
def require_duplicates(cursor: CursorState) -> None:
    if not has_duplicates(cursor):
        raise_from(cursor, "_raise_no_duplicates")


@inline
def _now(cursor: CursorState) -> int:
    return changes_of(cursor._space).value


# The stream


@inline
def _renew_stream(cursor: CursorState) -> None:
    walk, now = walk_of(cursor), _now(cursor)
    if walk.stream_as_of != now:
        walk.ahead_as_of = NEVER
        cursor._stream = owned(cursor_of(cursor._space.table, 0))
        walk.stream_as_of = now


@inline
def anywhere(cursor: CursorState) -> Bytes:
    """Stands for no group, where a move may be confined to one."""
    return content_of(cursor._memory)[:0]


@kernel
def _aim(cursor: CursorState, key: Bytes, step: int) -> None:
    """At the keys from this one up, or at those below it."""
    walk = walk_of(cursor)
    _renew_stream(cursor)
    walk.ahead_as_of, walk.step, walk.next, walk.filled, walk.fill_size = NEVER, step, 0, 0, 1
    walk.rest, cursor._ahead = STREAM, view_of(cursor._stream).owner
    start_merge(merge_of(cursor._stream), key if step > 0 else key[:0], key, step < 0, step)


@kernel
def _refill(cursor: CursorState) -> bool:
    """Keeps the items that have not been taken, which are fewer than VALUES_PASSED."""
    walk = walk_of(cursor)
    as_of, walk.ahead_as_of = walk.ahead_as_of, NEVER  # A stream that fails must not seem to have ended.
    kept = walk.filled - walk.next
    for index in range(kept):
        walk.items[index] = walk.items[walk.next + index]
    room = walk.items[kept : min(kept + walk.fill_size, LARGEST_FILL)]
    walk.next, walk.filled = 0, kept + fill(merge_of(cursor._stream), room)
    walk.ahead_as_of, walk.fill_size = as_of, min(walk.fill_size * FILL_GROWTH, LARGEST_FILL)
    return walk.filled > kept


@inline
def _has_next(cursor: CursorState, group: Bytes) -> bool:
    walk = walk_of(cursor)
    if walk.next == walk.filled and (walk.rest != STREAM or not _refill(cursor)):
        return False
    return len(group) == 0 or lies_in(walk.items[walk.next].key, group)


@inline
def _take(cursor: CursorState, as_of: int) -> bool:
    walk = walk_of(cursor)
    walk.item = walk.items[walk.next]
    walk.next += 1
    walk.place, walk.is_positioned, walk.shown_as_of, walk.ahead_as_of = AT_KEY, True, as_of, as_of
    walk.edge, cursor._view = NO_EDGE, cursor._ahead
    return True


@inline
def _note_edge(cursor: CursorState, edge: int) -> bool:
    walk_of(cursor).edge = edge
    return True


@inline
def hide(cursor: CursorState) -> bool:
    walk_of(cursor).is_positioned, walk_of(cursor).shown_as_of = False, _now(cursor)
    return False


@kernel
def _is_still_ahead(cursor: CursorState) -> bool:
    """One change at the place or behind it spoils nothing, so a loop that updates or deletes keeps its stream."""
    walk, space = walk_of(cursor), cursor._space
    if walk.ahead_as_of == NEVER or walk.ahead_as_of + 1 != _now(cursor) or is_none(space.last_written):
        return False
    if compare(content_of(space.last_written), walk.item.key) * walk.step > 0:
        return False
    walk.ahead_as_of += 1
    return True


@inline
def _goes_on(cursor: CursorState, step: int) -> bool:
    """Whether the items, and then the stream, yield the next pair beyond the place."""
    walk = walk_of(cursor)
    if walk.rest == UNKNOWN and walk.next == walk.filled:
        return False
    return walk.step == step and (walk.ahead_as_of == _now(cursor) or _is_still_ahead(cursor))


# Moves. Each returns whether the cursor is now positioned.


@inline
def _take_first(cursor: CursorState, group: Bytes) -> bool:
    return _take(cursor, walk_of(cursor).stream_as_of) if _has_next(cursor, group) else hide(cursor)


@kernel
def _seek(cursor: CursorState, key: Bytes, step: int, group: Bytes) -> bool:
    """To the first key from this one up, or the last below it."""
    _aim(cursor, key, step)
    return _take_first(cursor, group)


@kernel
def seek_end(cursor: CursorState, step: int) -> bool:
    """Needs no stream, even for the move after it."""
    walk, now, view = walk_of(cursor), _now(cursor), current_view(cursor._space.table)
    walk.ahead_as_of, cursor._ahead = NEVER, owned(new_reference(view.owner))
    walk.step, walk.next, walk.filled = step, 0, outermost(cursor._space.table, view, step, walk.items[:FEWEST_KEPT])
    walk.rest = UNKNOWN if walk.filled == FEWEST_KEPT else NOTHING
    if walk.filled == 0:
        return hide(cursor)
    return _take(cursor, now) and (step > 0 or _note_edge(cursor, LAST_PAIR))


@inline
def _put_within(cursor: CursorState, stored: Bytes, owner: object) -> None:
    walk = walk_of(cursor)
    if walk.place != AT_KEY or not equal(walk.item.key, stored):
        walk.ahead_as_of = NEVER
    walk.item.key, walk.place, walk.shown_as_of = stored, AT_KEY, NEVER
    walk.edge, cursor._anchor = NO_EDGE, owner


@kernel
def put_at(cursor: CursorState, stored: object) -> None:
    """Makes a stored key the place, without reading."""
    _put_within(cursor, content_of(stored), stored)


@kernel
def seek_from(cursor: CursorState, stored: Bytes, owner: object, group: Bytes) -> bool:
    """If it fails, the place is the gap where the key would be. `owner` holds the key."""
    if _seek(cursor, stored, 1, group):
        return True
    _put_within(cursor, stored, owner)
    if len(group) == 0:
        walk_of(cursor).place = PAST_END
    return hide(cursor)


@kernel
def _look_at_place(cursor: CursorState) -> bool:
    """By a point lookup. `_anchor` holds the key."""
    walk, item, now = walk_of(cursor), local(Item), _now(cursor)
    is_found, view = find_item(cursor._space, walk.item.key, item)
    owned(view.owner)
    if is_found:
        walk.item.value, walk.item.flags, walk.is_positioned, walk.shown_as_of = item.value, item.flags, True, now
        cursor._view = view.owner
    return is_found


@inline
def seek_stored(cursor: CursorState, stored: object) -> bool:
    put_at(cursor, stored)
    return _look_at_place(cursor) or hide(cursor)


@kernel
def seek_key(cursor: CursorState, key: object) -> bool:
    if not has_duplicates(cursor):
        return seek_stored(cursor, key)
    end = owned(end_of_key(key))
    return seek_from(cursor, group_before(end), end, group_before(end)) and _note_edge(cursor, FIRST_VALUE)


@inline
def group_at_place(cursor: CursorState) -> Bytes:
    """Valid until the place changes."""
    return group_of(walk_of(cursor).item.key)


@kernel
def _resume(cursor: CursorState, step: int) -> None:
    """Aims at the keys beyond the place."""
    walk = walk_of(cursor)
    _aim(cursor, walk.item.key, step)
    if step > 0 and _has_next(cursor, anywhere(cursor)) and equal(walk.items[walk.next].key, walk.item.key):
        walk.next += 1
    walk.ahead_as_of = walk.stream_as_of


@inline
def _advance(cursor: CursorState, step: int, group: Bytes) -> bool:
    if not _goes_on(cursor, step):
        _resume(cursor, step)
    return _take(cursor, walk_of(cursor).ahead_as_of) if _has_next(cursor, group) else hide(cursor)


@inline
def move(cursor: CursorState, step: int, reach: int) -> bool:
    if walk_of(cursor).place == AT_KEY and (reach == ANY or not has_duplicates(cursor)):
        return _advance(cursor, step, anywhere(cursor))
    return _move_otherwise(cursor, step, reach)


@kernel
def _move_otherwise(cursor: CursorState, step: int, reach: int) -> bool:
    place = walk_of(cursor).place
    if place == PAST_END and (step > 0 or (reach == SAME_KEY and has_duplicates(cursor))):
        return hide(cursor)
    if place != AT_KEY:
        return seek_end(cursor, step)
    group = group_at_place(cursor)
    if reach == SAME_KEY:
        return _advance(cursor, step, group)
    return _leave_group(cursor, step, group) and (step < 0 or _note_edge(cursor, FIRST_VALUE))


@inline
def _leave_group(cursor: CursorState, step: int, group: Bytes) -> bool:
    walk = walk_of(cursor)
    if walk.rest == STREAM and _goes_on(cursor, step):
        as_of, walk.ahead_as_of = walk.ahead_as_of, NEVER  # The stream leaves the place behind.
        for _ in range(VALUES_PASSED):
            if not _has_next(cursor, group):
                return _take(cursor, as_of) if walk.next < walk.filled else hide(cursor)
            walk.next += 1
    return _seek(cursor, content_of(owned(end_of_group(group))) if step > 0 else group, step, anywhere(cursor))


@kernel
def seek_within_key(cursor: CursorState, step: int) -> bool:
    """To the first or the last value of the key."""
    if walk_of(cursor).place != AT_KEY:
        raise_from(cursor, "_raise_unpositioned")
    require_duplicates(cursor)
    group = group_at_place(cursor)
    return _seek(cursor, group if step > 0 else content_of(owned(end_of_group(group))), step, group)


@kernel
def count_values(cursor: CursorState) -> int:
    require_duplicates(cursor)
    if not refresh(cursor):
        raise_from(cursor, "_raise_unpositioned")
    walk, group = walk_of(cursor), group_at_place(cursor)
    if walk.edge == FIRST_VALUE and _goes_on(cursor, 1):
        following = _values_ahead(cursor, group)
        if following < VALUES_PASSED:
            return 1 + following
    end = owned(end_of_group(group))
    sources = merge_of(owned(stream_of_group(cursor._space, end, 1))).sources
    return rank_of(sources, content_of(end)) - rank_of(sources, group)


@inline
def _values_ahead(cursor: CursorState, group: Bytes) -> int:
    """Up to VALUES_PASSED. The cursor stays where it is."""
    walk = walk_of(cursor)
    for count in range(VALUES_PASSED):
        if walk.next + count == walk.filled and not _refill(cursor):
            return count
        if not lies_in(walk.items[walk.next + count].key, group):
            return count
    return VALUES_PASSED


# The current pair


@inline
def refresh(cursor: CursorState) -> bool:
    walk = walk_of(cursor)
    return walk.is_positioned if walk.shown_as_of == _now(cursor) else _reread(cursor)


@kernel
def _reread(cursor: CursorState) -> bool:
    walk = walk_of(cursor)
    if walk.place != AT_KEY:
        return hide(cursor)
    put_at(cursor, owned(new_bytes(walk.item.key)))
    return _look_at_place(cursor) or move_on(cursor)


@kernel
def move_on(cursor: CursorState) -> bool:
    """From a pair that is gone to the next, as LMDB's cursor does."""
    if has_duplicates(cursor):
        return _move_on_in_group(cursor, group_at_place(cursor))
    if walk_of(cursor).edge != LAST_PAIR and _advance(cursor, 1, anywhere(cursor)):
        return True
    walk_of(cursor).place = PAST_END
    return hide(cursor)


@inline
def _move_on_in_group(cursor: CursorState, group: Bytes) -> bool:
    """Past the last of its key's values, it shows nothing until it is moved."""
    if _advance(cursor, 1, group):
        return True
    end = owned(end_of_group(group))
    return seek_from(cursor, group_before(end), end, anywhere(cursor)) if _is_empty(cursor, group) else False


@inline
def _is_empty(cursor: CursorState, group: Bytes) -> bool:
    _aim(cursor, group, 1)
    return not _has_next(cursor, group)
