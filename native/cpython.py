"""What kernels use of CPython. Unless it says otherwise, everything here needs the GIL."""

# mypy: disable-error-code="empty-body"

import sys
from typing import Any

from .intrinsics import address_of, array_at, copy, fail, local, local_array, object_at, owned, symbol
from .kernels import external, inline, kernel
from .layout import I32, U8, Borrowed, Bytes, Inline, Out, PyBuffer, Record, record, size_of

# Bits of a type's flags, which its subclasses have too
LIST_FLAG, TUPLE_FLAG, BYTES_FLAG, STR_FLAG, DICT_FLAG = (1 << bit for bit in range(25, 30))
ANY_LAYOUT = 0x118  # PyBUF_INDIRECT
IMMORTAL = 1 << 31 if sys.version_info >= (3, 12) else 0  # Set in a reference count that must not change
READ_ONLY = 0x100  # PyBUF_READ
NO_HASH = -1


@record
class ObjectHeader(Record):
    reference_count: int
    type: Borrowed


@record
class SizedHeader(ObjectHeader):
    """A tuple's items follow it."""

    size: int


@record
class BytesHeader(SizedHeader):
    """The content follows it."""

    hash: int


@record
class ListHeader(SizedHeader):
    items: int


@record
class ManagedBuffer(ObjectHeader):
    """What a memoryview shares with those made from it. A memoryview's header is followed by a pointer to it."""

    flags: I32
    exports: int
    buffer: Inline[PyBuffer]


@external
def Py_IncRef(reference: object) -> None: ...
@external
def Py_DecRef(reference: object) -> None: ...
@external
def PyErr_Occurred() -> int: ...
@external
def PyErr_Clear() -> None: ...
@external
def PyErr_CheckSignals() -> I32: ...
@external
def PyEval_SaveThread() -> int: ...
@external
def PyEval_RestoreThread(thread: int) -> None: ...
@external
def PyGILState_GetThisThreadState() -> int: ...
@external
def PyThread_get_thread_ident() -> int: ...
@external
def PyThread_allocate_lock() -> int: ...
@external
def PyThread_free_lock(lock: int) -> None: ...
@external
def PyThread_acquire_lock(lock: int, wait: I32) -> I32: ...
@external
def PyThread_release_lock(lock: int) -> None: ...
@external
def PySequence_Tuple(source: object) -> Any: ...
@external
def PyBytes_FromStringAndSize(address: int, size: int) -> Any: ...
@external
def PyObject_Free(address: int) -> None: ...
@external
def PyObject_Malloc(size: int) -> int: ...
@external
def PyMemoryView_FromMemory(address: int, size: int, flags: I32) -> Any: ...
@external
def PyErr_NoMemory() -> Any: ...
@external
def PyUnicode_DecodeUTF8(address: int, size: int, errors: int) -> Any: ...
@external
def PyUnicode_AsUTF8AndSize(text: object, size_address: int) -> int: ...
@external
def PyLong_FromLongLong(number: int) -> Any: ...
@external
def PyLong_FromUnsignedLongLong(number: int) -> Any: ...
@external
def PyLong_AsLongLong(number: object) -> int: ...
@external
def PyLong_AsUnsignedLongLong(number: object) -> int: ...
@external
def PyNumber_Index(number: object) -> Any: ...
@external
def PyNumber_AsSsize_t(number: object, overflow_error: object) -> int: ...
@external
def PyFloat_FromDouble(number: float) -> Any: ...
@external
def PyFloat_AsDouble(number: object) -> float: ...
@external
def PyTuple_New(size: int) -> Any: ...
@external
def PyList_New(size: int) -> Any: ...
@external
def PyList_Append(target: object, item: object) -> I32: ...
@external
def PyList_Insert(target: object, index: int, item: object) -> I32: ...
@external
def PyList_SetSlice(target: object, start: int, stop: int, items: object) -> I32: ...
@external
def PyList_AsTuple(source: object) -> Any: ...
@external
def PyObject_GetIter(iterable: object) -> Any: ...
@external
def PyIter_Next(iterator: object) -> int: ...
@external
def PyType_GenericAlloc(cls: object, items: int) -> Any: ...
@external
def PyObject_CallOneArg(function: object, argument: object) -> Any: ...
@external
def PyObject_IsTrue(value: object) -> I32: ...
@external
def PyObject_GC_IsTracked(value: object) -> I32: ...
@external
def PyObject_CheckBuffer(value: object) -> I32: ...
@external
def PyObject_GetBuffer(value: object, buffer_address: int, flags: I32) -> I32: ...
@external
def PyBuffer_Release(buffer_address: int) -> None: ...
@external
def PyType_GetFlags(cls: object) -> int: ...
@external
def PyType_IsSubtype(cls: object, base: object) -> I32: ...
@external
def PyDict_New() -> Any: ...
@external
def PyDict_GetItem(mapping: object, key: object) -> Borrowed: ...
@external
def PyDict_SetItem(mapping: object, key: object, value: object) -> I32: ...
@external
def PyDict_Next(mapping: object, position_address: int, key_address: int, value_address: int) -> I32: ...


if sys.version_info >= (3, 13):

    @external
    def PyThreadState_GetUnchecked() -> int: ...

    running_thread = PyThreadState_GetUnchecked
else:

    @external
    def _PyThreadState_UncheckedGet() -> int: ...

    running_thread = _PyThreadState_UncheckedGet


@inline
def has_gil() -> bool:
    """Any thread may ask."""
    return running_thread() == PyGILState_GetThisThreadState()


@kernel
def release_gil() -> int:
    """Lets the GIL go if this thread has it. Use as `defer(restore_gil, release_gil())`."""
    return PyEval_SaveThread() if has_gil() else 0


@kernel
def restore_gil(thread: int) -> None:
    if thread != 0:
        PyEval_RestoreThread(thread)


@inline
def fail_if_raised() -> None:
    if PyErr_Occurred() != 0:
        fail()


@inline
def new_reference(value: object) -> Any:
    if address_of(value) != 0 and header_of(value).reference_count & IMMORTAL == 0:
        header_of(value).reference_count += 1
    return value


@inline
def drop_reference(value: object) -> None:
    """`Py_DecRef`, without a call where other references remain."""
    owned(value)


@inline
def same(left: object, right: object) -> bool:
    return address_of(left) == address_of(right)


@inline
def is_none(value: object) -> bool:
    return same(value, symbol("_Py_NoneStruct"))


@inline
def is_true(value: object) -> bool:
    truth = PyObject_IsTrue(value)
    if truth < 0:
        fail()
    return truth != 0


@inline
def header_of(value: object) -> ObjectHeader:
    return array_at(address_of(value), 1, ObjectHeader)[0]


@inline
def has_type(value: object, cls: object) -> bool:
    """Subclasses do not count."""
    return same(header_of(value).type, cls)


@inline
def is_pair(value: object) -> bool:
    return is_tuple(value) and length_of(value) == 2


@inline
def is_bytes(value: object) -> bool:
    return has_type(value, symbol("PyBytes_Type"))


@inline
def is_str(value: object) -> bool:
    return has_type(value, symbol("PyUnicode_Type"))


@inline
def is_int(value: object) -> bool:
    return has_type(value, symbol("PyLong_Type"))


@inline
def is_tuple(value: object) -> bool:
    return has_type(value, symbol("PyTuple_Type"))


@inline
def is_list(value: object) -> bool:
    return has_type(value, symbol("PyList_Type"))


@inline
def length_of(value: object) -> int:
    """Of a bytes object, a str, a tuple or a list."""
    return array_at(address_of(value), 1, SizedHeader)[0].size


@inline
def content_of(value: object) -> Out[U8]:
    """Of a bytes object. Only its maker may write to it."""
    return array_at(address_of(value) + size_of(BytesHeader), length_of(value), U8)


@inline
def items_of(value: object) -> Out[Borrowed]:
    """Of a tuple. Storing an item hands a reference over."""
    return array_at(address_of(value) + size_of(SizedHeader), length_of(value), object)


@inline
def list_items(value: object) -> Out[Borrowed]:
    """Valid until Python code runs or the GIL is let go, unless no one else has the list."""
    header = array_at(address_of(value), 1, ListHeader)[0]
    return array_at(header.items, header.size, object)


@kernel
def buffer_size(value: object) -> int:
    """The bytes that a memoryview of the value would have; 0 if it cannot have one."""
    if PyObject_CheckBuffer(value) == 0:
        return 0
    buffer = local(PyBuffer)
    if PyObject_GetBuffer(value, address_of(buffer), ANY_LAYOUT) != 0:
        PyErr_Clear()
        return 0
    size = buffer.size
    PyBuffer_Release(address_of(buffer))
    return size


@inline
def new_bytes(content: Bytes) -> Any:
    if len(content) <= 1:  # CPython shares these.
        return PyBytes_FromStringAndSize(address_of(content), len(content))
    address = PyObject_Malloc(size_of(BytesHeader) + len(content) + 1)
    if address == 0:
        return PyErr_NoMemory()
    header, text = array_at(address, 1, BytesHeader)[0], array_at(address + size_of(BytesHeader), len(content) + 1, U8)
    header.reference_count, header.type, header.size, header.hash = 1, symbol("PyBytes_Type"), len(content), NO_HASH
    text[len(content)] = 0
    copy(text, 0, content)
    return object_at(address)


@inline
def new_memoryview(content: Bytes, owner: object) -> Any:
    """Read-only. It and all views made from it keep the owner of the content alive, without giving it away."""
    view = PyMemoryView_FromMemory(address_of(content), len(content), READ_ONLY)
    shared = array_at(address_of(view) + size_of(SizedHeader), 1, int)[0]
    array_at(shared, 1, ManagedBuffer)[0].buffer.exporter = new_reference(owner)
    return view


@inline
def new_memory(size: int) -> Any:
    """A bytes object to be used as uninitialized, 8-byte aligned scratch space."""
    return PyBytes_FromStringAndSize(0, size)


@kernel
def with_last_byte(start: Bytes, last: int) -> Any:
    result = new_memory(len(start) + 1)
    copy(content_of(result), 0, start)
    content_of(result)[len(start)] = last
    return result


@inline
def new_pair(first: object, second: object) -> Any:
    pair = PyTuple_New(2)
    items_of(pair)[0] = new_reference(first)
    items_of(pair)[1] = new_reference(second)
    return pair


@inline
def to_index(number: object) -> int:
    """Takes whatever a list takes as an index, and clamps it to 64 bits."""
    value = PyNumber_AsSsize_t(number, object_at(0))
    if value == -1:
        fail_if_raised()
    return value


@inline
def utf8_of(text: object) -> Bytes:
    """Lives as long as the str. Has address 0 if the str holds a lone surrogate."""
    size = local_array(int, 1)
    size[0] = 0
    address = PyUnicode_AsUTF8AndSize(text, address_of(size))
    if address == 0:
        PyErr_Clear()
    return array_at(address, max(size[0], 0), U8)


@inline
def next_item(iterator: object) -> Any:
    """A new reference, or the null pointer at the end."""
    address = PyIter_Next(iterator)
    if address == 0:
        fail_if_raised()
    return object_at(address)
