"""Opens a merge over the layers of a view."""

from typing import Any

from ..index.delta import Shelf
from ..native.cpython import PyTuple_New, content_of, is_none, items_of, new_memory, new_reference
from ..native.intrinsics import owned, record_at, record_of
from ..native.kernels import inline, kernel
from ..native.layout import U8, Out
from .merging import Merge, lay_out_merge, merge_room
from .sources import open_run, open_tier
from .tiers import newest_tier, older_tiers, tiers_of
from .version import NO_LIMIT, View

# A cursor is a tuple that owns what its merge points to: its memory, the view, then a chain of tiers for each delta.
MEMORY, VIEW, FIRST_CHAIN = 0, 1, 2


@kernel
def new_cursor(view: View, limit: int, past: Any, runs: int, extra: int) -> Any:
    """Over all deltas and the newest `runs` runs, with `extra` bytes of memory for the caller. Needs the GIL.

    A caller whose limit never changes passes a shelf of its own as `past`, and any other passes None: the delta's
    shelf moves on with its newest entries.
    """
    cursor = owned(PyTuple_New(FIRST_CHAIN + len(view.deltas)))
    parts, count = items_of(cursor), runs
    parts[VIEW] = new_reference(view.owner)
    for depth in range(len(view.deltas)):
        if depth > 0 or is_none(past):
            chain = tiers_of(view, depth, limit if depth == 0 else NO_LIMIT)
        else:
            chain = _past_tiers(view, limit, past)
        parts[FIRST_CHAIN + depth] = chain
        while not is_none(chain):
            count, chain = count + 1, older_tiers(chain)
    parts[MEMORY] = new_memory(merge_room(count) + extra)
    sources, opened = lay_out_merge(content_of(parts[MEMORY]), count).sources, 0
    for chain in parts[FIRST_CHAIN:]:
        if not is_none(chain):
            sources[opened].chain = chain
        while not is_none(chain):
            open_tier(sources[opened], newest_tier(chain))
            opened, chain = opened + 1, older_tiers(chain)
    for age in range(runs):
        open_run(sources[opened + age], view.runs[age])
    return new_reference(cursor)


@inline
def _past_tiers(view: View, limit: int, past: Shelf) -> Any:
    if is_none(past.tiers):
        past.tiers = owned(tiers_of(view, 0, limit))
    return new_reference(past.tiers)


@inline
def merge_of(cursor: object) -> Merge:
    return record_at(content_of(items_of(cursor)[MEMORY]), 0, Merge)


@inline
def view_of(cursor: object) -> View:
    return record_of(items_of(cursor)[VIEW], View)


@inline
def extra_of(cursor: object) -> Out[U8]:
    return content_of(items_of(cursor)[MEMORY])[merge_room(len(merge_of(cursor).sources)) :]
