"""Machine code for `native/intrinsics.py`, and for the built-in functions that kernels may use."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .. import bridge, intrinsics, layout, subsystems
from ..processors import IS_X86
from . import calls, emit, values
from .calls import Call, Generator
from .emit import BIT, BYTE, DOUBLE, INT, POINTER, VOID, WORD
from .values import OBJECT, ArrayType

BYTES = ArrayType(layout.U8)
NUMBER, NOTHING = types.int64, types.none


def implements(stub: Any, typer: Callable[..., Any] | None = None) -> Callable[[Generator], Generator]:
    """Without a typer, the stub's annotations give the types."""

    def annotated() -> tuple[Any, ...]:
        result, parameters = calls.hints_of(stub)
        return tuple(map(values.value_type, (result, *parameters)))

    def register(generate: Generator) -> Generator:
        calls.define(stub, typer or calls.fixed_typer(stub.__name__, annotated), generate)
        return generate

    return register


# Built-in functions, without the cases that kernels never meet. numba's own versions compile slowly.


def _builtin(typer: Callable[..., Any], generate: Generator) -> Any:
    def stub() -> None: ...

    calls.define(stub, typer, generate)
    return stub


def _common_number(*kinds: Any) -> tuple[Any, ...]:
    return (types.float64 if types.float64 in kinds else NUMBER,) * (len(kinds) + 1)


def _extreme(comparison: str, call: Call, left: Any, right: Any) -> Any:
    compare = call.builder.fcmp_ordered if left.type == DOUBLE else call.builder.icmp_signed
    return call.builder.select(compare(comparison, right, left), right, left)


def _slice_typer(start: Any, stop: Any) -> tuple[Any, ...]:
    return types.slice2_type, *(NOTHING if bound is NOTHING else NUMBER for bound in (start, stop))


def _slice(call: Call, *bounds: Any) -> Any:
    """A step of 0 marks an open end. numba marks it in the stop, which every slice would then have to test."""
    start, stop = (WORD(0) if kind is NOTHING else bound for kind, bound in zip(call.kinds, bounds, strict=True))
    return cgutils.make_anonymous_struct(call.builder, [start, stop, WORD(int(call.kinds[1] is not NOTHING))])


BUILTINS = {
    "slice": _builtin(_slice_typer, _slice),
    "min": _builtin(_common_number, functools.partial(_extreme, "<")),
    "max": _builtin(_common_number, functools.partial(_extreme, ">")),
    "int": _builtin(lambda number: (NUMBER, NUMBER), lambda call, number: number),
    "float": _builtin(lambda number: (types.float64, types.float64), lambda call, number: number),
    "object": calls.Hint(object),
}


def _hint(kind: Any) -> Any:
    for name, number in (("int", int), ("float", float)):
        if getattr(kind, "typing_key", None) is BUILTINS[name]:
            return number
    return kind.hint


# Numbers

implements(intrinsics.shift_right)(lambda call, word, count: call.builder.lshr(word, count))
implements(intrinsics.unsigned_less)(lambda call, left, right: call.builder.icmp_unsigned("<", left, right))
implements(intrinsics.leading_zeros)(lambda call, word: call.builder.ctlz(word, BIT(0)))
implements(intrinsics.trailing_zeros)(lambda call, word: call.builder.cttz(word, BIT(0)))
implements(intrinsics.swap_bytes)(lambda call, word: call.builder.bswap(word))
implements(intrinsics.float_to_bits)(lambda call, number: call.builder.bitcast(number, WORD))
implements(intrinsics.bits_to_float)(lambda call, word: call.builder.bitcast(word, DOUBLE))


@implements(intrinsics.multiply_high)
def _multiply_high(call: Call, left: Any, right: Any) -> Any:
    builder, wide = call.builder, ir.IntType(128)
    return builder.trunc(builder.lshr(builder.mul(builder.zext(left, wide), builder.zext(right, wide)), wide(64)), WORD)


@implements(intrinsics.crc32c_word)
def _crc32c_word(call: Call, crc: Any, word: Any) -> Any:
    builder = call.builder
    if IS_X86:
        return emit.call(builder, "llvm.x86.sse42.crc32.64.64", WORD, crc, word)
    return builder.zext(emit.call(builder, "llvm.aarch64.crc32cx", INT, builder.trunc(crc, INT), word), WORD)


@implements(intrinsics.crc32c_byte)
def _crc32c_byte(call: Call, crc: Any, byte: Any) -> Any:
    builder = call.builder
    name, width = ("llvm.x86.sse42.crc32.32.8", BYTE) if IS_X86 else ("llvm.aarch64.crc32cb", INT)
    return builder.zext(emit.call(builder, name, INT, builder.trunc(crc, INT), builder.trunc(byte, width)), WORD)


@implements(intrinsics.choose)
def _choose(call: Call, condition: Any, if_true: Any, if_false: Any) -> Any:
    chosen = call.builder.select(condition, if_true, if_false)
    chosen.set_metadata("unpredictable", call.builder.module.add_metadata([]))
    return chosen


# Memory


def _read(width: Any, call: Call, data: Any, offset: Any) -> Any:
    pointer = values.item_pointer(call.builder, BYTES, data, offset, WORD(width.width // 8))
    return call.builder.zext(emit.load(call.builder, pointer, width), WORD)


def _write(width: Any, call: Call, data: Any, offset: Any, value: Any) -> None:
    pointer = values.item_pointer(call.builder, BYTES, data, offset, WORD(width.width // 8))
    emit.store(call.builder, pointer, call.builder.trunc(value, width))


implements(intrinsics.read_u32)(functools.partial(_read, INT))
implements(intrinsics.read_word)(functools.partial(_read, WORD))
implements(intrinsics.write_u32)(functools.partial(_write, INT))
implements(intrinsics.write_word)(functools.partial(_write, WORD))
implements(intrinsics.release_fence)(lambda call: call.builder.fence("release"))
implements(layout.size_of, lambda item: (NUMBER, item))(lambda call, item: WORD(layout.size_of(_hint(call.kinds[0]))))


@implements(intrinsics.matching_lanes)
def _matching_lanes(call: Call, words: Any, start: Any, mask: Any, wanted: Any) -> Any:
    builder, vector = call.builder, ir.VectorType(INT, intrinsics.LANES)
    mask, wanted = (emit.spread(builder, builder.trunc(number, INT), vector.count) for number in (mask, wanted))
    lanes = emit.load(builder, values.item_pointer(builder, call.kinds[0], words, start, WORD(vector.count)), vector)
    matches = builder.icmp_unsigned("==", builder.and_(lanes, mask), wanted)
    return builder.zext(builder.bitcast(matches, ir.IntType(vector.count)), WORD)


@implements(intrinsics.copy, lambda target, start, source: (NOTHING, target, NUMBER, target))
def _copy(call: Call, target: Any, start: Any, source: Any) -> None:
    builder, array = call.builder, call.kinds[0]
    pointer, count = emit.parts(builder, source)
    destination = values.item_pointer(builder, array, target, start, count)
    cgutils.raw_memcpy(builder, destination, pointer, builder.mul(count, array.item_size), 1)


@implements(intrinsics.clear, lambda array: (NOTHING, array))
def _clear(call: Call, array: Any) -> None:
    cgutils.memset(call.builder, *emit.parts(call.builder, _bytes_of(call, array)), 0)


@implements(intrinsics.prefetch, lambda array, index: (NOTHING, array, NUMBER))
def _prefetch(call: Call, array: Any, index: Any) -> None:
    builder = call.builder
    pointer = emit.offset(builder, emit.parts(builder, array)[0], builder.mul(index, call.kinds[0].item_size))
    for_reading, into_every_cache, as_data = INT(0), INT(3), INT(1)
    emit.call(builder, "llvm.prefetch.p0", VOID, pointer, for_reading, into_every_cache, as_data)


@implements(intrinsics.compare_and_swap, lambda holder, field, *_: (types.boolean, holder, field, NUMBER, NUMBER))
def _compare_and_swap(call: Call, holder: Any, field: Any, expected: Any, wanted: Any) -> Any:
    builder = call.builder
    pointer = values.field_pointer(builder, call.kinds[0], holder, call.kinds[1].literal_value)
    outcome = builder.cmpxchg(builder.bitcast(pointer, WORD.as_pointer()), expected, wanted, "seq_cst", "seq_cst")
    return builder.extract_value(outcome, 1)


@implements(intrinsics.local, lambda item: (values.value_type(_hint(item)), item))
def _local(call: Call, item: Any) -> Any:
    size = layout.size_of(call.result.cls)
    space = emit.stack_space(call.builder, size)
    cgutils.memset(call.builder, space, WORD(size), 0)
    return space


@implements(intrinsics.local_array, lambda item, count: (ArrayType(_hint(item)), item, count))
def _local_array(call: Call, item: Any, count: Any) -> Any:
    size = call.result.item_size.constant * call.kinds[1].literal_value
    return emit.span(call.builder, emit.stack_space(call.builder, size), count)


@implements(intrinsics.array_of, lambda data, item: (ArrayType(_hint(item)), BYTES, item))
def _array_of(call: Call, data: Any, item: Any) -> Any:
    pointer, size = emit.parts(call.builder, data)
    return emit.span(call.builder, pointer, call.builder.udiv(size, call.result.item_size))


@implements(intrinsics.bytes_of, lambda source: (BYTES, source))
def _bytes_of(call: Call, source: Any) -> Any:
    builder, kind = call.builder, call.kinds[0]
    if not isinstance(kind, ArrayType):
        return emit.span(builder, source, WORD(layout.size_of(kind.cls)))
    pointer, count = emit.parts(builder, source)
    return emit.span(builder, pointer, builder.mul(count, kind.item_size))


@implements(intrinsics.record_at, lambda data, offset, item: (values.value_type(_hint(item)), BYTES, NUMBER, item))
def _record_at(call: Call, data: Any, offset: Any, item: Any) -> Any:
    return values.item_pointer(call.builder, BYTES, data, offset, WORD(layout.size_of(call.result.cls)))


@implements(intrinsics.record_of, lambda owner, item: (values.value_type(_hint(item)), OBJECT, item))
def _record_of(call: Call, owner: Any, item: Any) -> Any:
    return values.record_pointer(call.builder, owner)


@implements(intrinsics.address_of, lambda source: (NUMBER, source))
def _address_of(call: Call, source: Any) -> Any:
    is_array = isinstance(call.kinds[0], ArrayType)
    return call.builder.ptrtoint(emit.parts(call.builder, source)[0] if is_array else source, WORD)


@implements(intrinsics.array_at, lambda address, count, item: (ArrayType(_hint(item)), NUMBER, NUMBER, item))
def _array_at(call: Call, address: Any, count: Any, item: Any) -> Any:
    return emit.span(call.builder, call.builder.inttoptr(address, POINTER), count)


# Control

implements(intrinsics.object_at)(lambda call, address: call.builder.inttoptr(address, POINTER))
implements(intrinsics.fail, lambda: (NOTHING,))(lambda call: emit.fail_if(call.builder, BIT(1)))


@implements(intrinsics.is_set, lambda instance, slot: (types.boolean, instance, slot))
def _is_set(call: Call, instance: Any, slot: Any) -> Any:
    pointer = emit.offset(call.builder, instance, bridge.slot_offset(call.kinds[0].cls, call.kinds[1].literal_value))
    return cgutils.is_not_null(call.builder, emit.load(call.builder, pointer, POINTER))


@implements(intrinsics.symbol, lambda name: (OBJECT, name))
def _symbol(call: Call, name: Any) -> Any:
    return emit.symbol(call.builder, call.kinds[0].literal_value)


@implements(intrinsics.c_function, lambda action: (NUMBER, action))
def _c_function(call: Call, action: Any) -> Any:
    definition = next(each for each in subsystems.all_definitions() if each.handle is call.kinds[0].typing_key)
    function = ir.Function(call.builder.module, ir.FunctionType(WORD, [WORD, WORD]), f"c.{definition.name}")
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(calls.call_kernel(call.context, builder, definition, function.args)[1])
    return call.builder.ptrtoint(function, WORD)


@implements(intrinsics.call_address)
def _call_address(call: Call, address: Any, *arguments: Any) -> Any:
    function = ir.FunctionType(WORD, [WORD] * len(arguments))
    return call.builder.call(call.builder.inttoptr(address, function.as_pointer()), arguments)


@implements(intrinsics.defer, lambda action, argument: (NOTHING, action, types.unliteral(argument)))
def _defer(call: Call, action: Any, argument: Any) -> None:
    generate = calls.GENERATORS[call.kinds[0].typing_key]
    calls.defer(call, lambda saved: generate(call, saved), argument)


@implements(intrinsics.owned, lambda reference: (reference, reference))
def _owned(call: Call, reference: Any) -> Any:
    calls.defer(call, lambda saved: emit.drop_reference(call.builder, saved), reference)
    return reference


def _method_typer(result: Any, target: Any, name: Any, *arguments: Any) -> tuple[Any, ...]:
    return result, OBJECT, name, *(OBJECT if isinstance(kind, values.ObjectType) else NUMBER for kind in arguments)


@implements(intrinsics.call_method, functools.partial(_method_typer, OBJECT))
def _call_method(call: Call, target: Any, name: Any, *arguments: Any) -> Any:
    builder = call.builder
    codes = "".join("L" if argument.type == WORD else "O" for argument in arguments)
    text, form = emit.text(builder, call.kinds[1].literal_value), emit.text(builder, f"({codes})")
    with emit.holding_gil(builder):
        # A fresh name would miss the interpreter's cache of methods each time, and then stay in it.
        interned = emit.call(builder, "PyUnicode_InternFromString", POINTER, text)
        outcome = cgutils.alloca_once_value(builder, interned)
        with builder.if_then(cgutils.is_not_null(builder, interned)):
            bound = emit.call(builder, "PyObject_GetAttr", POINTER, target, interned)
            builder.store(
                emit.call(builder, "PyObject_CallFunction", POINTER, bound, form, *arguments, fixed=2), outcome
            )
            for reference in (interned, bound):
                emit.call(builder, "Py_DecRef", VOID, reference)
        result = builder.load(outcome)
    emit.fail_if(builder, cgutils.is_null(builder, result))
    return result


@implements(intrinsics.raise_from, functools.partial(_method_typer, NOTHING))
def _raise_from(call: Call, *arguments: Any) -> None:
    _call_method(call, *arguments)
    emit.fail_if(call.builder, BIT(1))
