"""Merges that copy a segment with new values in it, and the changes that rule this out."""

import random
import shutil

import pytest

import ogive
from ogive.index.delta import LARGE_VALUE
from ogive.storage import output
from ogive.storage.checksum import PAGE_SIZE
from ogive.storage.limits import LIMITS
from ogive.storage.page_writer import PageWriter

from ..conftest import EFFORT

pytestmark = pytest.mark.usefixtures("foreground")


@pytest.fixture
def patched(shrunk, monkeypatch):
    """Lists the patched copies. Segments take several steps to write, so that values lie across them."""
    calls, write = [], output.write_patched
    monkeypatch.setattr(output, "write_patched", lambda *arguments: calls.append(write(*arguments)))
    monkeypatch.setattr(PageWriter, "step_bytes", PAGE_SIZE)
    for name in ("min_segment_bytes", "max_segment_bytes"):
        monkeypatch.setattr(LIMITS, name, 4 * PAGE_SIZE)
    return calls


def key(number):
    return b"%d" % (number * 10)


def filled(db, generator, sizes):
    model = {key(number): generator.randbytes(generator.choice(sizes)) for number in range(600)}
    db.load(model)
    db.compact()
    return model


def overwrite(db, generator, model, count):
    for chosen in generator.choices(sorted(model), k=count):
        db[chosen] = model[chosen] = generator.randbytes(len(model[chosen]))


def check(db, model):
    assert (len(db), list(db.scan())) == (len(model), sorted(model.items()))
    assert db.get_many(list(model)) == list(model.values())
    db.verify()


@pytest.mark.parametrize("sizes", [[200], [0, 1, 700]])
def test_overwrites_of_the_same_size_are_patched_in_and_old_states_keep_their_values(patched, db, sizes):
    generator = random.Random(0)
    model = filled(db, generator, sizes)
    with db.snapshot() as before:
        original = dict(model)
        for _ in range(8):
            overwrite(db, generator, model, 150)
            db.wait_for_retraining()
            check(db, model)
        assert dict(before) == original
    assert len(patched) > 10


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_any_other_change_among_the_overwrites_is_kept(patched, db, seed):
    generator = random.Random(seed)
    model = filled(db, generator, [200] * 300 + [LARGE_VALUE])
    for _ in range(12):
        overwrite(db, generator, model, 60)
        for chosen in generator.sample(sorted(model), 3):
            match generator.randrange(6):
                case 0:
                    del db[chosen], model[chosen]
                case 1:
                    db[chosen + b"!"] = model[chosen + b"!"] = bytes(200)
                case 2:
                    db[chosen] = model[chosen] = bytes(generator.choice([0, 24, 199, 201, LARGE_VALUE]))
                case 3:
                    del db[chosen]
                    overwrite(db, generator, model, 60)
                    db[chosen] = model[chosen]
        overwrite(db, generator, model, 60)
        db.compact() if generator.random() < 0.3 else db.wait_for_retraining()
        check(db, model)
    assert patched


def test_keys_between_segments_and_deletions_of_empty_values_are_not_lost(patched, db):
    generator = random.Random(0)
    model = filled(db, generator, [0, 400])
    for piece in db._session.store.version.manifest.tables[0].runs[0][::2]:
        db[piece.last_key + b"!"] = model[piece.last_key + b"!"] = b""
    db.compact()
    check(db, model)
    for chosen in [each for each, value in model.items() if not value][::40]:
        del db[chosen], model[chosen]
    db.compact()
    check(db, model)


def test_a_page_that_decayed_after_it_was_read_gets_no_new_checksum(patched, path, tmp_path):
    generator = random.Random(0)
    with ogive.open(path, sync=False) as db:
        model = filled(db, generator, [200])
    with ogive.open(shutil.copytree(path, tmp_path / "copy"), sync=False) as db:
        check(db, model)
        piece = db._session.store.version.manifest.tables[0].runs[0][0]
        with (tmp_path / "copy" / f"{piece.file_id:016x}.seg").open("r+b") as file:
            file.seek(piece.file_size // 2)
            file.write(b"decay")
        db[piece.first_key] = bytes(200)
        with pytest.raises(ogive.CorruptionError, match="checksum"):
            db.compact()
    assert not patched


@pytest.mark.parametrize("deletes", [False, True])
def test_a_flush_counts_new_keys_that_resemble_old_ones(patched, db, deletes):
    """It asks the oldest run first, and reads keys from unchecked pages."""
    generator = random.Random(0)
    model = filled(db, generator, [20])
    for _ in range(10):
        gone = generator.sample(sorted(model), 20 * deletes)
        db.delete_many(gone)
        model = {each: value for each, value in model.items() if each not in gone}
        for _ in range(3):
            pairs = {b"%d" % generator.randrange(1200): bytes(20) for _ in range(100)}
            pairs |= dict.fromkeys(generator.sample(gone, 5 * deletes), bytes(20))
            db.load(pairs)
            model |= pairs
            assert len(db) == len(model)
    check(db, model)


def test_a_key_is_not_taken_for_a_longer_one_that_has_its_fingerprint(db):
    """Long records leave a slot few bits for the fingerprint, so some are the same."""
    keys = [b"a" * size for size in range(8000)]
    db.update(dict.fromkeys(keys[::2], b""))
    db.compact()
    db.update(dict.fromkeys(keys[1::2], b""))
    assert len(db) == len(keys)


def test_a_segment_that_was_cut_is_not_copied_with_its_garbage(patched, db):
    model = filled(db, random.Random(0), [200])
    keys, cut = sorted(model), LIMITS.max_tombstones + 1
    db.delete_range(None, keys[cut])
    for chosen in (keys[cut], keys[cut + 2]):
        db[chosen] = model[chosen] = bytes(200)
    db.compact()
    check(db, {each: model[each] for each in keys[cut:]})
    assert not patched
