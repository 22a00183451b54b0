import bisect
import copy
import datetime
import math
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ogive.index import RMI, LearnedHash
from ogive.index.saving import save_fields
from ogive.tools.bench.array_indexes import BTreePages

from .shapes import LEAST, MOST, SHAPES, make, queries_around

pytestmark = pytest.mark.filterwarnings("error")
SIZES = [0, 1, 2, 9, 129, 2049, 70_000]
TYPES = ["?", "i1", "u1", ">i4", "u4", "i8", "u8", "f2", "f4", ">f8", "M8[s]", "m8[ns]"]


def first_positions(keys, queries):
    positions = {key: position for position, key in reversed(list(enumerate(keys)))}
    return [positions.get(query, -1) for query in queries]


def assert_like_numpy(index, keys, queries):
    for side in ("left", "right"):
        assert_array_equal(index.searchsorted(queries, side), np.searchsorted(keys, queries, side), strict=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", [RMI, BTreePages])
def test_searchsorted_gives_numpys_answer(kind, shape):
    for size in SIZES:
        keys = make(shape, size)
        assert_like_numpy(kind(keys), keys, queries_around(keys))


@pytest.mark.parametrize("shape", SHAPES)
def test_lookup_gives_the_first_position_in_any_order(shape):
    for size in SIZES:
        ordered = make(shape, size)
        queries = queries_around(ordered)[::3]
        for keys in (ordered, np.random.default_rng(0).permutation(ordered)):
            assert LearnedHash(keys).lookup(queries).tolist() == first_positions(keys.tolist(), queries.tolist())


def test_keys_that_overflow_their_buckets_are_still_found():
    keys = np.sort(np.concatenate([np.arange(50_000) << 20, np.arange(1, 100) + (777 << 20)]))
    table = LearnedHash(keys)
    assert table.is_learned
    assert_array_equal(table.lookup(keys), np.arange(len(keys)))
    assert (777 << 20) + 100 not in table


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_searches_and_survives_saving(dtype, tmp_path):
    shuffled = (np.random.default_rng(0).normal(size=6000) * 1000).astype(int).astype(dtype)
    keys, queries = np.sort(shuffled[:3000])[::2], shuffled.reshape(60, 100).T
    RMI(keys).save(tmp_path / "rmi")
    assert_like_numpy(RMI.load(tmp_path / "rmi"), keys, queries)
    LearnedHash(shuffled[:3000]).save(tmp_path / "hash")
    table = copy.deepcopy(LearnedHash.load(tmp_path / "hash"))
    assert len(table) == 3000
    assert table.lookup(shuffled).tolist() == first_positions(shuffled[:3000].tolist(), shuffled.tolist())


def test_floats_at_their_limits():
    keys = np.array([-math.inf, -1e308, -5e-324, 0.0, -0.0, 0.0, 5e-324, 1.0, math.inf])
    assert_like_numpy(RMI(keys), keys, np.append(keys, [math.nan, -math.nan, 0.5]))
    assert_like_numpy(RMI(keys), keys, [0, 1, 2])
    assert LearnedHash(keys).lookup([-0.0, math.nan, math.inf]).tolist() == [3, -1, 8]


@pytest.mark.parametrize("keys", [[LEAST, -1, 0, 2**53 + 1, MOST - 1, MOST], [0, 1, 2**53 + 1, 2**63, 2**64 - 1]])
def test_queries_of_another_type_are_compared_exactly(keys):
    index, table = RMI(keys), LearnedHash(keys)
    for queries in (
        [-math.inf, -(2.0**63), -1.5, -1.0, -0.5, 0.5, 1.0, 2.0**53, 2.0**63, 2.0**64, math.inf],
        [-(2**70), -1, 2**53, 2**53 + 1, 2**64 - 1, 2**64],
        [-1, 2**63 + 1, 2**53 + 1],
        [0, MOST, MOST + 1, 2**64 - 1],
        [LEAST, -1, 0, MOST],
    ):
        assert index.searchsorted(queries).tolist() == [bisect.bisect_left(keys, query) for query in queries]
        assert index.searchsorted(queries, "right").tolist() == [bisect.bisect_right(keys, query) for query in queries]
        assert table.lookup(queries).tolist() == first_positions(keys, queries)
    assert index.searchsorted(math.nan) == len(keys)
    assert table.lookup(math.nan) == -1


def test_times_in_other_units_and_spellings():
    days = np.arange("1969-12-01", "1970-02-01", dtype="M8[D]")
    hours = np.append(np.arange("1969-11-29", "1970-02-03", 7, dtype="M8[h]"), np.datetime64("NaT", "h"))
    assert_like_numpy(RMI(days), days, hours)
    assert_like_numpy(RMI(hours[:-1]), hours[:-1], days)
    assert RMI(days).searchsorted("1969-12-03") == RMI(days).searchsorted(datetime.date(1969, 12, 3)) == 2
    assert RMI(days.astype("M8[ns]")).searchsorted(["1066-10-14", "9999-12-31"]).tolist() == [0, len(days)]
    assert RMI(days.astype("M8[ns]")).searchsorted(["1677-09", "1970-01", "2262-05"]).tolist() == [0, 31, len(days)]
    weeks = np.unique(days.astype("M8[W]"))
    assert RMI(weeks).searchsorted("1969-12") == 1


def test_changing_the_array_afterwards_changes_no_answer():
    keys = np.arange(1000)
    index, table = RMI(keys), LearnedHash(keys)
    keys[:] = 0
    assert index.searchsorted(500) == table.lookup(500) == 500


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ([1.0, math.nan], ValueError, "key 1 is nan"),
        (np.array(["NaT"], "M8[s]"), ValueError, "key 0 is NaT"),
        ([[1, 2]], ValueError, "one dimension"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "masked"),
        (["a"], TypeError, "must be integers or floats"),
        ([1j], TypeError, "complex"),
    ],
)
def test_bad_keys_are_refused(keys, error, message):
    for kind in (RMI, LearnedHash):
        with pytest.raises(error, match=message):
            kind(keys)


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match=r"sorted, but key 2 \(2\) follows 3"):
        RMI([1, 3, 2])
    with pytest.raises(ValueError, match="side must be"):
        RMI([1]).searchsorted(1, "middle")
    for query in ("1", None, np.datetime64("2020"), 1j):
        with pytest.raises(TypeError, match="queries"):
            RMI([1]).searchsorted(query)


@pytest.mark.parametrize(
    "fields",
    [
        {"dtype": "<i8", "chunks": [np.array([2, 1]).tobytes()]},
        {"dtype": "<i8", "chunks": [b"short"]},
        {"dtype": "|O", "chunks": [bytes(8)]},
        {"dtype": "<M8[0s]", "chunks": [bytes(8)]},
        {"dtype": 8, "chunks": []},
        {"dtype": "<i8"},
    ],
)
def test_a_file_with_a_good_checksum_and_bad_content_is_refused(fields, tmp_path):
    save_fields(tmp_path / "index", "RMI", **fields)
    with pytest.raises(ValueError, match="damaged"):
        RMI.load(tmp_path / "index")


def test_an_empty_index_survives_saving_and_only_as_its_own_kind(tmp_path):
    RMI([]).save(tmp_path / "index")
    assert RMI.load(tmp_path / "index").searchsorted([1, 2]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="holds a saved 'RMI'"):
        LearnedHash.load(tmp_path / "index")


def test_importing_the_package_loads_no_numpy():
    check = "import sys, ogive, ogive.index; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
