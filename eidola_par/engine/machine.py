"""Machine operations that Numba lacks, each with its meaning in plain Python."""

import os
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from eidola_par.engine.linking import INLINED
from eidola_par.engine.state import Column, Record

_CACHE_LINE_BYTES = 64
_NAP_US = 50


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


def fence() -> None:
    """Other processes see this one's loads and stores before here happen before its later stores."""


def clock_ns() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def rest(is_long: bool) -> None:
    """Lets other processes run."""
    time.sleep(_NAP_US / 1e6) if is_long else os.sched_yield()


_usleep = types.ExternalFunction("usleep", types.int32(types.uint32))
_sched_yield = types.ExternalFunction("sched_yield", types.int32())


@intrinsic
def _fence(_: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), generate


@intrinsic
def _clock_ns(_: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        word, code = ir.IntType(64), cgutils.int32_t
        parts = cgutils.alloca_once(builder, word, size=2)
        kind = ir.FunctionType(code, [code, parts.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [code(time.CLOCK_MONOTONIC), parts])
        seconds, rest_ns = (builder.load(builder.gep(parts, [word(index)])) for index in (0, 1))
        return builder.add(builder.mul(seconds, word(10**9)), rest_ns)

    return types.int64(), generate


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


@overload(fence, jit_options=INLINED, strict=False)
def _compiled_fence() -> Any:
    return lambda: _fence()


@overload(clock_ns, jit_options=INLINED, strict=False)
def _compiled_clock() -> Any:
    return lambda: _clock_ns()


@overload(rest, jit_options=INLINED, strict=False)
def _compiled_rest(is_long: Any) -> Any:
    return lambda is_long: _usleep(_NAP_US) if is_long else _sched_yield()
