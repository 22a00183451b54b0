"""The job in its store: resuming, undoing, other writers, and other handles."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import ogive
from ogive.cleaning import REMOVE, SKIP, ConflictError, job_progress, job_settings, ledger, reading

from .samples import DETECTORS, SENTINEL, answers, clean_records, everything, make, reference_scores, spoiled

KEYS = {"int": lambda n: n - 150, "str": str, "tuple": lambda n: (n % 3, f"{n}") if n % 2 else (f"{n}",)}


@pytest.mark.parametrize(("detector", "key_type"), [("rules", "tuple"), ("learned", "str"), ("none", "int")])
def test_a_resumed_job_continues_exactly_as_an_uninterrupted_one(db, detector, key_type):
    clean = {KEYS[key_type](key): record for key, record in clean_records().items()}
    dirty = spoiled(clean)
    for place, key in enumerate(dirty):
        if place % 9 == 0:
            clean[key] = SKIP if place % 2 else REMOVE
        elif place % 4 == 0:
            clean[key] = clean[key] | {"colour": f"shade {place % 5}"}

    def course(name, *, resumes):
        table = db.table(name, keys=key_type, values="msgpack")
        table.update(dirty)
        first, seen = make(table, DETECTORS[detector]), []

        def job():
            return make(table, DETECTORS[detector]) if resumes else first

        for turn in range(4):
            batch = job().next_batch(25)
            job().submit(answers(batch[: 15 if turn == 1 else None], clean))
            if turn == 2:
                job().undo()
            seen.append((batch, job().coefficients))
        return seen, first.progress, dict(table.items())

    assert course("resumed", resumes=True) == course("uninterrupted", resumes=False)


def _die_inside_submit(path, clean):
    job = make(ogive.open(path, sync=False))
    job.submit(answers(job.next_batch(20), clean))
    batch = job.next_batch(20)
    ledger.Ledger.put_progress = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    job.submit(answers(batch, clean))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_crash_inside_submit_leaves_none_of_it(db, path, clean):
    twin = db.table("twin", keys="int", values="msgpack")
    twin.update(db.items())
    child = multiprocessing.get_context("fork").Process(target=_die_inside_submit, args=(path, clean))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    steady = make(twin)
    steady.submit(answers(steady.next_batch(20), clean))
    resumed = make(db)
    assert dict(db.items()) == dict(twin.items())
    assert (resumed.next_batch(20), resumed.coefficients) == (steady.next_batch(20), steady.coefficients)


def test_undo_restores_records_and_model(db, clean):
    job, states = make(db), []
    for _ in range(3):
        batch = job.next_batch(20)
        states.append((dict(db.items()), job.coefficients, job.progress, [key for key, _ in batch]))
        job.submit(answers(batch, clean) | {batch[0][0]: REMOVE, batch[1][0]: SKIP})
        assert [job.original(key) for key, _ in batch] == [record for _, record in batch]
    for records, coefficients, progress, keys in reversed(states):
        assert job.undo() == keys
        assert dict(db.items()) == records
        zeros = dict.fromkeys(job.coefficients | coefficients, 0)  # Those that are exactly zero are not listed.
        assert zeros | job.coefficients == pytest.approx(zeros | coefficients, abs=1e-3)
        assert [point[:3] for point in job.progress] == [point[:3] for point in progress]
        assert [key for key, _ in job.next_batch(20)] == keys
    assert job.undo() == []


def test_one_correction_can_be_undone_and_given_again(db, clean):
    job = make(db)
    (key, record), *_ = batch = job.next_batch(10)
    job.submit(answers(batch, clean) | {key: {"size": 1e6}})
    job.submit(answers(job.next_batch(10), clean))
    assert (job.undo([key]), db[key], job.pending) == ([key], record, [key])
    job.run(lambda key, _: clean[key])
    assert job.decision_function(clean.values()) == pytest.approx(
        reference_scores(clean.values(), "logistic"), abs=0.01
    )


def test_unanswered_records_come_first_and_the_batch_is_topped_up(db, clean):
    job = make(db)
    batch = job.next_batch(10)
    assert job.next_batch(10) == batch
    job.submit(answers(batch[:4], clean))
    following = job.next_batch(10)
    assert following[:6] == batch[4:]
    assert len({key for key, _ in batch + following}) == 14


@pytest.mark.parametrize("meddle", [lambda db, key: db.put(key, db[key] | {"note": 1}), lambda db, key: db.delete(key)])
@pytest.mark.parametrize("resumes", [False, True])
def test_a_record_that_changed_since_it_was_handed_out_is_not_overwritten(db, clean, meddle, resumes):
    job = make(db)
    batch = job.next_batch(10)
    meddle(db, key := batch[3][0])
    before, job = everything(db), make(db) if resumes else job
    with pytest.raises(ConflictError, match=f"{key}.*nothing was written") as raised:
        job.submit(answers(batch, clean))
    assert (raised.value.keys, everything(db)) == ([key], before)
    again = job.next_batch(10)
    assert dict(again).get(key) == db.get(key)
    assert job.submit(answers(again, clean)).examined == 10


def test_handing_a_record_to_another_handle_does_not_hide_its_change(db, clean):
    slow, other = make(db), make(db)
    [(key, record)] = slow.next_batch(1)
    db[key] = record | {"age": 3.0}
    assert other.next_batch(1) == [(key, db[key])]
    with pytest.raises(ConflictError):
        slow.submit({key: record})


def test_undo_does_not_overwrite_a_later_change(db, clean):
    job = make(db)
    batch = job.next_batch(5)
    job.submit(answers(batch, clean))
    db[batch[2][0]] = clean[0]
    before = everything(db)
    with pytest.raises(ConflictError, match="nothing was undone"):
        job.undo()
    assert everything(db) == before


@pytest.mark.parametrize("small_table_rows", [0, 1000])
def test_what_others_write_meanwhile_is_cleaned_and_learned(db, clean, monkeypatch, small_table_rows):
    monkeypatch.setattr(reading, "SMALL_TABLE_ROWS", small_table_rows)
    monkeypatch.setattr(reading, "DRIFT_SHARE", 0.5)
    job = make(db)
    batch = job.next_batch(30)
    job.submit(answers(batch, clean))
    added = {key + 1000: record for key, record in clean_records(40, seed=1).items()}
    clean |= added
    db.update(spoiled(added))
    for key in (batch[0][0], 7):
        db[key] = clean[key] | {"size": SENTINEL}
    for key in {batch[1][0], *range(20, 40)} - {batch[0][0]}:
        del db[key], clean[key]
    job.run(lambda key, _: clean[key])
    assert dict(db.items()) == clean
    assert job.decision_function(clean.values()) == pytest.approx(
        reference_scores(clean.values(), "logistic"), abs=0.01
    )


def test_refresh_takes_in_records_that_need_no_cleaning(db):
    db.update(clean_records(100))
    job, records = make(db), clean_records(200, seed=1)
    db.update(records)
    assert job.refresh().remaining == 0
    expected = reference_scores(records.values(), "logistic")
    assert job.decision_function(records.values()) == pytest.approx(expected, abs=0.01)


def _work(path, clean):
    with ogive.open(path, sync=False) as db:
        _work_on(make(db), clean)


def _work_on(job, clean):
    while batch := job.next_batch(30):
        with suppress(ConflictError):
            job.submit(answers(batch, clean))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_and_threads_share_a_job(db, path, clean):
    children = [multiprocessing.get_context("fork").Process(target=_work, args=(path, clean)) for _ in range(2)]
    for child in children:
        child.start()
    job = make(db)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(_work_on, [job, job], [clean, clean]))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert dict(db.items()) == clean
    assert job.progress[-1].examined == sum(spoiled(clean)[key] != clean[key] for key in clean)
    assert job.decision_function(clean.values()) == pytest.approx(
        reference_scores(clean.values(), "logistic"), abs=0.01
    )


def test_two_jobs_on_one_table_keep_their_own_state(db, clean):
    first, second = make(db, name="first"), make(db, loss="hinge", name="second")
    first.submit(answers(first.next_batch(40), clean))
    second.run(lambda key, _: clean[key])
    assert dict(db.items()) == clean
    assert first.next_batch() == []
    assert [job_progress(db, name)[-1].examined for name in ("first", "second")] == [40, second.progress[-1].examined]
    assert (job_settings(db, "second")["loss"], job_settings(db)) == ("hinge", None)


def test_a_read_only_handle_predicts_with_the_latest_model(db, path, clean):
    job = make(db)
    with ogive.open(path, readonly=True) as readonly:
        reader = make(readonly)
        job.run(lambda key, _: clean[key], 50)
        assert reader.coefficients == job.coefficients
        with pytest.raises(ogive.ReadOnlyError):
            reader.next_batch()


def test_dropping_the_jobs_table_ends_it(db, clean):
    job = make(db)
    db.drop_table("cleaning/default")
    with pytest.raises(ValueError, match="no cleaning job 'default'"):
        job.next_batch()
    make(db, loss="hinge")
    with pytest.raises(ValueError, match="started with loss='hinge'"):
        job.next_batch()
