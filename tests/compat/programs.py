"""Random programs, each call of which goes to the real py-lmdb and to the layer, and must give the same answer."""

import struct
from itertools import islice

import lmdb as real

from ogive.compat import lmdb

KINDS = {
    b"plain": {},
    b"reversed": {"reverse_key": True},
    b"integers": {"integerkey": True},
    b"dups": {"dupsort": True},
    b"reversed dups": {"dupsort": True, "reverse_key": True},
    b"integer dups": {"integerdup": True, "integerkey": True},
}
ALPHABET = b"\x00\x01a\xff"
MOVES = ("next", "prev", "next_nodup", "prev_nodup")
DUPLICATE_MOVES = ("next_dup", "prev_dup")
ITERATORS = ("iternext", "iterprev", "iternext_nodup", "iterprev_nodup")


def plain(result):
    if isinstance(result, list | tuple):
        return [plain(part) for part in result]
    return ("buffer", bytes(result)) if isinstance(result, memoryview) else (type(result).__name__, result)


class Twins:
    """An object of py-lmdb and its counterpart."""

    def __init__(self, trace, *both):
        self.trace, self.both = trace, both

    def _each(self, name, arguments, options):
        def side(index, value):
            return value.both[index] if isinstance(value, Twins) else value

        self.trace.append((id(self) % 9973, name, arguments, options))
        for index, target in enumerate(self.both):
            own_options = {option: side(index, value) for option, value in options.items()}
            try:
                yield getattr(target, name)(*(side(index, value) for value in arguments), **own_options)
            except (real, lmdb)[index].Error as error:
                yield type(error).__name__

    def make(self, name, *arguments, **options):
        return Twins(self.trace, *self._each(name, arguments, options))

    def ask(self, name, *arguments, shape=lambda result: result, **options):
        expected, answer = (shape(result) for result in self._each(name, arguments, options))
        self.trace[-1] = (*self.trace[-1][:2], expected, *self.trace[-1][2:])
        assert plain(answer) == plain(expected), f"{answer!r:.200} is not {expected!r:.200} after:\n" + "\n".join(
            f"{call!s:.120}" for call in self.trace[-20:]
        )
        return answer


class Program:
    def __init__(self, folder, random, kinds, key_bytes):
        self.random, self.key_bytes = random, key_bytes
        settings = {"max_dbs": len(KINDS), "sync": False, "map_size": 1 << 30}
        self.env = Twins([], real.open(str(folder / "real"), **settings), lmdb.open(folder / "ogive", **settings))
        self.dbs = {name: self.env.make("open_db", name, **KINDS[name]) for name in kinds}

    def chance(self, share):
        return self.random.random() < share

    def word(self, is_integer, longest):
        if is_integer:
            return struct.pack("Q", self.random.randrange(3**longest) * 0x0101_00FF)
        return bytes(self.random.choices(ALPHABET, k=self.random.randint(1, longest)))

    def key(self, name):
        return self.word("integerkey" in KINDS[name], self.key_bytes)

    def value(self, name):
        if has_duplicates(name):
            return self.word("integerdup" in KINDS[name], 2)
        return self.random.randbytes(self.random.choice((0, 1, 8, 8, 8, 40, 40, 300, 5000)))

    def put_options(self):
        return {"dupdata": self.chance(0.7), "overwrite": self.chance(0.8), "append": self.chance(0.15)}

    def run(self, transactions):
        readers = []
        for _ in range(transactions):
            self.transact(None, 0)
            if self.chance(0.4):
                readers = [*readers[-2:], self.env.make("begin", buffers=self.chance(0.3))]
            for reader in readers:
                self.work(reader, 15, None)
        self.compare_contents(self.env.make("begin"))
        self.env.ask("close")

    def transact(self, parent, depth):
        txn = self.env.make("begin", write=True, parent=parent, buffers=self.chance(0.2))
        self.work(txn, self.random.randrange(80), depth)
        txn.ask("commit" if self.chance(0.65) else "abort")

    def compare_contents(self, txn):
        for db in self.dbs.values():
            txn.make("cursor", db).ask("iternext", shape=list)
            txn.ask("stat", db, shape=lambda stat: stat["entries"])

    def work(self, txn, steps, depth):
        """A read transaction has no depth."""
        names = self.random.choices(list(self.dbs), k=2)
        cursors = [Walker(self, txn, name) for name in (*names, names[0])]
        for _ in range(steps):
            walker, roll = self.random.choice(cursors), self.random.random()
            if depth is None or roll < 0.5:
                walker.read()
            elif roll < 0.98:
                walker.write(cursors)
            elif depth < 3:
                self.transact(txn, depth + 1)
                self.compare_contents(txn)
                for cursor in cursors:
                    cursor.is_lost = True


class QueueProgram(Program):
    """Mostly short transactions, which work at the ends of a database."""

    def work(self, txn, steps, depth):
        name = self.random.choice(list(self.dbs))
        cursor = txn.make("cursor", self.dbs[name])
        for _ in range(steps if self.chance(0.05) else steps % 4):
            end, inwards = self.random.choice((("first", "next"), ("last", "prev")))
            if depth is not None and self.chance(0.4):
                for _ in range(self.random.choice((1, 1, 1, 2, 3, 3, 5, 90))):
                    txn.ask("put", self.key(name), self.value(name)[:8], append=self.chance(0.2), db=self.dbs[name])
            elif depth is not None and self.chance(0.5):
                for _ in range(self.random.choice((1, 1, 2, 3, 5, 8, 90))):
                    if cursor.ask(end):
                        cursor.ask("item")
                        cursor.ask("delete")
                        if not has_duplicates(name):
                            cursor.ask("item")
            is_positioned = cursor.ask(end)
            while cursor.ask("item") and is_positioned and self.chance(0.6):
                is_positioned = cursor.ask(self.random.choice((inwards, inwards, f"{inwards}_nodup")))


def has_duplicates(name):
    return bool({"dupsort", "integerdup"} & KINDS[name].keys())


class Walker:
    """Drives a pair of cursors. Where LMDB's place depends on its pages, it is lost, and must seek before it moves."""

    def __init__(self, program, txn, name):
        self.program, self.txn, self.name, self.db = program, txn, name, program.dbs[name]
        self.cursor, self.is_lost = txn.make("cursor", self.db), False

    def here(self):
        return [bytes(part) for part in self.cursor.ask("item")]

    def seek(self):
        program, cursor = self.program, self.cursor
        key, value = program.key(self.name), program.value(self.name)
        calls = [("first",), ("last",), ("set_key", key), ("set_range", key), ("get", key)]
        if has_duplicates(self.name):
            calls += [("set_key_dup", key, value), ("set_range_dup", key, value)]
        cursor.ask(*program.random.choice(calls))
        self.is_lost = not self.here()[0]

    def read(self):
        program, cursor, roll = self.program, self.cursor, self.program.random.random()
        if roll < 0.08:
            self.txn.ask("get", program.key(self.name), b"absent", self.db)
        elif roll < 0.12:
            keys = [program.key(self.name) for _ in range(5)]
            cursor.ask("getmulti", keys, dupdata=has_duplicates(self.name) and program.chance(0.5))
            self.is_lost = True
        elif self.is_lost or roll < 0.3:
            self.seek()
        elif roll < 0.4:
            count, options = program.random.randrange(60), {"keys": program.chance(0.7), "values": program.chance(0.7)}
            names = ITERATORS + (("iternext_dup", "iterprev_dup") if has_duplicates(self.name) else ())
            cursor.ask(program.random.choice(names), shape=lambda found: list(islice(found, count)), **options)
            self.is_lost = not self.here()[0]
        elif roll < 0.5 and has_duplicates(self.name) and self.here()[0]:
            cursor.ask("count")
            cursor.ask(program.random.choice(("first_dup", "last_dup")))
            self.here()
        else:
            move = program.random.choice(MOVES + (DUPLICATE_MOVES if has_duplicates(self.name) else ()))
            if not cursor.ask(move) and has_duplicates(self.name) and move not in DUPLICATE_MOVES:
                self.is_lost = True
            self.here()

    def write(self, all_walkers):
        program, roll = self.program, self.program.random.random()
        key, value = program.key(self.name), program.value(self.name)
        places = {walker: b"" if walker.is_lost else walker.here()[0] for walker in all_walkers}
        if places[self] and program.chance(0.3):
            key = places[self]
        written, removed, mover = {key}, None, self
        if roll < 0.35:
            mover = None
            self.txn.ask("put", key, value, db=self.db, **program.put_options())
        elif roll < 0.5:
            self.is_lost = not self.cursor.ask("put", key, value, **program.put_options())
        elif roll < 0.58:
            pairs = [(program.key(self.name), program.value(self.name)) for _ in range(program.random.randrange(30))]
            self.cursor.ask("putmulti", sorted(pairs) if program.chance(0.5) else pairs, **program.put_options())
            written, self.is_lost = set(dict(pairs)), True
        elif roll < 0.72 and places[self]:
            written, removed = {places[self]}, places[self]
            self.clear_end_marks(places, removed)
            self.delete_here()
        elif roll < 0.995:
            removed = key
            self.clear_end_marks(places, removed)
            mover = self.remove(key, value)
        else:
            self.txn.ask("drop", self.db, delete=False)
            places, mover = dict.fromkeys(places, b""), None
        for walker, place in places.items():
            if walker is not mover:
                walker.go_on(place, *((written, removed) if walker.name == self.name else ((), None)))

    def delete_here(self):
        """When a dupsort key goes, LMDB's cursor may land amid the next key's values."""
        whole_key = self.program.chance(0.3)
        ends_key = has_duplicates(self.name) and (whole_key or self.cursor.ask("count") == 1)
        self.cursor.ask("delete", whole_key)
        self.is_lost = ends_key or not self.here()[0]

    def remove(self, key, value):
        """Returns the walker whose cursor did it, if one did."""
        calls = [("delete", key, b""), ("delete", key, value), ("pop", key), ("replace", key, value)]
        call = self.program.random.choice(calls)
        if call[0] == "delete" or self.program.chance(0.5):
            self.txn.ask(*call, self.db)
            return None
        self.cursor.ask(*call)
        self.is_lost = True
        return self

    def clear_end_marks(self, places, key):
        """An LMDB cursor that was once on the last key misses the next one when its own is deleted."""
        for walker, place in places.items():
            if place == key and not has_duplicates(walker.name):
                walker.cursor.ask("set_key", key)

    def go_on(self, place, written, removed):
        """LMDB's cursor miscounts or repeats dupsort values after a write to its key, or a removal on its page."""
        if not place or ((place in written or removed) and has_duplicates(self.name)):
            self.is_lost = True
        elif place == removed:
            self.is_lost = not (self.cursor.ask("next") if self.program.chance(0.5) else self.here()[0])
