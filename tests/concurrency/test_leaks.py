"""Calls leave no references, memory, descriptors or mappings behind."""

import contextlib
import ctypes
import gc
import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import ogive
from ogive.native.kernels import Role
from ogive.native.subsystems import all_definitions
from tests.concurrency.helpers import numbered
from tests.conftest import EFFORT

pytestmark = [
    pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc"),
    pytest.mark.usefixtures("foreground"),
    pytest.mark.timeout(0),
]

CALLS = min(4000 * EFFORT**2, 10_000_000)
ALLOWED = {"references": 300, "objects": 300, "private bytes": 16 << 20, "descriptors": 0, "mappings": 20}
KEY, IN_DELTA, ABSENT, VALUE, WRONG = b"000007", b"000020", b"absent", b"a value", 1.5
KEYS, PAIRS, TEXT, TUPLE, RECORD = [KEY, ABSENT], [(KEY, VALUE)], "tëxt", (1, "a" * 300), {"a": [1.5]}
NUMBERS, ROWS = np.arange(2), np.ones((2, 2), "f4")
ARGUMENTS = (KEY, IN_DELTA, ABSENT, VALUE, WRONG, KEYS, PAIRS, PAIRS[0], TEXT, TUPLE, RECORD, NUMBERS, ROWS)


class Stores:
    def __init__(self, path):
        self.db = ogive.open(path, sync=False)
        self.text = self.db.table("text", keys="str", values="str")
        self.records = self.db.table("records", keys="tuple", values="msgpack")
        self.rows = self.db.table("rows", keys="int", values=np.dtype(("f4", 2)))
        self.queue = self.db.table("queue")
        self.reader = ogive.open(path, readonly=True)
        with ogive.open(path) as self.closed, self.db.transaction() as self.ended:
            self.ended.update(numbered(30))
        self.text[TEXT], self.records[TUPLE] = TEXT, RECORD
        self.rows.put_array(NUMBERS, ROWS)

    def usage(self):
        self.db.compact()
        self.db[IN_DELTA] = VALUE
        assert self.reader[IN_DELTA] == VALUE
        gc.collect()
        sys._clear_type_cache()  # CPython keeps up to 4,096 of the names by which kernels have called methods.
        handles = list(vars(self).values())
        classes = [type(self.db), ogive.Transaction, ogive.Snapshot, type(self.db.scan())]
        watched = [None, True, False, *ARGUMENTS, *handles, *(each._session for each in handles), *classes]
        private = next(line for line in Path("/proc/self/status").read_text().splitlines() if "RssAnon" in line)
        return {
            "references": np.array([sys.getrefcount(each) for each in watched]),
            "objects": sys.getallocatedblocks(),
            "private bytes": int(private.split()[1]) << 10,
            "descriptors": len(os.listdir("/proc/self/fd")),
            "mappings": len(Path("/proc/self/maps").read_text().splitlines()),
        }


@pytest.fixture
def stores(path):
    made = Stores(path)
    with made.db, made.reader:
        yield made


def leaks(stores, call, error=(), count=CALLS):
    def repeat(times):
        failures = 0
        for _ in itertools.repeat(None, times):
            try:
                call(stores)
            except error:
                failures += 1
        assert failures == (times if error else 0)
        return stores.usage()

    before, after = repeat(min(count, 20_000) // 10), repeat(count)
    # A reference too few is as bad as one too many.
    growth = {name: after[name] - before[name] for name in ALLOWED}
    growth["references"] = abs(growth["references"]).max()
    return {name: amount for name, amount in growth.items() if amount > ALLOWED[name]}


def transact(s):
    with s.db.transaction() as txn:
        txn[KEY] = txn[KEY]
        txn.table("text")[TEXT] = TEXT


def fail_in_transaction(s):
    with s.db.transaction() as txn:
        txn[KEY] = WRONG


def nest(s):
    with s.db.transaction():
        s.db.transaction()


def read_snapshot(s):
    with s.db.snapshot() as snapshot:
        return snapshot[KEY], snapshot.count(), snapshot.table("text")[TEXT]


def put_and_remove(s):
    s.db[ABSENT] = VALUE
    del s.db[ABSENT]


def pass_through_a_queue(s):
    s.queue.update(numbered(20))
    s.queue.clear()
    assert list(s.queue) == list(reversed(s.queue)) == []


# A name begins with the methods that the case is for.
SUCCESSES = {
    "get __getitem__ __contains__": lambda s: (s.db.get(KEY), s.db.get(ABSENT, VALUE), s.db[IN_DELTA], KEY in s.db),
    "get, typed": lambda s: (s.text[TEXT], s.records[TUPLE], s.rows[1]),
    "get_many": lambda s: s.db.get_many(KEYS, VALUE),
    "view": lambda s: s.db.view(KEY),
    "floor ceiling": lambda s: (s.db.floor(KEY), s.db.ceiling(ABSENT, prefix=KEY)),
    "scan __next__": lambda s: list(s.db.scan(KEY, limit=2)),
    "scan_keys scan_values": lambda s: (next(s.text.scan_keys(prefix=TEXT)), next(s.db.scan_values(reverse=True))),
    "count item_at": lambda s: (s.db.count(KEY, ABSENT), s.db.item_at(-1)),
    "put delete": lambda s: (s.db.put(ABSENT, VALUE), s.db.delete(ABSENT), s.db.delete(ABSENT)),
    "__setitem__ __delitem__": put_and_remove,
    "put, typed": lambda s: s.records.put(TUPLE, RECORD),
    "update": lambda s: s.db.update(PAIRS),
    "setdefault pop": lambda s: (s.db.setdefault(ABSENT, VALUE), s.db.pop(ABSENT), s.db.pop(ABSENT, VALUE)),
    "popitem": lambda s: (s.queue.put(KEY, VALUE), s.queue.popitem()),
    "transaction __enter__ __exit__": transact,
    "commit abort __del__": lambda s: (s.db.transaction().commit(), s.db.transaction().abort(), s.db.transaction()),
    "snapshot": read_snapshot,
    "close": lambda s: (s.db.snapshot().close(), s.db.snapshot().get(KEY)),
}
FAILURES = {
    "__getitem__": (KeyError, lambda s: s.db[ABSENT]),
    "__contains__": (TypeError, lambda s: WRONG in s.db),
    "get": (ogive.ClosedError, lambda s: s.closed.get(KEY)),
    "get, arguments": (TypeError, lambda s: s.db.get(KEY, other=VALUE)),
    "get_many": (TypeError, lambda s: s.db.get_many([KEY, WRONG])),
    "floor": (TypeError, lambda s: s.db.floor(KEY, prefix=WRONG)),
    "scan": (ValueError, lambda s: s.db.scan(KEY, ABSENT, limit=-1)),
    "count": (TypeError, lambda s: s.db.count(KEY, WRONG)),
    "item_at": (IndexError, lambda s: s.db.item_at(1000)),
    "put": (ogive.ReadOnlyError, lambda s: s.reader.put(KEY, VALUE)),
    "__setitem__": (TypeError, fail_in_transaction),
    "__delitem__": (KeyError, lambda s: s.db.__delitem__(ABSENT)),
    "update": (TypeError, lambda s: s.db.update([*PAIRS, WRONG])),
    "setdefault": (TypeError, lambda s: s.db.setdefault(ABSENT, WRONG)),
    "pop": (KeyError, lambda s: s.db.pop(ABSENT)),
    "popitem": (KeyError, lambda s: s.queue.popitem()),
    "transaction": (ogive.TransactionError, nest),
    "commit": (ogive.ClosedError, lambda s: s.ended.commit()),
    "snapshot": (ogive.ClosedError, lambda s: s.closed.snapshot()),
}
ARRAY_CALLS = {
    "get_array": lambda s: s.rows.get_array(NUMBERS),
    "put_array": lambda s: s.rows.put_array(NUMBERS, ROWS),
    "scan_array": lambda s: s.rows.scan_array(),
    "contains_many": lambda s: s.db.contains_many(KEYS),
    "delete_many": lambda s: s.db.delete_many([ABSENT]),
    "delete_range": lambda s: s.db.delete_range(ABSENT),
    "scans over deleted keys": pass_through_a_queue,
}


@pytest.mark.parametrize("name", SUCCESSES)
def test_a_call_leaks_nothing(stores, name):
    assert leaks(stores, SUCCESSES[name]) == {}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_call_leaks_nothing(stores, name):
    error, call = FAILURES[name]
    assert leaks(stores, call, error) == {}


@pytest.mark.parametrize("name", ARRAY_CALLS)
def test_a_call_for_many_keys_leaks_nothing(stores, name):
    assert leaks(stores, ARRAY_CALLS[name], count=1000 * EFFORT) == {}


@pytest.mark.parametrize("is_closed", [True, False])
def test_a_database_that_is_closed_or_dropped_leaks_nothing(stores, path, is_closed):
    def use(_):
        db = ogive.open(path, sync=False)
        with db.transaction() as txn, db.snapshot() as snapshot:
            txn[KEY] = snapshot[KEY]
        if is_closed:
            db.close()

    assert leaks(stores, use, count=100 * EFFORT) == {}


def test_every_compiled_method_of_a_handle_has_a_case():
    compiled = {
        each.function.__name__
        for each in all_definitions()
        if each.role is Role.METHOD and each.name.startswith("ogive.engine.")
    }
    public = {name for name in compiled if name.startswith("__") or not name.startswith("_")}
    assert public <= {word for name in SUCCESSES for word in name.split()}


def test_leaks_are_noticed(stores, path):
    with contextlib.ExitStack() as kept:

        def leak(_):
            kept.enter_context(ogive.open(path))
            for _ in range(10):
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(VALUE))

        assert {"references", "objects", "descriptors", "mappings"} <= set(leaks(stores, leak, count=40))
