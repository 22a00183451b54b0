"""The writing methods, which databases, tables and transactions share."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, NoReturn

from ..index.keys import Item
from ..native.cpython import new_reference, same
from ..native.intrinsics import address_of, defer, local_array, object_at, owned, raise_from
from ..native.kernels import inline, kernel, method
from ..storage.shared_state import Hold
from .binding import Handle, current_view
from .gets import as_tuple, look_up
from .hints import K, V
from .loading import load_pairs
from .puts import delete, put, put_pairs, stage_deletion
from .ranges import bounds_of, decode_pair, outermost
from .readable import NO_DEFAULT, Readable
from .transaction_state import abandon, begin, commit

if TYPE_CHECKING:
    from .live_session import LiveSession
    from .transaction_session import TransactionSession

Pairs = Mapping[K, V] | Iterable[tuple[K, V]]


def iterate_pairs(pairs: Any) -> Iterable[Any]:
    """Takes what `dict()` takes. A list stays one, so that compiled code can look ahead in it."""
    if type(pairs) is list:
        return pairs
    if type(pairs) is dict or isinstance(pairs, Mapping):
        return iter(pairs.items())
    return ((key, pairs[key]) for key in pairs.keys()) if hasattr(pairs, "keys") else iter(pairs)  # noqa: SIM118


@inline
def _begin_step(handle: Handle) -> Any:
    """A new reference to the handle through which one atomic call reads and writes."""
    return begin(handle._session, handle._binding, handle._name) if handle._binding.is_live else new_reference(handle)


@inline
def _own_transaction(handle: Handle, step: Handle) -> Any:
    """The one that was begun for this step; null if the step is part of the caller's."""
    return object_at(0) if same(handle, step) else step._session


@inline
def _abandon_step(own: Any) -> None:
    if address_of(own) != 0:
        abandon(own)


@inline
def _commit_step(own: Any) -> None:
    if address_of(own) != 0:
        commit(own)


@kernel
def _take_first(step: Handle) -> Any:
    """Lets go of the view before the commit, so that the batch can serve again."""
    view, first = current_view(step), local_array(Item, 1)
    owned(new_reference(view.owner))
    if outermost(step, view, 1, first) == 0:
        raise_from(step, "_raise_empty")
    pair = owned(decode_pair(step._binding.codec, view, first[0]))
    stage_deletion(step, first[0].key)
    return new_reference(pair)


class Writable(Readable[K, V], MutableMapping[K, V]):
    """Outside a transaction, each call is one commit."""

    __slots__ = ()
    if TYPE_CHECKING:
        _session: LiveSession | TransactionSession

    @method
    def put(self, key: K, value: V) -> None:
        """Stores the value, replacing any that the key had."""
        put(self, key, value)

    @method
    def delete(self, key: K) -> bool:
        """Removes the key, and returns whether it was there."""
        return delete(self, key)

    @method
    def __setitem__(self, key: K, value: V) -> None:
        put(self, key, value)

    @method
    def __delitem__(self, key: K) -> None:
        if not delete(self, key):
            raise_from(self, "_raise_missing", key)

    def update(self, pairs: Pairs[K, V] = (), /, **named: V) -> None:  # type: ignore[override]
        """Stores the pairs of a mapping or an iterable."""
        self._put_pairs(itertools.chain(iterate_pairs(pairs), named.items()) if named else iterate_pairs(pairs))

    @method
    def _put_pairs(self, pairs: Iterable[Any]) -> None:
        step = owned(_begin_step(self))
        defer(_abandon_step, _own_transaction(self, step))
        put_pairs(step, pairs)
        _commit_step(_own_transaction(self, step))

    def load(self, pairs: Pairs[K, V], *, replace: bool = False) -> None:
        """Bulk-loads pairs in any order and of any total size; the last of equal keys wins.

        With `replace`, they become the table's whole content. If anything fails, none of them is stored.
        """
        source = iterate_pairs(pairs)
        with self._session.step(self) as table:
            table._session.load(table, lambda target: load_pairs(target, source), replace=replace)

    def put_array(self, keys: Iterable[Any], values: Any) -> None:
        """Stores row i of the dtype values under key i."""
        from . import arrays

        checked = arrays.checked_rows(self, keys, values)
        with self._session.step(self) as table:
            arrays.put_checked_rows(table, *checked)

    def delete_many(self, keys: Iterable[K]) -> int:
        """Removes the keys, and returns how many were there."""
        listed = as_tuple(self, keys)
        with self._session.step(self) as table:
            return sum(map(table.delete, listed))

    def delete_range(self, start: K | None = None, stop: K | None = None, *, prefix: K | None = None) -> int:
        """Removes a range, and returns how many keys it held. A large range takes no longer than a small one."""
        if start is None and stop is None and prefix is None:
            raise ValueError("delete_range needs a start, a stop or a prefix; clear() empties the table")
        return self._delete_within(bounds_of(self, start, stop, prefix))

    def clear(self) -> None:
        """Removes every key."""
        self._delete_within(bounds_of(self, None, None, None))

    def _delete_within(self, bounds: tuple[bytes, bytes | None]) -> int:
        with self._session.step(self) as table:
            return int(table._session.delete_within(table, bounds))

    def pop(self, key: K, default: Any = NO_DEFAULT) -> V | Any:
        """Removes the key and returns its value. An absent key gives `default`, or a KeyError without one."""
        if (value := self._pop(key, default)) is NO_DEFAULT:
            raise KeyError(key)
        return value

    @method
    def _pop(self, key: K, default: Any) -> Any:
        step = owned(_begin_step(self))
        defer(_abandon_step, _own_transaction(self, step))
        value = owned(look_up(step, key, True))
        if address_of(value) == 0:
            return new_reference(default)
        delete(step, key)
        _commit_step(_own_transaction(self, step))
        return new_reference(value)

    @method
    def popitem(self) -> tuple[K, V]:
        """Removes and returns the pair with the smallest key."""
        step = owned(_begin_step(self))
        defer(_abandon_step, _own_transaction(self, step))
        pair = owned(_take_first(step))
        _commit_step(_own_transaction(self, step))
        return new_reference(pair)  # type: ignore[no-any-return]

    @method
    def setdefault(self, key: K, default: Any = None) -> V | Any:
        """The key's value, after storing `default` if it had none."""
        step = owned(_begin_step(self))
        defer(_abandon_step, _own_transaction(self, step))
        value = owned(look_up(step, key, True))
        if address_of(value) == 0:
            put(step, key, default)
            value = owned(look_up(step, key, True))
            _commit_step(_own_transaction(self, step))
        return new_reference(default if address_of(value) == 0 else value)

    # Called by compiled code

    def _raise_empty(self) -> NoReturn:
        raise KeyError("popitem(): the table is empty")

    def _lock_for(self, used: int) -> Hold:
        return self._session.lock_for(used)  # type: ignore[union-attr]

    def _make_room(self, size: int) -> None:
        self._session.make_room(self, size)  # type: ignore[union-attr]

    def _as_pair(self, pair: Any, index: int) -> tuple[Any, Any]:
        if not isinstance(pair, str | bytes | Mapping):
            with contextlib.suppress(TypeError):
                if len(pair := tuple(pair)) != 2:
                    raise ValueError(f"element {index} has {len(pair)} items; each must be a (key, value) pair")
                return pair  # type: ignore[no-any-return]
        raise TypeError(f"element {index} is of type {type(pair).__name__}; each must be a (key, value) pair")
