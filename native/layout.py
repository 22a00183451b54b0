"""Memory layouts that Python, kernels and mypy all read from one definition.

Kernels see every integer field as a wrapping signed 64-bit number, whatever its stored width.
"""

import ctypes
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, get_args, get_origin, overload

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R", bound="Record")

U8 = Annotated[int, ctypes.c_uint8]
U16 = Annotated[int, ctypes.c_uint16]
U32 = Annotated[int, ctypes.c_uint32]
I32 = Annotated[int, ctypes.c_int32]
F32 = Annotated[float, ctypes.c_float]
Atomic = Annotated[int, ctypes.c_int64, "atomic"]  # Loads acquire and stores release.
Borrowed = Annotated[Any, ctypes.c_void_p]  # A Python object that something else keeps alive.
Inline = Annotated[T, "inline"]  # A record inside a record. Without this, the field points to one.
Pointer = Annotated[T, "pointer"]  # An array item that points to a record. Without this, it is one.

CACHE_LINE = 64

_SCALARS = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}


class Array(Generic[T_co]):
    """In a kernel, an address and a count. Python passes or assigns any contiguous buffer.

    Indexes and slice bounds must lie inside the array: they neither wrap nor clamp.
    """

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[T_co]: ...
        @overload
        def __getitem__(self, index: int) -> T_co: ...
        @overload
        def __getitem__(self, index: slice) -> "Out[T_co]": ...
        def __getitem__(self, index: int | slice) -> Any: ...


class Out(Array[T]):
    """An array that kernels write to."""

    if TYPE_CHECKING:

        def __setitem__(self, index: int, value: T) -> None: ...


Bytes = Array[U8]

if TYPE_CHECKING:

    class Record:
        def __init__(self, **fields: Any) -> None: ...
        def __buffer__(self, flags: int, /) -> memoryview: ...
        @classmethod
        def from_buffer_copy(cls: type[R], source: Any, offset: int = 0) -> R: ...
        @classmethod
        def from_address(cls: type[R], address: int) -> R: ...

else:

    class Record(ctypes.Structure):
        """Base of every `@record` class. Kernels pass records by reference."""


class _Span(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("count", ctypes.c_int64))


def is_array(hint: Any) -> bool:
    return get_origin(hint) in (Array, Out)


def is_record(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Record)


def marks(hint: Any) -> tuple[Any, ...]:
    return getattr(hint, "__metadata__", ())


def field_ctype(hint: Any) -> Any:
    """How a record field with this annotation is stored."""
    if "inline" in marks(hint):
        return hint.__origin__
    if is_array(hint):
        return _Span
    if is_record(hint) or "pointer" in marks(hint):
        return ctypes.c_void_p
    return marks(hint)[0] if marks(hint) else _SCALARS.get(hint, ctypes.py_object)


@functools.cache
def item_ctype(hint: Any) -> Any:
    """How an array item with this annotation is stored."""
    return hint if is_record(hint) else field_ctype(hint)


def storage_name(name: str, hint: Any) -> str:
    """The ctypes field behind an attribute; the two differ where a property pins what is assigned."""
    return f"_{name}_storage" if is_array(hint) or is_record(hint) else name


@functools.cache
def fields_of(cls: type) -> dict[str, Any]:
    return {
        name: hint for base in reversed(cls.__mro__) for name, hint in vars(base).get("__annotations__", {}).items()
    }


def record(cls: type[R]) -> type[R]:
    """Lays out the annotated attributes in order, as C would.

    What Python assigns to an array or pointer field stays alive with the record, and is what Python reads back.
    """
    hints = vars(cls).get("__annotations__", {})
    cls._fields_ = [(storage_name(name, hint), field_ctype(hint)) for name, hint in hints.items()]  # type: ignore[attr-defined]
    for name, hint in hints.items():
        if storage_name(name, hint) != name:
            setattr(cls, name, _Pinned(name, hint))
    return cls


class _Pinned:
    """Has no `__get__`, so reading finds the assigned object in the instance's dict at full speed."""

    def __init__(self, name: str, hint: Any) -> None:
        self._name = name
        self._storage = storage_name(name, hint)
        self._pin = self._storage + "_pin"
        item = get_args(hint)[0] if is_array(hint) else None
        self._item_size = 0 if item is None else ctypes.sizeof(item_ctype(item))
        self._holds_pointers = "pointer" in marks(item)

    def __set__(self, instance: Any, value: Any) -> None:
        stored: object
        if self._item_size == 0:
            pin, stored = self._name, None if value is None else ctypes.addressof(value)
            owners = value
        else:
            memory = value
            if self._holds_pointers:
                memory = b"".join([ctypes.addressof(item).to_bytes(8, "little") for item in value])
            view = memoryview(memory)
            pin, stored = self._pin, (buffer_address(view), view.nbytes // self._item_size)
            owners = value, view
        attributes = vars(instance)
        # Nothing is called or freed from here to the last store, where an interrupt or another thread could find
        # a pointer without its owner.
        _replaced = attributes[pin] if pin in attributes else None  # noqa: SIM401
        attributes[pin], attributes[self._name] = owners, value
        setattr(instance, self._storage, stored)


@record
class Shared(Record):
    """A record that knows its Python object, so that a kernel can hold it or call its methods."""

    owner: Borrowed

    def __init__(self, **fields: Any) -> None:
        super().__init__(owner=id(self), **fields)


@record
class PyBuffer(Record):
    """CPython's `Py_buffer`."""

    address: int
    exporter: Borrowed
    size: int
    item_size: int
    readonly: I32
    dimensions: I32
    format: int
    shape: int
    strides: int
    suboffsets: int
    internal: int


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def buffer_address(buffer: Any) -> int:
    """Works for read-only memory too, which ctypes' own `from_buffer` refuses."""
    description: Any = PyBuffer()
    _get_buffer(buffer, ctypes.byref(description), 0)
    _release_buffer(ctypes.byref(description))
    return int(description.address)


def size_of(item: Any) -> int:
    """The bytes in one array item of this type. Kernels may call it too."""
    return ctypes.sizeof(item_ctype(item))


def signed(word: int) -> int:
    """A 64-bit pattern as the signed constant that kernels need."""
    return ctypes.c_int64(word).value
