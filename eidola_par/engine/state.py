"""A set of named NumPy arrays that compiled code reaches through a single pointer.

Passing arrays one by one costs seven words each and a reference count at every call. A `State`
costs one register. With the JIT off it is an ordinary object, and the same code runs on it.
"""

import mmap
import operator
import zlib
from contextlib import suppress
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from eidola_par.engine.linking import INLINED

Record: TypeAlias = Any  # one row of a structured array, by reference
Column: TypeAlias = Any  # a one-dimensional array of a State

_WORD = ir.IntType(64)
_WORD_BYTES, _CACHE_LINE_BYTES = 8, 64
_MAPPED_BYTES, _HUGE_PAGED_BYTES = 1 << 20, 1 << 22


def zeros(length: int, dtype: Any) -> np.ndarray:
    """A zeroed array that starts on a cache line. Pages that are never touched cost nothing."""
    size_bytes = length * np.dtype(dtype).itemsize
    if size_bytes >= _MAPPED_BYTES:  # in the C heap, pages can count before they are touched
        return np.frombuffer(_fresh_pages(size_bytes), dtype)
    raw = np.zeros(size_bytes + _CACHE_LINE_BYTES, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE_BYTES
    return raw[skip : skip + size_bytes].view(dtype)


def _fresh_pages(size_bytes: int) -> mmap.mmap:
    try:
        pages = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"unable to allocate {size_bytes:,} bytes") from error
    if size_bytes >= _HUGE_PAGED_BYTES:
        with suppress(AttributeError, OSError):  # only some Linux kernels have them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def record(dtype: np.dtype, **values: int) -> Record:
    """A lone record, for a group of scalars."""
    row = zeros(1, dtype)[0]
    for name, value in values.items():
        row[name] = value
    return row


def table(dtype: np.dtype, rows: int, **columns: Any) -> np.ndarray:
    array = zeros(rows, dtype)
    for name, column in columns.items():
        array[name] = column
    return array


def words(*names: str) -> np.dtype:
    """A record type whose fields are all 64-bit integers."""
    return np.dtype([(name, "i8") for name in names], align=True)


def _offsets_bytes(record_sizes: dict[str, int]) -> tuple[dict[str, int], int]:
    """Where each member is in a state's block, and the block's size.

    Lone records lie in the block itself. For an array, whose size is given as 0, there is its
    address and its length.
    """
    offsets, end = {}, 0
    for name, size in sorted(record_sizes.items(), key=lambda member: not member[1]):
        offsets[name] = end
        end += size + -size % _CACHE_LINE_BYTES if size else 2 * _WORD_BYTES
    return offsets, end


class State:
    """Holds arrays, and copies of lone records. A member may be replaced by one of its type."""

    def __init__(self, **members: Any) -> None:
        offsets, size_bytes = _offsets_bytes(
            {name: own.nbytes * isinstance(own, np.void) for name, own in members.items()}
        )
        block = zeros(size_bytes // _WORD_BYTES, np.int64)
        vars(self).update(_block=block, _offsets=offsets, _address=block.ctypes.data)
        for name, member in members.items():
            setattr(self, name, member)

    def __setattr__(self, name: str, member: Any) -> None:
        place = self._block[self._offsets[name] // _WORD_BYTES :]
        if isinstance(member, np.void):
            own = place.view(np.uint8)[: member.nbytes]
            own[:] = np.frombuffer(member, np.uint8)
            member = own.view(member.dtype)[0]
        else:
            place[:2] = member.ctypes.data, len(member)
        vars(self)[name] = member

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(self._offsets)

    def address_of(self, name: str) -> int:
        return self._block.item(self._offsets[name] // _WORD_BYTES)

    def numba_type(self) -> "StateType":
        members = {}
        for name in self._offsets:
            member = getattr(self, name)
            item = numba.from_dtype(member.dtype)
            members[name] = item if isinstance(member, np.void) else ColumnType(item)
        return StateType(members)


class ColumnType(types.Type):
    """A pointer and a length. Indices are neither checked nor counted from the end."""

    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Column({item})")


class StateType(types.Type):
    def __init__(self, members: dict[str, types.Type]) -> None:
        self.members = members
        self.offsets_bytes = _offsets_bytes(
            {name: 0 if isinstance(own, ColumnType) else own.size for name, own in members.items()}
        )[0]
        # Machine code is linked by name, so states with other members need other names.
        super().__init__(f"State{zlib.crc32(str(list(members)).encode())}")

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.members.items())


register_model(StateType)(models.OpaqueModel)


@register_model(ColumnType)
class _ColumnModel(models.StructModel):
    def __init__(self, manager: Any, column: ColumnType) -> None:
        super().__init__(manager, column, [("data", types.voidptr), ("length", types.int64)])


@unbox(StateType)
def _unbox_state(_: StateType, state: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(state, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _StateMembers(AttributeTemplate):
    key = StateType

    def generic_resolve(self, state: StateType, name: str) -> types.Type | None:
        return state.members.get(name)


@lower_getattr_generic(StateType)
def _member(context: Any, builder: Any, state: StateType, block: Any, name: str) -> Any:
    def pointer(word: int, kind: ir.Type) -> Any:
        offset = _WORD(state.offsets_bytes[name] + word * _WORD_BYTES)
        return builder.bitcast(builder.gep(block, [offset]), kind)

    def load(word: int, kind: ir.Type) -> Any:
        value = builder.load(pointer(word, kind.as_pointer()))
        # Only Python replaces members, so the optimiser may keep these in registers.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    member = state.members[name]
    if not isinstance(member, ColumnType):
        return pointer(0, context.get_value_type(member))
    column = cgutils.create_struct_proxy(member)(context, builder)
    column.data, column.length = load(0, cgutils.voidptr_t), load(1, _WORD)
    return column._getvalue()


def _item_pointer(context: Any, builder: Any, column: ColumnType, arguments: Any) -> Any:
    data = builder.extract_value(arguments[0], 0)
    items = builder.bitcast(data, context.get_data_type(column.item).as_pointer())
    return builder.gep(items, [arguments[1]], inbounds=True)


@intrinsic
def _load(_: Any, column: ColumnType, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _item_pointer(context, builder, column, arguments)
        return context.unpack_value(builder, column.item, pointer)

    return column.item(column, types.int64), generate


@intrinsic
def _store(_: Any, column: ColumnType, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _item_pointer(context, builder, column, arguments))

    return types.void(column, types.int64, column.item), generate


@intrinsic
def _length(_: Any, column: ColumnType) -> Any:
    return types.int64(column), lambda _, builder, __, args: builder.extract_value(args[0], 1)


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _getitem(column: Any, index: Any) -> Any:
    return (lambda column, index: _load(column, index)) if isinstance(column, ColumnType) else None


@overload(operator.setitem, jit_options=INLINED, strict=False)
def _setitem(column: Any, index: Any, value: Any) -> Any:
    if isinstance(column, ColumnType):
        return lambda column, index, value: _store(column, index, value)
    return None


@overload(len, jit_options=INLINED, strict=False)
def _len(column: Any) -> Any:
    return (lambda column: _length(column)) if isinstance(column, ColumnType) else None
