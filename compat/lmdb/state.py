"""What kernels see of environments and transactions, and how a transaction finds a database's table."""

from typing import Any, NoReturn

from ...engine.binding import Binding, Handle, new_handle
from ...engine.snapshot import SnapshotSession, bind_view
from ...engine.transaction_state import bind
from ...native.cpython import (
    Py_DecRef,
    PyDict_GetItem,
    PyDict_New,
    PyDict_SetItem,
    PyType_GenericAlloc,
    content_of,
    has_type,
    header_of,
    is_none,
    is_true,
    new_memory,
    new_reference,
    same,
)
from ...native.intrinsics import address_of, call_method, defer, fail, owned, record_at, record_of, symbol
from ...native.kernels import cold, entry_with_gil, inline, kernel
from ...native.layout import Record, record, size_of
from .databases import _Database, label_of, stored_flags
from .errors import BadTxnError, BadValsizeError, Error, IncompatibleError, InvalidParameterError, ReadonlyError
from .translation import Translator, translate_failure, translating


@record
class Counter(Record):
    value: int


class Space:
    """One database within a scope."""

    __slots__ = ("changes", "db", "groups", "highest", "last_written", "statistics", "table")
    db: _Database
    table: Handle
    changes: Any  # From the first cursor on, the memory of a Counter that tells when what it has read may be stale
    last_written: Any  # The stored key of the latest change that was counted; None if that was not to one key
    groups: Any  # None; or a stream of a dupsort database, and the set of groups that have changed since it was opened
    highest: Any  # None, or a stored key that no key of the table exceeds
    statistics: Any  # None until `stat` has counted the pages


class Scope(Space):
    """A snapshot, shared by all read transactions that see it; or an engine transaction, shared with nested ones.

    That is its `table`, and so it is the main database's space. It refers to no transaction, so dropping a write
    transaction aborts it at once.
    """

    __slots__ = ("commits", "cursors", "named")
    named: Any  # None, or a dict from _Database to Space
    cursors: Any  # None, or a list of weak references to a write transaction's first cursors
    commits: Any  # The store's count of changes when a snapshot was taken; None while writing


class EnvironmentState(Translator):
    __slots__ = (
        "__weakref__",
        "_cursor_class",
        "_database",
        "_handles",
        "_iterator_class",
        "_latest",
        "_main",
        "_opened",
        "_scope_class",
        "_space_class",
        "_spare",
        "_transaction_class",
        "_unpacked",
    )
    _database: Handle
    _main: _Database
    _handles: Any  # A dict from name to _Database
    _opened: Any  # Likewise by the bytes of the name, and perhaps out of date
    _latest: Any  # The Scope of the last read transaction, until the store's files change; or None
    _spare: Any  # The Scope of the last write transaction that ended, whose objects can serve the next; or None
    _unpacked: Any  # None unless the path is an archive
    _cursor_class: Any
    _iterator_class: Any
    _scope_class: Any
    _space_class: Any
    _transaction_class: Any


class TransactionState(Translator):
    __slots__ = ("__weakref__", "_buffers", "_child", "_db", "_scope", "_undo", "_writes", "env")
    env: EnvironmentState
    _scope: Any  # None once it has ended, and while it has a child or an open load
    _db: Any
    _writes: Any
    _buffers: Any
    _child: Any  # None; or a tuple of the scope and a weak reference to the open child; or the open Load
    _undo: Any  # In a nested transaction, the list of what would take its changes back; otherwise None

    def _raise_unusable(self) -> NoReturn:
        if self._child is not None:
            raise BadTxnError("the transaction cannot be used until its child has ended")
        raise Error("the transaction has ended")

    def _open_scope(self) -> Any:
        if (load := self._child) is not None and not isinstance(load, tuple):
            load.finish()
        if (scope := self._scope) is None:
            self._raise_unusable()
        return scope

    @translating
    def _open_table(self, db: Any) -> Any:
        if not isinstance(db, _Database):
            raise TypeError(f"db must come from Environment.open_db, and cannot be a {type(db).__name__}")
        if self.env._handles.get(db.name) is not db:
            raise InvalidParameterError(f"{label_of(db.name)} was dropped, or belongs to another environment")
        root = self._open_scope().table
        try:
            table = root.table(db.name, create=False) if self._writes else root.table(db.name)
        except KeyError:
            raise InvalidParameterError(f"{label_of(db.name)} does not exist in this transaction") from None
        if table._binding.table != db.table_id and stored_flags(root, table) != db.flag_names:
            raise IncompatibleError(f"{label_of(db.name)} was made again with other flags; open it again")
        live = root._session.catalog.live_bindings.get(db.name)
        if live is not None and live.table == table._binding.table:
            db.table_id, db.live = live.table, live
        return table

    def _raise_readonly(self) -> NoReturn:
        raise ReadonlyError("the transaction is read-only; begin it with write=True")

    def _raise_not_bytes(self, given: object) -> NoReturn:
        hint = "; use .encode()" if isinstance(given, str) else ""
        raise TypeError(f"keys and values must be bytes-like, not {type(given).__name__}{hint}")

    def _raise_empty_key(self) -> NoReturn:
        raise BadValsizeError("a key cannot be empty")

    def _raise_too_long(self, size: int, limit: int) -> NoReturn:
        raise BadValsizeError(f"the key, value or dupsort pair takes {size:,} bytes, and the limit is {limit:,}")

    def _raise_no_pair(self) -> NoReturn:
        raise IncompatibleError("the table has tuple keys, but not the (bytes, bytes) pairs of a dupsort database")


@inline
def is_yes(flag: object) -> bool:
    """For a slot that holds a bool."""
    return same(flag, symbol("_Py_TrueStruct"))


@inline
def to_bool(flag: bool) -> Any:
    """A borrowed reference."""
    return symbol("_Py_TrueStruct") if flag else symbol("_Py_FalseStruct")


@inline
def option(given: object, default: bool) -> bool:
    """py-lmdb takes None for an argument's default."""
    if is_yes(given) or same(given, to_bool(False)):
        return is_yes(given)
    return default if is_none(given) else is_true(given)


@inline
def changes_of(space: Space) -> Counter:
    return record_at(content_of(space.changes), 0, Counter)


@inline
def count_changes(space: Space) -> None:
    if is_none(space.changes):
        space.changes = owned(new_memory(size_of(Counter)))
        changes_of(space).value = 0


@entry_with_gil
def note_change(space: Space, stored: object) -> None:
    """Of one stored key, or with None of any."""
    if not is_none(space.changes):
        changes_of(space).value += 1
        space.last_written = stored
    if is_none(stored):
        space.groups = None


@inline
def _set_up_space(space: Space, db: _Database, table: Handle) -> Space:
    space.db, space.table, space.groups = db, table, None
    space.changes, space.last_written, space.highest, space.statistics = None, None, None, None
    return space


@inline
def new_scope(env: EnvironmentState, root: Handle, commits: object) -> Any:
    return set_up_scope(PyType_GenericAlloc(env._scope_class, 0), env._main, root, commits)


@inline
def set_up_scope(scope: Scope, db: _Database, root: Handle, commits: object) -> Scope:
    _set_up_space(scope, db, root)
    scope.named, scope.cursors, scope.commits = None, None, commits
    return scope


@cold
def _recover_scope(txn: TransactionState) -> None:
    while is_none(txn._scope):
        Py_DecRef(call_method(txn, "_open_scope"))


@inline
def scope_of(txn: TransactionState) -> Scope:
    if is_none(txn._scope):
        _recover_scope(txn)
    scope: Scope = txn._scope
    return scope


@inline
def space_of(txn: TransactionState, given: object) -> Space:
    """A new reference. None stands for the transaction's default database."""
    scope, db = scope_of(txn), txn._db if is_none(given) else given
    space: Space = new_reference(scope) if same(db, scope.db) else _named_space(txn, scope, db)
    return space


@inline
def _named_space(txn: TransactionState, scope: Scope, db: Any) -> Any:
    if not is_none(scope.named) and has_type(db, header_of(scope.db).type):
        found = PyDict_GetItem(scope.named, db)
        if address_of(found) != 0:
            return new_reference(found)
    return _add_space(txn, owned(new_reference(scope)), db)


@kernel
def _add_space(txn: TransactionState, scope: Scope, db: _Database) -> Any:
    table = owned(known_table(txn, scope, db))
    if is_none(table):
        table = owned(call_method(txn, "_open_table", db))
    space, fresh = owned(_set_up_space(PyType_GenericAlloc(txn.env._space_class, 0), db, table)), owned(PyDict_New())
    if is_none(scope.named):
        scope.named = fresh
    found = PyDict_GetItem(scope.named, db)  # Another thread may have added one meanwhile.
    if address_of(found) != 0:
        return new_reference(found)
    if PyDict_SetItem(scope.named, db, space) != 0:
        fail()
    return new_reference(space)


@inline
def is_known(env: EnvironmentState, db: _Database) -> bool:
    return same(PyDict_GetItem(env._handles, db.name), db) and not is_none(db.live)


@kernel
def known_table(txn: TransactionState, scope: Scope, db: _Database) -> Any:
    """A handle on the table that the database was last seen to be; None unless that is quickly found in the scope."""
    if not has_type(db, header_of(scope.db).type) or not is_known(txn.env, db) or is_none(scope.table._binding.view):
        return new_reference(None)
    defer(translate_failure, txn)
    session: Any = scope.table._session
    live = record_of(owned(new_reference(db.live)), Binding)
    binding = owned(bind(session, live) if is_yes(txn._writes) else _bind_if_current(session, live))
    if is_none(binding) or is_none(record_of(binding, Binding).view):
        return new_reference(None)
    return new_handle(header_of(scope.table).type, session, record_of(binding, Binding), db.name)


@inline
def _bind_if_current(session: SnapshotSession, live: Binding) -> Any:
    if is_none(live.view) or not same(session.taken, session.catalog.version):
        return new_reference(None)
    return bind_view(session, live, owned(new_reference(live.view)))
