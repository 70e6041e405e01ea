"""Machine operations that Numba lacks, each with its meaning in plain Python."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from eidola_par.engine.linking import INLINED
from eidola_par.engine.state import Column, Record

_CACHE_LINE_BYTES = 64


def copy_record(target: Record, source: Record) -> None:
    for name in source.dtype.names:
        target[name] = source[name]


def quotient(dividend: int, divisor: int) -> int:
    """`//` for numbers that are not negative, which needs no fixing up of signs."""
    assert dividend >= 0 and divisor > 0
    return dividend // divisor


def prefetch(column: Column, index: int) -> None:
    """Starts to bring an item into the cache. It need not exist."""


def seldom() -> None:
    """Tells the compiler to keep this branch, or this function, out of the usual path's way."""


@intrinsic
def _seldom(_: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        call = builder.call(nothing, [])
        set.add(call.attributes, "cold")  # LLVM knows it, and llvmlite does not

    return types.void(), generate


@intrinsic
def _copy(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, arguments[0], arguments[1], cgutils.intp_t(source.size), 1)

    return types.void(target, source), generate


@intrinsic
def _divide(_: Any, dividend: Any, divisor: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda _, builder, __, args: builder.udiv(*args)


@intrinsic
def _prefetch(_: Any, column: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size_bytes = context.get_abi_sizeof(context.get_data_type(column.item))
        start = builder.gep(
            builder.extract_value(arguments[0], 0),
            [builder.mul(arguments[1], cgutils.intp_t(size_bytes))],
        )
        for offset in range(0, size_bytes, _CACHE_LINE_BYTES):
            for_reading, into_every_level, as_data = word(0), word(3), word(1)
            address = builder.gep(start, [word(offset)])
            builder.call(hint, [address, for_reading, into_every_level, as_data])

    return types.void(column, types.int64), generate


@overload(copy_record, jit_options=INLINED, strict=False)
def _compiled_copy(target: Any, source: Any) -> Any:
    return lambda target, source: _copy(target, source)


@overload(quotient, jit_options=INLINED, strict=False)
def _compiled_quotient(dividend: Any, divisor: Any) -> Any:
    return lambda dividend, divisor: _divide(dividend, divisor)


@overload(prefetch, jit_options=INLINED, strict=False)
def _compiled_prefetch(column: Any, index: Any) -> Any:
    return lambda column, index: _prefetch(column, index)


@overload(seldom, jit_options=INLINED, strict=False)
def _compiled_seldom() -> Any:
    return lambda: _seldom()
