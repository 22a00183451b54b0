"""The kinds of value that kernels have beside numbers: arrays, records, Python objects and vectors."""

import ctypes
import operator
from typing import Annotated, Any, get_args, get_origin

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.imputils import RefType, iternext_impl, lower_getattr_generic, lower_setattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import lower_builtin, lower_cast, register_model

from .. import bridge, layout, simd
from . import emit
from .emit import BIT, BYTE, DOUBLE, INT, POINTER, SPAN, WORD

# mypy: disable-error-code="misc, untyped-decorator"

# A ctypes instance begins with the address of its memory.
RECORD_ADDRESS_OFFSET = object.__basicsize__
SIGNED_CTYPES = (ctypes.c_int32, ctypes.c_int64)


class ArrayType(types.IterableType):
    def __init__(self, item: Any) -> None:
        self.item = item
        self.item_size = WORD(layout.size_of(item))
        stored = item if layout.is_record(item) else (value_type(item), self.item_size.constant, item is layout.I32)
        super().__init__(f"Array[{stored}]")

    @property
    def iterator_type(self) -> Any:
        return ArrayIteratorType(self)


class ArrayIteratorType(types.SimpleIteratorType):
    def __init__(self, array: ArrayType) -> None:
        self.array = array
        super().__init__(f"iterator({array})", value_type(array.item))


class RecordType(types.Type):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__name__}")


class ObjectType(types.Type):
    """A `PyObject *`. The class says which `__slots__` it has; mypy, not numba, checks conversions between classes."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"object({cls.__module__}.{cls.__name__})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, ObjectType | types.NoneType) else None

    def unify(self, context: Any, other: Any) -> Any:
        return (other if self.cls is object else self) if isinstance(other, ObjectType) else None


class LanesType(types.Type):
    """A vector; `number` is the type of a number that spreads to one."""

    def __init__(self, name: str, number: Any, lane: Any) -> None:
        self.number, self.vector = number, ir.VectorType(lane, simd.WIDTH)
        super().__init__(name)


OBJECT = ObjectType(object)
FLOATS, INTS = LanesType("Floats", types.float64, ir.FloatType()), LanesType("Ints", types.int64, INT)


def value_type(hint: Any) -> Any:
    if layout.marks(hint):
        return value_type(hint.__origin__)
    if hint in (None, int, bool, float):
        return {None: types.none, int: types.int64, bool: types.boolean, float: types.float64}[hint]
    if hint in (simd.Floats, simd.Ints):
        return FLOATS if hint is simd.Floats else INTS
    if layout.is_array(hint):
        return ArrayType(get_args(hint)[0])
    if layout.is_record(hint):
        return RecordType(hint)
    if get_origin(hint) is tuple:
        return types.Tuple([value_type(item) for item in get_args(hint)])
    return ObjectType(hint) if isinstance(hint, type) and hint is not Any else OBJECT


def _register_primitive(kind: type, representation: Any) -> None:
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, representation))


_register_primitive(ArrayType, SPAN)
_register_primitive(ArrayIteratorType, SPAN.as_pointer())
_register_primitive(RecordType, POINTER)
_register_primitive(ObjectType, POINTER)
register_model(LanesType)(lambda manager, instance: models.PrimitiveModel(manager, instance, instance.vector))


@lower_cast(ObjectType, ObjectType)
def _cast_object(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@lower_cast(types.NoneType, ObjectType)
def _cast_none(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return emit.symbol(builder, "_Py_NoneStruct")


def stored_type(hint: Any) -> Any:
    """The LLVM type that holds a field or C parameter with this annotation."""
    kind, size = value_type(hint), ctypes.sizeof(layout.field_ctype(hint))
    if kind is types.float64:
        return DOUBLE if size == 8 else ir.FloatType()
    if kind in (types.int64, types.boolean):
        return ir.IntType(8 * size)
    return SPAN if isinstance(kind, ArrayType) else POINTER


def widen(builder: Any, hint: Any, stored: Any) -> Any:
    kind = value_type(hint)
    if kind is types.int64:
        return (builder.sext if layout.field_ctype(hint) in SIGNED_CTYPES else builder.zext)(stored, WORD)
    if kind is types.boolean:
        return builder.icmp_unsigned("!=", stored, BYTE(0))
    return builder.fpext(stored, DOUBLE) if kind is types.float64 else stored


def narrow(builder: Any, hint: Any, value: Any) -> Any:
    if value.type == BIT:
        return builder.zext(value, BYTE)
    if value.type == WORD:
        return builder.trunc(value, stored_type(hint))
    return builder.fptrunc(value, stored_type(hint)) if value.type == DOUBLE else value


def _read(builder: Any, pointer: Any, hint: Any) -> Any:
    if "inline" in layout.marks(hint):
        return pointer
    if "atomic" in layout.marks(hint):
        return builder.load_atomic(builder.bitcast(pointer, WORD.as_pointer()), "acquire", 8)
    return widen(builder, hint, emit.load(builder, pointer, stored_type(hint)))


def _write(builder: Any, pointer: Any, hint: Any, value: Any) -> None:
    if "inline" in layout.marks(hint):
        cgutils.raw_memmove(builder, pointer, value, WORD(layout.size_of(hint.__origin__)), 1)
    elif "atomic" in layout.marks(hint):
        builder.store_atomic(value, builder.bitcast(pointer, WORD.as_pointer()), "release", 8)
    else:
        emit.store(builder, pointer, narrow(builder, hint, value))


# Records


def field_pointer(builder: Any, holder: RecordType, pointer: Any, name: str) -> Any:
    stored = getattr(holder.cls, layout.storage_name(name, layout.fields_of(holder.cls)[name]))
    return emit.offset(builder, pointer, stored.offset)


def record_pointer(builder: Any, owner: Any) -> Any:
    return emit.load(builder, emit.offset(builder, owner, RECORD_ADDRESS_OFFSET), POINTER)


def _resolve_field(template: Any, holder: Any, name: str) -> Any:
    fields = layout.fields_of(holder.cls)
    return value_type(fields[name]) if name in fields else None


for _holder in (RecordType, ObjectType):
    infer_getattr(type("Fields", (AttributeTemplate,), {"key": _holder, "generic_resolve": _resolve_field}))


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: Any, holder: Any, pointer: Any, name: str) -> Any:
    return _read(builder, field_pointer(builder, holder, pointer, name), layout.fields_of(holder.cls)[name])


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: Any, typed: Any, arguments: Any, name: str) -> None:
    hint = layout.fields_of(typed.args[0].cls)[name]
    value = context.cast(builder, arguments[1], typed.args[1], value_type(hint))
    _write(builder, field_pointer(builder, typed.args[0], arguments[0], name), hint, value)


# The __slots__ of Python objects. A slot annotated with a record class reads as that record.


@lower_getattr_generic(ObjectType)
def _get_slot(context: Any, builder: Any, holder: Any, pointer: Any, name: str) -> Any:
    value = emit.load(builder, emit.offset(builder, pointer, bridge.slot_offset(holder.cls, name)), POINTER)
    return record_pointer(builder, value) if layout.is_record(layout.fields_of(holder.cls)[name]) else value


@lower_setattr_generic(ObjectType)
def _set_slot(context: Any, builder: Any, typed: Any, arguments: Any, name: str) -> None:
    (holder, kind), (pointer, value) = typed.args, arguments
    if isinstance(kind, RecordType):
        value = _get_field(context, builder, kind, value, "owner")
    else:
        value = context.cast(builder, value, kind, OBJECT)
    slot = emit.offset(builder, pointer, bridge.slot_offset(holder.cls, name))
    replaced = emit.load(builder, slot, POINTER)
    emit.add_reference(builder, value)
    emit.store(builder, slot, value)
    emit.drop_reference(builder, replaced)


# Arrays


def _item_hint(array: ArrayType) -> Any:
    return Annotated[array.item, "inline"] if layout.is_record(array.item) else array.item


def item_pointer(builder: Any, array: ArrayType, value: Any, index: Any, size: Any) -> Any:
    """Where `size` items from `index` lie."""
    pointer, count = emit.parts(builder, value)
    emit.check_range(builder, index, size, count)
    return emit.offset(builder, pointer, builder.mul(index, array.item_size))


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array, index = arguments
        if not isinstance(array, ArrayType):
            return None
        if isinstance(index, types.SliceType):
            return signature(array, array, types.slice2_type)
        return signature(value_type(array.item), array, types.int64)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array = arguments[0]
        if not isinstance(array, ArrayType):
            return None
        return signature(types.none, array, types.int64, value_type(array.item))


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return signature(types.int64, *arguments) if isinstance(arguments[0], ArrayType) else None


@lower_builtin(len, ArrayType)
def _length(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    return emit.parts(builder, arguments[0])[1]


@lower_builtin(operator.getitem, ArrayType, types.Integer)
def _get_item(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    array, index = arguments
    return _read(builder, item_pointer(builder, typed.args[0], array, index, WORD(1)), _item_hint(typed.args[0]))


@lower_builtin(operator.getitem, ArrayType, types.SliceType)
def _get_slice(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    bounds = context.make_helper(builder, typed.args[1], arguments[1])
    is_open = cgutils.is_null(builder, bounds.step)  # As `operations._slice` marks it
    size = builder.sub(builder.select(is_open, emit.parts(builder, arguments[0])[1], bounds.stop), bounds.start)
    return emit.span(builder, item_pointer(builder, typed.args[0], arguments[0], bounds.start, size), size)


@lower_builtin(operator.setitem, ArrayType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    array, index, value = arguments
    _write(builder, item_pointer(builder, typed.args[0], array, index, WORD(1)), _item_hint(typed.args[0]), value)
    return context.get_dummy_value()


@lower_builtin("getiter", ArrayType)
def _iterate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


@lower_builtin("iternext", ArrayIteratorType)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, typed: Any, arguments: Any, result: Any) -> None:
    array, (remaining,) = typed.args[0].array, arguments
    pointer, count = emit.parts(builder, builder.load(remaining))
    has_item = builder.icmp_signed(">", count, WORD(0))
    result.set_valid(has_item)
    with builder.if_then(has_item):
        result.yield_(_read(builder, pointer, _item_hint(array)))
    # Even past the end, where no loop asks again: LLVM then sees a plain counter.
    following = emit.offset(builder, pointer, array.item_size)
    builder.store(emit.span(builder, following, builder.sub(count, WORD(1))), remaining)
