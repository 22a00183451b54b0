"""What the machine allows with no store in the way. These contenders take their turns beside the stores."""

import fcntl
import os
import tempfile

import numpy as np

from .disk_watch import PAGE_BYTES
from .timing import Contender, Trial, drain
from .workbench import Workbench, finish_removals, in_batches

DICT_MAX_KEYS = 2_000_000
SAMPLE_KEYS = 200_000
WRITE_BYTES = 1 << 20


def _sync(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def _pair_bytes(bench: Workbench) -> int:
    return bench.keys.total_bytes // len(bench.keys) + bench.settings.value_bytes


def _written_file(bench: Workbench, size_bytes: int) -> int:
    """Space that was written before syncs faster than new space, since no metadata changes."""
    descriptor = bench.until_row_ends.enter_context(tempfile.TemporaryFile(dir=bench.settings.folder)).fileno()  # noqa: SIM115
    # Page by page: larger writes get larger units of the page cache, and a sync writes whole units.
    for offset in range(0, size_bytes, PAGE_BYTES):
        os.pwrite(descriptor, bytes(PAGE_BYTES), offset)
    _sync(descriptor)
    return descriptor


def synced_writes(bench: Workbench, commits: int, pairs_a_commit: int = 1) -> dict[str, Contender]:
    frame_bytes = _pair_bytes(bench) * pairs_a_commit
    return {"a bare write and sync": synced_frames(bench, frame_bytes, commits, commits * pairs_a_commit)}


def synced_frames(bench: Workbench, frame_bytes: int, commits: int, operations: int) -> Contender:
    frame, descriptor = os.urandom(frame_bytes), _written_file(bench, frame_bytes * commits)

    def run() -> None:
        for offset in range(0, frame_bytes * commits, frame_bytes):
            os.pwrite(descriptor, frame, offset)
            _sync(descriptor)

    return lambda _: Trial(run, operations)


def locked_writes(bench: Workbench, commits: int) -> dict[str, Contender]:
    frame = os.urandom(_pair_bytes(bench))
    descriptor = _written_file(bench, len(frame) * commits)

    def run() -> None:
        for offset in range(0, len(frame) * commits, len(frame)):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.pwrite(descriptor, frame, offset)
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    return {"a bare flock and write": lambda _: Trial(run, commits)}


def new_file(bench: Workbench) -> dict[str, Contender]:
    """Write and sync as many bytes as the whole key set and its values have."""
    total_bytes, block = _pair_bytes(bench) * len(bench.keys), os.urandom(WRITE_BYTES)
    path = bench.settings.folder / "limit"
    bench.until_row_ends.callback(path.unlink, missing_ok=True)

    def run() -> None:
        with path.open("wb") as file:
            for offset in range(0, total_bytes, WRITE_BYTES):
                file.write(block[: total_bytes - offset])
            file.flush()
            _sync(file.fileno())

    def prepare(_: int) -> Trial:
        path.unlink(missing_ok=True)
        finish_removals(path.parent)
        return Trial(run, len(bench.keys))

    return {"writing and syncing the bytes": prepare}


def cold_pages(bench: Workbench, usual_count: int) -> dict[str, Contender]:
    """Read single pages at random from a file of the store's size, none of which is in the page cache."""
    pages = _pair_bytes(bench) * len(bench.keys) // PAGE_BYTES + 1
    descriptor = _written_file(bench, pages * PAGE_BYTES)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def prepare(seed: int) -> Trial:
        offsets = (bench.draw(seed, usual_count, among=pages) * PAGE_BYTES).tolist()
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return Trial(lambda: drain(os.pread(descriptor, 1, offset) for offset in offsets), len(offsets))

    return {"a bare read of one page": prepare}


def dict_gets(bench: Workbench, usual_count: int) -> dict[str, Contender]:
    if len(bench.keys) > DICT_MAX_KEYS:
        return {}
    get = dict(bench.new_model().pairs()).get

    def prepare(seed: int) -> Trial:
        keys = bench.keys.at(bench.draw(seed, usual_count))
        return Trial(lambda: drain(map(get, keys)), len(keys))

    return {"a dict": prepare}


def filter_reads(bench: Workbench, usual_count: int) -> dict[str, Contender]:
    """Read one byte from a table with a byte for each key, which is about the least that can tell keys from misses."""
    read = os.urandom(len(bench.keys)).__getitem__

    def prepare(seed: int) -> Trial:
        positions = bench.draw(seed, usual_count).tolist()
        return Trial(lambda: drain(map(read, positions)), len(positions))

    return {"one read from a table of a byte a key": prepare}


def gathers(bench: Workbench, usual_count: int, *, as_bytes: bool) -> dict[str, Contender]:
    """Fetch values whose positions are known: one cache miss each, and perhaps one new object."""
    take = bench.new_model().value_rows(np.arange(len(bench.keys))).view(f"V{bench.settings.value_bytes}").ravel().take

    def prepare(seed: int) -> Trial:
        positions = bench.draw(seed, usual_count)
        batches = in_batches(positions)
        return Trial(lambda: drain(take(one).tolist() if as_bytes else take(one) for one in batches), len(positions))

    return {"an array read at known positions": prepare}


def making_keys(bench: Workbench) -> dict[str, Contender]:
    """Make and free a bytes object for each key, as plain Python best can."""
    joined = b"\0".join(bench.keys.keys.tolist())
    return {"making the keys with bytes.split": lambda _: Trial(lambda: joined.split(b"\0"), len(bench.keys))}


def copying(bench: Workbench) -> dict[str, Contender]:
    source = np.ones((len(bench.keys), _pair_bytes(bench)), np.uint8)
    return {"copying an array": lambda _: Trial(source.copy, len(source))}
