"""Sequences of steps. A step is called with a database, or with the model of one, and makes at most one commit."""

import random
from typing import NamedTuple

import ogive
from ogive.engine.puts import put_pairs
from ogive.engine.shared_load import load_in_parts
from ogive.index.delta import LARGE_VALUE

KEYS = 120
QUARTER_LOG = 2100  # A value of this size fills a quarter of a shrunk log.


def key(number):
    return b"key-%04d" % number


def pairs(seed, count, size=30):
    generator = random.Random(seed)
    return [(key(number), generator.randbytes(size)) for number in generator.sample(range(KEYS), count)]


def put(seed, size=30):
    def step(db):
        ((name, value),) = pairs(seed, 1, size)
        db[name] = value

    return step


def delete(number):
    return lambda db: db.delete(key(number))


def update(seed, count, size=30):
    return lambda db: db.update(pairs(seed, count, size))


def load(seed, count, size=30, *, replace=False, form=list):
    return lambda db: db.load(form(pairs(seed, count, size)), replace=replace)


def load_from_workers(*parts):
    def write(handle, part):
        put_pairs(handle, iter(part))

    def step(db):
        if isinstance(db, ogive.Database):
            load_in_parts(db, parts, write, lambda task, inputs: list(map(task, inputs)), replace=False)
        else:
            db.load([pair for part in parts for pair in part])

    return step


def delete_range(start, stop):
    return lambda db: db.delete_range(key(start), key(stop))


def create_table(name):
    return lambda db: db.table(name)


def drop_table(name):
    return lambda db: name in db.tables() and db.drop_table(name)


def span_tables(seed, name, count, size=30):
    def step(db):
        with db.transaction() as transaction:
            transaction.update(pairs(seed, count, size))
            transaction.table(name).update(pairs(seed + 1, count, size))

    return step


def retrain(db):
    db.wait_for_retraining()


def compact(db):
    db.compact()


def sync(db):
    db.sync()


def close(db):
    db.close()


def back_up(source, target):
    with ogive.open(source, readonly=True) as db:
        db.backup(target)


class Workload(NamedTuple):
    before: list  # Makes the store that the steps start from.
    steps: list


FILLED = [load(1, 60), span_tables(2, "named", 5), put(3)]
WORKLOADS = {
    "creation": Workload([], [put(10), put(11), close]),
    "commits": Workload(
        FILLED, [put(10), update(11, 20), sync, delete_range(0, 6), span_tables(12, "named", 3), put(13, 700), close]
    ),
    "rotation": Workload(FILLED, [put(seed, QUARTER_LOG) for seed in range(10, 15)]),
    "flush": Workload([*FILLED, *(put(seed, QUARTER_LOG) for seed in range(4, 8))], [put(10), retrain, put(11)]),
    "merge": Workload([load(seed, 40) for seed in range(4)], [put(10), retrain, put(11)]),
    "large values": Workload(FILLED, [put(10, LARGE_VALUE), put(11, 3 * LARGE_VALUE), retrain, put(12)]),
    "spill": Workload(FILLED, [put(10), update(11, 9, 1000), put(12)]),
    "large values beneath a spill": Workload(FILLED, [put(10, LARGE_VALUE), update(11, 2, LARGE_VALUE)]),
    "load": Workload(FILLED, [put(10), load(11, 14, 500, form=iter), put(12)]),
    "replacing load": Workload(FILLED, [put(10), load(11, 20, replace=True), put(12)]),
    "load from workers": Workload(
        FILLED, [put(10), load_from_workers(pairs(11, 8), pairs(12, 1, LARGE_VALUE)), put(13)]
    ),
    "range delete": Workload(FILLED, [put(10), delete_range(20, 90), put(11)]),
    "tables": Workload(FILLED, [put(10), create_table("new"), put(11), drop_table("named"), put(12)]),
    "compaction": Workload(
        [update(1, 4, LARGE_VALUE), put(1), update(1, 3), span_tables(2, "named", 5)], [put(10), compact, put(11)]
    ),
}


def random_workload(seed, length):
    generator = random.Random(seed)

    def draw():
        seed, start, name = generator.getrandbits(32), generator.randrange(KEYS), generator.choice(["one", "two"])
        size = generator.choice([0, 30, 30, 600, QUARTER_LOG, LARGE_VALUE])
        count = generator.randint(1, min(KEYS, 8000 // (size + 1) + 1))
        frequent = [put(seed, size), put(seed, QUARTER_LOG), delete(start), update(seed, count, size)]
        rare = [
            load(seed, count, size, replace=generator.random() < 0.3),
            delete_range(start, start + generator.choice([3, 50])),
            span_tables(seed, name, count, size),
            create_table(name),
            drop_table(name),
            *(retrain, retrain, compact, sync, close),
        ]
        return generator.choice(frequent * 3 + rare)

    return Workload([], [draw() for _ in range(length)])
