"""A full batch becomes runs on a thread of its own, while its transaction fills the next."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..retrain.draft import Draft
from ..retrain.task import Task
from ..storage.errors import TransactionError
from ..storage.manifest import PieceInfo
from ..storage.output import Output
from ..storage.store import Store
from ..storage.version import Version, View
from .batches import Batch


class _StoppableOutput(Output):
    is_stopped = False

    def check(self) -> None:
        if self.is_stopped:
            raise TransactionError("the transaction has ended")

    def write(self, *arguments: Any, **options: Any) -> Iterator[PieceInfo]:
        self.check()
        return super().write(*arguments, **options)


class TransactionDraft(Draft):
    output: _StoppableOutput

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.output = _StoppableOutput(store.directory)


class SpillingBatch(Batch):
    """An empty batch above a full one, which it starts to write. Until `finish`, the draft is the other thread's.

    `stop` ends the thread, and removes the draft's files. A call that ends the transaction does that itself, because
    Python ignores an interrupt that falls in a finalizer.
    """

    _task: Task[None] | None = None

    def __init__(self, full: Batch, draft: TransactionDraft) -> None:
        super().__init__(full.delta.seed, small=full.is_small)
        self.version, self.views = full.version, []
        self._full, self._draft, self._process = full.delta, draft, os.getpid()
        self._task = Task(functools.partial(draft.flush, [full.delta]), full.delta.end)

    def add_view(self, table_id: int) -> View | None:
        version: Version = self.version
        if table_id not in version.runs:
            return None
        view = version.view_of(table_id, [self.delta, self._full, *version.deltas(table_id)], version.runs[table_id])
        self.views.append(view)
        return view

    def finish(self) -> Batch:
        """The same changes above the new runs. Raises what the spill raised."""
        self._draft.output.check()
        if self._task is not None:
            self._task.result()
            self._task = None
        return self.over(self._draft.version)

    def stop(self) -> None:
        task, self._task = self._task, None
        if task is not None and self._process == os.getpid() and not sys.is_finalizing():
            self._draft.output.is_stopped = True
            with contextlib.suppress(RuntimeError):  # The collector may run on that very thread.
                task.join()
                self._draft.output.discard()

    def __del__(self) -> None:
        self.stop()
