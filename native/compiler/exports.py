"""The C functions through which CPython calls entries and methods."""

import inspect
from typing import Any, get_origin

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .. import bridge, layout
from ..cpython import SizedHeader
from ..kernels import DEFINITIONS, Definition, Role
from . import calls, emit, values
from .emit import DOUBLE, INT, NULL, POINTER, VOID, WORD

PYBUF_SIMPLE, PYBUF_WRITABLE = 0, 1
SINGLETONS = {None: "_Py_NoneStruct", False: "_Py_FalseStruct", True: "_Py_TrueStruct"}
# How a slot reports failure, which also gives its result type.
SLOT_FAILURES = {
    "__getitem__": NULL,
    "__next__": NULL,
    "__contains__": INT(-1),
    "__setitem__": INT(-1),
    "__del__": NULL,
}


class Export:
    """Builds the one C function of a definition."""

    def __init__(self, context: Any, definition: Definition) -> None:
        self.context, self.definition = context, definition
        self.name = definition.function.__name__
        self.result, *self.parameters = calls.types_of(definition)
        self.buffers: list[Any] = []
        is_slot = self.name in SLOT_FAILURES
        failure = SLOT_FAILURES.get(self.name, NULL)
        c_parameters = [POINTER] * len(self.parameters) if is_slot else [POINTER, POINTER.as_pointer(), WORD, POINTER]

        self.module = ir.Module(definition.name)
        function = ir.Function(self.module, ir.FunctionType(failure.type, c_parameters), bridge.export_name(definition))
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.outcome = cgutils.alloca_once_value(builder, failure)
        self.exit = function.append_basic_block("exit")
        if is_slot:
            self._call_slot(function.args)
        else:
            self._call(*function.args)
        builder.branch(self.exit)
        builder.position_at_end(self.exit)
        for buffer in self.buffers:
            emit.call(builder, "PyBuffer_Release", VOID, buffer)
        builder.ret(builder.load(self.outcome))

    def _leave_if(self, condition: Any, exception: str = "", message: str = "") -> None:
        with self.builder.if_then(condition, likely=False):
            if exception:
                emit.set_error(self.builder, exception, f"{self.name}() {message}")
            self.builder.branch(self.exit)

    def _run(self, definition: Definition, arguments: Any) -> Any:
        builder = self.builder
        thread = emit.call(builder, "PyEval_SaveThread", WORD) if definition.role is Role.ENTRY else None
        failed, value = calls.call_kernel(self.context, builder, definition, arguments)
        if thread is not None:
            emit.call(builder, "PyEval_RestoreThread", VOID, thread)
        self._leave_if(failed)
        return value

    def _call_slot(self, arguments: Any) -> None:
        builder = self.builder
        if self.name == "__setitem__":
            siblings = DEFINITIONS[self.definition.function.__module__]
            deleter = next(each for each in siblings if each.name == self.definition.name.replace("__set", "__del"))
            with builder.if_else(cgutils.is_null(builder, arguments[2])) as (deleting, setting):
                with deleting:
                    self._run(deleter, arguments[:2])
                with setting:
                    self._run(self.definition, arguments)
            value = INT(0)
        else:
            value = self._run(self.definition, arguments)
        builder.store(builder.zext(value, INT) if self.name == "__contains__" else value, self.outcome)

    def _call(self, instance: Any, *passed: Any) -> None:
        parameters = list(inspect.signature(self.definition.function).parameters.values())
        if self.definition.role is Role.METHOD:
            arguments = [instance, *self._bind(parameters[1:], *passed)]
        else:
            objects = zip(parameters, self._bind(parameters, *passed), strict=True)
            arguments = [self._unbox(parameter, value) for parameter, value in objects]
        self.builder.store(self._box(self.result, self._run(self.definition, arguments)), self.outcome)

    def _bind(self, parameters: list[inspect.Parameter], passed: Any, count: Any, keywords: Any) -> list[Any]:
        """Matches positional and keyword arguments to parameters, as Python would."""
        builder = self.builder
        positional = sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters)
        too_many = builder.icmp_signed(">", count, WORD(positional))
        self._leave_if(too_many, "TypeError", f"takes at most {positional} positional arguments")
        slots = [cgutils.alloca_once_value(builder, NULL) for _ in parameters]
        for index, slot in enumerate(slots[:positional]):
            with builder.if_then(builder.icmp_signed(">", count, WORD(index))):
                builder.store(builder.load(builder.gep(passed, [WORD(index)])), slot)
        with builder.if_then(cgutils.is_not_null(builder, keywords), likely=False):
            self._bind_keywords(parameters, slots, builder.gep(passed, [count]), keywords)
        bound = []
        for parameter, slot in zip(parameters, slots, strict=True):
            value = builder.load(slot)
            if parameter.default is parameter.empty:
                self._leave_if(cgutils.is_null(builder, value), "TypeError", f"needs the argument {parameter.name!r}")
            else:
                default = emit.symbol(builder, SINGLETONS[parameter.default])
                value = builder.select(cgutils.is_null(builder, value), default, value)
            bound.append(value)
        return bound

    def _bind_keywords(self, parameters: list[inspect.Parameter], slots: list[Any], passed: Any, keywords: Any) -> None:
        builder = self.builder
        with cgutils.for_range(builder, self._length_of(keywords)) as loop:
            keyword = emit.call(builder, "PyTuple_GetItem", POINTER, keywords, loop.index)
            matched = builder.append_basic_block("matched")
            for parameter, slot in zip(parameters, slots, strict=True):
                with builder.if_then(self._is_named(keyword, parameter.name)):
                    is_taken = cgutils.is_not_null(builder, builder.load(slot))
                    self._leave_if(is_taken, "TypeError", f"got multiple values for argument {parameter.name!r}")
                    builder.store(builder.load(builder.gep(passed, [loop.index])), slot)
                    builder.branch(matched)
            kind = emit.load(builder, emit.symbol(builder, "PyExc_TypeError"), POINTER)
            message = emit.text(builder, f"{self.name}() got an unexpected keyword argument %R")
            emit.call(builder, "PyErr_Format", POINTER, kind, message, keyword, fixed=2)
            builder.branch(self.exit)
            builder.position_at_end(matched)

    def _length_of(self, sized: Any) -> Any:
        """Of a tuple or a str."""
        pointer = values.field_pointer(self.builder, values.RecordType(SizedHeader), sized, "size")
        return emit.load(self.builder, pointer, WORD)

    def _is_named(self, keyword: Any, name: str) -> Any:
        """Its length rules most names out without a call."""
        builder, order = self.builder, cgutils.alloca_once_value(self.builder, INT(1))
        with builder.if_then(builder.icmp_signed("==", self._length_of(keyword), WORD(len(name)))):
            text = emit.text(builder, name)
            builder.store(emit.call(builder, "PyUnicode_CompareWithASCIIString", INT, keyword, text), order)
        return cgutils.is_null(builder, builder.load(order))

    def _unbox(self, parameter: inspect.Parameter, value: Any) -> Any:
        builder, kind = self.builder, values.value_type(parameter.annotation)
        if isinstance(kind, values.ObjectType):
            return value
        if isinstance(kind, (values.ArrayType, values.RecordType)):
            return self._unbox_buffer(parameter, kind, value)
        converter = ("PyFloat_AsDouble", DOUBLE) if kind is types.float64 else ("PyLong_AsLongLong", WORD)
        number = emit.call(builder, *converter, value)
        self._leave_if(cgutils.is_not_null(builder, emit.call(builder, "PyErr_Occurred", WORD)))
        return cgutils.is_not_null(builder, number) if kind is types.boolean else number

    def _unbox_buffer(self, parameter: inspect.Parameter, kind: Any, value: Any) -> Any:
        builder, described = self.builder, values.RecordType(layout.PyBuffer)
        buffer = emit.stack_space(builder, layout.size_of(layout.PyBuffer))
        with builder.goto_entry_block():
            emit.store(builder, values.field_pointer(builder, described, buffer, "exporter"), NULL)
        self.buffers.append(buffer)
        flags = PYBUF_WRITABLE if get_origin(parameter.annotation) is layout.Out else PYBUF_SIMPLE
        self._leave_if(
            cgutils.is_not_null(builder, emit.call(builder, "PyObject_GetBuffer", INT, value, buffer, INT(flags)))
        )
        address, size, item_size = (
            emit.load(builder, values.field_pointer(builder, described, buffer, name), stored)
            for name, stored in (("address", POINTER), ("size", WORD), ("item_size", WORD))
        )
        if isinstance(kind, values.RecordType):
            is_short = builder.icmp_signed("<", size, WORD(layout.size_of(kind.cls)))
            self._leave_if(is_short, "TypeError", f"needs a {kind.cls.__name__} for {parameter.name!r}")
            return address
        is_raw, is_same = (builder.icmp_signed("==", item_size, wanted) for wanted in (WORD(1), kind.item_size))
        is_whole = cgutils.is_null(builder, builder.urem(size, kind.item_size))
        fits = builder.or_(is_same, builder.and_(is_raw, is_whole))
        message = f"needs items of {kind.item_size.constant} bytes for {parameter.name!r}"
        self._leave_if(builder.not_(fits), "TypeError", message)
        return emit.span(builder, address, builder.udiv(size, kind.item_size))

    def _box(self, kind: Any, value: Any) -> Any:
        builder = self.builder
        if isinstance(kind, values.ObjectType):
            return value
        if isinstance(kind, types.BaseTuple):
            items = [self._box(item, builder.extract_value(value, index)) for index, item in enumerate(kind)]
            codes = emit.text(builder, f"({'N' * len(items)})")
            return emit.call(builder, "Py_BuildValue", POINTER, codes, *items, fixed=1)
        if kind is types.none:
            none = emit.symbol(builder, SINGLETONS[None])
            emit.add_reference(builder, none)
            return none
        if kind is types.boolean:
            return emit.call(builder, "PyBool_FromLong", POINTER, builder.zext(value, WORD))
        return emit.call(
            builder, "PyFloat_FromDouble" if kind is types.float64 else "PyLong_FromLongLong", POINTER, value
        )
