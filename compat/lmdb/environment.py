"""The public face of an environment."""

# Kernels hand back Python objects that they cannot name the type of.
# mypy: disable-error-code="no-any-return"

import os
import weakref
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

from ...engine import database as engine
from ...engine.binding import Binding, current_view
from ...engine.snapshot import take_snapshot
from ...engine.transaction_state import begin, begin_again
from ...index.delta import MAX_KEY_SIZE
from ...native.cpython import (
    PyDict_GetItem,
    PyLong_FromLongLong,
    has_type,
    header_of,
    is_bytes,
    is_none,
    is_true,
    new_reference,
    same,
)
from ...native.intrinsics import address_of, call_method, defer, object_at, owned, raise_from, record_of
from ...native.kernels import inline, kernel, method
from ...native.loader import load
from . import databases
from .archives import unpack
from .copying import copy_store, copy_to_descriptor
from .cursor import Cursor
from .cursor_calls import _Iterator
from .databases import _Database
from .errors import DbsFullError, Error, InvalidParameterError, ReadonlyError
from .nesting import begin_nested
from .opening import prepare_directory
from .state import (
    EnvironmentState,
    Scope,
    Space,
    is_known,
    is_yes,
    known_table,
    new_scope,
    option,
    set_up_scope,
    to_bool,
)
from .statistics import pages_on_disk
from .transaction import Transaction, new_transaction
from .translation import translate_failure, translating

LMDB_VERSION = (0, 9, 38)  # Whose behaviour the layer follows
DEFAULT_MAP_SIZE = 10 << 20
DEFAULT_MAX_READERS = 126
DEFAULT_MODE = 0o755


def version(subpatch: bool = False, lib_version: int = -1) -> tuple[int, ...]:
    """The release of LMDB whose behaviour the layer follows. `subpatch` adds a 1: `copy` takes a transaction."""
    return (*LMDB_VERSION, 1) if subpatch else LMDB_VERSION


def enable_drop_gil() -> None:
    """Has no effect, as in py-lmdb: calls that wait let the GIL go anyway."""


def _amount(name: str, given: float | None, default: int) -> int:
    if given is not None and given < 0:
        raise OverflowError(f"{name} cannot be negative")
    return default if given is None else int(given)


def _forget_snapshot(reference: "weakref.ref[Environment]", version: object) -> None:
    """It would keep replaced files on disk."""
    if (env := reference()) is not None:
        env._latest = None


class Environment(EnvironmentState):
    """An open store. It takes py-lmdb's arguments; docs/lmdb.md says what becomes of each."""

    __slots__ = ("_flags", "_map_size", "_max_dbs", "_max_readers", "_path", "readonly")
    if TYPE_CHECKING:
        _database: engine.Database
    _flags: dict[str, bool]
    _map_size: int
    _max_dbs: int
    _max_readers: int
    _path: str
    readonly: bool
    _begin_nested = begin_nested

    def __new__(
        cls,
        path: Any,
        map_size: float = DEFAULT_MAP_SIZE,
        subdir: bool = True,
        readonly: bool = False,
        metasync: bool = True,
        sync: bool = True,
        map_async: bool = False,
        mode: int = DEFAULT_MODE,
        create: bool = True,
        readahead: bool = True,
        writemap: bool = False,
        meminit: bool = True,
        max_readers: int = DEFAULT_MAX_READERS,
        max_dbs: int = 0,
        max_spare_txns: int = 0,
        lock: bool = True,
        lib_version: int = -1,
    ) -> Self:
        env: Any = super().__new__(cls)
        on = {"subdir": subdir, "metasync": metasync, "sync": sync, "readahead": readahead, "meminit": meminit}
        off = {"readonly": readonly, "map_async": map_async, "writemap": writemap}
        env._flags = {name: given is None or bool(given) for name, given in {**on, "lock": lock}.items()}
        env._flags |= {name: bool(given) for name, given in off.items()}
        env._path, env.readonly = os.fsdecode(path), bool(readonly)
        env._map_size, env._max_dbs = _amount("map_size", map_size, DEFAULT_MAP_SIZE), _amount("max_dbs", max_dbs, 0)
        env._max_readers = _amount("max_readers", max_readers, DEFAULT_MAX_READERS)
        if env._max_readers == 0:
            raise InvalidParameterError("max_readers must be 1 or more")
        env._open(create is None or create, _amount("mode", mode, DEFAULT_MODE))
        return env

    @translating
    def _open(self, create: bool, mode: int) -> None:
        path, flags, readonly = self._path, self._flags, self.readonly
        load(__name__)
        self._unpacked = unpack(path)
        if self._unpacked is not None:
            path = self._unpacked.folder
            self.readonly = flags["readonly"] = readonly = True
        may_create = prepare_directory(path, subdir=flags["subdir"], readonly=readonly, create=create, mode=mode)
        is_durable = flags["sync"] and not (flags["writemap"] and flags["map_async"])
        database = engine.open(path, readonly=readonly, create=may_create, sync=is_durable)
        self._cursor_class, self._iterator_class, self._transaction_class = Cursor, _Iterator, Transaction
        self._scope_class, self._space_class = Scope, Space
        self._database, self._handles, self._opened, self._latest, self._spare = database, {}, {}, None, None
        self._main = _Database(None, databases.stored_flags(database, database))
        database._session.store.observers.append(partial(_forget_snapshot, weakref.ref(self)))

    @method
    def begin(
        self, db: _Database | None = None, parent: Transaction | None = None, write: bool = False, buffers: bool = False
    ) -> Transaction:
        """`db` is its default database. With `buffers`, reads give memoryviews, which stay valid as long as held."""
        writes, lends, default = option(write, False), option(buffers, False), self._main if is_none(db) else db
        if not has_type(default, header_of(self._main).type):
            raise_from(self, "_raise_no_database", db)
        if not is_none(parent):
            return call_method(self, "_begin_nested", parent, default, to_bool(writes), to_bool(lends))
        defer(translate_failure, self)
        scope = owned(_writing_scope(self) if writes else _reading_scope(self))
        return new_transaction(self._transaction_class, self, scope, default, writes, lends)

    @method
    def open_db(
        self,
        key: bytes | None = None,
        txn: Transaction | None = None,
        reverse_key: bool = False,
        dupsort: bool = False,
        create: bool = True,
        integerkey: bool = False,
        integerdup: bool = False,
        dupfixed: bool = False,
    ) -> _Database:
        """The main database, or a named one. The flags are stored when it is created."""
        reverses_keys, reverses_values = is_true(reverse_key) or is_true(integerkey), is_true(integerdup)
        db = owned(new_reference(PyDict_GetItem(self._opened, key) if is_bytes(key) else object_at(0)))
        if address_of(db) != 0 and _has_order(db, reverses_keys, reverses_values) and _still_exists(self, db, txn):
            return new_reference(db)
        return call_method(self, "_open_db", key, txn, create, reverse_key, dupsort, integerkey, integerdup, dupfixed)

    @translating
    def _open_db(self, key: bytes | None, txn: Transaction | None, create: bool | None, *flags: object) -> _Database:
        self._check(txn)
        wanted = databases.wanted_flags(**dict(zip(databases.FLAGS, flags, strict=True)))
        if key is None:
            if wanted:
                raise ValueError("the main database cannot have flags")
            return self._main
        name, create = databases.table_name(key), create is None or create
        if txn is not None:
            return self._open_named(txn, name, wanted, create)
        with self.begin(write=create and not self.readonly and name not in self._database.tables()) as own:
            return self._open_named(own, name, wanted, create)

    def _open_named(self, txn: Transaction, name: str, wanted: frozenset[str], create: bool) -> _Database:
        if name not in self._handles and len(self._handles) >= self._max_dbs:
            existing = {*txn._open_scope().table.tables(), *self._database.tables()}
            if len(existing.intersection(self._handles)) >= self._max_dbs:
                raise DbsFullError(f"max_dbs={self._max_dbs} allows no more named databases; open with a larger one")
        flags = txn._find_or_create(name, wanted, create)
        if (db := self._handles.get(name)) is None or db.flag_names != flags:
            db = self._handles[name] = _Database(name, flags)
        txn._space(db)  # Notes which table it is.
        self._opened[name.encode()] = db
        return db

    @translating
    def dbs(self, txn: Transaction | None = None) -> list[bytes]:
        """The names of the named databases."""
        self._check(txn)
        return [name.encode() for name in databases.database_names((txn or self.begin())._open_scope().table)]

    def stat(self) -> dict[str, int]:
        """Of the main database."""
        return self.begin().stat()

    def info(self) -> dict[str, int]:
        txn = self.begin()
        return {
            "map_addr": 0,
            "map_size": self._map_size,
            "last_pgno": pages_on_disk(self._database.path),
            "last_txnid": txn.id(),
            "max_readers": self._max_readers,
            "num_readers": 0,
        }

    @translating
    def copy(self, path: Any, compact: bool = False, txn: Transaction | None = None) -> None:
        """To an absent or empty directory: the newest state, or with `compact` what a read transaction sees."""
        copy_store(self._database, self._snapshot_to_copy(txn, compact), path, compact)

    @translating
    def copyfd(self, fd: int, compact: bool = False, txn: Transaction | None = None) -> None:
        """Like `copy`, but writes the files to a descriptor as a tar archive, which `open` can read."""
        copy_to_descriptor(self._database, self._snapshot_to_copy(txn, compact), fd, compact)

    def _snapshot_to_copy(self, txn: Transaction | None, compact: bool) -> Any:
        self._check(txn)
        if txn is not None and not compact:
            raise TypeError("txn needs compact=True")
        return txn and txn._open_scope().table

    @translating
    def sync(self, force: bool = False) -> None:
        """Makes every commit so far durable, with or without `force`."""
        self._database.sync()

    @translating
    def close(self) -> None:
        """Syncs, and ends all transactions."""
        self._latest = None
        self._database.close()
        if self._unpacked is not None:
            self._unpacked.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an environment cannot be pickled; open it again in the other process")

    # Settings. The map's size and the readers' number are reported back, and limit nothing.

    def path(self) -> str:
        self._check()
        return self._path

    def flags(self) -> dict[str, bool]:
        self._check()
        return dict(self._flags)

    def lib_version(self) -> tuple[int, int, int]:
        self._check()
        return LMDB_VERSION

    def max_key_size(self) -> int:
        self._check()
        return MAX_KEY_SIZE

    def set_mapsize(self, map_size: float) -> None:
        self._check()
        self._map_size = _amount("map_size", map_size, 0) or self._map_size

    def max_readers(self) -> int:
        self._check()
        return self._max_readers

    def readers(self) -> str:
        """Readers register nowhere, so this is always LMDB's text for none."""
        self._check()
        return "(no active readers)\n"

    def reader_check(self) -> int:
        """Always 0: a dead reader leaves nothing to clear."""
        self._check()
        return 0

    def _check(self, txn: object = None) -> None:
        if self._database.closed:
            raise Error(f"the environment {self._path} is closed")
        if txn is not None and not isinstance(txn, Transaction):
            raise TypeError(f"txn must be a Transaction, not a {type(txn).__name__}")
        if txn is not None and txn.env is not self:
            raise InvalidParameterError("the transaction belongs to another environment")

    def _raise_archive(self) -> NoReturn:
        raise ReadonlyError(f"{self._path} is a tar archive; to write, unpack it into a directory and open that")

    def _raise_no_database(self, db: object) -> NoReturn:
        raise TypeError(f"db must come from Environment.open_db, and cannot be a {type(db).__name__}")


@inline
def _has_order(db: _Database, reverses_keys: bool, reverses_values: bool) -> bool:
    return (not reverses_keys or is_yes(db.reverses_keys)) and (not reverses_values or is_yes(db.reverses_values))


@kernel
def _still_exists(env: EnvironmentState, db: _Database, txn: Any) -> bool:
    """False where that is not quickly seen. A table keeps its flags for as long as it exists."""
    if is_none(txn):
        defer(translate_failure, env)
        current_view(env._database)
        return is_known(env, db) and not is_none(record_of(db.live, Binding).view)
    return has_type(txn, env._transaction_class) and _exists_in(env, db, txn)


@inline
def _exists_in(env: EnvironmentState, db: _Database, txn: Transaction) -> bool:
    if not same(txn.env, env) or is_none(txn._scope):
        return False
    return not is_none(owned(known_table(txn, owned(new_reference(txn._scope)), db)))


@inline
def _reading_scope(env: EnvironmentState) -> Any:
    """Read transactions share one snapshot for as long as nothing is committed."""
    view = current_view(env._database)
    if not is_none(env._latest) and _shows(env._latest, view.owner, view.deltas[0].delta.count):
        return new_reference(env._latest)
    return _new_reading_scope(env)


@inline
def _shows(scope: Scope, view: object, limit: int) -> bool:
    return same(scope.table._binding.view, view) and scope.table._binding.limit == limit


@kernel
def _new_reading_scope(env: EnvironmentState) -> Any:
    snapshot = owned(take_snapshot(env._database, env._database._session))
    scope = new_scope(env, snapshot, owned(PyLong_FromLongLong(env._database._binding.store.seen_commits)))
    env._latest = scope
    return scope


@kernel
def _writing_scope(env: EnvironmentState) -> Any:
    if not is_none(env._unpacked):
        raise_from(env, "_raise_archive")
    spare = owned(new_reference(env._spare))
    env._spare = None
    if not is_none(spare) and _reuse(env, spare):
        return new_reference(spare)
    return new_scope(env, owned(begin(env._database._session, env._database._binding, None)), None)


@inline
def _reuse(env: EnvironmentState, spare: Scope) -> bool:
    if header_of(spare).reference_count > 1 or not begin_again(spare.table, env._database._binding):
        return False
    set_up_scope(spare, env._main, spare.table, None)
    return True
