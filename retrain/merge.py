"""A merge of neighbouring runs, made in steps from a key upwards.

Each step takes a range of keys out of the newer runs and leaves the merged result in the oldest. Every step's
result is a valid table, so a merge needs little extra disk space and keeps its progress when it is abandoned.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter

from ..storage.limits import LIMITS
from ..storage.manifest import Manifest, PieceInfo, RunInfo
from ..storage.output import Output, open_stream
from ..storage.version import Files, Version, View
from .dead_values import files_to_empty
from .policy import SMALL_SEGMENT_SHARE
from .runs import has_keys_within, key_after, pieces_within, split_run, weight_within, without_range

PIECES_PER_ROUND_STEP = 8  # Of the oldest run. A step that keeps most of them looks no further.
LARGEST_PATCHED = 2  # In full segments. A larger one is split, to keep steps small.
REUSED_SHARE = 0.9  # Of a segment that was cut, unless the merge is thorough


class Merge:
    _start = b""
    _stop: bytes | None = None

    def __init__(self, files: Files, manifest: Manifest, table_id: int, count: int, *, thorough: bool = False) -> None:
        """Plans to merge the newest `count` runs. A thorough merge leaves next to no garbage."""
        table = manifest.tables[table_id]
        self._files, self.table_id = files, table_id
        self._inputs = table.runs[:count]
        self._is_bottom = count == len(table.runs)
        self._segment_bytes = LIMITS.segment_bytes(table.size)
        self._emptied = files_to_empty(manifest, thorough=thorough)
        within = [pieces_within(run, self._start, self._stop) for run in self._inputs]
        self._reused: list[PieceInfo] = []
        for age, run in enumerate(within):
            for piece in run:
                if self._is_good(piece, 1 if thorough else REUSED_SHARE) and (kept := self._as_merged(piece, age)):
                    self._reused.append(kept)
                else:
                    files.segment(piece).forget_checks()
        self._reused.sort(key=attrgetter("first_key"))
        self._next_key: bytes | None = self._start
        self._result: tuple[RunInfo, ...] = ()
        self._written = 0

    def _is_good(self, piece: PieceInfo, share: float) -> bool:
        is_alone = sum(map(len, self._inputs)) == 1
        return (
            piece.records >= share * piece.file_count
            and not piece.has_guessed_values
            and piece.first_key >= self._start
            and (is_alone or piece.file_size * SMALL_SEGMENT_SHARE >= self._segment_bytes)
            and not any(file_id in self._emptied for file_id, _ in piece.file_values)
        )

    def _as_merged(self, piece: PieceInfo, age: int) -> PieceInfo | None:
        """The piece, if merging its range would give its records again: it is alone there, or replaces all the rest."""
        files, newer, older = self._files, self._inputs[:age], self._inputs[age + 1 :]
        if any(has_keys_within(files, run, piece) for run in newer):
            return None
        if not any(has_keys_within(files, run, piece) for run in older):
            return piece
        replaces_all = (
            self._is_bottom
            and piece.weight == 0
            and sum(weight_within(files, run, piece) for run in older) == piece.records
            and files.segment(piece).holds_only_replacements()
        )
        return piece._replace(weight=piece.records) if replaces_all else None

    @property
    def is_done(self) -> bool:
        return self._next_key is None or not self._inputs

    def place_in(self, manifest: Manifest) -> int | None:
        """How many runs are newer than the inputs; None if these are gone or were changed."""
        runs = manifest.tables[self.table_id].runs if self.table_id in manifest.tables else ()
        count = len(self._inputs)
        return next((age for age in range(len(runs)) if runs[age : age + count] == self._inputs), None)

    def step(self, version: Version, output: Output, check: Callable[[], None]) -> None:
        """Writes at most one segment; `apply` must follow. The version holds the inputs. `check` may raise."""
        files, start = self._files, self._next_key or b""
        pieces: list[PieceInfo] = []
        self._written = 0
        while self._next_key is not None and not self._written and (self._stop is None or self._next_key < self._stop):
            stop = self._reused[0].first_key if self._reused else self._stop
            key = self._next_key
            if piece := self._patched(version, output, key, stop) or self._built(version, output, key, stop):
                check()
                self._written = 1
            elif self._reused:
                piece = self._reused.pop(0)
            else:
                self._next_key = self._stop
                break
            pieces.append(piece)
            self._next_key = key_after(piece.last_key)
        *newer, oldest = (without_range(files, run, start, self._next_key) for run in self._inputs)
        below, above = split_run(files, oldest, start)
        self._result = tuple(run for run in (*newer, (*below, *pieces, *above)) if run)

    def _view_of(self, version: Version, runs: Sequence[RunInfo]) -> View:
        return version.view_of(self.table_id, (), [self._files.run(run) for run in runs])

    def _built(self, version: Version, output: Output, start: bytes, stop: bytes | None) -> PieceInfo | None:
        """None if merging leaves nothing of the range."""
        view, with_filter = self._view_of(version, self._inputs), not self._is_bottom
        cursor = open_stream(view, len(self._inputs), start, stop or b"", stop is not None)
        segments = output.write(view, cursor, self._segment_bytes, with_filter=with_filter, emptied=self._emptied)
        return next(segments, None)

    def _patched(self, version: Version, output: Output, start: bytes, stop: bytes | None) -> PieceInfo | None:
        """The oldest run's next segment with the newer runs' values, if they change nothing else up to its end."""
        *newer, oldest = self._inputs
        piece = next(iter(pieces_within(oldest, start, stop)), None)
        if not (
            piece
            and self._is_good(piece, 1)
            and piece.file_size < LARGEST_PATCHED * self._segment_bytes
            and start <= piece.first_key
            and (stop is None or piece.last_key < stop)
        ):
            return None
        above, target = self._view_of(version, newer), self._view_of(version, [(piece,)])
        return output.write_patched(above, target, piece, start, key_after(piece.last_key))

    def apply(self, manifest: Manifest, output: Output) -> Manifest | None:
        """The manifest with the last step's result in place of its inputs; None, ending the merge, without them."""
        age = self.place_in(manifest)
        if age is None:
            self._next_key = None
            return None
        table = manifest.tables[self.table_id]
        runs = table.runs[:age] + self._result + table.runs[age + len(self._inputs) :]
        self._inputs = self._result
        table = table._replace(runs=runs, retrains=table.retrains + self._written)
        return manifest.with_table(self.table_id, table).with_value_files(output.value_files)


class RoundStep(Merge):
    """One step of the endless round through a table's keys that takes its garbage out.

    Each step merges all the runs that there are by then. So a range is rewritten when it has gathered garbage for a
    whole round, which is twice what the table holds on average.
    """

    def __init__(self, files: Files, manifest: Manifest, table_id: int) -> None:
        table = manifest.tables[table_id]
        self._start = table.round_key
        beyond = pieces_within(table.runs[-1], self._start, None)[PIECES_PER_ROUND_STEP:]
        self._stop = beyond[0].first_key if beyond else None
        super().__init__(files, manifest, table_id, len(table.runs))

    def apply(self, manifest: Manifest, output: Output) -> Manifest | None:
        merged = super().apply(manifest, output)
        reached, self._next_key = self._next_key or b"", None
        return merged and merged.with_table(self.table_id, merged.tables[self.table_id]._replace(round_key=reached))
