"""What retraining achieves, beyond keeping the content right."""

import os
import random
import time

import pytest

import ogive
from ogive.retrain import merge, pacing, settling
from ogive.storage.limits import LIMITS
from ogive.storage.store import Store

pytestmark = pytest.mark.usefixtures("shrunk")


def pairs(numbers, value=b"v" * 20):
    return [(b"%06d" % number, value) for number in numbers]


def files(path, suffix=".seg"):
    return {name for name in os.listdir(path) if name.endswith(suffix)}


def write_in_commits(db, numbers, size=20):
    for start in range(0, len(numbers), size):
        db.update(pairs(numbers[start : start + size]))


def eventually(condition, meanwhile):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()


def test_appends_rewrite_no_segment(foreground, db, path):
    db.load(pairs(range(960)))
    written = files(path)
    for start in range(960, 6720, 192):
        db.update(pairs(range(start, start + 96), b""))
        db.update(pairs(range(start + 96, start + 192), b""))
        db.wait_for_retraining()
    assert written < files(path)
    assert db.stats()["runs"] == 1
    assert db.stats()["retrains"] <= 1.2 * db.stats()["segments"]


def test_compacting_keeps_the_segments_that_no_change_touches(foreground, db, path):
    db.load(pairs(range(3000)))
    db.compact()
    before = files(path)
    db[b"000010"] = db[b"002900"] = b"changed"
    db.compact()
    assert 2 <= len(before - files(path)) <= 4 < len(before) / 4


@pytest.mark.parametrize("left_out", [None, 1500])
def test_rewriting_a_table_in_order_writes_it_once(foreground, db, path, left_out):
    db.load(pairs(range(3000)))
    model = dict(db)
    for turn in range(3):
        changed = pairs((number for number in range(3000) if number != left_out), b"%020d" % turn)
        db.load(changed)
        model.update(changed)
        before = files(path)
        db.wait_for_retraining()
        assert len(files(path) - before) <= (0 if left_out is None else 3)
        assert len(files(path)) < 0.7 * len(before)
        assert (len(db), db.item_at(2000), dict(db)) == (3000, (b"002000", model[b"002000"]), model)
        db.verify()


def test_a_new_segment_that_spans_the_end_of_a_step_is_merged_with_what_lies_beyond(foreground, db):
    """Its first key falls between two old segments, and its others among the keys of the second."""
    model = dict(pairs(range(0, 30_000, 10)))
    db.load(model)
    db.compact()
    (run,) = db._session.store.version.manifest.tables[0].runs
    start = int(run[merge.PIECES_PER_ROUND_STEP].first_key) - 1
    changed = dict(pairs([*range(start, start + 96), *range(15_000, 30_000, 10)], b"new" * 7))
    db.load(changed)
    db.wait_for_retraining()
    db.verify()
    assert list(db.scan()) == sorted((model | changed).items())


def test_a_segment_can_be_cut_into_new_keys_and_replacements(foreground, db, monkeypatch):
    monkeypatch.setattr(LIMITS, "min_segment_bytes", LIMITS.max_segment_bytes)
    db.load(pairs(range(60, 3000)))
    db.load(pairs(range(80), b"new"))
    db.delete_range(b"000020", b"000060")
    db.verify()
    assert list(db.scan()) == pairs([*range(20), *range(60, 80)], b"new") + pairs(range(80, 3000))


def test_a_large_range_is_deleted_without_tombstones_or_rewriting(foreground, db, path):
    db.load(pairs(range(3000)))
    before = files(path)
    assert db.delete_range(b"000500", b"002500") == 2000
    assert files(path) < before
    assert db.stats()["delta_entries"] == 0
    assert list(db) == [key for key, _ in pairs([*range(500), *range(2500, 3000)])]


def test_writers_alone_keep_runs_and_logs_bounded(foreground, db, path):
    numbers = random.Random(0).sample(range(10**6), 8000)
    most_runs = most_logs = 0
    for start in range(0, len(numbers), 40):
        write_in_commits(db, numbers[start : start + 40])
        most_runs, most_logs = max(most_runs, db.stats()["runs"]), max(most_logs, len(files(path, ".log")))
    assert 1 < most_runs <= pacing.USUAL_RUNS + pacing.RUNS_PER_BACKLOG * pacing.MAX_BACKLOG
    assert 1 < most_logs <= pacing.MAX_BACKLOG + 2
    assert len(db) == len(numbers)


def test_overwrites_leave_little_garbage(foreground, db):
    db.load(pairs(range(3000)))
    settled = db.stats()["segments"]
    generator = random.Random(0)
    for _ in range(6):
        write_in_commits(db, generator.choices(range(3000), k=1000))
        db.wait_for_retraining()
        assert db.stats()["segments"] <= 1.4 * settled


def test_overwrites_rewrite_each_record_a_few_times_however_often_the_store_is_reopened(foreground, path, monkeypatch):
    generator, count = random.Random(0), 4000
    with ogive.open(path, sync=False) as db:
        db.load(pairs(range(count)))
    model, records_by_file, swap = dict(pairs(range(count))), {}, Store.swap

    def counting_swap(store, described, output):
        records_by_file.update((piece.file_id, piece.file_count) for piece in described.pieces())
        return swap(store, described, output)

    monkeypatch.setattr(Store, "swap", counting_swap)
    for turn in range(80):
        with ogive.open(path, sync=False) as db:
            changed = pairs(generator.choices(range(count), k=100), b"%020d" % turn)
            db.update(changed)
            model.update(changed)
            db.wait_for_retraining()
    with ogive.open(path) as db:
        assert 2 * 80 * 100 < sum(records_by_file.values()) - count < 6 * 80 * 100
        assert dict(db) == model
        db.verify()


@pytest.mark.parametrize("is_read", [True, False], ids=["read", "idle"])
def test_a_store_settles_to_one_run_by_itself(path, monkeypatch, is_read):
    monkeypatch.setattr(settling, "MIN_IDLE_SECONDS", 10**6 if is_read else 0.1)
    monkeypatch.setattr(LIMITS, "max_logged_load", 0)
    with ogive.open(path, sync=False) as db:
        db.load(pairs(range(0, 2000, 2)))
        db.load(pairs(range(1, 2000, 50)))
        assert db.stats()["runs"] == 2
        keys = list(db)
        eventually(lambda: db.stats()["runs"] == 1, lambda: db.get_many(keys) if is_read else time.sleep(0.05))
        assert list(db) == keys
