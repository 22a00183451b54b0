"""The YCSB rows, which `kvycsb compare` measures."""

from dataclasses import replace

from ...report.results import Result
from ...ycsb.compare import compare, workloads
from ...ycsb.properties import CORE_WORKLOADS
from ...ycsb.workload import Workload
from ..limits import synced_frames
from ..timing import interleave
from ..workbench import Workbench


def _with_sync_limit(bench: Workbench, result: Result, workload: Workload) -> Result:
    commits = round(workload.operation_count * workload.write_share)
    if not (workload.sync and commits):
        return result
    limit = {
        "its writes and syncs alone": synced_frames(bench, workload.record_bytes, commits, workload.operation_count)
    }
    return replace(result, limits=result.limits | interleave(limit, bench.settings.repeats))


def core_workloads(bench: Workbench) -> list[Result]:
    """As many records as the first key set has keys."""
    settings, results = bench.settings, []
    for name, workload in workloads(list(CORE_WORKLOADS), {"recordcount": str(len(bench.keys))}, settings.effort):
        speed, p99 = compare(name, workload, settings.backends, settings.repeats, settings.folder)
        results += [_with_sync_limit(bench, speed, workload), p99]
    return results
