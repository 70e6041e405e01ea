"""The way that a transfer takes: straight, or staged in the memory of one host or two."""

from eidola_par.engine.enqueue import post_copy
from eidola_par.engine.jit import inlined, only_with
from eidola_par.engine.state import Record, State
from eidola_par.models import flags, sending, switch
from eidola_par.models.hosts import reads
from eidola_par.models.hosts.records import TARGET_BITS
from eidola_par.models.meters import charge_gpu_control
from eidola_par.models.records import NONE, REPLICA, Kind, Mark
from eidola_par.models.wire import own_sequence, payload_bytes
from eidola_par.results.layout import GpuControl

_TARGET_MASK = (1 << TARGET_BITS) - 1
_STAGED_KEY = 1 << 60  # among a host's flags, with a target: the bytes that it has not been told of


@only_with("hosts")
def frame(s: State, gpu_row: int, row: int) -> None:
    """A transfer to another server is cut into the packets that its adapter would gather."""
    transfer = s.outgoing[row]
    if s.gpu_fabrics[s.gpus[gpu_row]["id"]] != s.gpu_fabrics[transfer["target_id"]]:
        transfer["packet_bytes"] = s.hosting["far_payload_bytes"]


@only_with("hosts")
def start(s: State, gpu_row: int, lane_row: int, row: int, tag: int, now_ps: int) -> None:
    """A lane's transfer. For one to a host, the tag is an address."""
    transfer, hosting, own_id = s.outgoing[row], s.hosting, s.gpus[gpu_row]["id"]
    peer_id = transfer["target_id"]
    if peer_id >= hosting["gpus"]:
        transfer["address"] = tag
    if transfer["marks"] & Mark.REQUEST:
        transfer["marks"] = transfer["marks"] & Mark.LOGGED | Mark.REPLY | Mark.LAST
        transfer["flow"] = NONE
        reads.enqueue(s, gpu_row, row, now_ps)
        return
    is_far = s.gpu_fabrics[own_id] != s.gpu_fabrics[peer_id]
    frame(s, gpu_row, row)
    is_staged = hosting["bounces"] if is_far else hosting["stages_locally"]
    is_write = not transfer["marks"] & ~Mark.LOGGED.value
    if is_staged and is_write and max(own_id, peer_id) < hosting["gpus"]:
        transfer["target_id"] = s.homes[own_id if is_far else peer_id]
        transfer["flow"] = -1 - (transfer["flow"] & ~_TARGET_MASK | peer_id)
    sending.send(s, gpu_row, lane_row, row, now_ps)


@only_with("hosts")
def relay(s: State, host_row: int, train: Record) -> None:
    """A staged train is in a host's memory. The CPU copies it on its way to or from the network."""
    engine, hosting, now_ps = s.engines[host_row], s.hosting, train["time_ps"]
    target_id, size_bytes = (-1 - int(train["flow"])) & _TARGET_MASK, payload_bytes(train)
    charge_gpu_control(s, host_row, GpuControl.STAGED_BYTES, now_ps, now_ps, size_bytes)
    if s.gpu_fabrics[train["origin_id"]] == s.gpu_fabrics[target_id]:
        pass_on(s, host_row, train)
        return
    copy_ps = size_bytes * hosting["copy_kib_ps"] // 1024
    if train["marks"] & Mark.LAST:
        copy_ps += hosting["message_ps"]
    start_ps = max(now_ps, engine["cpu_free_ps"])
    engine["cpu_free_ps"] = done_ps = start_ps + copy_ps
    charge_gpu_control(s, host_row, GpuControl.COPY_PS, start_ps, done_ps, copy_ps)
    order = own_sequence(s.ports[train["inlet"]])
    post_copy(s, train, s.gpus[host_row]["unit"], train["inlet"], order, done_ps)["kind"] = (
        Kind.COPIED
    )


@only_with("hosts")
def pass_on(s: State, host_row: int, train: Record) -> None:
    """To the target's host or, from there, tells the target of each chunk."""
    target_id = (-1 - int(train["flow"])) & _TARGET_MASK
    train["kind"], train["channel"], train["arrival_channel"] = Kind.TRAIN, 0, REPLICA
    train["marks"], train["span_ps"], train["gap_ps"] = train["marks"] & ~Mark.WHOLE.value, 0, 0
    if s.homes[target_id] != s.gpus[host_row]["id"]:
        train["target_id"] = s.homes[target_id]
    else:
        untold = flags.find(s, host_row, _STAGED_KEY + target_id)
        untold["count"] += payload_bytes(train)
        if untold["count"] < s.hosting["chunk_bytes"] and not train["marks"] & Mark.LAST:
            return
        train["target_id"], train["flow"], untold["count"] = target_id, -1 - untold["count"], 0
        train["packets"], train["packet_bytes"], train["last_bytes"] = 1, 0, 0
    switch.forward(s, host_row, train)


@inlined
def fetch(s: State, gpu_row: int, doorbell: Record) -> None:
    home_id, size_bytes = s.homes[s.gpus[gpu_row]["id"]], -1 - int(doorbell["flow"])
    marks = doorbell["marks"] & (Mark.LAST | Mark.LOGGED)
    row = sending.new_transfer(
        s, gpu_row, home_id, size_bytes, doorbell["flag"], 0, doorbell["serial"], marks
    )
    s.outgoing[row]["flow"] = doorbell["origin_id"]
    reads.enqueue(s, gpu_row, row, doorbell["time_ps"])
