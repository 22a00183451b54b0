import contextlib
import errno
import gc
import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from ogive.compat import lmdb
from ogive.compat.lmdb import cursor as cursors
from ogive.compat.lmdb import nesting
from ogive.retrain.crew import Crew


@pytest.fixture
def env(path):
    with lmdb.open(path, max_dbs=4, sync=False) as opened:
        yield opened


def test_an_aborted_child_takes_back_drops_and_new_databases(env, shrunk):
    kept, dropped = env.open_db(b"kept"), env.open_db(b"dropped", dupsort=True, reverse_key=True)
    pairs = [(b"%04d" % number, b"old") for number in range(500)]
    with env.begin(write=True) as txn:
        for db in (kept, dropped):
            txn.cursor(db).putmulti(pairs)
        expected = list(txn.cursor(dropped))
        child = env.begin(write=True, parent=txn)
        child.put(b"0001", b"new", db=dropped)
        with env.begin(write=True, parent=child) as grandchild:
            grandchild.drop(dropped)
            grandchild.drop(kept, delete=False)
            grandchild.put(b"a", b"new", db=env.open_db(b"dropped", grandchild, integerkey=True))
            grandchild.put(b"a", b"new", db=env.open_db(b"new", grandchild))
        child.abort()
        assert env.dbs(txn) == [b"dropped", b"kept"]
    assert list(env.begin(kept).cursor()) == pairs
    assert list(env.begin(env.open_db(b"dropped")).cursor()) == expected


def test_a_parent_waits_for_its_child_and_a_dropped_child_aborts(env):
    with env.begin(write=True) as txn:
        child = env.begin(write=True, parent=txn)
        child.put(b"child", b"")
        with pytest.raises(lmdb.BadTxnError):
            txn.put(b"parent", b"")
        del child
        txn.put(b"parent", b"")
    assert list(env.begin().cursor()) == [(b"parent", b"")]


def test_an_interrupted_abort_of_a_child_commits_nothing(env, monkeypatch):
    def interrupt(scope, undo):
        raise KeyboardInterrupt

    monkeypatch.setattr(nesting, "_take_back", interrupt)
    txn = env.begin(write=True)
    child = env.begin(write=True, parent=txn)
    child.put(b"child", b"")
    with pytest.raises(KeyboardInterrupt):
        child.abort()
    with pytest.raises(lmdb.Error):
        txn.commit()
    assert env.begin(write=True).get(b"child") is None


def test_a_dropped_write_transaction_aborts_and_frees_the_lock(env):
    env.begin(write=True).cursor().put(b"lost", b"")
    assert env.begin(write=True).get(b"lost") is None


@pytest.mark.parametrize("name", [None, b"named"])
def test_what_is_left_of_an_ended_transaction_cannot_reach_the_next(env, name):
    db = env.open_db(name)
    for keeps_cursor in (False, True, False):
        with env.begin(db, write=True) as ended:
            cursor = ended.cursor()
            cursor.put(b"key", b"kept")
        calls = [partial(ended.put, b"key", b"stale"), ended.commit, *[cursor.delete] * keeps_cursor]
        del cursor
        txn = env.begin(db, write=True)
        assert txn.put(b"lost", b"", append=True)
        for call in calls:
            with pytest.raises(lmdb.Error, match="ended"):
                call()
        ended.abort()
        assert list(txn.cursor()) == [(b"key", b"kept"), (b"lost", b"")]
        del txn


def test_a_dropped_transaction_aborts_after_one_that_a_finalizer_committed(env):
    class Writer:
        def __del__(self):
            self.txn.commit()

    gc.collect()
    writer = Writer()
    writer.cycle, writer.txn = writer, env.begin(write=True)
    writer.txn.put(b"kept", b"")
    del writer
    gc.collect()
    env.begin(write=True).put(b"lost", b"")
    assert list(env.begin(write=True).cursor()) == [(b"kept", b"")]


def test_closing_the_environment_inside_a_write_is_no_silent_loss(env):
    with pytest.raises(lmdb.Error, match="closed"), env.begin(write=True) as txn:
        txn.put(b"key", b"")
        env.close()


def test_buffers_are_lent_without_a_copy_and_outlive_everything(env):
    large = np.random.default_rng(0).bytes(4 << 20)
    with env.begin(write=True) as txn:
        txn.put(bytearray(b"large"), np.frombuffer(large, np.int32))
        txn.put(memoryview(b"small"), b"value")
    with env.begin(buffers=True) as txn:
        tracemalloc.start()
        views = [txn.get(b"large"), txn.cursor().get(b"large"), txn.get(b"small")]
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    env.close()
    assert most < len(large) / 10
    assert [(view.readonly, bytes(view)) for view in views] == [(True, large), (True, large), (True, b"value")]


@pytest.mark.parametrize("dupsort", [False, True])
def test_bad_arguments_name_the_cause_and_lose_nothing(env, dupsort):
    db, too_long = env.open_db(b"db", dupsort=dupsort), b"k" * (env.max_key_size() + 1)
    with env.begin(db, write=True) as txn:
        txn.put(b"key", b"value")
        for target in (txn, txn.cursor()):
            for write in (target.put, target.replace):
                with pytest.raises(TypeError, match="encode"):
                    write(b"key", "text")
                with pytest.raises(TypeError, match="not int"):
                    write(5, b"")
                with pytest.raises(lmdb.BadValsizeError, match="empty"):
                    write(b"", b"")
                with pytest.raises(lmdb.BadValsizeError, match="65,535"):
                    write(*((b"key", too_long) if dupsort else (too_long, b"")))
            assert (target.get(too_long), target.pop(too_long)) == (None, None)
        assert not txn.delete(too_long)
        assert txn.cursor().getmulti([too_long, b"key"]) == [(b"key", b"value")]
        for wrong in ("db", []):
            with pytest.raises(TypeError, match="open_db"):
                txn.get(b"key", db=wrong)
    assert list(env.begin(db).cursor()) == [(b"key", b"value")]


@pytest.mark.parametrize("worth_loading", [1, 1000])
@pytest.mark.parametrize("wrong", [(b"c", None), (b"c", "text"), [b"c", b""], (b"c",)])
def test_putmulti_keeps_what_came_before_a_bad_pair(env, monkeypatch, worth_loading, wrong):
    monkeypatch.setattr(cursors, "WORTH_LOADING", worth_loading)
    pairs = [(b"a", b"1"), (bytearray(b"b"), b"2")]
    with env.begin(write=True) as txn:
        with pytest.raises(TypeError, match=r"bytes-like|element 2"):
            txn.cursor().putmulti([*pairs, wrong, (b"d", b"")])
        assert list(txn.cursor()) == pairs


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("moment", [5, 300])
@pytest.mark.parametrize("use", ["nothing", "get", "put", "item", "stat", "child", "raise", "commit", "abort"])
def test_the_iterator_of_a_long_putmulti_may_use_the_transaction(env, shrunk, monkeypatch, use, moment, append):
    monkeypatch.setattr(cursors, "WORTH_LOADING", 5)
    pairs, txn = [(b"%04d" % number, b"value %d" % number) for number in range(600)], env.begin(write=True)
    cursor, (key, value), changed = txn.cursor(), pairs[moment - 1], {}

    def produce():
        yield from pairs[:moment]
        if use == "raise":
            raise FileNotFoundError(2, "no such image")
        if use in ("commit", "abort"):
            getattr(txn, use)()
        elif use in ("put", "child"):
            with env.begin(write=True, parent=txn) if use == "child" else contextlib.nullcontext(txn) as writer:
                changed[key] = writer.replace(key, value + b"!") + b"!"
        elif use != "nothing":
            calls = {"get": lambda: txn.get(key), "item": cursor.item, "stat": lambda: txn.stat()["entries"]}
            assert calls[use]() == {"get": value, "item": (key, value), "stat": moment}[use]
        yield from pairs[moment:]

    kept = {"raise": moment, "commit": moment, "abort": 0}.get(use, len(pairs))
    if kept == len(pairs):
        assert (cursor.putmulti(produce(), append=append), cursor.item()) == ((kept, kept), pairs[-1])
    else:
        with pytest.raises(FileNotFoundError if use == "raise" else lmdb.Error):
            cursor.putmulti(produce(), append=append)
    if use not in ("commit", "abort"):
        txn.commit()
    assert dict(env.begin().cursor()) == dict(pairs[:kept]) | changed
    env._database.verify()


def test_a_signal_handler_cannot_commit_half_a_step_of_a_load(env, shrunk, monkeypatch):
    start, txn = Crew.start, env.begin(write=True)

    def start_and_commit(*arguments):
        start(*arguments)
        txn.commit()

    monkeypatch.setattr(cursors, "WORTH_LOADING", 5)
    monkeypatch.setattr(Crew, "start", start_and_commit)
    with pytest.raises(lmdb.Error, match="in the middle of a load"):
        txn.cursor().putmulti([(b"%04d" % number, b"value") for number in range(600)])
    assert list(env.begin(write=True).cursor()) == []


@pytest.mark.parametrize("count", [20, 600])
def test_a_load_that_fails_cannot_be_committed_in_part(env, path, shrunk, monkeypatch, count):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(cursors, "WORTH_LOADING", 5)
    monkeypatch.setattr("ogive.engine.chunks.Chunk.write", fail)
    txn = env.begin(write=True)
    with pytest.raises(lmdb.DiskError):
        txn.cursor().putmulti((b"%04d" % number, b"value") for number in range(count))
    with pytest.raises(lmdb.Error, match="aborted"):
        txn.commit()
    assert (list(env.begin(write=True).cursor()), list(path.glob("*.seg"))) == ([], [])


def test_dupsort_pairs_may_be_long_and_full_of_zeros(env):
    parts = [b"\0", b"\0" * 1100, b"\0\xff" * 700, b"\xff" * 3000]
    pairs = [(key, value) for key in parts for value in (b"", *parts)]
    with env.begin(env.open_db(b"dups", dupsort=True), write=True) as txn:
        cursor = txn.cursor()
        assert cursor.putmulti(pairs[::-1]) == (20, 20)
        assert (list(txn.cursor()), list(txn.cursor().iterprev_nodup())) == (pairs, parts[::-1])
        assert [(cursor.set_key_dup(*pair), cursor.count()) for pair in pairs] == [(True, 5)] * 20
        assert [txn.get(key) for key in parts] == [b""] * 4


def test_an_error_of_the_callers_iterator_stays_as_it_is(env):
    def pairs():
        yield b"key", b"value"
        raise FileNotFoundError(2, "no such image")

    with env.begin(write=True) as txn, pytest.raises(FileNotFoundError):
        txn.cursor().putmulti(pairs())


def test_handles_of_another_environment_are_refused(env, tmp_path):
    other = lmdb.open(tmp_path / "other", max_dbs=1)
    env.open_db(b"named")
    for db in (other.open_db(), other.open_db(b"named")):
        with pytest.raises(lmdb.InvalidParameterError, match="another environment"):
            env.begin().get(b"key", db=db)


@pytest.mark.parametrize("flags", [{}, {"dupsort": True, "reverse_key": True}])
def test_compiled_calls_leak_nothing(env, flags):
    db, key, value = env.open_db(b"db", **flags), b"some key", b"some value"

    def use():
        with env.begin(db, write=True, buffers=True) as txn, env.begin(db, txn, write=True) as child:
            cursor = child.cursor()
            cursor.putmulti([(key, value), (bytearray(b"z"), value)], append=True)
            child.replace(key, value), cursor.replace(key, value), cursor.put(key, value, overwrite=False)
            list(cursor), cursor.set_range(key), cursor.item(), cursor.prev_nodup(), cursor.getmulti([key])
            cursor.getmulti([key] * 20, dupdata=True), child.stat(), cursor.first(), cursor.next_nodup()
            cursor.first(), cursor.delete(True), cursor.pop(key), child.delete(key), child.get(key, value)
            child.abort()
            with pytest.raises(lmdb.BadValsizeError):
                txn.put(b"", value)
        with env.begin(db) as txn:
            txn.get(key), txn.stat(), env.open_db(b"db"), env.open_db(b"db", txn)
        with pytest.raises(lmdb.Error), env.begin(write=True):
            env.begin(write=True)

    def counts():
        for _ in range(300):
            use()
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(each) for each in (key, value, db, env, None, True, b"")]

    (blocks, references), (later_blocks, later_references) = counts(), counts()
    assert later_blocks - blocks < 150
    assert all(abs(later - before) < 150 for before, later in zip(references, later_references, strict=True))


def test_threads_see_whole_commits_and_lose_no_update(env, shrunk):
    def work(_):
        for _ in range(150):
            with env.begin(write=True) as txn:
                total = b"%d" % (int(txn.get(b"a", b"0")) + 1)
                txn.put(b"a", total), txn.put(b"b", total)
            with env.begin() as txn:
                first, second = txn.cursor().iternext(keys=False)
                assert int(total) <= int(first) == int(second)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert env.begin().get(b"a") == b"600"


def test_a_cursor_goes_on_at_the_next_value_after_any_delete(env):
    """Here LMDB's own cursor may skip or repeat values, so the random programs leave it out."""
    pairs = [(key, value) for key in (b"a", b"b", b"c") for value in (b"1", b"2", b"3")]
    with env.begin(env.open_db(b"dups", dupsort=True), write=True) as txn:
        cursor, other = txn.cursor(), txn.cursor()
        cursor.putmulti(pairs)
        assert cursor.set_key_dup(b"a", b"3") and other.set_key_dup(b"c", b"1")
        assert cursor.delete(dupdata=True) and cursor.item() == (b"b", b"1")
        assert txn.delete(b"b") and cursor.item() == (b"c", b"1")
        assert other.next() and other.item() == (b"c", b"2")
        txn.put(b"c", b"25")
        assert (other.count(), list(other.iternext_dup())) == (4, [b"2", b"25", b"3"])


def test_nested_transactions_that_are_dropped_in_a_cycle_abort(env):
    with env.begin(write=True) as txn:
        cycle = [env.begin(write=True, parent=txn)]
        cycle[0].put(b"child", b"")
        cycle += [env.begin(write=True, parent=cycle[0]), cycle]
        cycle[1].put(b"grandchild", b"")
        del cycle
        gc.collect()
        assert list(txn.cursor()) == []


def test_an_append_is_judged_by_the_live_keys_wherever_they_lie(env, shrunk):
    generator, models = random.Random(0), {env.open_db(name): set() for name in (b"low", b"high")}
    for _ in range(600):
        with env.begin(write=True) as txn:
            for db, model in generator.choices(list(models.items()), k=3):
                last = max(model, default=10)
                if generator.random() < 0.3:
                    txn.delete(b"%05d" % last, db=db)
                    model.discard(last)
                    continue
                number = last + generator.randint(-1, 3)
                is_last = not model or number > last
                assert txn.put(b"%05d" % number, bytes(50), append=True, db=db) == is_last
                model.update([number] * is_last)
