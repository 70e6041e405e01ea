"""The compiled event loop: the only function that Python calls."""

from eidola_par.engine.board import next_window
from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.dequeue import has_event, next_unit, open_window, peek, pop
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import prefetch, seldom
from eidola_par.engine.state import Record, State
from eidola_par.models import (
    causes,
    eidolon,
    inswitch,
    lanes,
    memory,
    meters,
    nic,
    port,
    sending,
    switch,
    trains,
    waits,
)
from eidola_par.models.connected import arrivals, gates, senders
from eidola_par.models.hosts import access, paths, reads
from eidola_par.models.records import INLETS_PER_GPU, NONE, Kind, Mark
from eidola_par.results.layout import NO_CAUSE

_PORTS_IN_CACHE, _PORTS_AHEAD, _FEW_EVENTS = 1024, 2, 4


def advance(s: State) -> None:
    """Runs to the end of a window that Python must end, or until something asks for a pause."""
    if s.control["finishing"]:
        seldom()
        _settle(s)
        return
    open_window(s)
    while not s.control["paused"]:
        if has_event(s):
            _handle(s, pop(s))
        elif next_unit(s):
            _warm_up(s)
        elif not next_window(s):
            return


@inlined
def _warm_up(s: State) -> None:
    """Busy nodes run in order, and use their ports and queues in no useful order."""
    if (
        len(s.ports) < _PORTS_IN_CACHE
        or s.calendar["count"] < _FEW_EVENTS
        or peek(s)["inlet"] >= len(s.ports)
    ):
        return
    node = s.nodes[s.ports[peek(s)["inlet"]]["node"]]
    ports, channels = node["end_port"] - node["first_port"], s.run["channels_per_port"]
    if ports <= s.calendar["count"]:
        first = node["first_port"] + max(ports, _PORTS_AHEAD)
        for row in range(first, min(first + ports, len(s.ports))):
            prefetch(s.ports, row)
            prefetch(s.queued, s.channels[row * channels]["first"])
        meters.warm_links(s, first, first + ports, peek(s)["time_ps"])


@inlined
def _handle(s: State, event: Record) -> None:
    kind = event["kind"]
    if event["time_ps"] > s.run["limit_ps"]:
        seldom()
        s.run["overran"] = 1
    elif kind == Kind.TRAIN:
        event["arrival_channel"] = event["channel"]
        node_row = s.ports[event["inlet"]]["node"]
        if s.nodes[node_row]["id"] == event["target_id"]:
            nic.receive(s, event)
        elif event["marks"] & Mark.MULTICAST:
            seldom()
            inswitch.multicast(s, node_row, event)
        elif event["marks"] & Mark.REDUCE:
            seldom()
            inswitch.reduce(s, node_row, event)
        else:
            switch.forward(s, node_row, event)
    elif kind <= Kind.PAUSE:  # comparisons, since a jump table is foreseen less often
        if kind == Kind.PAUSE:
            seldom()
            gates.time_pause(s, event)
        port.receive_credit(s, event)
    elif kind <= Kind.PORT_FREE:
        sending.take_turn(s, _gpu_of(s, event), int(event["sequence"]), event["time_ps"])
    elif kind >= Kind.PACKET:
        arrivals.handle(s, event)
    else:
        seldom()
        _handle_at_gpu(s, event)


@inlined
def _gpu_of(s: State, event: Record) -> int:
    return (int(event["inlet"]) - len(s.ports)) // INLETS_PER_GPU


@compiled
def _handle_at_gpu(s: State, event: Record) -> None:
    kind, now_ps = event["kind"], event["time_ps"]
    gpu_row = _gpu_of(s, event)
    if kind == Kind.LANE:
        eidolon.run_lane(s, int(event["row"]), now_ps)
    elif kind == Kind.LANDED:
        nic.land(s, event)
    elif kind == Kind.START:
        lanes.spawn(s, gpu_row, int(event["row"]), NONE, now_ps)
    elif kind == Kind.PACED:
        senders.hear(s, gpu_row, event)
    elif kind == Kind.READY:
        reads.wake(s, gpu_row, now_ps)
    elif kind == Kind.TRANSLATED:
        access.go_on(s, s.ports[event["inlet"]]["node"], event)
    elif kind == Kind.COPIED:
        paths.pass_on(s, s.ports[event["inlet"]]["node"], event)
    elif kind == Kind.MEMORY:
        memory.end_accesses(s, gpu_row, now_ps)
    else:
        is_new = kind == Kind.SIGNAL
        cause = causes.cause_id(event["origin_id"], event["serial"]) if is_new else NO_CAUSE
        waits.add_to_flag(s, gpu_row, int(event["flag"]), cause, now_ps)


@compiled
def _settle(s: State) -> None:
    """Charges what is still open when the run ends: lanes, then trains, then ramps."""
    run, lane_rows, ports = s.run, len(s.lanes), len(s.ports)
    while run["settled"] < lane_rows + ports + len(s.open_ramps) and not s.control["paused"]:
        item = run["settled"]
        run["settled"] += 1
        if item < lane_rows:
            if s.lanes[item]["alive"]:
                eidolon.finish_activity(s, s.lanes[item], run["end_ps"])
        elif item < lane_rows + ports:
            trains.charge_last_train(s, item - lane_rows, NEVER_PS)
        else:
            meters.close_ramp(s, item - lane_rows - ports)
    if not s.metering["fixed_ps"]:
        meters.widen_to(s, run["reach_ps"])
