"""The interpreter: a lane runs its instructions until one of them takes time."""

from eidola_par.engine.enqueue import post
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import copy_record
from eidola_par.engine.pools import BURST
from eidola_par.engine.state import Record, State
from eidola_par.models import causes, chance, flags, lanes, memory, nic, waits
from eidola_par.models.meters import Log, charge_gpu, log_row
from eidola_par.models.records import Inlet, Kind, Mark
from eidola_par.results.layout import Effect
from eidola_par.workload.isa import (
    ARGUMENTS,
    FIRST_READ_FLAG,
    NO_FLAG,
    NO_LABEL,
    REGISTERS,
    WHOLE_GPU,
    Activity,
    Op,
)

_MOST_TAKEN = 0.9


@inlined
def _operand(s: State, row: int, instruction: Record, place: int) -> int:
    value = instruction["operands"][place]
    from_register = (instruction["from_registers"] >> place) & 1
    return s.registers[row * REGISTERS + value] if from_register else value


@compiled
def run_lane(s: State, row: int, now_ps: int) -> None:
    lane = s.lanes[row]
    s.run["end_ps"] = max(s.run["end_ps"], now_ps)
    if lane["activity"] == Activity.COMPUTE and lane["yields"]:
        behind_ps = _lost_ps(s.gpus[lane["gpu"]], now_ps) - lane["lost_ps"]
        if behind_ps > 0:
            behind_ps += -behind_ps % s.run["edge_ps"]  # or it would never catch up
            lane["lost_ps"] += behind_ps
            lanes.wake(s, row, now_ps + behind_ps)
            return
    _extend_thread(s, row, now_ps)
    finish_activity(s, lane, now_ps)
    if lane["shares"] and not lane["placed"] and not lanes.occupy(s, row, now_ps):
        return  # it gave up its place to sleep
    effects = 0
    while effects < BURST:
        instruction = s.instructions[lane["pc"]]
        lane["pc"] += 1
        op = instruction["code"]
        a, b = _operand(s, row, instruction, 0), _operand(s, row, instruction, 1)
        c = _operand(s, row, instruction, 2)
        if op <= Op.DRAW:
            s.registers[row * REGISTERS + a] = _calculate(s, lane, op, b, c, now_ps)
        elif op == Op.SKIP_UNLESS_LESS:
            lane["pc"] += 0 if a < b else c
        elif _act(s, row, instruction, a, b, c, now_ps):
            effects += 1
        else:
            return
    lanes.wake(s, row, now_ps)


@inlined
def _lost_ps(gpu: Record, now_ps: int) -> int:
    """The time that collectives have taken from this GPU's kernels so far."""
    share = min(gpu["taken"] / WHOLE_GPU, _MOST_TAKEN)
    return gpu["lost_ps"] + int(share * (now_ps - gpu["taken_ps"]))


@inlined
def _extend_thread(s: State, row: int, now_ps: int) -> None:
    lane, thread = s.lanes[row], s.threads[row]
    if lane["activity"] == Activity.COMPUTE:
        thread["compute_ps"] += now_ps - lane["since_ps"]
    elif lane["activity"] == Activity.HOST:
        thread["host_ps"] += now_ps - lane["since_ps"]
    elif lane["activity"] == Activity.SENDING and lane["sent_ps"] == lane["since_ps"]:
        causes.release(
            thread, causes.cause_id(s.gpus[lane["gpu"]]["id"], lane["sent_serial"]), now_ps
        )
    elif lane["activity"] == Activity.SCHEDULE:  # nothing since the lane's start set this time
        copy_record(thread, s.birth_threads[row])
        thread["host_ps"] += now_ps - lane["born_ps"]


@inlined
def _calculate(s: State, lane: Record, op: int, x: int, y: int, now_ps: int) -> int:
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
    if op == Op.MINIMUM:
        return min(x, y)
    if op == Op.DISTANCE:
        return abs(x - y)
    if op == Op.TICKET:
        entry = flags.find(s, lane["gpu"], x)
        entry["count"] += 1
        return entry["count"] - 1
    return now_ps if op == Op.NOW else int(chance.draw(s, lane["gpu"], x, y))


@inlined
def _act(s: State, row: int, instruction: Record, a: int, b: int, c: int, now_ps: int) -> bool:
    """Carries out an instruction with operands a, b and c. False if the lane stops running."""
    lane, op, d = s.lanes[row], instruction["code"], _operand(s, row, instruction, 3)
    if op == Op.HOLD and a > 0:
        lanes.begin(lane, b, NO_LABEL, now_ps)
        lanes.wake(s, row, now_ps + a)
        return False
    if op == Op.COMPUTE and (a > 0 or c or d):
        lanes.begin(lane, Activity.COMPUTE, b, now_ps)
        lane["yields"], lane["lost_ps"] = (
            instruction["operands"][4],
            _lost_ps(s.gpus[lane["gpu"]], now_ps),
        )
        memory.compute(s, row, a, c, d, now_ps)
        return False
    if op == Op.WAIT or op == Op.AWAIT:
        return waits.wait(s, row, Activity.WAIT if op == Op.WAIT else Activity.AWAIT, a, b, now_ps)
    if (op == Op.DRAIN and lane["unsent"]) or (op == Op.JOIN and lane["children"]):
        lanes.begin(lane, Activity.DRAIN if op == Op.DRAIN else Activity.JOIN, NO_LABEL, now_ps)
        return False
    if op == Op.READ:
        return _read(s, row, a, b, c, d, now_ps)
    if op == Op.OCCUPY:
        lane["shares"], lane["workgroup"] = a, b
        return a == 0 or lanes.occupy(s, row, now_ps)
    if Op.WRITE <= op <= Op.MULTICAST:
        marks = (
            0 if op == Op.WRITE else Mark.REDUCE.value if op == Op.REDUCE else Mark.MULTICAST.value
        )
        if a != s.gpus[lane["gpu"]]["id"]:
            copy_ps, step_ps = _operand(s, row, instruction, 4), _operand(s, row, instruction, 5)
            nic.issue(s, row, a, b, c, d, marks, copy_ps, step_ps, now_ps)
        elif c != NO_FLAG:
            _signal(s, row, a, c, 0, now_ps, 0)
    elif op == Op.SIGNAL:
        _signal(s, row, a, b, d, now_ps, c)
    elif op == Op.TAKE:
        gpu = s.gpus[lane["gpu"]]
        gpu["lost_ps"], gpu["taken_ps"] = _lost_ps(gpu, now_ps), now_ps
        gpu["taken"] += a
    elif op == Op.FORGET:
        flags.forget(s, lane["gpu"], a)
    elif op == Op.COUNT:
        s.accounts[a]["total"] += b
    elif op == Op.FORK or op == Op.SPAWN:
        child = lanes.spawn(s, lane["gpu"], a, row, now_ps)
        if op == Op.SPAWN:
            lanes.give_to_parent(s, lane, s.lanes[child])
        lanes.hand_over(lane, s.lanes[child])
        for place in range(1, 1 + ARGUMENTS):
            s.registers[child * REGISTERS + place] = _operand(s, row, instruction, place)
    elif op == Op.MARK:
        lanes.begin(lane, b, c, a)
        finish_activity(s, lane, now_ps)
    elif op == Op.END:
        lanes.end(s, row, now_ps)
        return False
    return True


@inlined
def _read(
    s: State, row: int, peer_id: int, size_bytes: int, blocks: int, address: int, now_ps: int
) -> bool:
    gpu = s.gpus[s.lanes[row]["gpu"]]
    if peer_id == gpu["id"]:
        return True
    flag = FIRST_READ_FLAG + gpu["serial"] % FIRST_READ_FLAG if blocks else NO_FLAG
    nic.issue(s, row, peer_id, size_bytes, flag, address, Mark.REQUEST, 0, 0, now_ps)
    return not blocks or waits.wait(s, row, Activity.READ, flag, 1, now_ps)


@compiled
def _signal(
    s: State, row: int, peer_id: int, flag: int, order: int, now_ps: int, delay_ps: int
) -> None:
    own_id, address = s.gpus[s.lanes[row]["gpu"]]["id"], s.addresses[peer_id]
    serial = causes.log(s, row, Effect.SIGNAL, peer_id, 0, 0, now_ps)
    inlet = address["inlet"]
    if peer_id == own_id:
        inlet, order = inlet + Inlet.SIGNALS, serial
    event = post(s, address["unit"], inlet, order, now_ps + delay_ps)
    event["kind"], event["flag"], event["origin_id"], event["serial"] = (
        Kind.SIGNAL,
        flag,
        own_id,
        serial,
    )


@compiled
def finish_activity(s: State, lane: Record, now_ps: int) -> None:
    """Accounts for what a lane has been doing."""
    activity, since_ps, gpu_row = lane["activity"], lane["since_ps"], lane["gpu"]
    lane["activity"] = Activity.OVERHEAD
    if activity > Activity.STEP:
        return
    if activity == Activity.COLLECTIVE or activity == Activity.STEP:
        times = (s.step_times if activity == Activity.STEP else s.call_times)[lane["label"]]
        times["first_entry_ps"] = min(times["first_entry_ps"], since_ps)
        times["last_entry_ps"] = max(times["last_entry_ps"], since_ps)
        times["last_exit_ps"] = max(times["last_exit_ps"], now_ps)
        times["exits"] += 1
    elif activity == Activity.COMPUTE:
        memory.count_accesses(s, lane, now_ps)
    elif activity == Activity.WAIT:
        waits.count_polls(s, lane, now_ps)
    elif activity == Activity.READ and not lane["needs"]:
        flags.forget(s, gpu_row, lane["label"])
    if now_ps <= since_ps:
        return
    if activity <= Activity.COLLECTIVE:  # these four are numbered as their counters are
        charge_gpu(s, gpu_row, activity, since_ps, now_ps, now_ps - since_ps)
    if not lane["quiet"]:
        span = log_row(s, Log.SPANS, s.spans)
        span["gpu"], span["lane"] = s.gpus[gpu_row]["id"], lane["name"]
        span["workgroup"], span["activity"] = lane["workgroup"], activity
        span["label"], span["start_ps"], span["end_ps"] = lane["label"], since_ps, now_ps
