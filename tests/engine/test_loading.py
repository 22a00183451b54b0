import os
import random
import sys
import threading

import numpy as np
import pytest
from sortedcontainers import SortedDict

from ogive.engine.chunks import Chunk
from ogive.index.delta import MAX_KEY_SIZE
from ogive.index.sorting import LONGEST_SKIP
from ogive.storage import output
from ogive.storage.limits import LIMITS

PATIENCE = 30


@pytest.fixture
def threaded(shrunk, monkeypatch):
    monkeypatch.setattr(LIMITS, "min_threaded_bytes", 1)


def pairs_in(order):
    generator = random.Random(order)
    pairs = [
        (b"%05d" % generator.randrange(2000), generator.randbytes(generator.choice([9] * 500 + [5000])))
        for _ in range(2500)
    ]
    if order != "shuffled":
        pairs = sorted(dict(pairs).items(), reverse=order == "reversed")
    return [*pairs, (b"00007", b"late")] if order == "nearly sorted" else pairs


def through_one_buffer(pairs):
    key_buffer, value_buffer = bytearray(), bytearray()
    for key_buffer[:], value_buffer[:] in pairs:
        yield key_buffer, value_buffer


FORMS = {
    "list": list,
    "reused buffers": through_one_buffer,
    "list of lists": lambda pairs: list(map(list, pairs)),
    "list with one iterator": lambda pairs: [pairs[0], iter(pairs[1]), *pairs[2:]],
    "list of other buffers": lambda pairs: [(memoryview(key), bytearray(value)) for key, value in pairs],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("order", ["sorted", "nearly sorted", "reversed", "shuffled"])
def test_a_load_on_threads_gives_what_a_dict_would(threaded, db, order, replace, form):
    before = {b"%05d" % number: b"old" for number in range(0, 3000, 7)}
    db.update(before)
    db.load(FORMS[form](pairs_in(order)), replace=replace)
    model = SortedDict({} if replace else before)
    model.update(pairs_in(order))
    assert list(db.scan()) == list(model.items())
    assert len(db) == len(model)


@pytest.mark.parametrize("form", [list, iter])
def test_sorted_pairs_may_repeat_a_key_where_a_chunk_ends(threaded, db, form):
    pairs = [(b"%05d" % (number // 50), b"%d" % number) for number in range(2000)]
    db.load(form(pairs))
    assert list(db.scan()) == list(dict(pairs).items())
    assert len(db) == len(dict(pairs))


@pytest.mark.parametrize("form", [list, iter])
def test_a_load_that_fails_leaves_no_pair_file_or_thread(threaded, foreground, db, path, form):
    db[b"kept"] = b"1"
    files = set(os.listdir(path))
    with pytest.raises(TypeError, match="must be bytes"):
        db.load(form([*pairs_in("shuffled"), (b"key", "text")]))
    assert dict(db) == {b"kept": b"1"}
    assert set(os.listdir(path)) == files
    assert "ogive-task" not in [thread.name for thread in threading.enumerate()]


def test_an_interrupt_as_a_thread_starts_leaves_no_file(threaded, foreground, db, path, monkeypatch):
    def start_and_interrupt(thread):
        threads.append(thread)
        start(thread)
        assert has_begun.wait(PATIENCE)
        raise KeyboardInterrupt

    def write_late(*arguments, **options):
        has_begun.set()
        assert has_raised.wait(PATIENCE)
        return write(*arguments, **options)

    files, threads, start, write = set(os.listdir(path)), [], threading.Thread.start, Chunk.write
    has_begun, has_raised = threading.Event(), threading.Event()
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    monkeypatch.setattr(Chunk, "write", write_late)
    with pytest.raises(KeyboardInterrupt) as traceback_holder:
        db.load(pairs_in("sorted"))
    has_raised.set()
    threads[0].join()
    assert set(os.listdir(path)) == files, traceback_holder


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_an_element_that_is_no_pair_is_named_by_its_place_in_the_list(threaded, db, order):
    pairs = pairs_in(order)
    pairs[1201] = (b"key", b"value", b"more")
    with pytest.raises(ValueError, match="element 1201 has 3 items"):
        db.load(pairs)
    assert len(db) == 0


@pytest.mark.parametrize(
    ("keys", "make_key"),
    [
        ("str", "é{}".format),
        ("int", lambda number: number - 900),
        ("tuple", lambda number: ("x" * (number % 300), number)),
    ],
)
@pytest.mark.parametrize(("values", "make_value"), [("str", "ü{}".format), ("msgpack", lambda number: {"n": [number]})])
def test_a_shuffled_list_of_typed_pairs(threaded, db, keys, make_key, values, make_value):
    generator, table = random.Random(0), db.table("typed", keys=keys, values=values)
    pairs = [(make_key(generator.randrange(2000)), make_value(number)) for number in range(2500)]
    table.load(pairs)
    assert list(table.scan()) == sorted(dict(pairs).items())


def test_keys_with_long_shared_stretches_are_sorted(db):
    generator, parts = (
        random.Random(0),
        [b"", b"\0", b"\0" * 7, b"\xff", b"a", b"folder/", b"a long shared stretch/" * 2],
    )
    pairs = [(b"".join(generator.choices(parts, k=generator.randrange(9))), b"%d" % number) for number in range(40_000)]
    db.load(pairs)
    assert list(db.scan()) == sorted(dict(pairs).items())


def test_long_keys_that_part_one_by_one_are_sorted(db):
    keys = [b"a" * size + end for size in range(3 * LONGEST_SKIP, 0, -15) for end in (b"b", b"")]
    keys += [b"b" * size + end for size in range(LONGEST_SKIP, 3 * LONGEST_SKIP, 101) for end in (b"c", b"a", b"")]
    pairs = [(key, b"%d" % number) for number, key in enumerate(keys + [b"c" * MAX_KEY_SIZE] * 2 + keys[::3])]
    db.update(pairs)
    assert list(db.scan()) == sorted(dict(pairs).items())


def test_a_shuffled_list_is_written_once(db, path, monkeypatch):
    def count_and_build(*arguments):
        built.append(None)
        return build(*arguments)

    built, build = [], output.build_segment
    monkeypatch.setattr(output, "build_segment", count_and_build)
    pairs = [(b"%06d" % number, b"%04d" % (number % 9973) * 250) for number in range(20_000)]
    db.load(random.Random(0).sample(pairs, len(pairs)))
    assert len(built) == len(list(path.glob("*.seg"))) > 1
    assert list(db.scan()) == pairs


@pytest.mark.parametrize("size", [20 << 20, 40 << 20])
def test_one_huge_value_does_not_cut_a_list_into_many_segments(db, path, size):
    pairs = [(b"%06d" % number, b"small" if number else bytes(size)) for number in range(20_000)]
    db.load(pairs)
    assert len(list(path.glob("*.seg"))) <= 2
    assert list(db.scan()) == pairs


def test_a_list_may_be_emptied_while_it_is_loaded(threaded, db):
    def emptying():
        pairs.clear()
        yield from (b"00301", b"301" * 99)

    pairs = [(b"%05d" % number, b"%d" % number * 99) for number in range(2000)]
    pairs[301] = emptying()
    db.load(pairs)
    assert 301 < len(db) < 2000
    assert list(db.scan()) == [(b"%05d" % number, b"%d" % number * 99) for number in range(len(db))]


def test_a_list_may_be_emptied_while_it_is_sampled(threaded, db):
    class Emptying:
        def __array__(self, *arguments, **options):
            pairs.clear()
            return np.array(0)

    table = db.table("typed", keys="int", values="i8")
    pairs = [(number, number or Emptying()) for number in range(2000)]
    table.load(pairs)
    assert not pairs
    assert list(table.scan()) == [(number, number) for number in range(len(table))]


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_a_load_keeps_no_reference_to_a_list_or_its_pairs(threaded, db, order):
    def references():
        return [sys.getrefcount(each) for pair in (pairs, *pairs) for each in (pair, *pair[:2])]

    pairs = pairs_in(order)
    before = references()
    db.load(pairs)
    assert references() == before
