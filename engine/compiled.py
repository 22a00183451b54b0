"""Reaches every module with entries or methods of the store, which are compiled as one object file."""

from ..storage import output, positions, remains, segment_builder, segment_filter, value_placement, verification
from . import (
    array_kernels,
    batches,
    chunks,
    database,
    explanation,
    grouping,
    msgpack_survey,
    readable,
    salvage_sink,
    statistics,
    survey,
    text_keys,
    transaction,
    writable,
)

__all__ = [
    "array_kernels",
    "batches",
    "chunks",
    "database",
    "explanation",
    "grouping",
    "msgpack_survey",
    "output",
    "positions",
    "readable",
    "remains",
    "salvage_sink",
    "segment_builder",
    "segment_filter",
    "statistics",
    "survey",
    "text_keys",
    "transaction",
    "value_placement",
    "verification",
    "writable",
]
