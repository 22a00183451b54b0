"""A bulk load that is fed by its caller's own loop, and can be finished between any two pairs."""

import contextlib
import threading
from collections.abc import Iterator

from ..retrain.draft import Draft
from ..storage.errors import TransactionError
from .binding import Handle
from .loading import Loader
from .sessions import SPILL_FAILED
from .transaction_session import TransactionSession

DISTURBED = "another thread or a signal handler used the transaction in the middle of a load"
NO_HOLDER = -1  # Never has the writer lock, so that a write must ask for room.


class OpenLoad(Loader):
    """Until `finish`, the caller keeps everything else from using the transaction. If it fails, that ends."""

    def __init__(self, target: Handle, session: TransactionSession) -> None:
        drafts: list[Draft] = []
        session.edit_runs(target, drafts.append)
        super().__init__(target, drafts[0], lambda: None, replace=False)
        self._session, self._mutex, self._is_finished = session, threading.RLock(), False
        self._is_making_room = False

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._is_finished, self._binding.holder = True, NO_HOLDER
            self._session.end(SPILL_FAILED)
            with self._draft.output, self._crew:
                raise

    def make_room(self, handle: Handle, size: int) -> None:
        with self._mutex:
            if self._is_finished:
                raise TransactionError(DISTURBED)
            with self._ending_on_failure():
                self._is_making_room = True
                super().make_room(handle, size)
                self._is_making_room = False

    def finish(self) -> None:
        """Adds the pairs to the transaction. May be repeated."""
        with self._mutex:
            if not self._is_finished:
                with self._ending_on_failure():
                    if self._is_making_room:
                        raise TransactionError(DISTURBED)
                    self._is_finished, self._binding.holder = True, NO_HOLDER
                    self._session.restructure(lambda: self.run(lambda handle: None, may_log=False))
