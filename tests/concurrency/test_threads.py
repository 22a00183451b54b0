import contextlib
import ctypes
import itertools
import os
import random
import threading
import time

import pytest

import ogive
from ogive.storage import output
from ogive.storage.files import SYSTEM
from ogive.storage.segment_builder import build_segment
from tests.concurrency.helpers import frequent_switches, numbered, on_threads
from tests.conftest import EFFORT


@pytest.fixture(autouse=True)
def switching():
    with frequent_switches():
        yield


def test_threads_that_add_to_a_counter_lose_nothing(shrunk, db, path):
    def add(handle):
        for _ in range(300 * EFFORT):
            with handle.transaction() as txn:
                txn[b"count"] = b"%d" % (int(txn.get(b"count", 0)) + 1)

    with ogive.open(path, sync=False) as twin:
        on_threads(*(lambda handle=handle: add(handle) for handle in (db, db, twin, twin)))
    assert int(db[b"count"]) == 1200 * EFFORT


def test_pop_and_setdefault_have_one_winner(shrunk, db):
    keys = list(numbered(400))
    winners = on_threads(*(lambda name=name: [db.setdefault(key, name) for key in keys] for name in (b"a", b"b", b"c")))
    assert winners[0] == winners[1] == winners[2] == list(db.values())
    popped = on_threads(*[lambda: [key for key in keys if db.pop(key, None)]] * 3)
    assert sorted(itertools.chain(*popped)) == keys


def test_each_read_sees_one_commit_and_never_an_older_one(shrunk, db, path):
    keys, acknowledged, last = list(numbered(30)), [0], 150 * EFFORT
    db.update(dict.fromkeys(keys, b"0"))

    def write():
        try:
            for number in range(1, last + 1):
                db.update(dict.fromkeys(keys, b"%d" % number))
                acknowledged[0] = number
        finally:
            acknowledged.append("done")

    def in_snapshot(handle):
        with handle.snapshot() as snapshot:
            return [snapshot[key] for key in keys]

    def read(handle):
        for values_of in itertools.cycle((in_snapshot, lambda t: t.get_many(keys), lambda t: list(t.values()))):
            earliest, values = acknowledged[0], values_of(handle)
            assert values == [values[0]] * len(keys)
            assert int(values[0]) >= earliest
            if "done" in acknowledged:
                return
            time.sleep(1e-4)  # Leaves the writer the GIL, which it needs back after each file operation.

    with ogive.open(path, readonly=True) as reader:
        on_threads(write, lambda: read(db), lambda: read(reader), lambda: read(reader))


@pytest.mark.parametrize("seed", range(10 * EFFORT))
def test_a_close_that_races_others_gives_the_right_answer_or_closed_error(shrunk, db, path, seed):
    pairs, acknowledged = numbered(200), []
    db.update(pairs)
    written = db.table("written")

    def read():
        with db.snapshot() as snapshot:
            assert snapshot[b"000007"] == db.view(b"000007") == pairs[b"000007"]
        assert db.get_many(pairs) == list(pairs.values())
        assert dict(db.items()) == pairs

    def write(size):
        batch = {os.urandom(8): b"v" * 40 for _ in range(size)}
        written.update(batch) if size > 1 else written.put(*next(iter(batch.items())))
        acknowledged.extend(batch)

    def until_closed(work, *arguments):
        with contextlib.suppress(ogive.ClosedError):
            while True:
                work(*arguments)

    def close():
        time.sleep(random.Random(seed).random() / 30)
        db.close()

    writers = [lambda size=size: until_closed(write, size) for size in (1, 5, 150)]
    on_threads(*writers, lambda: until_closed(read), lambda: until_closed(db.compact), close, close)
    with ogive.open(path, timeout=0) as reopened:
        assert list(reopened.table("written")) == sorted(acknowledged)


def test_a_close_does_not_wait_for_the_pairs_of_a_load(db, path):
    is_loading, is_closed = threading.Event(), threading.Event()

    def pairs():
        yield b"first", b"1"
        is_loading.set()
        assert is_closed.wait(30)
        yield b"second", b"2"

    def load():
        with pytest.raises(ogive.ClosedError):
            db.load(pairs())

    on_threads(load, lambda: (is_loading.wait(), db.close(), is_closed.set()))
    with ogive.open(path) as reopened:
        assert len(reopened) == 0


def test_a_spill_whose_files_are_swept_after_a_close_raises_closed_error(monkeypatch, shrunk, foreground, db, path):
    def write_late(*arguments):
        monkeypatch.setattr(output, "build_segment", build_segment)
        built = build_segment(*arguments)
        on_threads(db.close, other.compact)
        return built

    with ogive.open(path) as other:
        monkeypatch.setattr(output, "build_segment", write_late)
        with pytest.raises(ogive.ClosedError, match="is closed"):
            db.update(numbered(500))
        assert len(other) == 0


def test_threads_share_syncs_and_each_waits_for_one_that_covers_its_commit(monkeypatch, path):
    as_function = ctypes.CFUNCTYPE(*[ctypes.c_int] * 3)
    real_sync, synced = as_function(SYSTEM.sync_data), []

    @as_function
    def slow_sync(descriptor, command):
        written = set(db)
        time.sleep(0.005)
        synced.append(written)
        return real_sync(descriptor, command)

    def write(keys):
        for number, key in enumerate(keys):
            db.put(key, b"1") if number % 2 else db.update({key: b"1"})
            assert key in synced[-1]

    with ogive.open(path) as db, monkeypatch.context() as patch:
        db[b"first"] = b"1"
        patch.setattr(SYSTEM, "sync_data", ctypes.cast(slow_sync, ctypes.c_void_p).value)
        on_threads(*(lambda start=start: write(numbered(20, start=start)) for start in range(0, 160, 20)))
    assert 20 <= len(synced) <= 160 // 2
