"""Reading all values of one key of a dupsort database.

A new stream would first sort the transaction's latest writes. An older one is as good for a key that they left alone.
"""

from typing import Any

from ...engine.binding import current_view
from ...engine.ranges import cursor_of
from ...index.keys import hash_of
from ...native.cpython import content_of, header_of, is_none, items_of, new_memory, new_pair, new_reference
from ...native.intrinsics import array_of, clear, owned, shift_right
from ...native.kernels import inline, kernel
from ...native.layout import Borrowed, Bytes, Out, size_of
from ...storage.cursor import merge_of, view_of
from ...storage.merging import start_merge
from .duplicates import group_before, group_of
from .state import Space, changes_of, count_changes

# `Space.groups` is a pair of the stream and a hash set: a count, and then slots that hold a group's mark or zero.
STREAM, CHANGED = range(2)
FIRST_SLOTS, MOST_SLOTS, GROWTH = 16, 1 << 20, 4


@kernel
def stream_of_group(space: Space, end: object, step: int) -> Any:
    """The caller keeps the group's end alive."""
    current_view(space.table)
    is_kept = _serves(space.groups, group_before(end))
    stream = owned(new_reference(items_of(space.groups)[STREAM]) if is_kept else _new_stream(space))
    start_merge(merge_of(stream), group_before(end), content_of(end), True, step)
    return new_reference(stream)


@inline
def _serves(groups: object, group: Bytes) -> bool:
    """Not while another thread is reading the stream."""
    if is_none(groups) or header_of(items_of(groups)[STREAM]).reference_count > 1:
        return False
    changed = _words(items_of(groups)[CHANGED])
    return changed[0] == 0 or changed[_place_of(changed, _mark_of(groups, group))] == 0


@kernel
def _new_stream(space: Space) -> Any:
    count_changes(space)
    as_of, stream = changes_of(space).value, owned(cursor_of(space.table, 0))
    groups = owned(new_pair(stream, owned(_new_set(FIRST_SLOTS))))
    if changes_of(space).value == as_of:
        space.groups = groups
    return new_reference(stream)


@kernel
def note_changed_group(space: Space, stored: Bytes) -> None:
    groups = owned(new_reference(space.groups))
    changed = _words(items_of(groups)[CHANGED])
    _add(changed, _mark_of(groups, group_of(stored)))
    if 2 * changed[0] >= len(changed):
        space.groups = None  # And so it stays, if the set cannot grow.
        if len(changed) < MOST_SLOTS:
            _grow(items_of(groups), changed)
            space.groups = groups


@inline
def _mark_of(groups: object, group: Bytes) -> int:
    """Two groups with one mark only cost a new stream."""
    return hash_of(group, view_of(items_of(groups)[STREAM]).seed) | 1


@inline
def _words(memory: object) -> Out[int]:
    return array_of(content_of(memory), int)


@inline
def _new_set(slots: int) -> Any:
    memory = new_memory((1 + slots) * size_of(int))
    clear(content_of(memory))
    return memory


@inline
def _place_of(changed: Out[int], mark: int) -> int:
    slot, mask = shift_right(mark, 32), len(changed) - 2
    while changed[1 + (slot & mask)] != 0 and changed[1 + (slot & mask)] != mark:
        slot += 1
    return 1 + (slot & mask)


@inline
def _add(changed: Out[int], mark: int) -> None:
    place = _place_of(changed, mark)
    changed[0] += int(changed[place] == 0)
    changed[place] = mark


@kernel
def _grow(groups: Out[Borrowed], changed: Out[int]) -> None:
    larger = _new_set(GROWTH * (len(changed) - 1))
    for mark in changed[1:]:
        if mark != 0:
            _add(_words(larger), mark)
    owned(groups[CHANGED])
    groups[CHANGED] = larger
