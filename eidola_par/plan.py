"""Everything that is settled before a run: graph, program, partition and fidelity."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from eidola_par.config.document import Config, Document
from eidola_par.config.settings import Experiment, Settings, read_experiment
from eidola_par.config.shapes import Optical
from eidola_par.config.units import format_size
from eidola_par.errors import SettingError
from eidola_par.models.resolution import CHEAP_PACKET_HOPS, Resolution, choose_resolution
from eidola_par.results.layout import CAUSE
from eidola_par.topology.build import build_topology
from eidola_par.topology.graph import Topology
from eidola_par.topology.optical import check_schedule
from eidola_par.topology.partition import EDGE, Partition, partition
from eidola_par.workload.build import build_program
from eidola_par.workload.collectives.proof import faults
from eidola_par.workload.load import Load, expected_load
from eidola_par.workload.program import Builder, Program

MESSAGE_EVENTS = 4  # of its lanes and its port, beside those of its hops
_MOST_BYTES = 1 << 60


@dataclass
class Plan:
    experiment: Experiment
    topology: Topology
    program: Program
    load: Load
    resolution: Resolution
    partition: Partition

    @property
    def settings(self) -> Settings:
        return self.experiment.settings

    @property
    def notes(self) -> list[str]:
        notes = self.topology.notes + self.program.notes
        if self.settings.output.critical_path is None and not self.resolution.finds_critical_path:
            size = format_size(self.load.traffic["count"].sum() * CAUSE.itemsize)
            notes.append(
                f"The critical path was not traced, as that needs {size} of scratch space; "
                "output.critical_path: true does so."
            )
        if idle := self.partition.idle_ranks:
            ranks = len(self.partition.load)
            notes.append(f"{idle} of {ranks} ranks are idle: the system splits no further.")
        return notes


@contextmanager
def _without_collection() -> Iterator[None]:
    """Parsers make millions of objects and no cycles; searching them doubles their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def make_plan(
    config: Config, overrides: Mapping[str, Any] | None = None, ranks: int = 1,
    cheap_hops: float = CHEAP_PACKET_HOPS,
) -> Plan:  # fmt: skip
    """Reads and checks all input. Raises InputError for the first fault.

    `auto` fidelity keeps to packets up to `cheap_hops`.
    """
    document = Document(config, overrides)
    experiment = read_experiment(document)
    settings = experiment.settings
    with document.locating():
        if settings.output.writer == "mpio":
            _require_parallel_hdf5()
        topology = build_topology(experiment)
        program = build_program(Builder(settings, topology))
        load = expected_load(topology, program.traffic, settings.seed)
        if load.wire_bytes.sum() > _MOST_BYTES:
            cause = f"the links would carry more than the limit of {format_size(_MOST_BYTES)}"
            raise SettingError(cause, "workload")
        if circuits := optical_switch(settings, topology):
            check_schedule(circuits, topology, load.wire_bytes > 0)
        resolution = choose_resolution(settings, topology, load, program.overlaps, cheap_hops)
    split = split_over(topology, program, load.link_trains(resolution.train_packets), ranks)
    return Plan(experiment, topology, program, load, resolution, split)


def optical_switch(settings: Settings, topology: Topology) -> Optical | None:
    shape = settings.system.network and settings.system.network.topology
    return shape if isinstance(shape, Optical) and topology.links["is_circuit"].any() else None


def prove(config: Config, overrides: Mapping[str, Any] | None) -> list[str]:
    document = Document(config, overrides)
    experiment = read_experiment(document)
    with document.locating():
        builder = Builder(experiment.settings, build_topology(experiment), proving=True)
        constants = build_program(builder).constants
    return [
        f"{call.op} of {call.size:,} B on {call.count} GPUs: {fault}"
        for call in builder.collectives
        for fault in faults(call, constants)
    ]


def _require_parallel_hdf5() -> None:
    from eidola_par.results.writer import has_parallel_hdf5

    if not has_parallel_hdf5():
        raise SettingError("this h5py was built without MPI", "output", "writer")


def split_over(topology: Topology, program: Program, trains: np.ndarray, ranks: int) -> Partition:
    links, nodes = topology.links, len(topology.nodes)
    edges = np.zeros(len(links) + len(program.signals), EDGE)
    for name, column, more in zip(
        ("source", "target", "delay_ps"), ("source", "target", "latency_ps"), program.signals.T,
        strict=True,
    ):  # fmt: skip
        edges[name] = np.r_[links[column], more]
    edges["load"][: len(links)] = trains
    # A port handles a train and its credit; a GPU also takes delivery.
    arrivals = np.bincount(links["target"], trains, nodes) * (np.arange(nodes) < topology.eidolons)
    work = 1 + np.bincount(links["source"], trains, nodes) + arrivals / 3
    messages = np.bincount(program.traffic["source"], program.traffic["count"], nodes)
    work += MESSAGE_EVENTS / 2 * messages
    return partition(edges, work, ranks, program.in_turn)
