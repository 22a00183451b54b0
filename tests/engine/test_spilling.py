"""A transaction goes on while another thread writes its full batch."""

import errno
import multiprocessing
import random
import threading

import pytest
from sortedcontainers import SortedDict

import ogive
from ogive.engine.spilling import SpillingBatch
from ogive.retrain.draft import Draft
from ogive.retrain.task import Task
from ogive.storage.limits import LIMITS
from tests.concurrency.helpers import data_files, frequent_switches, numbered

PATIENCE = 30


@pytest.fixture
def threaded(monkeypatch, shrunk, foreground):
    monkeypatch.setattr(LIMITS, "min_threaded_bytes", 0)


class HeldSpill:
    """Keeps a transaction's first spill waiting."""

    def __init__(self, monkeypatch):
        self.has_begun, self.may_go_on, self.error = threading.Event(), threading.Event(), None
        flush = Draft.flush

        def held_flush(draft, private):
            if threading.current_thread() is not threading.main_thread() and not self.has_begun.is_set():
                self.thread = threading.current_thread()
                self.has_begun.set()
                assert self.may_go_on.wait(PATIENCE)
                if self.error is not None:
                    raise self.error
            flush(draft, private)

        monkeypatch.setattr(Draft, "flush", held_flush)

    def begin_in(self, txn):
        """Returns the pairs that it took."""
        pairs = {}
        while not isinstance(txn._session.batch, SpillingBatch):
            key = b"%06d" % len(pairs)
            txn[key] = pairs[key] = b"spilled"
        assert self.has_begun.wait(PATIENCE)
        return pairs


@pytest.fixture
def held(monkeypatch, threaded):
    spill = HeldSpill(monkeypatch)
    yield spill
    spill.may_go_on.set()


def test_reads_and_writes_go_on_during_a_spill(held, db):
    named = db.table("named")
    db[b"old"] = named[b"old"] = b"1"
    with db.transaction() as txn:
        txn.table("named")[b"new"] = b"2"
        pairs = held.begin_in(txn) | {b"old": b"1", b"000001": b"again"}
        txn[b"000001"] = b"again"
        del txn[b"000002"], pairs[b"000002"]
        assert (len(txn), dict(txn), dict(txn.scan())) == (len(pairs), pairs, pairs)
        assert dict(txn.table("named")) == {b"old": b"1", b"new": b"2"}
        held.may_go_on.set()
    assert (len(db), dict(db), len(named)) == (len(pairs), pairs, 2)


@pytest.mark.parametrize("call", ["commit", "update", "table"])
def test_a_failed_spill_ends_the_transaction_with_its_error(held, db, path, call):
    files, txn = data_files(path), db.transaction()
    held.begin_in(txn)
    held.error = OSError(errno.ENOSPC, "full")
    held.may_go_on.set()
    with pytest.raises(OSError, match="full"):
        getattr(txn, call)(*{"commit": (), "update": (numbered(1000),), "table": ("new",)}[call])
    with pytest.raises(ogive.ClosedError):
        txn.commit()
    db[b"next"] = b"1"
    assert (dict(db), data_files(path)) == ({b"next": b"1"}, files)


@pytest.mark.parametrize("ending", ["abort", "dropped", "closed"])
def test_a_transaction_that_ends_during_a_spill_leaves_nothing(held, db, path, ending):
    files, txn = data_files(path), db.transaction()
    txn.load(numbered(100, start=1000))
    assert data_files(path) != files
    held.begin_in(txn)
    threading.Timer(0.05, held.may_go_on.set).start()
    if ending == "abort":
        txn.abort()
    elif ending == "closed":
        db.close()
    else:
        del txn
    assert not held.thread.is_alive()
    assert data_files(path) == files
    with ogive.open(path, timeout=0) as other:
        assert dict(other) == {}


@pytest.mark.parametrize("ending", ["abort", "close"])
def test_an_interrupt_while_a_spill_is_being_stopped_reaches_the_caller(held, db, path, monkeypatch, ending):
    def interrupt(task):
        raise KeyboardInterrupt

    files, txn = data_files(path), db.transaction()
    held.begin_in(txn)
    monkeypatch.setattr(Task, "join", interrupt)
    with pytest.raises(KeyboardInterrupt):
        txn.abort() if ending == "abort" else db.close()
    held.may_go_on.set()
    held.thread.join()
    with ogive.open(path, timeout=0) as other:
        assert (dict(other), data_files(path)) == ({}, files)


def test_a_forked_child_does_not_wait_for_its_parents_spill(held, db):
    with db.transaction() as txn:
        pairs = held.begin_in(txn)
        child = multiprocessing.get_context("fork").Process(target=db.close)
        child.start()
        child.join(PATIENCE)
        held.may_go_on.set()
    assert (child.exitcode, dict(db)) == (0, pairs)


@pytest.mark.parametrize("seed", range(2))
def test_spills_on_a_thread_match_a_model(threaded, db, seed):
    rng, model = random.Random(seed), SortedDict(numbered(200))
    db.update(model)
    with frequent_switches(), db.transaction() as txn:
        for step in range(3000):
            key, roll = b"%06d" % rng.randrange(600), rng.random()
            if roll < 0.7:
                txn[key] = model[key] = rng.randbytes(rng.choice((0, 20, 80, 80, 5000 * (step % 50 == 0))))
            elif roll < 0.9:
                assert txn.pop(key, None) == model.pop(key, None)
            elif roll < 0.995:
                assert (len(txn), txn.count(stop=key)) == (len(model), model.bisect_left(key))
            else:
                doomed = list(model.irange(key, key[:-1] + b":"))
                assert txn.delete_range(key, key[:-1] + b":") == len([model.pop(each) for each in doomed])
    assert list(db.scan()) == list(model.items())
