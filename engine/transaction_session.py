"""What a transaction does when a frame of the log is not enough.

One that outgrows its batch, loads, cuts out a range or changes the set of tables keeps a draft of the manifest, and
commits by swapping that in.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..index.delta import Delta
from ..retrain.draft import Draft
from ..storage.errors import TransactionError
from ..storage.limits import LIMITS
from ..storage.manifest import TableInfo
from ..storage.version import Version
from .batches import Batch
from .binding import Binding, Handle
from .loading import Loader
from .puts import batch_has_room, delete_stream, stage_batch
from .ranges import aim, count_within, cursor_of
from .sessions import SPILL_FAILED
from .spilling import SpillingBatch, TransactionDraft
from .transaction_state import TransactionState, bind, commit_now, end, pause, resume, share_mutex

T = TypeVar("T")


class TransactionSession(TransactionState):
    __slots__ = ()

    def version(self) -> Version:
        batch = self.batch
        version: Version = batch and batch.version
        self.check_open()
        return version

    def bind(self, live: Binding) -> Binding:
        binding: Binding = bind(self, live)
        return binding

    def step(self, handle: Any) -> Any:
        return contextlib.nullcontext(handle)

    def end(self, ending: int) -> None:
        batch = self.batch
        if end(self, ending) and self.batch is None and isinstance(batch, SpillingBatch):
            batch.stop()

    def _exclusive(self) -> threading.RLock:
        """For threads that share the transaction; compiled writes need only the GIL."""
        mutex: threading.RLock = share_mutex(self, threading.RLock())
        return mutex

    def _check_idle(self) -> None:
        self.check_open()
        if self.is_paused:
            raise TransactionError("the pairs of a load cannot write to, or end, the transaction that loads them")

    def restructure(self, work: Callable[[], T]) -> T:
        """Writes wait meanwhile. An error leaves the transaction as it was, or ended; an interrupt ends it."""
        with self._exclusive():
            self._check_idle()
            is_whole = False
            try:
                pause(self, True)
                try:
                    self._finish_spill()
                    result = work()
                except Exception:
                    is_whole = self._resume()
                    if self.ending != SPILL_FAILED:
                        self.check_open()  # Once another thread has ended it, its files may be swept away.
                    raise
                is_whole = self._resume()
            finally:
                if not is_whole:
                    self._give_up()
            self.check_open()
            return result

    def _resume(self) -> bool:
        if self.ending is not None:
            return False
        if self.draft is not None and not isinstance(self.batch, SpillingBatch):
            self.batch = self.batch.over(self.draft.version)
        resume(self)
        return True

    def _give_up(self) -> None:
        draft, batch = self.draft, self.batch
        end(self, SPILL_FAILED)
        self.batch = self.draft = None
        if draft is not None:
            self.discard(draft, batch)

    def discard(self, draft: Draft, batch: Batch | None) -> None:
        if isinstance(batch, SpillingBatch):
            batch.stop()
        draft.output.discard()

    def _drafting(self) -> TransactionDraft:
        draft: TransactionDraft = self.draft or TransactionDraft(self.store)
        self.draft = draft
        return draft

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            end(self, SPILL_FAILED)
            raise

    def _start_spill(self) -> None:
        draft = self._drafting()
        with self._ending_on_failure():
            self.batch = SpillingBatch(self.batch, draft)

    def _finish_spill(self) -> None:
        if isinstance(self.batch, SpillingBatch):
            with self._ending_on_failure():
                self.batch = self.batch.finish()

    def _spill(self) -> None:
        draft, fresh = self._drafting(), Batch(self.batch.delta.seed, small=self.batch.is_small)
        with self._ending_on_failure():
            draft.flush([self.batch.delta])
            self.batch = fresh.over(draft.version)

    def make_room(self, handle: Handle, size: int) -> None:
        """Only makes progress; the caller tries again."""

        def enlarge() -> None:
            if handle._binding.view is None:
                handle._raise_closed()
            if batch_has_room(self.batch.delta, size):
                return
            if self.batch.is_small or self.batch.delta.count == 0:
                self.batch = self.batch.grown(size)
            else:
                self._start_spill()

        self.restructure(enlarge)

    def create_table(self, table: TableInfo) -> None:
        def create() -> None:
            if self.version().manifest.table_id(table.name) is None:
                self._drafting().add_table(table)

        self.restructure(create)

    def drop_table(self, name: str) -> None:
        def drop() -> None:
            if (table_id := self.version().manifest.table_id(name)) is None:
                raise KeyError(name)
            self._drafting().drop_table(table_id)

        self.restructure(drop)

    def delete_within(self, handle: Handle, bounds: tuple[bytes, bytes | None]) -> int:
        def cut_out() -> None:
            self._spill()
            self.draft.delete_range(handle._binding.table, *bounds)

        cursor = cursor_of(handle, 0)
        count: int = count_within(cursor, bounds)
        if count <= LIMITS.max_tombstones:
            aim(cursor, bounds, 1)
            delete_stream(handle, cursor)
        else:
            self.restructure(cut_out)
        return count

    def load(self, handle: Handle, produce: Callable[[Handle], None], *, replace: bool) -> None:
        """`produce` writes the pairs to the handle that it is given."""

        def take_pairs() -> Delta | None:
            if handle._binding.view is None:
                handle._raise_closed()
            had_draft = self.draft is not None
            loader = Loader(handle, self._drafting(), self._spill, replace=replace)
            if (few := loader.run(produce)) is not None and not had_draft:
                self.draft = None
            return few

        if (few := self.restructure(take_pairs)) is not None:
            stage_batch(handle, few)

    def edit_runs(self, handle: Handle, edit: Callable[[Draft], None]) -> None:
        """`edit` gets a draft whose runs hold all that was written so far."""

        def spill_and_edit() -> None:
            if handle._binding.view is None:
                handle._raise_closed()
            self._spill()
            edit(self.draft)

        self.restructure(spill_and_edit)

    def commit_when_idle(self) -> None:
        with self._exclusive():
            self._check_idle()
            commit_now(self)

    def commit_draft(self) -> None:
        draft: Draft = self.draft
        try:
            self._finish_spill()
            if self.batch.delta.count:
                draft.flush([self.batch.delta])
            draft.commit()
        finally:
            self.discard(draft, self.batch)
        self.catalog.retrainer.manifest_changed()
