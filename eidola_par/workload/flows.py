"""The `flows` step: a lane for each flow of a connection matrix, and for each trigger signal."""

import numpy as np

from eidola_par.config.steps import FlowsStep
from eidola_par.errors import InputError
from eidola_par.topology.paths import unloaded_ps
from eidola_par.workload.isa import NO_FLAG
from eidola_par.workload.matrix import read_matrix
from eidola_par.workload.program import Builder, lanes, table
from eidola_par.workload.routine import NOW, Routine

_MOST_SIGNALS = 1 << 25


def flows_step(builder: Builder, step: FlowsStep, gpus: np.ndarray) -> np.ndarray:
    flows = read_matrix(step.path, len(gpus))
    flows["source"], flows["target"] = gpus[flows["source"]], gpus[flows["target"]]
    source, target = flows["source"], flows["target"]
    builder.expect(source, target, flows["size"], tag=flows["id"])

    waiting = np.unique(flows["trigger"] * builder.topology.gpus + source)
    triggers, hosts = np.divmod(waiting[waiting >= builder.topology.gpus], builder.topology.gpus)
    numbers = np.unique(triggers)
    trigger_flags = np.array([builder.private_flag(f"trigger {n}") for n in numbers.tolist()] + [0])
    has_signal = (flows["send_done_trigger"] > 0) | (flows["recv_done_trigger"] > 0)
    done = np.where(has_signal, builder.unnamed_flags(len(flows)) + np.arange(len(flows)), NO_FLAG)

    started = [
        lanes(
            source, builder.shared(_sender), target, flows["size"], flows["id"], done,
            np.where(flows["signals"], trigger_flags[np.searchsorted(numbers, flows["trigger"])],
                     flows["start_ps"]),
            flows["signals"],
        )
    ]  # fmt: skip
    for key in ("send_done_trigger", "recv_done_trigger"):
        first = np.searchsorted(triggers, flows[key])
        counts = np.searchsorted(triggers, flows[key], "right") - first
        if counts.sum() > _MOST_SIGNALS:
            raise InputError(f"past the limit of {_MOST_SIGNALS:,} trigger signals", step.path)
        flow = np.arange(len(flows)).repeat(counts)
        host = hosts[first[flow] + np.arange(len(flow)) - (counts.cumsum() - counts)[flow]]
        # A sender learns of the end when an acknowledgement has come back.
        towards = source[flow] if key == "send_done_trigger" else host
        seed, tags = builder.settings.seed, flows["id"][flow]
        delay_ps = unloaded_ps(builder.topology, seed, target[flow], towards, tags)
        order = builder.unnamed_flags(len(flow)) + np.arange(len(flow))  # any unique numbers
        flag = trigger_flags[np.searchsorted(numbers, flows[key][flow])]
        started.append(
            lanes(target[flow], builder.shared(_relay), done[flow], host, flag, delay_ps, order)
        )
        builder.signals.append(table(target[flow], host, delay_ps)[target[flow] != host])
    return np.concatenate(started)


def _sender(builder: Builder) -> Routine:
    code = builder.routine(6, "flows")
    target, size, tag, done, start, signals = code.arguments  # `start` is a time, or a flag
    with code.when_less(signals, 1):
        code.hold_until(NOW + start)
    with code.when_less(0, signals):
        code.depend(start, signals)
    code.write(target, size, done, tag)
    return code


def _relay(builder: Builder) -> Routine:
    code = builder.routine(5, "triggers")
    done, host, flag, delay_ps, order = code.arguments
    code.depend(done)
    code.signal(flag, host, delay_ps, order)
    return code
