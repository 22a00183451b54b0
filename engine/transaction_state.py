"""The compiled life of a transaction: the writer lock, a private batch, and a commit as one frame of the log.

Whoever ends a transaction first marks it as ended, in one step. So any thread may end it at any time without waiting,
and nothing takes the lock from a commit that has begun.
"""

# mypy: disable-error-code="empty-body"

from typing import Any

from ..native.cpython import (
    Py_IncRef,
    PyList_SetSlice,
    PyThread_get_thread_ident,
    PyType_GenericAlloc,
    header_of,
    is_none,
    list_items,
    new_reference,
    same,
    to_index,
)
from ..native.intrinsics import address_of, call_method, defer, fail, object_at, owned, raise_from, record_of
from ..native.kernels import entry_with_gil, external, inline, kernel, method
from ..native.layout import I32
from ..native.libc import getpid
from ..storage.shared_state import (
    Hold,
    Tail,
    append,
    fits_in_log,
    is_ready_for,
    make_durable,
    release,
    try_lock,
    unlock,
)
from ..storage.version import NO_LIMIT
from .batches import Batch, empty_for_reuse, forget_version, view_in
from .binding import Binding, Handle, hold_writes_back, new_handle, point
from .catalog import Catalog, borrow_binding
from .sessions import (
    ABORTED,
    COMMIT_FAILED,
    COMMITTED,
    FORKED,
    ChildSession,
    Session,
    adopt,
    detach,
    find_binding,
    new_child,
    require_open,
    set_ending,
)


@external
def PyObject_GC_IsFinalized(value: object) -> I32: ...


class TransactionState(ChildSession):
    """The part of a transaction's session that kernels use."""

    __slots__ = ("batch", "draft", "hold", "is_paused", "mutex")
    hold: Hold
    batch: Any  # A Batch, until the end
    draft: Any  # None unless it needs more than a frame of the log
    mutex: Any  # None until Python code changes the batch or the draft
    is_paused: Any  # True while it does so, and otherwise None

    @method
    def __del__(self) -> None:
        if is_none(self.ending) and self.hold.state.process != getpid():
            detach(self, FORKED)  # A child may free its copy before it has been told that the lock is not its own.
        abandon(self)


# Beginning


@entry_with_gil
def begin(parent: Session, live: Binding, name: object) -> Any:
    """Waits for the writer lock, and returns a Transaction whose mapping is this table."""
    catalog = parent.catalog
    binding = record_of(owned(borrow_binding(catalog, live)), Binding)
    hold = owned(_new_hold(PyType_GenericAlloc(catalog.classes.hold, 0), live))
    state = owned(new_child(catalog.classes.transaction_session, parent))
    transaction = owned(new_handle(catalog.classes.transaction, state, binding, name))
    _start(state, hold, live, binding, name)
    return new_reference(transaction)


@inline
def begin_again(transaction: Handle, live: Binding) -> bool:
    """Like `begin`, with the objects of an ended transaction on that table. False unless the caller alone has them."""
    state: Any = transaction._session
    if header_of(transaction).reference_count > 1 or not _can_restart(state):
        return False
    _restart(state, live, transaction._binding, transaction._name)
    return True


@inline
def _can_restart(state: TransactionState) -> bool:
    """The collector calls a `__del__` only once, and a transaction that is dropped relies on it."""
    return header_of(state).reference_count == 1 and PyObject_GC_IsFinalized(state) == 0


@inline
def _restart(state: TransactionState, live: Binding, binding: Binding, name: object) -> None:
    if PyList_SetSlice(state.bindings, 0, len(list_items(state.bindings)), object_at(0)) != 0:
        fail()
    set_ending(state, ABORTED)
    _start(state, state.hold, live, binding, name)


@inline
def _new_hold(hold: Hold, live: Binding) -> Hold:
    hold.state = live.store
    return hold


@inline
def _start(state: TransactionState, hold: Hold, live: Binding, binding: Binding, name: object) -> None:
    state.hold, state.batch, state.draft, state.mutex, state.is_paused = hold, None, None, None, None
    defer(_let_go_if_ended, state)
    if not (try_lock(live.store, address_of(hold), 0) and is_ready_for(live.store, 0)):
        release(hold)
        owned(call_method(state.parent, "begin_write", hold))
    state.batch = owned(_take_batch(state.catalog, state.parent))
    view = owned(view_in(state.batch, live.table))
    if is_none(live.view):
        raise_from(state.parent, "raise_closed", name)
    require_open(state.parent)
    state.ending = None
    _join(state, binding)
    _aim(state, binding, state.batch, view)


@inline
def _take_batch(catalog: Catalog, parent: Session) -> Any:
    require_open(parent)
    version, spare = owned(new_reference(catalog.version)), owned(new_reference(catalog.spare_batch))
    catalog.spare_batch = None
    if is_none(spare):
        return call_method(catalog, "new_batch", version)
    return new_reference(spare) if _lies_over(spare, version) else call_method(spare, "over", version)


@inline
def _lies_over(batch: Batch, version: object) -> bool:
    return same(batch.version, version)


@inline
def _join(state: TransactionState, binding: Binding) -> None:
    adopt(state, binding)
    binding.limit, binding.past, binding.holder = NO_LIMIT, None, address_of(state.hold)


@inline
def _aim(state: TransactionState, binding: Binding, batch: Batch, view: object) -> None:
    binding.batch = batch.delta
    if is_none(view) or not is_none(state.is_paused):
        hold_writes_back(binding)
    point(binding, view)


@kernel
def _try_to_aim(state: TransactionState, binding: Binding) -> bool:
    """False if another thread replaced the batch meanwhile."""
    require_open(state)
    batch = owned(new_reference(state.batch))
    view = owned(view_in(batch, binding.table))
    require_open(state)
    if not same(batch, state.batch):
        return False
    if is_none(binding.borrower):
        _join(state, binding)
    _aim(state, binding, batch, view)
    return True


@entry_with_gil
def bind(state: TransactionState, live: Binding) -> Any:
    found = owned(find_binding(state, live.table))
    if not is_none(found):
        return new_reference(found)
    binding = record_of(owned(borrow_binding(state.catalog, live)), Binding)
    while not _try_to_aim(state, binding):
        pass
    return new_reference(binding.owner)


# While Python code changes the batch or the draft


@entry_with_gil
def share_mutex(state: TransactionState, fresh: object) -> Any:
    """The transaction's mutex, which is `fresh` if it had none. In a forked child no one may wait for it."""
    require_open(state)
    if is_none(state.mutex):
        state.mutex = fresh
    return new_reference(state.mutex)


@entry_with_gil
def pause(state: TransactionState, yes: object) -> None:
    """Compiled writes then find no batch, and so wait for the mutex."""
    require_open(state)
    state.is_paused = yes
    for binding in list_items(state.bindings):
        hold_writes_back(record_of(binding, Binding))


@entry_with_gil
def resume(state: TransactionState) -> None:
    state.is_paused = None
    index = 0
    while index < len(list_items(state.bindings)):
        index += int(_try_to_aim(state, record_of(list_items(state.bindings)[index], Binding)))


# Ending


@kernel
def commit(state: TransactionState) -> None:
    if is_none(state.mutex):
        commit_now(state)
    else:
        owned(call_method(state, "commit_when_idle"))


@entry_with_gil
def commit_now(state: TransactionState) -> None:
    require_open(state)
    store = state.hold.state
    tail, end = _publish(state)
    owned(tail.owner)
    if end > 0 and store.is_durable:
        make_durable(store, tail, end)
    set_ending(state, COMMITTED)


@inline
def _publish(state: TransactionState) -> tuple[Tail, int]:
    """A new reference to the tail, and the end of the frame in it; 0 if there is none."""
    store, end = state.hold.state, 0
    store.holder_thread = PyThread_get_thread_ident()  # Closing waits for a holder on another thread.
    detach(state, COMMIT_FAILED)
    defer(_let_go, state)
    if is_none(state.draft):
        end = _append_batch(state, state.batch)
    else:
        owned(call_method(state, "commit_draft"))
    Py_IncRef(store.tail.owner)
    return store.tail, end


@inline
def _append_batch(state: TransactionState, batch: Batch) -> int:
    store, delta = state.hold.state, batch.delta
    if delta.count == 0:
        return 0
    if not (is_ready_for(store, delta.end) and fits_in_log(store.tail.log, delta.end, delta.count)):
        owned(call_method(state.catalog.retrainer, "make_room", delta.end, delta.count))
        require_open(state.parent)  # A store that is closing does not move on to a new log.
    return append(store, delta.data, delta.end)


@entry_with_gil
def end(state: TransactionState, ending: int) -> bool:
    """False if it had ended before. Calls no Python method, so an exception may be on its way."""
    has_ended = detach(state, ending)
    if has_ended:
        _let_go(state)
    return has_ended


@kernel
def abandon(state: TransactionState) -> None:
    end(state, ABORTED)


@kernel
def abort(state: TransactionState) -> None:
    """Also removes the files of its draft now, although a traceback may keep the draft alive."""
    if not is_none(state.ending):
        if to_index(state.ending) > COMMIT_FAILED:
            set_ending(state, ABORTED)
        return
    draft, batch = owned(new_reference(state.draft)), owned(_batch_of_draft(state))
    is_in_use = not is_none(state.is_paused)
    end(state, ABORTED)
    if not (is_none(draft) or is_in_use):
        owned(call_method(state, "discard", draft, batch))


@inline
def _batch_of_draft(state: TransactionState) -> Any:
    """A new reference. Any other batch is only reused if nothing else refers to it."""
    return new_reference(None) if is_none(state.draft) else new_reference(state.batch)


@kernel
def leave(state: TransactionState, has_failed: bool) -> None:
    """Ends a `with` block. If something else ended the transaction, that must not pass for a commit."""
    defer(abandon, state)
    if has_failed:
        abort(state)
    elif is_none(state.ending) or to_index(state.ending) > COMMIT_FAILED:
        commit(state)


@kernel
def _let_go_if_ended(state: TransactionState) -> None:
    if not is_none(state.ending):
        _let_go(state)


@kernel
def _let_go(state: TransactionState) -> None:
    if state.hold.state.holder == address_of(state.hold):
        unlock(state.hold.state)
    if is_none(state.is_paused):  # Otherwise the thread that is busy with them drops them.
        if is_none(state.draft) and not is_none(state.batch):
            _give_back(state.catalog, state.batch)
        state.batch, state.draft = None, None


@inline
def _give_back(catalog: Catalog, batch: Batch) -> None:
    if not is_none(catalog.version) and empty_for_reuse(batch):
        if not same(batch.version, catalog.version):
            forget_version(batch)
        catalog.spare_batch = batch
