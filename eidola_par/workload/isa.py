"""The instructions that eidolons run.

An operand is a number or, if its bit is set in `from_registers`, the number of a register.
Register 0 holds the GPU's number, and a routine's arguments follow it.
"""

from enum import IntEnum

import numpy as np

REGISTERS = 24
ARGUMENTS = 6
OPERANDS = 1 + ARGUMENTS
NO_FLAG = -1
NO_LABEL = -1

# Flags below the first are numbered by the builder; the rest belong to reads and to collectives.
FIRST_READ_FLAG = 1 << 29
FIRST_CALL_FLAG = 1 << 30
FLAGS_PER_CALL = 64

INSTRUCTION = np.dtype(
    [("code", "i4"), ("from_registers", "i4"), ("operands", "i8", OPERANDS)], align=True
)

# A lane that runs a routine takes its label, or else its parent's. A quiet one logs no spans.
ROUTINE = np.dtype([("start", "i8"), ("label", "i8"), ("quiet", "i8")], align=True)


class Op(IntEnum):
    ADD = 0  # register, x, y
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3  # rounds down
    MODULO = 4
    MINIMUM = 5
    LOAD = 6  # register, index into the constants
    NOW = 7  # register
    SKIP_UNLESS_LESS = 8  # x, y, instructions to skip (or to go back)
    HOLD = 9  # picoseconds, activity, label
    WRITE = 10  # peer, bytes, flag, tag; the tag tells flows apart for ECMP
    READ = 11  # peer, bytes, unused, tag; blocks until the data is back
    SIGNAL = 12  # peer, flag, delay; raises a flag with no traffic
    WAIT = 13  # flag, count; reads the flag in memory as `gpu.sync` says
    AWAIT = 14  # flag, count; a dependency that hardware resolves at no cost
    FORGET = 15  # flag; frees it
    DRAIN = 16  # until this lane's writes have left the GPU
    FORK = 17  # routine, arguments
    JOIN = 18  # until the forked lanes have ended
    MARK = 19  # since, activity, label; logs a span that ends now
    END = 20


class Activity(IntEnum):
    """What a lane is doing. The first six are logged as spans."""

    COMPUTE = 0
    HOST = 1
    WAIT = 2
    COLLECTIVE = 3
    READ = 4
    STEP = 5
    OVERHEAD = 6
    AWAIT = 7
    DRAIN = 8
    JOIN = 9
