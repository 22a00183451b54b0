"""Reads a store as docs/format.md says, with nothing from Ogive. Any surprise is an AssertionError."""

import math
import struct
from pathlib import Path
from types import SimpleNamespace

import msgpack

PAGE = 4096
ONES, U64 = 2**32 - 1, 2**64 - 1
G = 0x9E3779B97F4A7C15
DELETED, LARGE, REPLACES = 1, 2, 4
HEADER_FIELDS = """count leaves_per_piece home_buckets location_bits has_learned_hash hashed_keys tree_keys models_end
key_base value_base flags_base key_mask value_mask flags_mask value_shift flags_shift header_size stride"""
SECTIONS = """prefix digits place_values knots slopes leaves learned_filter tree_heads tree_skips balances filter slots
offsets records"""


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def feed(crc, data):
    for byte in data:
        crc = CRC_TABLE[crc & 0xFF ^ byte] ^ crc >> 8
    return crc


def checksum(data, file_id, offset):
    crc, done = feed(ONES, struct.pack("<QQ", file_id, offset)), 0
    while len(data) - done >= 256:
        quarter = min((len(data) - done) // 64 * 64, PAGE) // 4
        for _ in range(4):
            crc = feed(crc, struct.pack("<I", feed(ONES, data[done : done + quarter]) * 0x9E3779B1 & ONES))
            done += quarter
    return feed(crc, data[done:]) ^ ONES


def unpack_all(code, data):
    return [fields if len(fields) > 1 else fields[0] for fields in struct.iter_unpack("<" + code, data)]


def weight(flags):
    return (not flags & DELETED) - bool(flags & REPLACES)


class Store:
    def __init__(self, path):
        self.path = Path(path)
        content = (self.path / "manifest").read_bytes()
        magic, version, stored = struct.unpack_from("<QII", content)
        assert (content[:8], version, stored) == (b"OgiveMan", 1, checksum(content[16:], magic, version))
        self.seed, self.logs, self.tables, self.value_files, _ = msgpack.unpackb(content[16:], strict_map_key=False)

    def file(self, file_id, suffix):
        return (self.path / f"{file_id:016x}.{suffix}").read_bytes()

    def synced_mark(self, file_id):
        check, synced = struct.unpack_from("<II", (self.path / "signals").read_bytes(), 6 * 8)
        return synced if check == feed(1, struct.pack("<QQ", file_id, synced)) else 0

    def changes(self, file_id, end):
        """The table id, key, value and flags of each change in a log."""
        data, offset = self.file(file_id, "log"), 0
        while offset + 16 <= len(data):
            size, synced, of_changes, of_header = struct.unpack_from("<4I", data, offset)
            changes = data[offset + 16 : offset + 16 + size]
            sums = checksum(changes, file_id, offset), checksum(data[offset : offset + 12], file_id, offset)
            if size == 0 or sums != (of_changes, of_header):
                break
            assert synced <= offset
            while changes:
                table_id, value_size, key_size, flags = struct.unpack_from("<IIHH", changes)
                rest = changes[12:]
                yield table_id, rest[:key_size], rest[key_size : key_size + value_size], flags
                changes = rest[key_size + value_size :]
            offset += 16 + size + -size % 8
        assert offset >= (self.synced_mark(file_id) if end is None else end)

    def large_value(self, reference):
        file_id, offset, size, stored = struct.unpack("<QQII", reference)
        value = self.file(file_id, self.value_files[file_id][0])[offset : offset + size]
        assert checksum(value, file_id, offset) == stored
        return value

    def segments(self):
        file_ids = {piece[0] for table in self.tables.values() for run in table[3] for piece in run}
        return [Segment(self, file_id) for file_id in sorted(file_ids)]

    def pairs(self, name):
        """A table's decoded keys and stored values, in the order of the encoded keys."""
        ((table_id, (_, key_type, _, runs, _, _)),) = (entry for entry in self.tables.items() if entry[1][0] == name)
        live = {}

        def apply(key, value, flags):
            if flags & DELETED:
                live.pop(key, None)
            else:
                live[key] = self.large_value(value) if flags & LARGE else value

        for run in reversed(runs):
            for file_id, _, _, _, start, stop, first_key, last_key, total in run:
                records = Segment(self, file_id).records[start:stop]
                for record in records if total == len(records) else ():
                    record.flags &= ~REPLACES
                assert (records[0].key, records[-1].key) == (first_key, last_key)
                assert sum(weight(record.flags) for record in records) == total
                for record in records:
                    assert bool(record.flags & REPLACES) == (record.key in live)
                    apply(record.key, record.value, record.flags)
        for file_id, _, end in reversed(self.logs):
            for changed_table, *change in self.changes(file_id, end):
                if changed_table == table_id:
                    apply(*change)
        return [(decode_key(key_type, key), live[key]) for key in sorted(live)]


def decode_key(key_type, data):
    if key_type == "tuple":
        return tuple(_elements(data))
    if key_type in ("bytes", "str"):
        return data if key_type == "bytes" else data.decode("utf-8", "surrogatepass")
    number = int.from_bytes(data, "big")
    if key_type == "float":
        return struct.unpack(">d", (number ^ (2**63 if number >= 2**63 else U64)).to_bytes(8, "big"))[0]
    return number - 2**63 if key_type == "int" else number


def _elements(data):
    while data:
        tag, data = data[0], data[1:]
        if tag == 0x11 and data[8:9] == b"\xff":
            element, size = decode_key("float", data[9:17]), 17
        elif tag == 0x11:
            element, size = decode_key("int", data[:8]), 8
        elif tag in (0x10, 0x12):
            magnitude = bytes(byte ^ 0xFF for byte in data) if tag == 0x10 else data
            length = int.from_bytes(magnitude[:2], "big")
            size = 2 if length == 0xFFFF else 2 + length
            element = (math.inf if size == 2 else int.from_bytes(magnitude[2:size], "big")) * (tag - 0x11)
        else:
            size = next(i + 1 for i in range(len(data)) if data[i] == 0 and data[i + 1 : i + 2] != b"\xff")
            element = decode_key({0x20: "bytes", 0x30: "str"}[tag], data[: size - 1].replace(b"\0\xff", b"\0"))
        yield element
        data = data[size:]


def high(left, right):
    return left * right >> 64


def fold(left, right):
    return left * right & U64 ^ high(left, right)


def key_hash(key, seed):
    state = seed + len(key) * G & U64
    size = len(key)
    if size < 8:
        steps = [[key.ljust(16, b"\0")]]
    elif size <= 16:
        steps = [[key[:8] + key[-8:]]]
    elif size <= 32:
        steps = [[key[:16]], [key[-16:]]]
    else:
        steps = [[key[min(block + 16 * j, size - 16) :][:16] for j in range(8)] for block in range(0, size, 128)]
    for step in steps:
        pairs = enumerate(struct.unpack("<QQ", pair) for pair in step)
        state = sum(fold(a ^ (seed + 16 * j * G & U64), b ^ state) for j, (a, b) in pairs) & U64
    return fold(state, G)


class LearnedFilter:
    def __init__(self, data, seed):
        self.data, self.seed = data, seed
        self.front_bits, self.top_level, weight_count, self.slope, self.bias = struct.unpack_from("<4Ii", data)
        weights_start = 24 + 8 * (self.top_level + 1)
        self.ribbons = unpack_all("II", data[24:weights_start])
        self.weights = [byte - 128 for byte in data[weights_start : weights_start + weight_count]]

    def score(self, key):
        read = key if len(key) <= 64 else key[:32] + key[-32:]
        padded = b"\0\0" + read + b"\0"
        features = [int.from_bytes(padded[start : start + 3], "big") for start in range(len(read) + 1)]
        slots = [high(feature * G & U64, len(self.weights)) for feature in (*features, 2**24 + len(key))]
        return sum(self.weights[slot] for slot in (*slots, *(byte % 128 for byte in read))) if self.weights else 0

    def passes_ribbon(self, index, bits, hashed):
        first_shard, shards = self.ribbons[index]
        if bits == 0 or shards == 0:
            return bits == 0
        offset, blocks = struct.unpack_from("<II", self.data, 8 * (first_shard + high(hashed, shards)))
        mixed = fold(hashed ^ (offset + blocks * 2**32) * G & U64, 0xD6E8FEB86659FD93)
        start, row = high(mixed, 64 * blocks - 63), fold(mixed, 0xA0761D6478BD642F) | 1
        words = struct.unpack_from(f"<{blocks * bits}Q", self.data, 8 * offset)
        columns = [int.from_bytes(struct.pack(f"<{blocks}Q", *words[bit::bits]), "little") for bit in range(bits)]
        return all((columns[bit] >> start & row).bit_count() % 2 == fold(mixed, G) >> bit & 1 for bit in range(bits))

    def passes(self, key):
        hashed = key_hash(key, self.seed)
        level = min(max(self.bias - self.slope * self.score(key), 0), 256 * self.top_level) + hashed % 256 >> 8
        return self.passes_ribbon(0, self.front_bits, hashed) and self.passes_ribbon(level, level, hashed)


class Segment:
    def __init__(self, store, file_id):
        data, self.seed = store.file(file_id, "seg"), store.seed
        pages = len(data) // (PAGE + 4)
        sums = [checksum(data[start : start + PAGE], file_id, start) for start in range(0, pages * PAGE, PAGE)]
        assert (data[:8], unpack_all("I", data[pages * PAGE :])) == (b"OgiveSeg", sums)
        assert data[:192] == data[pages * PAGE - 192 : pages * PAGE]
        self.header = SimpleNamespace(**dict(zip(HEADER_FIELDS.split(), unpack_all("I", data[8:80]), strict=True)))
        places = zip(SECTIONS.split(), unpack_all("II", data[80:192]), strict=True)
        self.sections = {name: data[offset : offset + size] for name, (offset, size) in places}
        self.digits, self.place_values = self.section("digits", "H"), self.section("place_values", "q")
        self.knots, self.slopes = self.section("knots", "q"), self.section("slopes", "II")
        self.leaves, self.balances = self.section("leaves", "IIHH"), self.section("balances", "i")
        self.skips, self.heads = self.section("tree_skips", "H"), self.section("tree_heads", "16q")
        self.filter, self.buckets = self.section("filter", "Q"), self.section("slots", "8I")
        count, stride = self.header.count, self.header.stride
        offsets = range(0, count * stride, stride) if stride else self.section("offsets", "I")
        self.records = [self.record_at(offset) for offset in offsets]

    def section(self, name, code):
        return unpack_all(code, self.sections[name])

    def record_at(self, offset):
        header, data = self.header, self.sections["records"]
        key_start = offset + header.header_size
        bits = int.from_bytes(data[offset:key_start], "little")
        value_start = key_start + header.key_base + (bits & header.key_mask)
        end = value_start + header.value_base + (bits >> header.value_shift & header.value_mask)
        flags = header.flags_base + (bits >> header.flags_shift & header.flags_mask)
        return SimpleNamespace(key=data[key_start:value_start], value=data[value_start:end], flags=flags)

    def passes_filter(self, key):
        hashed = key_hash(key, self.seed)
        word, mixed = self.filter[high(hashed, len(self.filter))], hashed * G & U64
        return all(word >> (mixed >> 58 - 6 * group & 63) & 1 for group in range(5))

    def number(self, key):
        prefix, number = self.sections["prefix"], 0
        if not key.startswith(prefix):
            return -1 if key < prefix else 2**62
        if not self.place_values:
            return int.from_bytes(key[len(prefix) :][:8].ljust(8, b"\0"), "big") >> 2
        for position, (byte, place_value) in enumerate(zip(key[len(prefix) :], self.place_values, strict=False)):
            width = len(self.digits) // len(self.place_values)
            digit = self.digits[width * position + min(byte, width - 1)]
            number += (digit & 0x7FFF) * place_value
            if digit >= 0x8000:
                break
        return number

    def estimate(self, key):
        """The leaf, and the estimate."""
        number, knots = self.number(key), self.knots
        piece = sum(knot < number for knot in knots[1:-1])
        distance = min(max(number, knots[piece]), knots[piece + 1]) - knots[piece]
        shift, scale = self.slopes[piece]
        leaf, fraction = divmod((piece * 2**30 + high(distance << shift, scale)) * self.header.leaves_per_piece, 2**30)
        start, stop = self.leaves[leaf][0], self.leaves[leaf + 1][0]
        return leaf, start * 2**30 + fraction * (stop - start)

    def model_window(self, key):
        leaf, estimate = self.estimate(key)
        _, _, below, above = self.leaves[leaf]
        return range((estimate >> 30) - below, (estimate >> 30) + above + 1)

    def tree_window(self, key):
        """None if the key's leaf has no B-Tree pages."""
        leaf, _ = self.estimate(key)
        start, tree, _, _ = self.leaves[leaf]
        if tree == 0:
            return None
        size, step, level, found = self.leaves[leaf + 1][0] - start, 8, tree - 1, 0
        while 16 * step < size:
            step *= 16
        while step >= 8:
            page = level + found // (16 * step)
            rest = key[self.skips[page] :]
            own = int.from_bytes(rest[:7].ljust(7, b"\0") + bytes([min(len(rest), 8)]), "big") - 2**63
            found += step * max(
                child
                for child, head in enumerate(self.heads[page])
                if head < own or (head == own and self.records[start + found + step * child].key <= key)
            )
            level, step = level + math.ceil(size / (16 * step)), step // 16
        return range(start + found, start + found + 8)

    def hashed_record(self, key):
        """None if the key has no slot."""
        header, hashed = self.header, key_hash(key, self.seed)
        mask = 2**header.location_bits - 1
        home = high(hashed, header.home_buckets)
        if header.has_learned_hash:
            home = high(self.estimate(key)[1], (header.home_buckets * 2**32 - 1) // header.count * 4)
        for bucket in self.buckets[home : home + 8]:
            for slot in bucket:
                if slot & ~mask == max(hashed & ONES & ~mask, mask + 1):
                    record = self.record_at((slot & mask) * (header.stride or 1))
                    if record.key == key:
                        return record
            if bucket[-1] == 0:
                break
        return None
