"""`scan_array` on text keys, which makes them on one thread and reads the records on another."""

import ctypes
import pickle
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ogive
from ogive.native.arenas import Allocator

COUNT = 200_000
MAPPINGS = Path("/proc/self/smaps")


def key(number):
    return b"%0100d" % number


@pytest.fixture
def table(db):
    table = db.table("t", values="i8")
    table.put_array(list(map(key, range(COUNT))), np.arange(COUNT))
    db.compact()
    return table


def arena_allocator():
    allocator = Allocator()
    ctypes.pythonapi.PyObject_GetArenaAllocator(ctypes.byref(allocator))
    return bytes(allocator)


def test_keys_and_values_are_of_one_state_while_threads_read_and_write(table):
    before = arena_allocator()

    def read(number):
        del table[key(number)]
        keys, values = table.scan_array()
        return keys.tolist() == list(map(key, values.tolist())) and number not in values

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(read, range(6)))
    assert arena_allocator() == before


def test_damage_is_reported_and_leaves_the_allocator_as_it_was(table, path, tmp_path):
    damaged = shutil.copytree(path, tmp_path / "damaged")
    segment = max(damaged.glob("*.seg"), key=lambda file: file.stat().st_size)
    with segment.open("r+b") as file:
        file.seek(segment.stat().st_size * 9 // 10)
        file.write(b"damage")
    before = arena_allocator()
    with ogive.open(damaged, readonly=True) as other, pytest.raises(ogive.CorruptionError, match="checksum"):
        other.table("t").scan_array()
    assert arena_allocator() == before


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages")
def test_the_keys_get_huge_pages_and_give_them_back(table):
    def advised_bytes():
        mappings = re.findall(r"^Size: +(\d+) kB.*?^VmFlags:([^\n]*)", MAPPINGS.read_text(), re.M | re.S)
        return sum(int(size) << 10 for size, flags in mappings if "hg" in flags.split())

    held = [table.scan_array()[0] for _ in range(2)]  # These fill the gaps in the arenas that there are.
    before = advised_bytes()
    for _ in range(3):
        held += [table.scan_array()[0] for _ in range(3)]
        assert advised_bytes() - before > COUNT * len(key(0))
        del held[2:]
    assert advised_bytes() - before < COUNT * len(key(0))


@pytest.mark.parametrize("key_type", ["bytes", "str"])
def test_the_array_holds_and_frees_its_objects_as_any_other_does(db, key_type):
    names = ["", "a", *(f"é{number:05}" for number in range(3000)), "ü" * 30_000]
    names = names if key_type == "str" else [name.encode() for name in names]
    table, stranger = db.table("t", keys=key_type, values="i8"), object()
    table.put_array(names, np.arange(len(names)))
    table.scan_array()
    blocks, references = sys.getallocatedblocks(), sys.getrefcount(stranger)

    keys = table.scan_array()[0]
    assert keys.dtype == object and pickle.loads(pickle.dumps(keys)).tolist() == names
    kept, part = keys[7], keys[10:20]
    keys[2:5] = stranger
    del keys
    assert part.tolist() == names[10:20]
    del part
    overwriting = table.scan_array(names[100])
    assert kept == names[7]
    del overwriting
    assert sys.getrefcount(stranger) == references
    assert sys.getallocatedblocks() - blocks < len(names) // 10
