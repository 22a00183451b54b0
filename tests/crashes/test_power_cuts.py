"""After a cut at any file operation, the store holds a prefix of the commits that includes every durable one."""

import threading

import pytest

import ogive
from ogive.storage.checksum import PAGE_SIZE
from ogive.storage.limits import LIMITS
from ogive.storage.page_writer import PageWriter
from tests.conftest import EFFORT

from .disk import ALL_LOST, FATES, MIXED, Disk, Fate
from .workloads import FILLED, QUARTER_LOG, WORKLOADS, back_up, load, put, random_workload, retrain

both_ways = pytest.mark.parametrize("is_durable", [True, False], ids=["sync", "no sync"])


@both_ways
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_cut_at_every_operation(laboratory, name, is_durable):
    before, steps = WORKLOADS[name]
    recording = laboratory.record(*laboratory.prepare(before), steps, sync=is_durable)
    laboratory.cut(recording, FATES + [MIXED] * (EFFORT - 1))


@pytest.mark.parametrize("form", [list, iter])
def test_cuts_in_a_load_on_threads(laboratory, monkeypatch, form):
    """Its segments take several writes each, and those of an iterator are temporary and then merged."""
    start, writers = laboratory.prepare(FILLED), set()
    monkeypatch.setattr(LIMITS, "min_threaded_bytes", 1)
    monkeypatch.setattr(PageWriter, "step_bytes", PAGE_SIZE)
    with laboratory.trial(*start, sync=True) as trial:
        trial.fault = lambda operation, recording: writers.add(threading.current_thread().name)
        for step in (put(10), load(11, 100, 200, form=form), put(12)):
            trial.perform(step)
    assert "ogive-task" in writers
    laboratory.cut(trial.recording, FATES + [MIXED] * (EFFORT - 1), share=min(0.3 * EFFORT, 1))


@both_ways
@pytest.mark.parametrize("seed", range(EFFORT))
def test_cuts_in_a_random_workload(laboratory, seed, is_durable):
    before, steps = random_workload(seed, 40)
    recording = laboratory.record(*laboratory.prepare(before), steps, sync=is_durable)
    laboratory.cut(recording, FATES, share=0.05)


@both_ways
@pytest.mark.parametrize("name", ["flush", "merge"])
def test_cuts_while_commits_overtake_retraining(laboratory, name, is_durable):
    """Commits, and the rotation that they cause, fall between the retrainer's operations, as with its thread."""
    steps = [put(seed, QUARTER_LOG) for seed in range(10, 16)]

    def overtake(operation, recording):
        if steps and operation.kind == "create" and not trial.db._session.store.signals.writer:
            for _ in range(3):
                trial.perform(steps.pop())

    with laboratory.trial(*laboratory.prepare(WORKLOADS[name].before), sync=is_durable) as trial:
        trial.open()
        trial.fault = overtake
        trial.perform(retrain)
    assert not steps
    laboratory.cut(trial.recording, FATES + [MIXED] * (EFFORT - 1), share=min(0.2 * EFFORT, 1))


@pytest.mark.parametrize("name", WORKLOADS)
def test_cuts_during_recovery_from_a_cut(laboratory, name):
    before, steps = WORKLOADS[name]
    disk = Disk(laboratory.record(*laboratory.prepare(before), steps, sync=False))
    images = [disk.image(Fate("mixed", "kept"), laboratory.random) for _ in disk.moments()]
    for image in laboratory.random.sample(images, min(EFFORT, len(images))):
        recovery = laboratory.record(image, laboratory.recover(image), [put(20), retrain], sync=True)
        laboratory.cut(recovery, FATES, share=min(0.1 * EFFORT, 1))


@both_ways
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_killed_writer_and_then_a_cut(laboratory, name, is_durable):
    """A death loses no commit, but it leaves unsynced files that look finished to the next writer."""
    for recording in laboratory.record_deaths(WORKLOADS[name], sync=is_durable, stride=1 if EFFORT > 1 else 4):
        laboratory.cut(recording, [ALL_LOST, MIXED], share=0.005 * EFFORT)


@pytest.mark.parametrize("copy", [back_up, ogive.salvage])
def test_a_copy_is_whole_or_absent(laboratory, copy):
    laboratory.cut(laboratory.record_copy(copy, FILLED), FATES + [MIXED] * (EFFORT - 1))
