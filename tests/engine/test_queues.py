"""Tables used as queues and stacks, whose scans leap over remembered gaps and whose ends are kept between commits."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import pytest
from sortedcontainers import SortedDict

import ogive
from ogive.index.ends import MAX_ENTRIES_FOLLOWED, MOST_KEPT
from ogive.index.gaps import MAX_BOUNDS
from ogive.storage.limits import LIMITS
from ogive.storage.merging import DEAD_KEYS_WALKED, SHORTEST_GAP
from ogive.storage.tiers import WORTH_RELEASING_GIL
from tests.conftest import EFFORT

QUEUES, LENGTH = (b"a", b"b", b"c"), 400
BURSTS = (1, 1, 1, 2, 5, SHORTEST_GAP + 2, DEAD_KEYS_WALKED + 5)


def key_of(queue, number):
    """Every other key is the very next after the one before it."""
    return b"%b%05d" % (queue, number // 2) + b"\0" * (number % 2)


def check(table, model, generator):
    for queue in (b"", *QUEUES):
        keys = list(model.irange(queue, queue + b"\xff"))
        assert list(table.scan_keys(prefix=queue, limit=3)) == keys[:3]
        assert list(table.scan_keys(prefix=queue, limit=3, reverse=True)) == keys[::-1][:3]
    key = key_of(generator.choice(QUEUES), generator.randrange(LENGTH))
    assert table.ceiling(key) == next(((each, model[each]) for each in model.irange(key)), None)
    assert table.floor(key) == next(((each, model[each]) for each in model.irange(None, key, reverse=True)), None)


def change(table, model, generator):
    queue, roll, count = generator.choice(QUEUES), generator.random(), generator.choice(BURSTS)
    if roll < 0.25:
        for _ in range(min(count, len(model))):
            assert table.popitem() == model.popitem(0)
    elif roll < 0.55:
        for key in list(islice(model.irange(queue, queue + b"\xff", reverse=roll < 0.4), count)):
            assert next(table.scan_keys(prefix=queue, reverse=roll < 0.4)) == key
            del table[key], model[key]
    else:
        start = generator.randrange(LENGTH)
        for number in range(start, start + count):
            table[key_of(queue, number)] = model[key_of(queue, number)] = generator.randbytes(4)
    check(table, model, generator)


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_queues_agree_with_a_model_in_handles_transactions_and_snapshots(foreground, monkeypatch, path, seed):
    monkeypatch.setattr(LIMITS, "min_log_bytes", 1 << (15, 17, 22)[seed % 3])
    generator, snapshots = random.Random(seed), []
    model = SortedDict({key_of(queue, number): b"old" for queue in QUEUES for number in range(LENGTH)})
    with ogive.open(path, sync=False) as db, ogive.open(path, sync=False) as second:
        db.update(model)
        db.compact()
        other = db.table("other")
        for _ in range(250):
            roll = generator.random()
            other[key_of(b"a", generator.randrange(LENGTH))] = b"not in the queue"
            if roll < 0.6:
                change(db if roll < 0.5 else second, model, generator)
            elif roll < 0.9:
                changed, transaction = model.copy(), db.transaction()
                for _ in range(generator.randrange(1, 4)):
                    change(transaction, changed, generator)
                model = changed if roll < 0.8 else model
                transaction.commit() if roll < 0.8 else transaction.abort()
            elif roll < 0.97:
                snapshots = [*snapshots[-2:], (db.snapshot(), model.copy())]
            elif roll < 0.99:
                db.wait_for_retraining()
            else:
                pairs = {key_of(b"b", number): b"loaded" for number in range(LIMITS.max_logged_load + 1)}
                db.load(pairs, replace=True)
                db.delete_range(key_of(b"b", LENGTH))
                model = SortedDict(islice(pairs.items(), LENGTH))
            for table, expected in ((db, model), *snapshots):
                check(table, expected, generator)
        assert list(db.scan()) == list(model.items())
        db.verify()


@pytest.mark.parametrize("count", [1, MOST_KEPT, MAX_ENTRIES_FOLLOWED + 1, MAX_BOUNDS, WORTH_RELEASING_GIL])
def test_a_drained_queue_shows_all_that_is_put_into_it_again(foreground, db, count):
    keys = [key_of(b"a", number) for number in range(WORTH_RELEASING_GIL)]
    db.load(dict.fromkeys(keys, b"old"))
    db.delete_many(keys)
    assert list(db) == list(reversed(db)) == []
    with pytest.raises(KeyError, match="empty"):
        db.popitem()
    revived = random.Random(count).sample(keys, count)
    db.update(dict.fromkeys(revived, b"new"))
    assert list(db) == list(reversed(db))[::-1] == sorted(revived)
    assert [db.popitem()[0] for _ in revived] == sorted(revived)


def test_a_gap_that_an_aborted_transaction_made_is_not_kept(foreground, db):
    keys = [key_of(b"a", number) for number in range(LENGTH)]
    db.update(dict.fromkeys(keys, b""))
    transaction = db.transaction()
    transaction.delete_many(keys[: 2 * SHORTEST_GAP])
    assert next(iter(transaction)) == keys[2 * SHORTEST_GAP]
    transaction.abort()
    db.delete_many(keys[:3])
    assert list(db) == keys[3:]


def test_threads_on_two_handles_take_each_pair_once(shrunk, db, path):
    def produce_and_consume(table, queue):
        taken = []
        for number in range(LENGTH):
            table[key_of(queue, number)] = b""
            with table.transaction() as transaction:
                last = next(reversed(transaction))
                taken.append(last if number % 2 and transaction.delete(last) else transaction.popitem()[0])
        return taken

    db.update((key_of(b"b", number) + b"old", b"") for number in range(LENGTH))
    expected = [*db, *(key_of(queue, number) for queue in QUEUES for number in range(LENGTH))]
    with ogive.open(path, sync=False) as second, ThreadPoolExecutor(len(QUEUES)) as pool:
        taken = list(chain.from_iterable(pool.map(produce_and_consume, (db, db, second), QUEUES)))
    assert sorted([*taken, *db]) == sorted(expected)
