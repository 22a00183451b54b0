"""Writing deltas out as runs."""

from collections.abc import Sequence

from ..index.delta import Delta
from ..storage.limits import LIMITS
from ..storage.log import Log, check_again
from ..storage.manifest import Manifest, RunInfo
from ..storage.output import Output, open_stream
from ..storage.version import Version, View


def _write_deltas(view: View, output: Output, kept_logs: Sequence[Log]) -> RunInfo:
    """The view's runs only tell which keys the deltas replace."""
    cursor = open_stream(view, 0, b"", b"", False)
    return tuple(output.write(view, cursor, LIMITS.max_segment_bytes, with_filter=bool(view.runs), kept_logs=kept_logs))


def flush(version: Version, deltas: Sequence[Delta], synced_logs: Sequence[Log], output: Output) -> dict[int, RunInfo]:
    """A new run for each table that the deltas changed. They lie directly above the version's runs, newest first.

    Large values may stay where they are in the logs that are, or will be, synced.
    """
    for log in synced_logs:
        check_again(log)
    kept = [log for log in synced_logs if log.delta.large_bytes * 100 > log.delta.end * LIMITS.kept_log_percent]
    runs = {}
    for table_id, beneath in version.runs.items():
        if changed := [delta for delta in deltas if delta.may_hold(table_id)]:
            runs[table_id] = _write_deltas(version.view_of(table_id, changed, beneath), output, kept)
    return runs


def with_new_runs(manifest: Manifest, runs: dict[int, RunInfo], output: Output) -> Manifest:
    tables = {
        table_id: table._replace(runs=(run, *table.runs), retrains=table.retrains + len(run))
        if (run := runs.get(table_id))
        else table
        for table_id, table in manifest.tables.items()
    }
    return manifest._replace(tables=tables).with_value_files(output.value_files)
