"""LMDB's statistics, as far as they have a meaning in a store."""

import contextlib
import os
from typing import Any, NamedTuple

from ...storage.checksum import PAGE_SIZE
from ...storage.manifest import Manifest
from .translation import translating


class Pages(NamedTuple):
    """What one manifest gives a table."""

    manifest: Manifest
    table_id: int
    depth: int
    segment_bytes: int
    value_bytes: int


@translating
def statistics(space: Any) -> dict[str, int]:
    """Quick enough for a loop that asks after each write: the space keeps the pages, and the database their sums."""
    table, pages = space.table, space.db.pages
    entries = table.count()
    if entries and space.statistics and space.statistics["entries"]:
        return {**space.statistics, "entries": entries}
    version, table_id = table._session.version(), table._binding.table
    if pages is None or pages.manifest is not version.manifest or pages.table_id != table_id:
        pages = space.db.pages = _pages_of(version.manifest, table_id)
    leaf_bytes = pages.segment_bytes
    for log in version.logs:
        leaf_bytes += log.delta.end
    space.statistics = counted = {
        "psize": PAGE_SIZE,
        "depth": entries and pages.depth,
        "branch_pages": 0,
        "leaf_pages": entries and leaf_bytes // PAGE_SIZE + 1,
        "overflow_pages": entries and pages.value_bytes // PAGE_SIZE,
        "entries": entries,
    }
    return counted.copy()


def _pages_of(manifest: Manifest, table_id: int) -> Pages:
    described = manifest.tables[table_id]
    segments = {piece.file_id: piece.file_size for piece in described.pieces()}
    value_files = {file_id for piece in described.pieces() for file_id, _ in piece.file_values}
    value_bytes = sum(manifest.value_files[file_id].size for file_id in value_files)
    return Pages(manifest, table_id, len(described.runs) + 1, sum(segments.values()), value_bytes)


@translating
def pages_on_disk(path: str) -> int:
    size = 0
    for name in os.listdir(path):
        with contextlib.suppress(FileNotFoundError):  # A merge has replaced it.
            size += os.path.getsize(os.path.join(path, name))
    return size // PAGE_SIZE
