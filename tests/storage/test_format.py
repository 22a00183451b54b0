"""docs/format.md is enough to read what Ogive writes."""

import itertools
import math
import random
import re
from pathlib import Path

import pytest

import ogive
from ogive.storage.checksum import checksum
from tests.damage.sample import Sample

from . import reader

PAGE_TEXT = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
NUMBERS = [-math.inf, -1e300, -(2**63) - 1, -(2**63), -1.5, -1, 0, 5e-324, 2.5, 2**63 - 1, 2**63, 10**30, math.inf]
ELEMENTS = [*NUMBERS, b"", b"\0", b"\0\xff", b"\xff", "", "a", "a\0", "\ud800"]
KEYS = {
    "bytes": [b"", b"\0", b"a", b"a\0", b"\xff" * 65535],
    "str": ["", "a", "é", "\ud800", "\ue000", "😀"],
    "int": [-(2**63), -1, 0, 1, 2**63 - 1],
    "uint": [0, 1, 2**63, 2**64 - 1],
    "float": [-math.inf, -1.5, -5e-324, 0.0, 5e-324, 1e300, math.inf],
    "tuple": [(), *(key for first in ELEMENTS for key in [(first,), *((first, second) for second in ELEMENTS)])],
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("sample") / "store")


def test_every_kind_of_file_and_layer_reads_back(sample):
    store = reader.Store(sample.path)
    assert store.synced_mark(store.logs[0][0]) > 0
    for name, model in sample.models.items():
        assert store.pairs(name) == list(model.items())


@pytest.mark.parametrize("key_type", KEYS)
def test_keys_of_every_type_read_back_in_order(path, key_type):
    pairs = [(key, b"%d" % number) for number, key in enumerate(KEYS[key_type])]
    with ogive.open(path, keys=key_type, sync=False) as db:
        db.update(pairs[::2])
        db.compact()
        db.update(pairs[1::2])
    assert reader.Store(path).pairs(None) == pairs


def test_the_indexes_lead_to_every_key(sample, path):
    draw = random.Random(0)
    with ogive.open(path, sync=False) as db:
        for name, keys in {
            "counted": [b"image-%07d" % number for number in range(3000)] + [b"a", b"num-samples"],
            "random": [draw.randbytes(8) for _ in range(3000)],
            "skewed": [int(draw.lognormvariate(20, 2)).to_bytes(8) for _ in range(3000)],
            "alike": [bytes([first]) + b"/" * 60 + draw.randbytes(9) for first in (1, 2) for _ in range(2500)],
            "of every size": [draw.randbytes(size) for size in range(1, 300)],
        }.items():
            db.table(name).load((key, b"") for key in keys)
    segments = reader.Store(path).segments() + reader.Store(sample.path).segments()
    for segment in segments:
        records, header = segment.records, segment.header
        assert sum(segment.hashed_record(record.key) == record for record in records) == header.hashed_keys
        windows = [segment.tree_window(record.key) for record in records]
        assert len(windows) - windows.count(None) == header.tree_keys
        for position, record in enumerate(records):
            assert position in segment.model_window(record.key)
            assert windows[position] is None or position in windows[position]
            assert not segment.filter or segment.passes_filter(record.key)
        running = list(itertools.accumulate((reader.weight(record.flags) for record in records), initial=0))
        assert segment.balances == (running[::64] if header.flags_mask else [])
    assert {segment.header.has_learned_hash for segment in segments} == {0, 1}
    assert {bool(segment.header.stride) for segment in segments} == {False, True}
    assert all(any(getattr(segment, part) for segment in segments) for part in ("filter", "balances", "heads"))


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 255, 256, 1021, 4095, 4096, 4097, 3 * 4096 + 13, 5000])
def test_the_checksum_is_the_documented_one(size):
    data = random.Random(size).randbytes(size)
    assert checksum(data, 2**63 - 1, 4096) == reader.checksum(data, 2**63 - 1, 4096)


@pytest.mark.parametrize("size", [100, 300, 1000, 4096])
def test_no_two_flipped_bits_have_the_same_effect_on_the_checksum(size):
    """Otherwise they would hide each other, and salvage could mend the wrong one."""
    data, sums = bytearray(random.Random(size).randbytes(size)), set()
    for offset in range(size):
        for bit in range(8):
            data[offset] ^= 1 << bit
            sums.add(checksum(data, 1, 0))
            data[offset] ^= 1 << bit
    assert len(sums - {checksum(data, 1, 0)}) == 8 * size


def test_the_examples_are_right():
    assert reader.feed(reader.ONES, b"123456789") ^ reader.ONES == 0xE3069283  # The check value of CRC-32C
    assert f'`checksum("abc", 1, 2)` is `0x{checksum(b"abc", 1, 2):08X}`' in PAGE_TEXT
    encoded = re.search(r'`\(-1, "a"\)` is `([0-9a-f ]+)`', PAGE_TEXT)[1]
    assert reader.decode_key("tuple", bytes.fromhex(encoded)) == (-1, "a")
