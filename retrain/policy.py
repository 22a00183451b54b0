"""Which runs are worth merging, judged from the manifest alone."""

from collections.abc import Sequence

from ..storage.limits import LIMITS
from ..storage.manifest import Manifest, RunInfo, TableInfo, totals_of
from .runs import are_disjoint

RUNS_OF_LIKE_SIZE = 5
LIKE_SIZE = 1.25  # A run joins a merge if it is at most this much larger than all newer ones together.
MAX_GARBAGE = 0.23  # Of the live data
LEAST_GARBAGE = 0.19  # Less is left, however much is coming. A round can always get below this.
LEAST_REWRITTEN = 0.2  # The share of a table that a merge is taken to cost, however large its values
SMALL_SEGMENT_SHARE = 8  # A segment smaller than this part of a full one is joined with its neighbours.


def garbage_bytes(table: TableInfo) -> tuple[int, int]:
    """Estimates the garbage and the live bytes. Garbage is records that newer ones hide, and parts cut off segments."""
    totals = list(map(totals_of, table.runs))
    hidden = sum(each.hidden_size for each in totals)
    return hidden + sum(each.cut_off for each in totals), sum(each.size for each in totals) - hidden


def coming_garbage(manifest: Manifest) -> float:
    """The share that flushing the frozen logs would add, if they held only overwrites."""
    frozen = sum(info.end or 0 for info in manifest.logs)
    return frozen and frozen / max(manifest.size, 1)


def has_much_garbage(table: TableInfo, coming: float) -> bool:
    """Records are counted too, because a tombstone is far smaller than what it hides."""
    totals = list(map(totals_of, table.runs))
    garbage, live = garbage_bytes(table)
    limit = max(MAX_GARBAGE - coming, LEAST_GARBAGE)
    # A merge costs little where it moves only references, and only a merge shows which large values are dead.
    rewritten = live - sum(each.value_size for each in totals)
    if sum(each.hidden_size for each in totals) > limit * max(rewritten, live * LEAST_REWRITTEN):
        return True
    if sum(each.guessed_value_size for each in totals) > MAX_GARBAGE * live:
        return True
    live_records = sum(each.weight for each in totals)
    return garbage > limit * live or sum(each.records for each in totals) > (1 + limit) * live_records


def newest_runs_to_merge(runs: Sequence[RunInfo]) -> int:
    """Zero if no merge is due."""
    floor = LIMITS.min_segment_bytes // SMALL_SEGMENT_SHARE
    chosen, newer_size = 0, 0
    for count, run in enumerate(runs, 1):
        size = max(totals_of(run).size, floor)
        if count >= RUNS_OF_LIKE_SIZE and size <= LIKE_SIZE * newer_size:
            chosen = count
        newer_size += size
    if chosen == 0 and len(runs) >= 2 and are_disjoint(runs[0], runs[1]):
        return 2  # Joining them rewrites nothing.
    return chosen
