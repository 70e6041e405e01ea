"""Writes eidolon programs from Python expressions."""

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from eidola_par.workload.isa import NO_FLAG, NO_LABEL, OPERANDS, REGISTERS, Activity, Op


class Value:
    """An integer that is known only when a lane runs. Takes + - * // and %."""

    def __add__(self, other: "Operand") -> "Value":
        return _Formula(Op.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return _Formula(Op.SUBTRACT, self, other)

    def __rsub__(self, other: int) -> "Value":
        return _Formula(Op.SUBTRACT, other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return _Formula(Op.MULTIPLY, self, other)

    def __floordiv__(self, other: "Operand") -> "Value":
        return _Formula(Op.DIVIDE, self, other)

    def __mod__(self, other: "Operand") -> "Value":
        return _Formula(Op.MODULO, self, other)

    def __rfloordiv__(self, other: int) -> "Value":
        return _Formula(Op.DIVIDE, other, self)

    def __rmod__(self, other: int) -> "Value":
        return _Formula(Op.MODULO, other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand: TypeAlias = Value | int


@dataclass
class Register(Value):
    number: int


@dataclass
class _Formula(Value):
    op: Op
    left: Operand = 0
    right: Operand = 0


GPU = Register(0)
NOW: Value = _Formula(Op.NOW)


def load(index: Operand) -> Value:
    """An item of the program's constants."""
    return _Formula(Op.LOAD, index)


def draw(distribution: int, key: Operand) -> Value:
    return _Formula(Op.DRAW, distribution, key)


def minimum(left: Operand, right: Operand) -> Value:
    return _Formula(Op.MINIMUM, left, right)


ARITHMETIC: dict[Op, Callable[[Any, Any], Any]] = {
    Op.ADD: operator.add, Op.SUBTRACT: operator.sub, Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.floordiv, Op.MODULO: operator.mod, Op.MINIMUM: np.minimum,
    Op.DISTANCE: lambda left, right: abs(left - right),
}  # fmt: skip


def evaluate(value: Operand, registers: dict[int, Any], constant_at: Callable[[Any], Any]) -> Any:
    """A value for given contents of its registers, which may be arrays."""
    if isinstance(value, Register):
        return registers[value.number]
    if not isinstance(value, _Formula):
        return value
    left, right = (evaluate(side, registers, constant_at) for side in (value.left, value.right))
    return constant_at(left) if value.op == Op.LOAD else ARITHMETIC[value.op](left, right)


class Routine:
    """The code of one kind of lane. Each method appends instructions."""

    def __init__(self, number: int, arguments: int, label: int, quiet: bool) -> None:
        self.number, self.label, self.quiet = number, label, quiet
        self.arguments = [Register(1 + index) for index in range(arguments)]
        self.code: list[list[int]] = []
        self._used = 1 + arguments

    def let(self, value: Operand) -> Register:
        """Computes a value once, into a register that lasts to the end of the enclosing block."""
        register = Register(self._used)
        self._used += 1
        if self._used > REGISTERS:
            raise ValueError(f"a routine has only {REGISTERS} registers")
        self.assign(register, value)
        return register

    def assign(self, register: Register, value: Operand) -> None:
        formula = value if isinstance(value, _Formula) else _Formula(Op.ADD, value)
        self._emit(formula.op, register.number, formula.left, formula.right)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Frees the registers that a block took."""
        used = self._used
        yield
        self._used = used

    @contextmanager
    def when_less(self, left: Operand, right: Operand) -> Iterator[None]:
        self._emit(Op.SKIP_UNLESS_LESS, left, right)
        test, start, used = self.code[-1], len(self.code), self._used
        yield
        test[4] = len(self.code) - start
        self._used = used

    def when_equal(self, left: Value, right: Operand) -> AbstractContextManager[None]:
        return self.when_less(_Formula(Op.DISTANCE, left, right), 1)

    @contextmanager
    def while_less(self, left: Operand, right: Operand) -> Iterator[None]:
        top = len(self.code)
        with self.when_less(left, right):
            yield
            self._emit(Op.SKIP_UNLESS_LESS, 0, 0, top - len(self.code) - 1)

    @contextmanager
    def loop(self, first: Operand, end: Operand, stride: Operand = 1) -> Iterator[Register]:
        used = self._used
        index = self.let(first)
        with self.while_less(index, self.let(end) if isinstance(end, _Formula) else end):
            yield index
            self.assign(index, index + stride)
        self._used = used

    def compute(
        self, time_ps: Operand, label: Operand = NO_LABEL, read_bytes: Operand = 0,
        written_bytes: Operand = 0, as_recorded: bool = False,
    ) -> None:  # fmt: skip
        self._emit(Op.COMPUTE, time_ps, label, read_bytes, written_bytes, not as_recorded)

    def hold(self, time_ps: Operand, activity: Activity = Activity.OVERHEAD) -> None:
        if time_ps != 0:
            self._emit(Op.HOLD, time_ps, activity)

    def hold_until(self, time_ps: Operand) -> None:
        self.hold(time_ps - NOW, Activity.SCHEDULE)

    def write(
        self, peer: Operand, size_bytes: Operand, flag: Operand = NO_FLAG, tag: Operand = 0
    ) -> None:
        self._emit(Op.WRITE, peer, size_bytes, flag, tag)

    def transfer(self, op: Op, *operands: Operand) -> None:
        self._emit(op, *operands)

    def take(self, share: int) -> None:
        if share:
            self._emit(Op.TAKE, share)

    def read(
        self, peer: Operand, size_bytes: Operand, blocks: bool = True, address: Operand = 0
    ) -> None:
        self._emit(Op.READ, peer, size_bytes, blocks, address)

    def signal(
        self, flag: Operand, peer: Operand = GPU, delay_ps: Operand = 0, order: Operand = 0
    ) -> None:
        """A signal to another GPU needs an `order` that no other has."""
        self._emit(Op.SIGNAL, peer, flag, delay_ps, order)

    def wait(self, flag: Operand, count: Operand = 1) -> None:
        self._emit(Op.WAIT, flag, count)

    def depend(self, flag: Operand, count: Operand = 1) -> None:
        self._emit(Op.AWAIT, flag, count)

    def forget(self, flag: Operand) -> None:
        self._emit(Op.FORGET, flag)

    def drain(self) -> None:
        self._emit(Op.DRAIN)

    def fork(self, routine: Operand, *arguments: Operand) -> None:
        self._emit(Op.FORK, routine, *arguments)

    def spawn(self, routine: Operand, *arguments: Operand) -> None:
        self._emit(Op.SPAWN, routine, *arguments)

    def ticket(self, flag: Operand) -> Register:
        return self.let(_Formula(Op.TICKET, flag))

    def count(self, account: int, amount: Operand) -> None:
        self._emit(Op.COUNT, account, amount)

    def dispatch(self, workgroup: Operand, shares: Operand, *call: Operand) -> None:
        """Forks a work-group, once a compute unit has room for it."""
        self._emit(Op.OCCUPY, shares, workgroup)
        self.fork(*call)

    def join(self) -> None:
        self._emit(Op.JOIN)

    def mark(self, since_ps: Operand, activity: Activity, label: Operand) -> None:
        self._emit(Op.MARK, since_ps, activity, label)

    def finished(self) -> list[list[int]]:
        """The code, ending once the lane's children have ended and its writes have left."""
        return [*self.code, *([op] + [0] * (1 + OPERANDS) for op in (Op.JOIN, Op.DRAIN, Op.END))]

    def _emit(self, op: Op, *operands: Operand) -> None:
        used = self._used
        row = [op] + [0] * (1 + OPERANDS)
        for place, operand in enumerate(operands):
            if isinstance(operand, Value):
                operand = (operand if isinstance(operand, Register) else self.let(operand)).number
                row[1] |= 1 << place
            row[2 + place] = int(operand)
        self.code.append(row)
        self._used = used
