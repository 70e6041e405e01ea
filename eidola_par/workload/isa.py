"""The instructions that eidolons run.

An operand is a number or, if its bit is set in `from_registers`, the number of a register.
Register 0 holds the GPU's number, and a routine's arguments follow it.
"""

from enum import IntEnum, unique

import numpy as np

REGISTERS = 40
ARGUMENTS = 6
OPERANDS = 1 + ARGUMENTS
NO_FLAG = -1
NO_LABEL = -1
SHARES_PER_UNIT = 1 << 20  # work-groups of any occupancy take whole shares of a compute unit

# Flags below the first are numbered by the builder; the rest belong to reads and to collectives.
FIRST_READ_FLAG = 1 << 29
FIRST_CALL_FLAG = 1 << 30

MOST_IN_SWITCH = 129
WHOLE_GPU = 1_000_000

INSTRUCTION = np.dtype(
    [("code", "i4"), ("from_registers", "i4"), ("operands", "i8", OPERANDS)], align=True
)

# A lane that runs a routine takes its label, or else its parent's. A quiet one logs no spans.
ROUTINE = np.dtype([("start", "i8"), ("label", "i8"), ("quiet", "i8")], align=True)


@unique
class Op(IntEnum):
    ADD = 0  # register, x, y
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3  # rounds down
    MODULO = 4
    MINIMUM = 5
    DISTANCE = 6
    LOAD = 7  # register, index into the constants
    NOW = 8  # register
    TICKET = 9  # register, flag; its count, which then rises without waking anyone
    DRAW = 10  # register, distribution, key; the same key on the same GPU draws the same
    SKIP_UNLESS_LESS = 11  # x, y, instructions to skip (or to go back)
    HOLD = 12  # picoseconds, activity
    COMPUTE = 13  # picoseconds, label, bytes read, bytes written, whether collectives slow it
    WRITE = 14  # peer, bytes, flag, tag (for ECMP, or a host's address), two times for its flag
    REDUCE = 15  # as WRITE; the tag is a round x MOST_IN_SWITCH + the GPUs that contribute
    MULTICAST = 16  # as WRITE; the tag points to a list of GPUs in the constants
    READ = 17  # peer, bytes, whether to block until the data is back, address in a host
    SIGNAL = 18  # peer, flag, delay, order among signals; raises a flag, with no traffic
    WAIT = 19  # flag, count; reads the flag in memory as `gpu.sync` says
    AWAIT = 20  # flag, count; a dependency that hardware resolves at no cost
    FORGET = 21  # flag; frees it
    DRAIN = 22  # until this lane's writes have left the GPU
    OCCUPY = 23  # shares of a compute unit, work-group; waits for them, for the next fork
    FORK = 24  # routine, arguments
    SPAWN = 25  # as FORK, but for this lane's parent to join
    JOIN = 26  # until the forked lanes have ended
    MARK = 27  # since, activity, label; logs a span that ends now
    TAKE = 28  # millionths of the GPU, from its kernels; negative to give them back
    COUNT = 29  # account, amount
    DESCRIBE = 30  # the offsets of the next transfer, for proofs
    END = 31


class Activity(IntEnum):
    """What a lane is doing. Those up to STEP are logged as spans."""

    COMPUTE = 0
    HOST = 1
    WAIT = 2
    COLLECTIVE = 3
    READ = 4
    DISPATCH = 5  # waiting for a compute unit
    STEP = 6
    OVERHEAD = 7
    AWAIT = 8
    DRAIN = 9
    JOIN = 10
    SCHEDULE = 11  # until a time that the input sets from the start of the lane
    SENDING = 12  # what it has just issued


class Family(IntEnum):
    UNIFORM = 0
    NORMAL = 1
    LOGNORMAL = 2
    EXPONENTIAL = 3
    PARETO = 4
    SAMPLES = 5


# `spread` is the standard deviation over the mean. Samples are a run of the program's samples.
DISTRIBUTION = np.dtype(
    [("family", "i8"), ("mean", "f8"), ("spread", "f8"), ("first", "i8"), ("count", "i8")],
    align=True,
)

# Compute on a GPU takes `factor` times as long between two times. A GPU's rows do not overlap.
SLOWDOWN = np.dtype(
    [("gpu", "i8"), ("from_ps", "i8"), ("until_ps", "i8"), ("factor", "f8")], align=True
)
