"""The delta index: every version of every key that was changed in one log or one transaction, for all tables.

Changes stay where they were written. Entries, numbered from 1, only point to them and are never altered, so a reader
that ignores the entries above a limit sees the delta as it was then. One thread at a time, holding the GIL, adds or
hashes entries; any number may read beside it. Hashing waits for the first read, so that writing alone never pays.
"""

from typing import Any

from ..native.intrinsics import clear, copy, local, local_array, prefetch, record_at, release_fence, shift_right
from ..native.kernels import inline, kernel
from ..native.layout import U8, U16, U32, Atomic, Bytes, Out, Record, Shared, record, size_of
from ..native.memory import reserve
from .keys import GOLDEN_RATIO, Item, compare, equal, hash_of

BYTES_PER_ENTRY = 64  # A delta has room for one entry for this many bytes of changes, up to MAX_ENTRIES.
MAX_ENTRIES = 1 << 19
ENTRY_MASK = (2 * MAX_ENTRIES) - 1  # The rest of a slot is a fingerprint.
TABLE_CHAINS = 256
HASHED_AT_ONCE = 16
MAX_KEY_SIZE = 0xFFFF  # What `Change.key_size` holds
LARGE_VALUE = 4096  # Values of this size or more stay out of segments.


@record
class Change(Record):
    """The key and then the value follow it."""

    table: U32
    value_size: U32
    key_size: U16
    flags: U16


@record
class Entry(Record):
    offset: U32
    older_version: U32  # Of the same key. Set when the entry is hashed.
    older_in_chain: U32  # Of a table whose id is the same modulo TABLE_CHAINS.


class Shelf:
    """Where the sorted tiers of one table's entries are kept."""

    __slots__ = ("tiers",)
    tiers: Any

    def __init__(self) -> None:
        self.tiers = None


@record
class Delta(Shared):
    data: Out[U8]
    entries: Out[Entry]
    slots: Out[U32]
    chains: Out[U32]  # The newest entry of each chain
    highest: Out[U32]  # The entry of each chain with the highest key, among the first `compared`
    seed: int
    count: Atomic  # The entries that readers may see
    added: int
    hashed: int
    compared: int
    end: int  # Of the used part of `data`
    large_bytes: int

    def __init__(self, data: Any, seed: int) -> None:
        capacity = entry_capacity(len(data))
        super().__init__(
            data=data,
            entries=reserve((capacity + 1) * size_of(Entry)),
            slots=reserve(size_of(U32) << (2 * capacity - 1).bit_length(), huge=True),
            chains=bytearray(TABLE_CHAINS * size_of(U32)),
            highest=bytearray(TABLE_CHAINS * size_of(U32)),
            seed=seed,
        )
        self.capacity = capacity
        self.shelves: dict[int, Shelf] = {}

    def shelf(self, table: int) -> Shelf:
        return self.shelves.get(table) or self.shelves.setdefault(table, Shelf())

    def may_hold(self, table: int) -> bool:
        chains: Any = self.chains
        return bool(memoryview(chains).cast("I")[table % TABLE_CHAINS])


def entry_capacity(size: int) -> int:
    return min(size // BYTES_PER_ENTRY, MAX_ENTRIES)


@inline
def change_size(item: Item) -> int:
    return size_of(Change) + len(item.key) + len(item.value)


@inline
def write_change(target: Out[U8], offset: int, table: int, item: Item) -> Change:
    change = record_at(target, offset, Change)
    change.table, change.flags = table, item.flags
    change.key_size, change.value_size = len(item.key), len(item.value)
    copy(target, offset + size_of(Change), item.key)
    copy(target, offset + size_of(Change) + len(item.key), item.value)
    return change


@inline
def add_entry(delta: Delta, offset: int, change: Change) -> None:
    """Readers see it once `count` is raised to `added`."""
    chain = change.table % TABLE_CHAINS
    delta.added += 1
    entry = delta.entries[delta.added]
    entry.offset, entry.older_in_chain = offset, delta.chains[chain]
    release_fence()
    delta.chains[chain] = delta.added
    if change.value_size >= LARGE_VALUE:
        delta.large_bytes += change.value_size


@inline
def read_entry(delta: Delta, number: int, item: Item) -> int:
    """Fills the item and returns its table."""
    offset = delta.entries[number].offset
    change = record_at(delta.data, offset, Change)
    key_start = offset + size_of(Change)
    value_start = key_start + change.key_size
    item.key = delta.data[key_start:value_start]
    item.value = delta.data[value_start : value_start + change.value_size]
    item.flags = change.flags
    return change.table


@inline
def newest_in_chain(delta: Delta, table: int) -> int:
    """Zero only if the table has no entries."""
    return delta.chains[table % TABLE_CHAINS]


@inline
def _mix(key_hash: int, table: int) -> int:
    return key_hash + table * GOLDEN_RATIO


@inline
def home_slot(delta: Delta, table: int, key_hash: int) -> int:
    return shift_right(_mix(key_hash, table), 32) & (len(delta.slots) - 1)


@inline
def _fingerprint(key_hash: int, table: int) -> int:
    return _mix(key_hash, table) & 0xFFFFFFFF & ~ENTRY_MASK


@inline
def _probe(delta: Delta, table: int, key: Bytes, key_hash: int, item: Item) -> tuple[int, int]:
    """The key's slot and newest entry, read into the item; or the empty slot where it belongs, and 0."""
    slot, fingerprint = home_slot(delta, table, key_hash), _fingerprint(key_hash, table)
    while True:
        content = delta.slots[slot]
        number = content & ENTRY_MASK
        if number == 0:
            return slot, 0
        if content - number == fingerprint and read_entry(delta, number, item) == table and equal(item.key, key):
            return slot, number
        slot = (slot + 1) & (len(delta.slots) - 1)


@inline
def find_in_delta(delta: Delta, limit: int, table: int, key: Bytes, key_hash: int, item: Item) -> bool:
    """Reads the key's newest entry up to `limit`, which must be hashed."""
    _, number = _probe(delta, table, key, key_hash, item)
    if number > limit:
        while number > limit:
            number = delta.entries[number].older_version
        if number != 0:
            read_entry(delta, number, item)
    return number != 0


@kernel
def hash_new_entries(delta: Delta) -> None:
    hashes, item, other = local_array(int, HASHED_AT_ONCE), local(Item), local(Item)
    while delta.hashed < delta.count:
        first = delta.hashed + 1
        count = min(delta.count - delta.hashed, HASHED_AT_ONCE)
        for index in range(count):
            table = read_entry(delta, first + index, item)
            hashes[index] = hash_of(item.key, delta.seed)
            prefetch(delta.slots, home_slot(delta, table, hashes[index]))
        for index in range(count):
            table = read_entry(delta, first + index, item)
            slot, older = _probe(delta, table, item.key, hashes[index], other)
            delta.entries[first + index].older_version = older
            release_fence()
            delta.slots[slot] = _fingerprint(hashes[index], table) | (first + index)
        delta.hashed += count


@kernel
def highest_key(delta: Delta, table: int) -> Bytes:
    """No entry of the table has a higher one. This needs the GIL, but neither the hash nor the order."""
    item, other = local(Item), local(Item)
    for number in range(delta.compared + 1, delta.count + 1):
        chain = read_entry(delta, number, item) % TABLE_CHAINS
        if compare(item.key, _key_of(delta, delta.highest[chain], other)) > 0:
            delta.highest[chain] = number
        delta.compared = number
    return _key_of(delta, delta.highest[table % TABLE_CHAINS], other)


@inline
def _key_of(delta: Delta, number: int, item: Item) -> Bytes:
    if number == 0:
        return delta.data[:0]
    read_entry(delta, number, item)
    return item.key


@kernel
def empty_delta(delta: Delta) -> None:
    """Only for a delta that nothing reads any more. Takes time in proportion to what it held."""
    item = local(Item)
    for number in range(1, delta.hashed + 1):
        table = read_entry(delta, number, item)
        slot = home_slot(delta, table, hash_of(item.key, delta.seed))
        while delta.slots[slot] != 0:
            delta.slots[slot] = 0
            slot = (slot + 1) & (len(delta.slots) - 1)
    clear(delta.chains)
    if delta.compared > 0:
        clear(delta.highest)
        delta.compared = 0
    delta.count, delta.added, delta.hashed, delta.end, delta.large_bytes = 0, 0, 0, 0, 0
