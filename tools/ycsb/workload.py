"""YCSB's core workload: its properties, checked and given types."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from .properties import Properties

MAX_COUNT = 2**53  # record numbers pass through floats
MAX_RECORD_BYTES = 16 << 20
MAX_CLIENTS = 512
MAX_ZERO_PADDING = 100
MAX_SCAN_LENGTH = 2**31 - 1
REQUEST_DISTRIBUTIONS = ("uniform", "zipfian", "latest", "hotspot", "sequential", "exponential")
# YCSB's files may hold these, and they change nothing here: a record is one value, read whole.
WITHOUT_EFFECT = {"readallfields", "readallfieldsbyname", "table", "fieldnameprefix"}


class Kind(IntEnum):
    READ = 0
    UPDATE = 1
    INSERT = 2
    SCAN = 3
    READ_MODIFY_WRITE = 4

    @property
    def section(self) -> str:
        return self.name.replace("_", "-")


DEFAULT_PROPORTIONS = {Kind.READ: 0.95, Kind.UPDATE: 0.05}


@dataclass(frozen=True)
class Workload:
    record_count: int
    operation_count: int  # 0 means: until the time is up
    insert_start: int
    insert_count: int
    first_new_record: int
    proportions: tuple[float, ...]  # by Kind; they add up to 1
    request_distribution: str
    hot_data_fraction: float
    hot_operation_fraction: float
    exponential_percentile: float
    exponential_fraction: float
    scan_length_distribution: str
    min_scan_length: int
    max_scan_length: int
    field_count: int
    field_length: int
    write_all_fields: bool
    hashed: bool
    zero_padding: int
    data_integrity: bool
    seed: int
    sync: bool
    threads: int  # in each process
    processes: int
    target: float  # operations a second over all clients; 0 means no limit
    max_seconds: float  # 0 means no limit

    @property
    def clients(self) -> int:
        return self.threads * self.processes

    @property
    def record_bytes(self) -> int:
        return self.field_count * self.field_length

    @property
    def write_share(self) -> float:
        return sum(self.proportions[kind] for kind in (Kind.UPDATE, Kind.INSERT, Kind.READ_MODIFY_WRITE))

    @property
    def read_only(self) -> bool:
        return not self.write_share


class PropertyReader:
    """Hands out typed values, and remembers which properties nobody asked for."""

    def __init__(self, properties: Properties) -> None:
        self.unused = {name: value for name, value in properties.items() if name not in WITHOUT_EFFECT}

    def text(self, name: str, default: str = "") -> str:
        return self.unused.pop(name, default)

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        text = self.text(name, default)
        if text.lower() not in choices:
            raise ValueError(f"{name} is {text!r}, and must be one of: {', '.join(choices)}")
        return text.lower()

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, ("true", "false"), str(default)) == "true"

    def integer(self, name: str, default: int, low: int = 0, high: int = MAX_COUNT) -> int:
        text = self.text(name, str(default))
        if not (text.isdecimal() and len(text) <= len(str(MAX_COUNT)) and low <= int(text) <= high):
            raise ValueError(
                f"{name} is {text!r}, and must be a whole number from {low:,} to {high:,}, in plain digits"
            )
        return int(text)

    def number(self, name: str, default: float, high: float = MAX_COUNT) -> float:
        return parse_number(name, self.text(name, str(default)), high)


def parse_number(name: str, text: str, high: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= high:
        raise ValueError(f"{name} is {text!r}, and must be a number such as 0.5, from 0 to {high:,}")
    return number


def _proportions(reader: PropertyReader) -> tuple[float, ...]:
    names = {kind: f"{kind.name.replace('_', '').lower()}proportion" for kind in Kind}
    weights = [reader.number(name, DEFAULT_PROPORTIONS.get(kind, 0)) for kind, name in names.items()]
    if not any(weights):
        raise ValueError(f"one of {', '.join(names.values())} must be above 0")
    return tuple(weight / sum(weights) for weight in weights)


def read_workload(reader: PropertyReader) -> Workload:
    """Defaults are YCSB's."""
    java_class = reader.text("workload", "CoreWorkload")
    if not java_class.lower().endswith("coreworkload"):
        raise ValueError(f"workload is {java_class!r}, and must be site.ycsb.workloads.CoreWorkload")
    if "recordcount" not in reader.unused:
        raise ValueError("recordcount is not set: name a workload with -P, or pass -p recordcount=N")
    reader.choice("fieldlengthdistribution", ["constant"], "constant")
    reader.choice("measurementtype", ["hdrhistogram"], "hdrhistogram")
    record_count = reader.integer("recordcount", 0, 1)
    insert_start = reader.integer("insertstart", 0, 0, record_count - 1)
    min_scan_length = reader.integer("minscanlength", 1, 1, MAX_SCAN_LENGTH)
    workload = Workload(
        record_count=record_count,
        operation_count=reader.integer("operationcount", 0),
        insert_start=insert_start,
        insert_count=reader.integer("insertcount", record_count - insert_start, 1, record_count - insert_start),
        first_new_record=record_count,
        proportions=_proportions(reader),
        request_distribution=reader.choice("requestdistribution", REQUEST_DISTRIBUTIONS, "uniform"),
        hot_data_fraction=reader.number("hotspotdatafraction", 0.2, 1),
        hot_operation_fraction=reader.number("hotspotopnfraction", 0.8, 1),
        exponential_percentile=reader.number("exponential.percentile", 95, 100),
        exponential_fraction=reader.number("exponential.frac", 0.8571428571, 1),
        scan_length_distribution=reader.choice("scanlengthdistribution", ("uniform", "zipfian"), "uniform"),
        min_scan_length=min_scan_length,
        max_scan_length=reader.integer("maxscanlength", 1000, min_scan_length, MAX_SCAN_LENGTH),
        field_count=reader.integer("fieldcount", 10, 1),
        field_length=reader.integer("fieldlength", 100, 1),
        write_all_fields=reader.flag("writeallfields", False),
        hashed=reader.choice("insertorder", ("hashed", "ordered"), "hashed") == "hashed",
        zero_padding=reader.integer("zeropadding", 1, 0, MAX_ZERO_PADDING),
        data_integrity=reader.flag("dataintegrity", False),
        seed=reader.integer("seed", 0),
        sync=reader.flag("sync", True),
        threads=reader.integer("threadcount", 1, 1, MAX_CLIENTS),
        processes=reader.integer("processcount", 1, 1, MAX_CLIENTS),
        target=reader.number("target", 0),
        max_seconds=reader.number("maxexecutiontime", 0),
    )
    if workload.record_bytes > MAX_RECORD_BYTES:
        raise ValueError(f"fieldcount times fieldlength must be at most {MAX_RECORD_BYTES:,} bytes")
    if workload.clients > MAX_CLIENTS:
        raise ValueError(f"threads times processes must be at most {MAX_CLIENTS}")
    if not 0 < workload.exponential_percentile < 100:
        raise ValueError("exponential.percentile must be above 0 and below 100")
    return workload
