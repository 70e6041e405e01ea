"""Reads as PCIe does them: in requests of a limited size, each holding a tag until its data is back.

An eidolon's reads are asked for, and end, in order. A train of requests too long to count tag by
tag is paced at a window in each round trip, the shortest that earlier ones have shown.
"""

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.enqueue import post
from eidola_par.engine.jit import compiled, inlined, only_with
from eidola_par.engine.pools import BURST, give
from eidola_par.engine.state import Record, State
from eidola_par.models import sending, transfers
from eidola_par.models.port import post_to_gpu
from eidola_par.models.records import NONE, Inlet, Kind, Mark
from eidola_par.models.switch import route
from eidola_par.models.wire import duration_ps, own_sequence

_PIECES_A_WINDOW = 16  # at least, while tags are counted
_SPARE_TRAINS = 4  # in flight beyond a window, since requests queue behind whole trains


@compiled
def enqueue(s: State, gpu_row: int, row: int, now_ps: int) -> None:
    """The read's `flow` is NONE if it is the eidolon's own, or else the writer whose data it fetches."""
    engine, read = s.engines[gpu_row], s.outgoing[row]
    engine["queued_bytes"] += read["left_bytes"]
    read["end_bytes"], read["lane"] = engine["queued_bytes"], NONE
    transfers.join_round(s.outgoing, engine, row)
    if engine["asking"] == NONE:
        engine["asking"] = row
    _go_on(s, gpu_row, now_ps)


@inlined
def _tags_for(engine: Record, size_bytes: int) -> int:
    """A paced train holds its tags until all of it is back, so it takes fewer than its requests."""
    requests = -(-size_bytes // engine["request_bytes"])
    if size_bytes <= _counted_bytes(engine):
        return requests
    return max(1, engine["tags"] * requests // (engine["tags"] + _SPARE_TRAINS * requests))


@only_with("hosts")
def take_piece(s: State, gpu_row: int, reply: Record) -> None:
    """The reply's `flag` is its size."""
    engine, now_ps = s.engines[gpu_row], reply["time_ps"]
    engine["free_tags"] += _tags_for(engine, int(reply["flag"]))
    engine["arrived_bytes"] += reply["flag"]
    if 0 < engine["probe_bytes"] <= engine["arrived_bytes"]:
        engine["trip_ps"], engine["probe_bytes"] = (
            min(engine["trip_ps"], max(1, now_ps - engine["probe_ps"])),
            0,
        )
    _go_on(s, gpu_row, now_ps)


@only_with("hosts")
def wake(s: State, gpu_row: int, now_ps: int) -> None:
    s.engines[gpu_row]["has_timer"] = 0
    _go_on(s, gpu_row, now_ps)


@compiled
def _go_on(s: State, gpu_row: int, now_ps: int) -> None:
    engine, later_ps = s.engines[gpu_row], now_ps
    for _ in range(BURST):
        first = engine["first"]
        if (
            first != NONE
            and first != engine["asking"]
            and s.outgoing[first]["end_bytes"] <= engine["arrived_bytes"]
        ):
            engine["first"] = s.outgoing[first]["next"]
            _end(s, gpu_row, first, now_ps)
        else:
            later_ps = _ask(s, gpu_row, now_ps)
            if later_ps > now_ps:
                break
    if later_ps < NEVER_PS and not engine["has_timer"]:
        engine["has_timer"] = 1
        post_to_gpu(s, gpu_row, Inlet.PORTS, Kind.READY, later_ps, -1)


@inlined
def _counted_bytes(engine: Record) -> int:
    return max(1, engine["tags"] // _PIECES_A_WINDOW) * engine["request_bytes"]


@inlined
def _piece_bytes(engine: Record, port: Record, left_bytes: int) -> int:
    """As much as a train holds, once a round trip has been timed."""
    requests = max(1, port["train_packets"] * port["payload_bytes"] // engine["request_bytes"])
    size_bytes = min(left_bytes, requests * engine["request_bytes"])
    if engine["trip_ps"] < NEVER_PS or size_bytes <= _counted_bytes(engine):
        return size_bytes
    return _counted_bytes(engine) if engine["probe_bytes"] else engine["request_bytes"]


@inlined
def _ask(s: State, gpu_row: int, now_ps: int) -> int:
    """Sends a request if it may, and returns when it may next."""
    engine = s.engines[gpu_row]
    if engine["asking"] == NONE:
        return NEVER_PS
    read, request_bytes = s.outgoing[engine["asking"]], engine["request_bytes"]
    if read["left_bytes"] == 0:
        engine["asking"] = read["next"]
        return now_ps
    if read["target_id"] != engine["peer_id"]:
        engine["peer_id"], engine["trip_ps"], engine["probe_bytes"] = read["target_id"], NEVER_PS, 0
    port = s.ports[route(s, gpu_row, read["target_id"], 0)]
    size_bytes = _piece_bytes(engine, port, read["left_bytes"])
    if _tags_for(engine, size_bytes) > engine["free_tags"]:
        return NEVER_PS
    if size_bytes > _counted_bytes(engine):
        if engine["ready_ps"] > now_ps:
            return engine["ready_ps"]
        window_bytes = engine["tags"] * request_bytes
        engine["ready_ps"] = now_ps + size_bytes * engine["trip_ps"] // window_bytes
        read["due_ps"] = engine["ready_ps"] + min(
            duration_ps(port, window_bytes, 0), engine["trip_ps"]
        )
    engine["free_tags"] -= _tags_for(engine, size_bytes)
    engine["asked_bytes"] += size_bytes
    if not engine["probe_bytes"]:  # as if only its last request were sent
        engine["probe_bytes"] = engine["asked_bytes"]
        engine["probe_ps"] = now_ps + duration_ps(port, max(0, size_bytes - request_bytes), 0)
    row = sending.new_transfer(
        s, gpu_row, read["target_id"], size_bytes, size_bytes, 0, read["serial"], Mark.REQUEST
    )
    s.outgoing[row]["address"] = read["address"]
    if read["flow"] != NONE:
        s.outgoing[row]["flow"] = NONE
    if read["address"] != NONE:
        read["address"] += size_bytes
    read["left_bytes"] -= size_bytes
    sending.send(s, gpu_row, NONE, row, now_ps)
    return now_ps


@inlined
def _end(s: State, gpu_row: int, row: int, now_ps: int) -> None:
    """As a train of no packets, which has landed."""
    read, gpu, port_row = s.outgoing[row], s.gpus[gpu_row], s.nodes[gpu_row]["first_port"]
    if read["marks"] & Mark.LAST:
        end = post(
            s, gpu["unit"], port_row, own_sequence(s.ports[port_row]), max(now_ps, read["due_ps"])
        )
        end["kind"], end["marks"], end["packets"], end["flow"] = Kind.LANDED, read["marks"], 0, 0
        end["origin_id"], end["target_id"] = read["flow"], gpu["id"]
        end["serial"], end["flag"] = read["serial"], read["flag"]
    give(s.free_outgoing, row)
