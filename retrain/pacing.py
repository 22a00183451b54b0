"""Slows writers down smoothly, by short sleeps, when flushes and merges fall behind."""

import time

from ..storage.limits import LIMITS
from ..storage.manifest import Manifest
from ..storage.version import Version
from .dead_values import dead_bytes
from .policy import MAX_GARBAGE, garbage_bytes
from .shift import due_merges

PACING_BYTES = 128 << 10  # Writers look at a backlog this often.
USUAL_RUNS, RUNS_PER_BACKLOG = 10, 4
MAX_BACKLOG = 5  # From here on, a writer works the backlog off before it writes.
FIRST_DELAY, DELAY_GROWTH = 2e-5, 6  # For each PACING_BYTES: at a backlog of 1, and the factor for each more
MAX_DELAY = 0.02
TOLERATED_GARBAGE, GARBAGE_PER_BACKLOG = MAX_GARBAGE + 0.01, 0.012  # Shares of the live data
NEGLIGIBLE_LOGS = 4  # Garbage of fewer logs' size is no reason to wait, however small the store.


def backlog_of(version: Version) -> int:
    runs = max(map(len, version.runs.values()))
    return len(version.logs) - 1 + max(runs - USUAL_RUNS, 0) // RUNS_PER_BACKLOG


def _garbage_backlog(manifest: Manifest) -> float:
    """Zero unless some is being taken out. Garbage and dead values may each rest just below their own limit."""
    if None not in due_merges(manifest, {}).values():
        return 0
    garbage, live = map(sum, zip(*map(garbage_bytes, manifest.tables.values()), strict=True))
    garbage += sum(dead_bytes(manifest).values())
    if garbage > 0:  # Then the frozen logs are likely to add to it.
        garbage += sum(info.end or 0 for info in manifest.logs)
    share = garbage / max(live, NEGLIGIBLE_LOGS * LIMITS.min_log_bytes / TOLERATED_GARBAGE)
    return min((share - TOLERATED_GARBAGE) / GARBAGE_PER_BACKLOG, MAX_BACKLOG)


class Pacer:
    def __init__(self) -> None:
        self._judged: tuple[Manifest | None, float] = None, 0.0

    def delay(self, version: Version, written: int) -> None:
        """Even the shortest delay matters: it lends the GIL to the thread that retrains."""
        manifest, backlog = self._judged
        if manifest is not version.manifest:
            backlog = max(backlog_of(version), _garbage_backlog(version.manifest), 1)
            self._judged = version.manifest, backlog
        time.sleep(min(FIRST_DELAY * DELAY_GROWTH ** (backlog - 1) * written / PACING_BYTES, MAX_DELAY))
