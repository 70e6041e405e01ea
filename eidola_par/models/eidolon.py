"""The interpreter: a lane runs its instructions until one of them takes time."""

from eidola_par.engine.calendar import post
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.pools import BURST, give, take
from eidola_par.engine.state import Record, State
from eidola_par.models import flags, nic
from eidola_par.models.meters import Log, charge_gpu, log_row
from eidola_par.models.records import NONE, Kind, Mark
from eidola_par.models.wire import next_sequence
from eidola_par.results.layout import GpuCounter
from eidola_par.workload.isa import (
    ARGUMENTS,
    FIRST_READ_FLAG,
    NO_FLAG,
    NO_LABEL,
    REGISTERS,
    Activity,
    Op,
)


@compiled
def spawn(s: State, gpu_row: int, routine_number: int, parent_row: int, now_ps: int) -> int:
    row = take(s, s.free_lanes)
    lane, routine = s.lanes[row], s.routines[routine_number]
    lane["alive"], lane["gpu"], lane["pc"], lane["parent"] = (
        1,
        gpu_row,
        routine["start"],
        parent_row,
    )
    lane["order"] = next_sequence(s.gpus[gpu_row])
    lane["children"] = lane["unsent"] = lane["needs"] = 0
    lane["name"], lane["quiet"] = routine["label"], routine["quiet"]
    if parent_row != NONE:
        parent = s.lanes[parent_row]
        parent["children"] += 1
        lane["quiet"] |= parent["quiet"]
        if routine["label"] == NO_LABEL:
            lane["name"] = parent["name"]
    s.registers[row * REGISTERS] = s.gpus[gpu_row]["id"]
    _begin(lane, Activity.OVERHEAD, NO_LABEL, now_ps)
    flags.wake(s, row, now_ps)
    return row


@inlined
def _begin(lane: Record, activity: int, label: int, now_ps: int) -> None:
    lane["activity"], lane["label"], lane["since_ps"] = activity, label, now_ps


@inlined
def _operand(s: State, row: int, instruction: Record, place: int) -> int:
    value = instruction["operands"][place]
    from_register = (instruction["from_registers"] >> place) & 1
    return s.registers[row * REGISTERS + value] if from_register else value


@compiled
def run_lane(s: State, row: int, now_ps: int) -> None:
    lane = s.lanes[row]
    s.run["end_ps"] = max(s.run["end_ps"], now_ps)
    finish_activity(s, lane, now_ps)
    effects = 0
    while effects < BURST:
        instruction = s.instructions[lane["pc"]]
        lane["pc"] += 1
        op = instruction["code"]
        a, b = _operand(s, row, instruction, 0), _operand(s, row, instruction, 1)
        c = _operand(s, row, instruction, 2)
        if op <= Op.NOW:
            s.registers[row * REGISTERS + a] = _calculate(s, op, b, c, now_ps)
        elif op == Op.SKIP_UNLESS_LESS:
            lane["pc"] += 0 if a < b else c
        elif _act(s, row, instruction, a, b, c, now_ps):
            effects += 1
        else:
            return
    flags.wake(s, row, now_ps)


@inlined
def _calculate(s: State, op: int, x: int, y: int, now_ps: int) -> int:
    if op == Op.ADD:
        return x + y
    if op == Op.LOAD:
        return s.constants[x]
    if op == Op.SUBTRACT:
        return x - y
    if op == Op.MULTIPLY:
        return x * y
    if op == Op.DIVIDE:
        return x // y
    if op == Op.MODULO:
        return x % y
    return min(x, y) if op == Op.MINIMUM else now_ps


@inlined
def _act(s: State, row: int, instruction: Record, a: int, b: int, c: int, now_ps: int) -> bool:
    """Carries out an instruction with operands a, b and c. False if the lane stops running."""
    lane, op = s.lanes[row], instruction["code"]
    if op == Op.HOLD and a > 0:
        _begin(lane, b, c, now_ps)
        flags.wake(s, row, now_ps + a)
        return False
    if op == Op.WRITE or op == Op.READ:
        return _access(s, row, op, a, b, c, _operand(s, row, instruction, 3), now_ps)
    if op == Op.WAIT or op == Op.AWAIT:
        return _wait(s, row, Activity.WAIT if op == Op.WAIT else Activity.AWAIT, a, b, now_ps)
    if (op == Op.DRAIN and lane["unsent"]) or (op == Op.JOIN and lane["children"]):
        _begin(lane, Activity.DRAIN if op == Op.DRAIN else Activity.JOIN, NO_LABEL, now_ps)
        return False
    if op == Op.SIGNAL:
        _signal(s, a, b, now_ps + c)
    elif op == Op.FORGET:
        flags.forget(s, lane["gpu"], a)
    elif op == Op.FORK:
        child = spawn(s, lane["gpu"], a, row, now_ps)
        for place in range(1, 1 + ARGUMENTS):
            s.registers[child * REGISTERS + place] = _operand(s, row, instruction, place)
    elif op == Op.MARK:
        _begin(lane, b, c, a)
        finish_activity(s, lane, now_ps)
    elif op == Op.END:
        _end(s, row, now_ps)
        return False
    return True


@inlined
def _access(
    s: State, row: int, op: int, peer_id: int, size_bytes: int, flag: int, tag: int, now_ps: int
) -> bool:
    lane = s.lanes[row]
    gpu = s.gpus[lane["gpu"]]
    if peer_id == gpu["id"]:
        if flag != NO_FLAG:
            _signal(s, peer_id, flag, now_ps)
        return True
    marks = 0 if lane["quiet"] else Mark.LOGGED.value
    if op == Op.READ:
        gpu["reads"] += 1
        flag, marks = FIRST_READ_FLAG + gpu["reads"] % FIRST_READ_FLAG, marks | Mark.REQUEST
    nic.send(s, lane["gpu"], row, peer_id, size_bytes, flag, tag, marks, now_ps)
    return op == Op.WRITE or _wait(s, row, Activity.READ, flag, 1, now_ps)


@compiled
def _signal(s: State, gpu_id: int, flag: int, time_ps: int) -> None:
    # Signals of one instant run in the order of their flags; those of one flag commute.
    address = s.addresses[gpu_id]
    event = post(s, address["unit"], address["inlet"], flag, time_ps)
    event["kind"], event["flag"] = Kind.SIGNAL, flag


@compiled
def _wait(s: State, row: int, activity: int, flag: int, count: int, now_ps: int) -> bool:
    lane = s.lanes[row]
    entry = flags.find(s, lane["gpu"], flag)
    if activity == Activity.WAIT:
        charge_gpu(s, lane["gpu"], GpuCounter.FLAG_READS, now_ps, now_ps, 1)
    if entry["count"] >= count:
        return True
    _begin(lane, activity, flag, now_ps)
    lane["needs"] = count
    flags.enlist(s, entry, row)
    return False


@inlined
def _end(s: State, row: int, now_ps: int) -> None:
    lane = s.lanes[row]
    lane["alive"] = 0
    give(s.free_lanes, row)
    if lane["parent"] != NONE:
        parent = s.lanes[lane["parent"]]
        parent["children"] -= 1
        if parent["children"] == 0 and parent["activity"] == Activity.JOIN:
            flags.wake(s, lane["parent"], now_ps)


@compiled
def finish_activity(s: State, lane: Record, now_ps: int) -> None:
    """Accounts for what a lane has been doing."""
    activity, since_ps, gpu_row = lane["activity"], lane["since_ps"], lane["gpu"]
    lane["activity"] = Activity.OVERHEAD
    if activity == Activity.COLLECTIVE:
        call = s.call_times[lane["label"]]
        call["first_entry_ps"] = min(call["first_entry_ps"], since_ps)
        call["last_entry_ps"] = max(call["last_entry_ps"], since_ps)
        call["last_exit_ps"] = max(call["last_exit_ps"], now_ps)
        call["exits"] += 1
    elif activity == Activity.READ and not lane["needs"]:
        flags.forget(s, gpu_row, lane["label"])
    if activity > Activity.STEP or now_ps <= since_ps:
        return
    if activity <= Activity.COLLECTIVE:  # these four are numbered as their counters are
        charge_gpu(s, gpu_row, activity, since_ps, now_ps, now_ps - since_ps)
    if activity == Activity.WAIT:
        _count_polls(s, lane, since_ps, now_ps)
    if not lane["quiet"]:
        span = log_row(s, Log.SPANS, s.spans)
        span["gpu"], span["lane"], span["activity"] = s.gpus[gpu_row]["id"], lane["name"], activity
        span["label"], span["start_ps"], span["end_ps"] = lane["label"], since_ps, now_ps


@inlined
def _count_polls(s: State, lane: Record, since_ps: int, now_ps: int) -> None:
    """The reads after the first, in closed form, each in the picosecond at which it happened."""
    poll_ps = s.run["poll_ps"]
    if poll_ps:
        polls = (now_ps - since_ps) // poll_ps
        end_ps = since_ps + 1 + polls * poll_ps
        charge_gpu(s, lane["gpu"], GpuCounter.FLAG_READS, since_ps + 1, end_ps, polls)
    elif not lane["needs"]:
        charge_gpu(s, lane["gpu"], GpuCounter.FLAG_READS, now_ps, now_ps, 1)
