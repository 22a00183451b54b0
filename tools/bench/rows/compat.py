"""Rows in which one program runs on py-lmdb and on `ogive.compat.lmdb`. Both get py-lmdb's best settings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from ...backends import Backend, Options, Pair, Unsupported
from ...report.results import SUBJECT, Result
from ..model import Model, check_equal
from ..timing import Trial
from ..workbench import Loaded, Skipped, Workbench, in_batches, reading
from .gets import GETS, hits
from .scans import seeks, whole_scans
from .writes import TRANSACTIONS_PUTS, new_pairs, on_new_stores, overwriting, settled, single_puts, sustained

Prepare = Callable[[Any, Model, int], Trial]
QUEUE_TURNS = 20_000


def _as_lmdb(bench: Workbench, store: Backend) -> Any:
    """A backend with py-lmdb's `env`. An Ogive store is opened a second time for that."""
    if store.name != SUBJECT:
        return store
    from ...backends.drop_in import DropInBackend

    return bench.until_row_ends.enter_context(closing(DropInBackend(store.path, store.options)))


def only_lmdb_and_ogive(bench: Workbench) -> None:
    if not {SUBJECT, "lmdb"} <= set(bench.settings.backends):
        raise Skipped("it compares the backends ogive and lmdb")


def _compare(bench: Workbench, stores: Iterable[Loaded], prepare: Prepare) -> Result:
    chosen = [Loaded(_as_lmdb(bench, store), model) for store, model in stores if store.name in (SUBJECT, "lmdb")]
    return bench.compare_on(chosen, prepare)


def _reads(bench: Workbench, prepare: Prepare) -> Result:
    only_lmdb_and_ogive(bench)
    return _compare(bench, bench.shared_stores, prepare)


def _writes(bench: Workbench, prepare: Prepare, *, sync: bool) -> Result:
    only_lmdb_and_ogive(bench)
    stores = [bench.fill(bench.open(name, Options(sync=sync))) for name in (SUBJECT, "lmdb")]
    result = _compare(bench, stores, prepare)
    for loaded in stores:
        loaded.check()
    return replace(result, uneven=True)


def begin_and_get(bench: Workbench) -> Result:
    return _reads(bench, partial(hits, bench, lambda store: store.get_each_in_own_snapshot))


def get(bench: Workbench) -> Result:
    return _reads(bench, partial(hits, bench, lambda store: store.get_each))


def get_buffer(bench: Workbench) -> Result:
    return _reads(bench, partial(hits, bench, lambda store: store.view_each))


def getmulti(bench: Workbench) -> Result:
    def prepare(store: Any, model: Model, seed: int) -> Trial:
        positions = bench.draw(seed, GETS)
        batches = in_batches(bench.keys.at(positions))
        found = lambda: chain.from_iterable(store.get_pair_batches(batches))  # noqa: E731
        return reading(found, lambda: model.pairs(positions), len(positions))

    return _reads(bench, prepare)


def seek(bench: Workbench) -> Result:
    return _reads(bench, partial(seeks, bench))


def _scans(bench: Workbench, scan: Callable[[Any], Iterable[Pair]]) -> Result:
    def prepare(store: Any, model: Model, _: int) -> Trial:
        return whole_scans(bench, partial(scan, store), model.pairs(), len(bench.keys))

    return _reads(bench, prepare)


def iterate(bench: Workbench) -> Result:
    return _scans(bench, lambda store: store.scan())


def step(bench: Workbench) -> Result:
    def stepping(store: Any) -> Iterator[Pair]:
        cursor = store.env.begin().cursor()
        while cursor.next():
            yield cursor.key(), cursor.value()

    return _scans(bench, stepping)


def put_batches(bench: Workbench) -> Result:
    def put_all(env: Any, batches: list[list[Pair]]) -> None:
        for batch in batches:
            with env.begin(write=True) as txn:
                for key, value in batch:
                    txn.put(key, value)

    def prepare(store: Any, model: Model, seed: int) -> Trial:
        positions = sustained(bench, store, seed)
        batches = in_batches(new_pairs(model, positions))
        return overwriting(store, model, positions, partial(put_all, store.env, batches))

    return _writes(bench, prepare, sync=True)


def put_unsynced(bench: Workbench) -> Result:
    return _writes(
        bench, lambda store, model, seed: single_puts(store, model, sustained(bench, store, seed)), sync=False
    )


def replace_values(bench: Workbench) -> Result:
    def replace_all(env: Any, pairs: list[Pair]) -> None:
        with env.begin(write=True) as txn:
            for key, value in pairs:
                txn.replace(key, value)

    def prepare(store: Any, model: Model, seed: int) -> Trial:
        positions = bench.draw(seed, TRANSACTIONS_PUTS)
        return overwriting(store, model, positions, partial(replace_all, store.env, new_pairs(model, positions)))

    return _writes(bench, prepare, sync=False)


def _first_keys_deleted(bench: Workbench, most: int, delete: Callable[[Any, int], None], *, sync: bool) -> Result:
    """The turns, warm-up included, together delete at most half of the keys."""
    count = max(1, min(most, len(bench.keys) // (2 * (bench.settings.repeats + 1))))

    def prepare(store: Any, model: Model, seed: int) -> Trial:
        model.present[: (stop := (seed + 1) * count)] = False
        check = lambda: check_equal(islice(store.scan(), 1), model.span(stop, stop + 1))  # noqa: E731
        return Trial(settled(store, partial(delete, store.env, count)), count, check)

    return _writes(bench, prepare, sync=sync)


def delete_by_cursor(bench: Workbench) -> Result:
    def delete(env: Any, count: int) -> None:
        with env.begin(write=True) as txn:
            cursor = txn.cursor()
            cursor.first()
            for _ in range(count):
                cursor.delete()

    return _first_keys_deleted(bench, len(bench.keys), delete, sync=True)


def queue(bench: Workbench) -> Result:
    def take(env: Any, count: int) -> None:
        for _ in range(count):
            with env.begin(write=True) as txn:
                cursor = txn.cursor()
                cursor.first()
                cursor.item()
                cursor.delete()

    return _first_keys_deleted(bench, bench.requests(QUEUE_TURNS), take, sync=False)


def update_by_cursor(bench: Workbench) -> Result:
    def update(env: Any, values: list[bytes]) -> None:
        with env.begin(write=True) as txn:
            for key, value in zip(txn.cursor().iternext(values=False), values, strict=True):
                txn.put(key, value)

    def prepare(store: Any, model: Model, _: int) -> Trial:
        positions = np.arange(len(bench.keys))
        model.rewrite(positions)
        return overwriting(store, model, positions, partial(update, store.env, model.values(positions)))

    return _writes(bench, prepare, sync=True)


def _appends(bench: Workbench, load: Callable[[Any, list[Pair]], None]) -> Result:
    only_lmdb_and_ogive(bench)
    model = bench.new_model()
    pairs = list(model.pairs())

    def loading(store: Backend) -> Trial:
        if store.name not in (SUBJECT, "lmdb"):
            raise Unsupported
        opened = _as_lmdb(bench, store)

        def check() -> None:
            Loaded(opened, model).check()
            if opened is not store:
                opened.close()  # Otherwise its removed files would keep their memory from the later turns.

        return Trial(settled(opened, partial(load, opened, pairs)), len(pairs), check)

    return on_new_stores(bench, Options(bulk=True), {"": loading}, {})


def append(bench: Workbench) -> Result:
    return _appends(bench, lambda store, pairs: store.load_sorted(pairs))


def append_from_generator(bench: Workbench) -> Result:
    return _appends(bench, lambda store, pairs: store.load_sorted((key, value) for key, value in pairs))


def append_in_loop(bench: Workbench) -> Result:
    def load(store: Any, pairs: list[Pair]) -> None:
        with store.env.begin(write=True) as txn:
            for key, value in pairs:
                txn.put(key, value, append=True)

    return _appends(bench, load)


def append_in_batches(bench: Workbench) -> Result:
    def load(store: Any, pairs: list[Pair]) -> None:
        for batch in in_batches(pairs):
            store.load_sorted(batch)

    return _appends(bench, load)
