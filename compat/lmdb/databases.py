"""How LMDB's databases and their flags correspond to a store's tables.

The main database is the default table, and a named one is the table of its name. A dupsort database has the keys
`(key, value)` and empty values, as `kvshell import-lmdb` writes it. LMDB compares the keys of a `reverse_key` or an
`integerkey` database, and the values of an `integerdup` one, from their last byte, so those are stored backwards.
"""

from collections.abc import Collection, Iterator
from typing import Any

from .errors import IncompatibleError, InvalidParameterError

FLAGS = ("reverse_key", "dupsort", "integerkey", "integerdup", "dupfixed")
KEY_ORDER_FLAGS = frozenset({"reverse_key", "integerkey"})
FLAGS_TABLE = "lmdb flags"  # Made for the first database that has a flag which its table's types cannot tell


class _Database:
    """Names the main or a named database of one environment, in any transaction."""

    __slots__ = (
        "flag_names",
        "has_duplicates",
        "live",
        "name",
        "pages",
        "reverses_keys",
        "reverses_values",
        "table_id",
    )
    flag_names: Any
    has_duplicates: Any
    live: Any  # The live binding of the table `table_id`, or None
    name: Any
    pages: Any  # What `stat` last added up, or None
    reverses_keys: Any
    reverses_values: Any
    table_id: Any  # Of the table that was last seen to have these flags

    def __init__(self, name: str | None, flags: frozenset[str]) -> None:
        self.name, self.flag_names, self.table_id, self.live, self.pages = name, flags, None, None, None
        self.has_duplicates, self.reverses_values = "dupsort" in flags, "integerdup" in flags
        self.reverses_keys = bool(flags & KEY_ORDER_FLAGS)

    def flags(self, txn: object = None) -> dict[str, bool]:
        """The flags that the database was created with."""
        return {flag: flag in self.flag_names for flag in FLAGS}


def label_of(name: str | None) -> str:
    return "the main database" if name is None else f"the database {name!r}"


def table_name(key: Any) -> str:
    if isinstance(key, str):
        raise TypeError("a database's name must be bytes, not str; use .encode()")
    try:
        name = str(key, "utf-8")
    except UnicodeDecodeError:
        raise InvalidParameterError(f"a database's name must be UTF-8, and {bytes(key)!r} is not") from None
    if not name or name == FLAGS_TABLE:
        raise InvalidParameterError(f"a database cannot be named {name!r}")
    return name


def wanted_flags(**given: object) -> frozenset[str]:
    flags = {flag for flag, is_set in given.items() if is_set}
    if "integerdup" in flags:
        flags.add("dupfixed")
    if "dupfixed" in flags:
        flags.add("dupsort")
    return frozenset(flags)


def stored_flags(root: Any, table: Any) -> frozenset[str]:
    """`root` is the snapshot or transaction that the table belongs to."""
    if table.key_type not in ("bytes", "tuple") or table.value_type != "bytes":
        types = f"keys={table.key_type!r} and values={table.value_type!r}"
        raise IncompatibleError(f"{label_of(table.name)} is a table with {types}; open it with ogive.open")
    return recorded_flags(root, table.name) | wanted_flags(dupsort=table.key_type == "tuple")


def recorded_flags(root: Any, name: str | None) -> frozenset[str]:
    """All but dupsort."""
    return frozenset(root.table(FLAGS_TABLE).get(name or "", "").split() if FLAGS_TABLE in root.tables() else ())


def turned(flags: Collection[str], pairs: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """LMDB's pairs as they are stored, or the other way round."""
    key_step, value_step = -1 if KEY_ORDER_FLAGS.intersection(flags) else 1, -1 if "integerdup" in flags else 1
    return pairs if key_step == value_step == 1 else ((key[::key_step], value[::value_step]) for key, value in pairs)


def check_order(name: str, wanted: frozenset[str], stored: frozenset[str]) -> None:
    """LMDB ignores the flags given for a database that exists, but a program that asks for an order relies on it."""
    for flags in (KEY_ORDER_FLAGS, {"integerdup"}):
        if (missing := wanted & flags) and not stored & flags:
            raise IncompatibleError(f"{label_of(name)} was not created with {min(missing)}=True, so its order differs")


def create_table(transaction: Any, name: str, flags: Collection[str]) -> Any:
    table = transaction.table(name, keys="tuple" if "dupsort" in flags else "bytes", values="bytes")
    record_flags(transaction, name, flags)
    return table


def drop_table(transaction: Any, name: str) -> None:
    transaction.drop_table(name)
    record_flags(transaction, name, ())


def record_flags(transaction: Any, name: str | None, flags: Collection[str]) -> None:
    if text := " ".join(sorted(set(flags) - {"dupsort"})):
        transaction.table(FLAGS_TABLE, keys="str", values="str")[name or ""] = text
    elif FLAGS_TABLE in transaction.tables():
        transaction.table(FLAGS_TABLE).delete(name or "")


def database_names(root: Any) -> list[str]:
    return [name for name in root.tables() if name != FLAGS_TABLE]
