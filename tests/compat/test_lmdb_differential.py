from random import Random

import pytest

import ogive
from ogive.compat.lmdb import cursor
from tests.conftest import EFFORT

from .programs import KINDS, Program, QueueProgram


def run(folder, seed, kinds, key_bytes, transactions):
    Program(folder, Random(seed), kinds, key_bytes).run(transactions)
    with ogive.open(folder / "ogive") as db:
        db.verify()


@pytest.mark.parametrize("seed", range(2 * EFFORT))
@pytest.mark.parametrize("kind", KINDS, ids=bytes.decode)
def test_each_kind_of_database_answers_as_lmdb_does(tmp_path, kind, seed):
    run(tmp_path, seed, [kind], 2 + 2 * (seed % 2), 60)


@pytest.mark.parametrize("seed", range(3 * EFFORT))
def test_all_kinds_together_through_spills_and_merges(tmp_path, shrunk, seed):
    run(tmp_path, seed, KINDS, 4, 25)


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_putmulti_as_a_bulk_load_answers_as_lmdb_does(tmp_path, shrunk, monkeypatch, seed):
    monkeypatch.setattr(cursor, "WORTH_LOADING", 1)
    run(tmp_path, seed, [b"plain"], 5, 40)


@pytest.mark.parametrize("seed", range(2 * EFFORT))
@pytest.mark.parametrize("kind", [b"plain", b"dups"], ids=bytes.decode)
def test_queues_and_stacks_answer_as_lmdb_does(tmp_path, request, kind, seed):
    if seed % 2:
        request.getfixturevalue("shrunk")
    QueueProgram(tmp_path, Random(seed), [kind, b"integers"], 5).run(400)
