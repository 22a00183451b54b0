"""What the layer remembers to save work must never outlive its truth."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from ogive.compat import lmdb
from ogive.compat.lmdb.groups import FIRST_SLOTS, GROWTH, MOST_SLOTS
from ogive.compat.lmdb.walking import LARGEST_FILL, VALUES_PASSED
from ogive.engine.batches import SMALL_BYTES


@pytest.fixture
def env(path):
    with lmdb.open(path, max_dbs=2, sync=False) as opened:
        yield opened


@pytest.mark.parametrize("write", [None, False, True])
def test_opening_again_notices_what_another_handle_did(env, path, write):
    def open_again(**options):
        if write is None:
            return env.open_db(b"db", **options)
        with env.begin(write=write) as txn:
            return env.open_db(b"db", txn, **options)

    db = env.open_db(b"db")
    assert open_again() is open_again() is open_again(dupsort=True) is db
    for flag in ("reverse_key", "integerkey", "integerdup"):
        with pytest.raises(lmdb.IncompatibleError):
            open_again(**{flag: True})
    with lmdb.open(path, max_dbs=1) as other:
        doomed = other.open_db(b"db")
        with other.begin(write=True) as txn:
            txn.drop(doomed)
        with pytest.raises(lmdb.NotFoundError):
            open_again(create=False)
        other.open_db(b"db", dupsort=True)
    assert open_again().flags()["dupsort"]


def test_opening_again_checks_the_transaction_and_the_environment(env, tmp_path):
    env.open_db(b"db")
    db = env.open_db(b"db")
    with lmdb.open(tmp_path / "other") as other, pytest.raises(lmdb.InvalidParameterError):
        env.open_db(b"db", other.begin())
    with pytest.raises(TypeError):
        env.open_db(b"db", "no transaction")
    txn = env.begin(write=True)
    txn.drop(db)
    with pytest.raises(lmdb.NotFoundError):
        env.open_db(b"db", txn, create=False)
    txn.abort()
    with pytest.raises(lmdb.Error, match="ended"):
        env.open_db(b"db", txn)
    assert list(env.begin(env.open_db(b"db")).cursor()) == []
    env.close()
    with pytest.raises(lmdb.Error, match="closed"):
        env.open_db(b"db")


def test_pages_are_counted_again_after_a_merge(env):
    with env.begin(write=True) as txn:
        txn.cursor().putmulti((b"%05d" % number, bytes(100)) for number in range(5000))
    before = env.stat()
    env._database.compact()
    assert (before["depth"], env.stat()["depth"]) == (1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_count_leaves_the_cursor_where_it_was(env, seed):
    random, db = Random(seed), env.open_db(b"db", dupsort=True)
    sizes = (1, 2, 3, VALUES_PASSED, VALUES_PASSED + 1, VALUES_PASSED + 2, LARGEST_FILL + 1)
    model = {b"%03d" % key: [b"%03d" % value for value in range(random.choice(sizes))] for key in range(200)}
    with env.begin(db, write=True) as txn:
        txn.cursor().putmulti((key, value) for key, values in model.items() for value in values)
        cursor = txn.cursor()
        for key, values in model.items():
            assert cursor.next_nodup() if random.random() < 0.8 else cursor.set_key(key)
            for index, value in enumerate(values[: random.randrange(4)]):
                assert index == 0 or cursor.next()
                if random.random() < 0.2:
                    values.append(b"z%d" % index)
                    txn.put(key, values[-1])
                assert (cursor.count(), cursor.item()) == (len(values), (key, value))


def test_the_pair_after_the_first_outlives_the_batch_that_it_was_read_from(env):
    with env.begin(write=True) as txn:
        txn.cursor().putmulti([(b"a", b"1"), (b"b", b"2")])
        cursor = txn.cursor()
        cursor.first()
        txn.put(b"a", bytes(SMALL_BYTES))
        assert len(cursor.value()) == SMALL_BYTES
        assert cursor.next()
        assert cursor.item() == (b"b", b"2")


@pytest.mark.parametrize("count", [FIRST_SLOTS, FIRST_SLOTS * GROWTH**3, MOST_SLOTS // 2 + 1])
def test_the_first_of_many_dupsort_keys_that_changed_is_read_anew(env, count):
    keys = [b"%06d" % number for number in range(count)]
    with env.begin(env.open_db(b"db", dupsort=True), write=True) as txn:
        assert txn.get(keys[0]) is None
        txn.cursor().putmulti(zip(keys, keys, strict=True))
        assert txn.get(keys[0]) == keys[0]


def test_a_dupsort_key_cannot_be_read_after_the_environment_has_closed(env):
    txn = env.begin(env.open_db(b"db", dupsort=True))
    assert txn.get(b"a") is None
    env.close()
    with pytest.raises(lmdb.Error, match="closed"):
        txn.get(b"a")


def test_threads_that_share_a_snapshot_each_get_their_own_dupsort_key(path):
    """The first read of each page lets the GIL go."""
    keys = [b"%05d" % number for number in Random(0).sample(range(1000), 1000)]
    values = [key * 4000 for key in keys]
    with lmdb.open(path, max_dbs=1, sync=False) as env:
        with env.begin(env.open_db(b"db", dupsort=True), write=True) as txn:
            txn.cursor().putmulti(zip(keys, values, strict=True))
        env._database.compact()
    for _ in range(5):
        with lmdb.open(path, max_dbs=1, readonly=True) as env, ThreadPoolExecutor(4) as pool:
            txn = env.begin(env.open_db(b"db"))
            found = pool.map(list, [map(txn.get, keys[first::4]) for first in range(4)])
            assert list(found) == [values[first::4] for first in range(4)]
