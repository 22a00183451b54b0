"""Small pieces of LLVM code that the rest of the compiler shares."""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ..cpython import IMMORTAL
from ..subsystems import CHECKED

BIT, BYTE, INT, WORD = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
DOUBLE, VOID = ir.DoubleType(), ir.VoidType()
POINTER = BYTE.as_pointer()
NULL = POINTER(None)
SPAN = ir.LiteralStructType([POINTER, WORD])
FAILED = INT(-1)  # The status that numba's calling convention has for "a Python exception is set".


def call(builder: Any, name: str, result: Any, *arguments: Any, fixed: int | None = None) -> Any:
    """Calls a C function; `fixed` counts the named parameters of a variadic one."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments[:fixed]], var_arg=fixed is not None)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def symbol(builder: Any, name: str) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, BYTE, name)


def text(builder: Any, content: str) -> Any:
    constant = cgutils.make_bytearray(content.encode() + b"\0")
    name = builder.module.get_unique_name("text")
    return builder.bitcast(cgutils.global_constant(builder.module, name, constant), POINTER)


def offset(builder: Any, pointer: Any, distance: Any) -> Any:
    return builder.gep(pointer, [WORD(distance) if isinstance(distance, int) else distance])


def load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def stack_space(builder: Any, size: int) -> Any:
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(ir.ArrayType(WORD, -(-size // 8))), POINTER)


def span(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.insert_value(builder.insert_value(SPAN(ir.Undefined), pointer, 0), count, 1)


def parts(builder: Any, array: Any) -> tuple[Any, Any]:
    return builder.extract_value(array, 0), builder.extract_value(array, 1)


def spread(builder: Any, number: Any, count: int) -> Any:
    """A vector with the number in each of `count` lanes."""
    first = builder.insert_element(ir.VectorType(number.type, count)(ir.Undefined), number, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))


@contextlib.contextmanager
def holding_gil(builder: Any) -> Iterator[None]:
    state = call(builder, "PyGILState_Ensure", INT)
    yield
    call(builder, "PyGILState_Release", VOID, state)


def _count_references(builder: Any, reference: Any, change: int) -> None:
    count = load(builder, reference, WORD)
    with builder.if_then(builder.icmp_unsigned("==", builder.and_(count, WORD(IMMORTAL)), WORD(0))):
        store(builder, reference, builder.add(count, WORD(change)))


def add_reference(builder: Any, reference: Any) -> None:
    """`Py_IncRef` without a call."""
    with builder.if_then(cgutils.is_not_null(builder, reference), likely=True):
        _count_references(builder, reference, 1)


def drop_reference(builder: Any, reference: Any) -> None:
    """`Py_DecRef`, with a call only for the last reference."""
    with builder.if_then(cgutils.is_not_null(builder, reference)):
        is_last = builder.icmp_unsigned("==", load(builder, reference, WORD), WORD(1))
        with builder.if_else(is_last) as (last, other):
            with last:
                call(builder, "Py_DecRef", VOID, reference)
            with other:
                _count_references(builder, reference, -1)


def set_error(builder: Any, exception: str, message: str) -> None:
    kind = load(builder, symbol(builder, f"PyExc_{exception}"), POINTER)
    call(builder, "PyErr_SetString", VOID, kind, text(builder, message))


def fail_if(builder: Any, condition: Any) -> None:
    with builder.if_then(condition, likely=False):
        builder.ret(FAILED)


def check_range(builder: Any, start: Any, size: Any, count: Any) -> None:
    """In the bounds-checked build, fails unless `size` items from `start` lie among `count`."""
    if not CHECKED:
        return
    starts_outside = builder.icmp_unsigned(">", start, count)
    ends_outside = builder.icmp_unsigned(">", size, builder.sub(count, start))
    with builder.if_then(builder.or_(starts_outside, ends_outside), likely=False):
        with holding_gil(builder):
            set_error(builder, "AssertionError", f"out of bounds in {builder.module.name}")
        builder.ret(FAILED)
