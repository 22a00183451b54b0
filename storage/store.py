"""One open handle on a store's directory: its current version, and the steps that replace the manifest."""

import contextlib
import errno
import os
import threading
import time
import weakref
from collections.abc import Callable

from ..index.delta import BYTES_PER_ENTRY
from . import log, manifest, opening
from .errors import ClosedError, CorruptionError, ReadOnlyError, TransactionError
from .files import SYSTEM_PAGE, File, announce_size, file_name, new_id, sync, write_at
from .limits import LIMITS
from .log import Log, frame_size, map_synced
from .manifest import DEFAULT_TABLE, Manifest, TableInfo
from .misses import Misses
from .output import Output
from .shared_state import (
    Hold,
    StoreState,
    Tail,
    announce_reload,
    catch_up,
    check_linked,
    fits_in_log,
    give_up_token,
    make_durable,
    try_acquire,
    unlock,
    wants_written_space,
)
from .signals import FIRST_TOKEN, ByteLocks, map_signals, synced_mark
from .signals import NAME as SIGNALS_NAME
from .version import Files, Version
from .waiting import Deadline, wait_for_lock

# Syncing space that was written before is about twice as fast as syncing an append, so the log grows ahead in zeros.
MIN_PREWRITE, MAX_PREWRITE = 8 << 10, 1 << 20
PREWRITE_STEP = 128 << 10  # A larger write makes larger page-cache folios, and these slow small writes down.
LARGE_FRAMES_PER_LOG = 4  # So that a series of large commits does not rotate the log for each.


class Store(StoreState):
    """Two handles on one path share nothing but the files, as two processes would."""

    def __init__(self, path: str, *, readonly: bool, durable: bool, create: TableInfo | None) -> None:
        """`create` describes the default table of a new store, if one may be made."""
        self.path, self.readonly = path, readonly
        self.directory, exists = opening.open_directory(path, create=create is not None)
        signals = map_signals(self.directory, writable=not readonly)
        super().__init__(signals=signals, tail=None, is_durable=durable, process=os.getpid())
        self.files = Files(self.directory, Misses(self))
        self.mutex = threading.RLock()  # Guards the version, and the opening and closing of the locks.
        self.observers: list[Callable[[Version], None]] = []
        self._locks: ByteLocks | None = None
        self._version: Version | None = None
        self.is_closed = False
        self.has_swept = False
        self._has_unreported_failure = False
        _open_stores[id(self)] = self
        try:
            if not exists and create is not None:
                self._create(create)
            self.reload(afresh=True)
        except BaseException:
            self.close()
            raise

    def _create(self, table: TableInfo) -> None:
        with Hold(self) as hold:
            self.lock(hold, None)
            if not opening.has_store(self.directory):
                self.directory.sync_own_entry()
                sync(self.directory.open(SIGNALS_NAME, os.O_RDWR))  # Whoever wrote it may have died first.
                empty = Manifest(new_id(), (), {DEFAULT_TABLE: table}, {}, DEFAULT_TABLE + 1)
                with Output(self.directory) as output:
                    self.commit(empty._replace(logs=(output.new_log(empty),)), output)

    # Reading the manifest

    @property
    def version(self) -> Version:
        """As of the last catch-up."""
        if (version := self._version) is None:
            raise self._closed_error()
        return version

    def current(self) -> Version:
        catch_up(self)
        return self.version

    def _closed_error(self) -> ClosedError:
        return ClosedError(f"the database {self.path} is closed")

    def check_open(self) -> None:
        if self.is_closed:
            raise self._closed_error()

    def reload(self, *, afresh: bool = False) -> None:
        """With `afresh`, the logs are read and checked again from their start.

        Goes on until no swap has come in between, because the frames that it read might follow that swap.
        """
        with self.mutex:
            self.check_open()
            while (counter := self.signals.manifests) != self.seen_manifests or afresh:
                self._install(*self._open_newest(afresh=afresh), counter)
                afresh = False

    def _open_newest(self, *, afresh: bool) -> tuple[Version, Tail]:
        content = self._read_manifest()
        while True:
            try:
                return self._open(manifest.decode(content, self.directory.path_of(manifest.NAME)), afresh=afresh)
            except FileNotFoundError as error:
                content, before = self._read_manifest(), content
                if content == before:
                    raise CorruptionError(error.filename, "the file is missing") from None

    def _read_manifest(self) -> bytes:
        try:
            return self.directory.read(manifest.NAME)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "the store was deleted while it was open", self.path) from None

    def _open(self, described: Manifest, *, afresh: bool = False) -> tuple[Version, Tail]:
        known = {} if afresh or self._version is None else {each.file_id: each for each in self._version.logs}
        live, *frozen = described.logs
        tail, has_failed = self.tail, self.signals.failed_log == live.file_id
        if tail is not None and tail.log is known.get(live.file_id) and not has_failed:
            logs = [tail.log]
        else:
            file = self._open_log(live.file_id, os.O_RDONLY if self.readonly else os.O_RDWR)
            is_busy = bool(frozen) or live.capacity > LIMITS.min_log_bytes
            logs = [Log(file, live.file_id, live.capacity, described.store_id, is_busy=is_busy)]
            logs[0].read_up_to(file, synced_mark(self.signals, live.file_id))
            logs[0].has_clean_tail(file)
            # Compiled code may be using a failed tail, and nothing more will be appended to it.
            if not (has_failed and tail is not None and tail.log.file_id == live.file_id):
                tail = self._new_tail(logs[0], file)
        for info in frozen:
            opened = known.get(info.file_id)
            if opened is None or opened.delta.end != info.end or opened.mapped < opened.delta.end & -SYSTEM_PAGE:
                file = self._open_log(info.file_id, os.O_RDONLY)
                opened = opened or Log(file, info.file_id, info.capacity, described.store_id)
                opened.read_up_to(file, info.end or 0)
                map_synced(opened, file, info.end or 0)
            logs.append(opened)
        return Version(self.files, described, logs), tail

    def _new_tail(self, live: Log, file: File) -> Tail:
        return Tail(live, file, self.directory.file, may_store=not (self.is_durable or self.readonly))

    def _open_log(self, file_id: int, flags: int) -> File:
        return self.directory.open(file_name(file_id, log.SUFFIX), flags)

    def _install(self, version: Version, tail: Tail, counter: int) -> None:
        """Until the last line, readers find the handle behind and wait for the mutex."""
        self.seen_manifests, self.seen_commits = counter - 1, self.signals.commits - 1
        if (old := self.tail) is not tail and self.appended and not self.is_durable:
            self._has_unreported_failure |= self.signals.failed_log == old.log.file_id and not old.sync_error
        self._version, self.tail = version, tail
        for observer in self.observers:
            observer(version)
        self.seen_manifests = counter

    # The writer lock

    def check_writable(self) -> None:
        self.check_open()
        if self.readonly:
            raise ReadOnlyError(f"{self.path} was opened read-only")

    def check_not_nested(self) -> None:
        """Raises if this thread holds the writer lock, through any handle."""
        if token := self.signals.writer:
            owner = _stores_by_token.get(token)
            if owner is not None and owner.holder and owner.holder_thread == threading.get_ident():
                raise TransactionError(f"this thread has a transaction open on {self.path}; write through that")

    def lock(self, hold: Hold, timeout: float | None, check: Callable[[], None] | None = None) -> None:
        """Gives the writer lock to `hold`. `check` may end the wait by raising."""
        if try_acquire(hold, 0):
            return
        self.check_writable()
        self.check_not_nested()
        wait_for_lock(hold, self._own_locks(), Deadline(timeout, self.path), check or self.check_open)

    def _own_locks(self) -> ByteLocks:
        with self.mutex:
            self.check_open()
            if self._locks is None:
                locks = ByteLocks(self.directory)
                while not locks.try_lock(token := (new_id() >> 1) + FIRST_TOKEN):
                    pass
                if self.tail is not None:
                    self._reopen_tail()
                _stores_by_token[token] = self
                self._locks, self.token = locks, token
            return self._locks

    def _reopen_tail(self) -> None:
        """A failed write is reported once to each open file, so a forked child must not share its parent's."""
        live = self.tail.log
        with contextlib.suppress(FileNotFoundError):  # Then the log is no longer the live one.
            self.tail = self._new_tail(live, self._open_log(live.file_id, os.O_RDWR))

    # Writing. The caller holds the writer lock, and has caught up.

    def check_log_is_sound(self) -> None:
        """Another thread's sync can fail while the lock is held, and then what its holder has read may be gone."""
        if self.signals.failed_log == self.tail.log.file_id:
            self.tail.file.raise_error(errno.EIO)

    def sync_log(self) -> None:
        """Unlike its neighbours, this needs no lock."""
        if (tail := self.tail) is None:
            raise self._closed_error()
        if self._has_unreported_failure:
            self._has_unreported_failure = False
            raise OSError(errno.EIO, "a sync failed elsewhere, and commits not synced by then may be lost", self.path)
        make_durable(self, tail, tail.log.delta.end)
        if tail.log.synced - tail.log.mapped > LIMITS.max_log_bytes:  # The copy of a huge commit
            map_synced(tail.log, tail.file, tail.log.synced)

    def commit(self, described: Manifest, output: Output) -> None:
        """Makes this the manifest. `output` holds the files that are new in it."""
        output.keep_only(described)
        output.sync()
        self.directory.discard(self.swap(described, output))

    def swap(self, described: Manifest, output: Output) -> set[str]:
        """The part of `commit` that needs the lock, for a synced output. Returns the files that may now be removed."""
        before: set[str] = set()
        if (current := self._version) is not None:
            manifest.check_changes(current.manifest, described)
            before = current.manifest.file_names()
        counter = self.seen_manifests + 1  # A failed sync that is announced meanwhile leaves this handle behind.
        version, tail = self._open(described)
        self.directory.remove(manifest.NEW_NAME)
        file = self.directory.create(manifest.NEW_NAME)
        write_at(file, manifest.encode(described), 0)
        sync(file)
        signals = self.signals
        signals.dirty = 1
        output.adopt()
        self.directory.rename(manifest.NEW_NAME, manifest.NAME)
        self.directory.sync()
        with self.mutex:
            announce_reload(signals)
            signals.dirty = 0
            if not self.is_closed:
                self._install(version, tail, counter)
        return before - described.file_names()

    def rotate(self, capacity: int = 0) -> None:
        """Freezes the live log, and starts one of at least this capacity."""
        check_linked(self.tail)
        self.sync_log()
        described, end = self.version.manifest, self.tail.log.delta.end
        frozen = (described.logs[0]._replace(end=end),) if end else ()
        with Output(self.directory) as output:
            logs = (output.new_log(described, capacity), *frozen, *described.logs[1:])
            self.commit(described._replace(logs=logs), output)

    def make_room(self, used: int, changes: int) -> None:
        """Prepares the log for one frame."""
        self.check_log_is_sound()
        if not fits_in_log(self.tail.log, used, changes):
            space = max(frame_size(used), changes * BYTES_PER_ENTRY)
            self.rotate(max(space, min(space * LARGE_FRAMES_PER_LOG, LIMITS.max_log_bytes)))
        live = self.tail.log
        needed = live.delta.end + frame_size(used)
        if needed > live.known_size and wants_written_space(self, used):
            file = self.tail.file
            size = file.size()
            target = min(needed + min(max(size, MIN_PREWRITE), MAX_PREWRITE), len(live.delta.data))
            if needed > size:
                announce_size(file, target)
                zeros = memoryview(bytes(min(target - size, PREWRITE_STEP)))
                for offset in range(size, target, PREWRITE_STEP):
                    write_at(file, zeros[: target - offset], offset)
            live.known_size = min(file.size(), len(live.delta.data))

    # The end

    def close(self) -> None:
        """Mappings go when their last reader does."""
        self.is_closed = True
        if self.holder_thread == threading.get_ident():
            unlock(self)
        while not give_up_token(self):
            time.sleep(1e-3)
        with self.mutex:
            give_up_token(self)
            self._version, self.tail, self.observers = None, None, []  # type: ignore[assignment]
            if self._locks is not None:
                self._locks.close()
            self.directory.close()

    def _forget_parent(self) -> None:
        self.mutex = threading.RLock()
        self.token, self.holder, self.process, self._locks = 0, 0, os.getpid(), None
        if self.tail is not None:
            self.tail.make_gates()


_open_stores: weakref.WeakValueDictionary[int, Store] = weakref.WeakValueDictionary()
_stores_by_token: weakref.WeakValueDictionary[int, Store] = weakref.WeakValueDictionary()


def _after_fork_in_child() -> None:
    _stores_by_token.clear()
    for store in list(_open_stores.values()):
        store._forget_parent()


os.register_at_fork(after_in_child=_after_fork_in_child)
