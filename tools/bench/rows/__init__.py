"""Every row of kvbench, with its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ...report.results import Result, Target
from ..workbench import Workbench
from . import (
    arrays,
    cold,
    compat,
    compat_flags,
    gets,
    large_values,
    processes,
    scale,
    scans,
    space,
    typed,
    writes,
    ycsb,
)


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    measure: Callable[[Workbench], Result | list[Result]]
    targets: Sequence[Target] = (Target(),)  # the row is shown once for each
    text_targets: Sequence[Target] | None = None  # where words and paths have other targets
    own_keys: bool = False  # the row ignores the chosen key sets, and so runs once


def _times(ratio: float, peer: str | None = None) -> list[Target]:
    return [Target(ratio, peer)]


def _at_most(figure: float) -> list[Target]:
    return [Target(at_most=figure)]


SPEED = [
    Row("get", "get, hit", gets.hit, _times(3), _times(2)),
    Row("get-miss", "get, miss", gets.miss, _times(4)),
    Row("get-rewritten", "get, a tenth of the keys newly written", gets.rewritten, _times(2)),
    Row("get-many", "get_many of 1,000, per key", gets.many, _times(10), _times(5)),
    Row("get-array", "get_array of 1,000, per key", arrays.get_array, _times(15)),
    Row("seek", "seek, then 50 pairs", scans.seek, _times(2)),
    Row("scan", "full scan, per pair", scans.full, _times(2)),
    Row("scan-array", "full scan_array, per pair", arrays.scan_array, _times(10)),
    Row("put", "one durable put", writes.put_durable, _times(2)),
    Row(
        "put-batch", "durable commits of 1,000, per put", writes.put_batches, _times(10, "lmdb") + _times(2, "rocksdb")
    ),
    Row("put-nosync", "one put, sync=False", writes.put_unsynced, _times(2)),
    Row("load-sorted", "bulk load, sorted, per pair", partial(writes.load, shuffled=False), _times(2)),
    Row("load-shuffled", "bulk load, shuffled, per pair", partial(writes.load, shuffled=True), _times(5)),
    Row("typed-get", "typed table: get", typed.get, _times(2)),
    Row("typed-scan", "typed table: scan, per pair", typed.scan, _times(2)),
    Row("typed-put", "typed table: put, sync=False", typed.put, _times(2, "lmdb")),
    Row("large-write", "100 kB values: durable write", large_values.write, _times(1), own_keys=True),
    Row("large-get", "100 kB values: get", large_values.read, _times(1), own_keys=True),
    Row("large-view", "100 kB values: view", large_values.view, _times(1), own_keys=True),
    Row("get-cold", "get, cold page cache", cold.get, _times(1)),
]
CALLS = [
    Row("snapshot-get", "get in an open snapshot", gets.through(lambda store: store.get_each_in_snapshot)),
    Row("snapshot-open", "open a snapshot and get", gets.through(lambda store: store.get_each_in_own_snapshot)),
    Row("txn-get", "get in a write transaction", gets.through(lambda store: store.get_each_in_transaction)),
    Row("view", "view", gets.through(lambda store: store.view_each)),
    Row("contains-many", "contains_many of 1,000, half absent, per key", gets.contains_many),
    Row("get-many-threads", "get_many on two threads, per key", gets.many_on_threads),
    Row("get-beside-writer", "get while another process commits", processes.get_beside_writer),
    Row("floor", "floor", partial(scans.nearest, above=False)),
    Row("ceiling", "ceiling", partial(scans.nearest, above=True)),
    Row("item-at", "item_at", scans.item_at),
    Row("count", "count of a range of 1,000 keys", scans.count),
    Row("split", "split into 16", scans.split),
    Row("len", "len", scans.length),
    Row("seek-reverse", "seek, then 50 pairs backwards", scans.seek_reverse),
    Row("seek-rewritten", "seek and 50 pairs, a tenth newly written", scans.seek_rewritten),
    Row("scan-prefix", "short prefix scans, per pair", scans.prefix),
    Row("scan-reverse", "full scan backwards, per pair", scans.full_reverse),
    Row("scan-keys", "full scan_keys, per key", scans.full_keys),
    Row("scan-rewritten", "full scan, a tenth newly written, per pair", scans.full_rewritten),
    Row("scan-deleted", "full scan, nine tenths deleted, per pair left", scans.full_after_deletes),
    Row("txn", "transaction of a get and two puts, sync=False", writes.transactions),
    Row("put-array", "durable put_array of 1,000, per row", arrays.put_array),
    Row("delete-many", "durable delete_many of 1,000, per key", writes.delete_many),
    Row("delete-range", "durable delete_range of many keys", writes.delete_range),
    Row("clear", "clear", writes.clear),
]
COMPAT = [
    Row("lmdb-begin-get", "py-lmdb's API: begin and get", compat.begin_and_get, _times(2)),
    Row("lmdb-get", "py-lmdb's API: get in an open transaction", compat.get, _times(1)),
    Row("lmdb-buffers", "py-lmdb's API: get with buffers=True", compat.get_buffer, _times(1)),
    Row("lmdb-getmulti", "py-lmdb's API: getmulti of 1,000, per key", compat.getmulti, _times(1)),
    Row("lmdb-seek", "py-lmdb's API: set_range, then 50 pairs", compat.seek, _times(1)),
    Row("lmdb-iterate", "py-lmdb's API: iternext, per pair", compat.iterate, _times(1)),
    Row("lmdb-step", "py-lmdb's API: next, key and value", compat.step, _times(1)),
    Row("lmdb-put-batch", "py-lmdb's API: durable commits of 1,000, per put", compat.put_batches, _times(1)),
    Row("lmdb-put-nosync", "py-lmdb's API: begin, put and commit, sync=False", compat.put_unsynced, _times(1)),
    Row("lmdb-replace", "py-lmdb's API: replace in one transaction, sync=False", compat.replace_values, _times(1)),
    Row("lmdb-queue", "py-lmdb's API: begin, first, delete and commit, sync=False", compat.queue, _times(1)),
    Row("lmdb-delete", "py-lmdb's API: delete at each key of a cursor", compat.delete_by_cursor, _times(1)),
    Row("lmdb-update", "py-lmdb's API: put at each key of a cursor", compat.update_by_cursor, _times(1)),
    Row("lmdb-append", "py-lmdb's API: putmulti(append=True), per pair", compat.append, _times(1)),
    Row("lmdb-append-lazy", "py-lmdb's API: the same from a generator", compat.append_from_generator, _times(1)),
    Row("lmdb-append-loop", "py-lmdb's API: put(append=True) in a loop", compat.append_in_loop, _times(1)),
    Row("lmdb-append-batch", "py-lmdb's API: durable appends of 1,000", compat.append_in_batches, _times(1)),
    Row("lmdb-integerkey", "py-lmdb's API: begin and get, named integerkey", compat_flags.integer_get, _times(1)),
    Row("lmdb-dup-get", "py-lmdb's API: dupsort get", compat_flags.dupsort_get, _times(1)),
    Row("lmdb-dup-values", "py-lmdb's API: dupsort set_key, then its 4 values", compat_flags.dupsort_values, _times(1)),
    Row("lmdb-dup-keys", "py-lmdb's API: dupsort iternext_nodup, per key", compat_flags.dupsort_keys, _times(1)),
    Row("lmdb-dup-put", "py-lmdb's API: dupsort put, sync=False", compat_flags.dupsort_put, _times(1)),
    Row(
        "lmdb-dup-delete",
        "py-lmdb's API: dupsort delete of 4 values, sync=False",
        compat_flags.dupsort_delete,
        _times(1),
    ),
]
RESOURCES = [
    Row("disk", "disk after a sorted load, per pair", space.after_load, _times(1, "lmdb")),
    Row("disk-overwrites", "most disk under overwrites, over live data", space.under_overwrites, _at_most(1.5)),
    Row("index-size", "range index", space.range_index, _times(10, "lmdb"), [Target()]),
    Row("start", "import, open and first get", processes.start, _at_most(0.15)),
]
SLOW = [
    Row("ycsb", "YCSB A to F, durable and not", ycsb.core_workloads, own_keys=True),
    Row("first-start", "first start, with an empty compile cache", processes.first_start, _at_most(45), own_keys=True),
    Row("memory", "most private memory: load, scan, merge", scale.memory, _at_most(400e6), own_keys=True),
    Row("growth", "random inserts as the store grows; the longest put", scale.growth, own_keys=True),
]
GROUPS = {"speed": SPEED, "calls": CALLS, "compat": COMPAT, "resources": RESOURCES, "slow": SLOW}
ROWS = {row.name: row for group in GROUPS.values() for row in group}
