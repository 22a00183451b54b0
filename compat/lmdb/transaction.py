"""The public face of a transaction."""

# Kernels hand back Python objects that they cannot name the type of.
# mypy: disable-error-code="no-any-return"

from collections.abc import Callable
from functools import partial
from types import GenericAlias
from typing import Any, Self

from ...engine.transaction_state import abort, commit
from ...native.cpython import PyType_GenericAlloc, is_none, length_of, new_reference
from ...native.intrinsics import call_method, defer, owned, raise_from
from ...native.kernels import entry_with_gil, inline, kernel, method
from ...native.memory import borrow
from . import databases
from .conversion import key_from, value_from
from .cursor import Cursor
from .cursor_calls import new_cursor, put_options, release_cursors
from .databases import _Database
from .errors import NotFoundError
from .pairs import erase, erase_key, exchange, fetch, store, stored_key, take_out
from .state import EnvironmentState, Scope, Space, TransactionState, is_yes, note_change, scope_of, space_of, to_bool
from .statistics import statistics
from .translation import translate_failure, translating


class Transaction(TransactionState):
    """A snapshot, or with `write` the one writer's changes. A `with` block commits it, unless the block raises."""

    __slots__ = ()
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    _lend = staticmethod(borrow)

    def __new__(
        cls, env: Any, db: _Database | None = None, parent: Any = None, write: bool = False, buffers: bool = False
    ) -> Any:
        if not isinstance(env, EnvironmentState):
            raise TypeError(f"env must be an Environment, not a {type(env).__name__}")
        return env.begin(db, parent, write, buffers)  # type: ignore[attr-defined]

    @method
    def get(self, key: Any, default: Any = None, db: _Database | None = None) -> Any:
        """The key's first value, or `default`."""
        space = owned(space_of(self, db))
        return fetch(self, space, owned(key_from(self, space, key)), default)

    @method
    def put(
        self,
        key: Any,
        value: Any,
        dupdata: bool = True,
        overwrite: bool = True,
        append: bool = False,
        db: _Database | None = None,
    ) -> bool:
        """Stores the pair, and returns True unless one of the options forbade it.

        Without `overwrite` the key must be new, and without `dupdata` a dupsort pair. With `append` the key must
        come last in the database, or a dupsort value among its key's.
        """
        space, options = owned(space_of(self, db)), put_options(dupdata, overwrite, append)
        new_key, new_value = owned(key_from(self, space, key)), owned(value_from(self, space, value))
        return store(self, space, new_key, owned(stored_key(space, new_key, new_value)), new_value, options)

    @method
    def replace(self, key: Any, value: Any, db: _Database | None = None) -> Any:
        """Makes this the key's only value, and returns the first that it had, or None."""
        space = owned(space_of(self, db))
        new_key, new_value = owned(key_from(self, space, key)), owned(value_from(self, space, value))
        return exchange(self, space, new_key, owned(stored_key(space, new_key, new_value)), new_value)

    @method
    def pop(self, key: Any, db: _Database | None = None) -> Any:
        """Removes the key's first value and returns it, or None."""
        space = owned(space_of(self, db))
        return take_out(self, space, owned(key_from(self, space, key)))

    @method
    def delete(self, key: Any, value: Any = None, db: _Database | None = None) -> bool:
        """Removes the key, or in a dupsort database only this value if it is not empty. False if it was not there."""
        space = owned(space_of(self, db))
        old_key, old_value = owned(key_from(self, space, key)), owned(value_from(self, space, value))
        if length_of(old_value) == 0:
            return erase_key(self, space, old_key)
        return erase(self, space, owned(stored_key(space, old_key, old_value)))

    @method
    def cursor(self, db: _Database | None = None) -> Cursor:
        return new_cursor(self, db)

    def stat(self, db: _Database | None = None) -> dict[str, int]:
        """`entries` is the exact number of pairs. docs/lmdb.md explains the rest."""
        space = self._space(db)
        if self._writes or space.statistics is None or space.table._binding.view is None:
            return statistics(space)
        return space.statistics.copy()

    def id(self) -> int:
        """Grows with each commit. Read transactions with the same id see the same data."""
        scope = self._open_scope()
        commits = scope.table._binding.store.seen_commits if self._writes else scope.commits
        return max(commits - 1, 0) + self._writes  # The first change made the store.

    @translating
    def drop(self, db: _Database, delete: bool = True) -> None:
        """Empties the database. With `delete`, a named one is also removed, and its handle is no longer valid."""
        if db is None:
            raise TypeError("drop needs a database from Environment.open_db")
        space, scope = self._space(db), self._open_scope()
        table: Any = space.table
        if not self._writes:
            self._raise_readonly()
        self._on_abort(lambda: partial(_restore, db=db, pairs=table.scan()))
        if delete and db.name is not None:
            databases.drop_table(scope.table, db.name)
            del scope.named[db], self.env._handles[db.name]
        else:
            table.clear()
        note_change(space, None)

    # Ending. These are compiled, so that no interrupt can leave the block with the writer lock still held.

    @method
    def commit(self) -> None:
        """Makes the writes take effect, and ends the transaction even if that fails. An open child is aborted."""
        _finish(self, True)

    @method
    def abort(self) -> None:
        """Discards the writes. Does nothing if the transaction has ended."""
        if _is_open(self):
            _finish(self, False)

    @method
    def __enter__(self) -> Self:
        if not _is_open(self):
            raise_from(self, "_raise_unusable")
        return new_reference(self)

    @method
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if is_yes(self._writes) and _is_open(self):
            _finish(self, is_none(kind))
        self._scope = None

    def __reduce__(self) -> Any:
        raise TypeError("a transaction cannot be pickled")

    @method
    def _space(self, db: _Database | None) -> Space:
        return space_of(self, db)

    def _on_abort(self, prepare: Callable[[], Callable[[Any], object]]) -> None:
        """In a nested transaction, keeps the function that `prepare` returns, to be called with the engine's."""
        if self._undo is not None:
            self._undo.append(prepare())

    def _find_or_create(self, name: str, wanted: frozenset[str], create: bool) -> frozenset[str]:
        """The flags of the named database."""
        root = self._open_scope().table
        if name in root.tables():
            stored = databases.stored_flags(root, root.table(name))
            databases.check_order(name, wanted, stored)
            return stored
        if not create:
            raise NotFoundError(f"{databases.label_of(name)} does not exist")
        if not self._writes:
            self._raise_readonly()
        databases.create_table(root, name, wanted)
        self._on_abort(lambda: partial(databases.drop_table, name=name))
        return wanted

    # Called by compiled code

    def _abort_child(self) -> None:
        if not isinstance(self._child, tuple):
            self._open_scope()
        elif (child := self._child[1]()) is not None:
            child.abort()


def _restore(root: Any, db: _Database, pairs: Any) -> None:
    (root if db.name is None else databases.create_table(root, db.name, db.flag_names)).load(pairs, replace=True)


@entry_with_gil
def new_transaction(
    cls: object, env: EnvironmentState, scope: object, db: object, writes: bool, buffers: bool
) -> Transaction:
    txn = _as_transaction(PyType_GenericAlloc(cls, 0))
    txn.env, txn._scope, txn._db, txn._child, txn._undo = env, scope, db, None, None
    txn._writes, txn._buffers = to_bool(writes), to_bool(buffers)
    return txn


@inline
def _as_transaction(allocated: Transaction) -> Transaction:
    return allocated


@inline
def _is_open(txn: Transaction) -> bool:
    return not (is_none(txn._scope) and is_none(txn._child))


@kernel
def _finish(txn: Transaction, keeps: bool) -> None:
    defer(translate_failure, txn)
    if not is_none(txn._child):
        owned(call_method(txn, "_abort_child"))
    if not is_none(txn._undo):
        owned(call_method(txn, "_finish_nested", to_bool(keeps)))
        return
    scope = _as_scope(owned(new_reference(scope_of(txn))))
    txn._scope = None
    release_cursors(scope)
    session: Any = scope.table._session
    if not is_yes(txn._writes):
        if keeps and is_none(scope.table._binding.view):
            raise_from(scope.table, "_raise_closed")
        return
    scope.named, scope.groups = None, None  # Their streams would keep the batch from serving again.
    if keeps:
        commit(session)
    else:
        abort(session)
    txn.env._spare = scope


@inline
def _as_scope(held: Scope) -> Scope:
    return held
