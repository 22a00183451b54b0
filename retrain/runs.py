"""Cutting runs at keys. A cut rewrites nothing: it only narrows the pieces that the manifest lists."""

import bisect

from ..storage.errors import CorruptionError
from ..storage.manifest import PieceInfo, RunInfo
from ..storage.positions import index_in_run, key_in_run, weight_in_run
from ..storage.version import Files


def key_after(key: bytes) -> bytes:
    return key + b"\0"


def split_run(files: Files, run: RunInfo, key: bytes | None) -> tuple[RunInfo, RunInfo]:
    """The parts below the key and from it on. None lies after every key."""
    if key is None:
        return run, ()
    index = bisect.bisect_left(run, key, key=lambda piece: piece.last_key)
    if index == len(run) or key <= run[index].first_key:
        return run[:index], run[index:]
    piece = run[index]
    opened = files.run((piece,))
    below = index_in_run(opened, key)
    if not 0 < below < piece.records:
        raise CorruptionError(files.segment(piece).path, "its keys are not those that the manifest lists")
    weight = weight_in_run(opened, 0, below)
    cut = piece.start + below
    left = piece._replace(stop=cut, last_key=key_in_run(opened, below - 1), weight=weight)
    right = piece._replace(start=cut, first_key=key_in_run(opened, below), weight=piece.weight - weight)
    return (*run[:index], left), (right, *run[index + 1 :])


def without_range(files: Files, run: RunInfo, start: bytes, stop: bytes | None) -> RunInfo:
    below, rest = split_run(files, run, start)
    inside, above = split_run(files, rest, stop)
    return below + above if inside else run


def pieces_within(run: RunInfo, start: bytes, stop: bytes | None) -> RunInfo:
    """Those that may have a key in the range, uncut."""
    first = bisect.bisect_left(run, start, key=lambda piece: piece.last_key)
    return run[first : None if stop is None else bisect.bisect_left(run, stop, key=lambda piece: piece.first_key)]


def has_keys_within(files: Files, run: RunInfo, piece: PieceInfo) -> bool:
    """Whether the run has a key from the first to the last of a piece of another run."""
    near = pieces_within(run, piece.first_key, key_after(piece.last_key))
    if len(near) != 1:
        return len(near) > 1
    opened = files.run(near)
    return bool(index_in_run(opened, piece.first_key) < index_in_run(opened, key_after(piece.last_key)))


def weight_within(files: Files, run: RunInfo, piece: PieceInfo) -> int:
    """That of the run's records from the first to the last key of a piece of another run."""
    inside, _ = split_run(files, split_run(files, run, piece.first_key)[1], key_after(piece.last_key))
    return sum(each.weight for each in inside)


def are_disjoint(first: RunInfo, second: RunInfo) -> bool:
    return first[-1].last_key < second[0].first_key or second[-1].last_key < first[0].first_key
