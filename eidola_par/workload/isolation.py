"""Isolated analysis: some GPUs run the workload, and the rest only replay timed transfers."""

import numpy as np

from eidola_par.config.settings import Isolation
from eidola_par.errors import SettingError
from eidola_par.topology.paths import check_paths
from eidola_par.workload.isa import NO_FLAG
from eidola_par.workload.profile import expect_rows, play_rows, store_rows
from eidola_par.workload.profile_file import RowOp, read_profile
from eidola_par.workload.program import Builder, table
from eidola_par.workload.routine import GPU, load


def replay_the_rest(builder: Builder, isolation: Isolation) -> np.ndarray:
    """The root lanes of the GPUs that are not targets."""
    gpus, targets = builder.topology.gpus, isolation.gpus
    if any(len(signals) for signals in builder.signals):
        raise SettingError("triggers between GPUs are not transfers, so they cannot be replayed")
    rows = read_profile(builder, isolation.path, gpus, builder.settings.system.gpu.clock_hz)
    rows = rows[~np.isin(rows["gpu"], targets) & (rows["op"] <= RowOp.READ)]
    if not len(rows):
        raise SettingError("the profile has no transfer from a GPU that is not a target", "path")
    rows = rows[np.lexsort((rows["time_ps"], rows["gpu"]))]
    rows["flag"][~np.isin(rows["peer"], targets) | (rows["op"] == RowOp.READ)] = NO_FLAG
    builder.detailed[np.setdiff1d(np.arange(gpus), targets)] = False

    # The workload's own estimate stands where it has one, so trains are as long as they were.
    traffic = np.concatenate(builder.traffic)
    known = np.isin(rows["gpu"], np.r_[traffic["source"], traffic["target"]])
    expect_rows(builder, rows[~known])
    check_paths(builder.topology, rows["gpu"], rows["peer"])

    firsts, bounds = store_rows(builder, rows, rows["gpu"])
    spans = np.zeros((gpus, 2), np.int64)
    spans[rows["gpu"][firsts]] = table(bounds[:-1], bounds[1:])
    address = builder.constants(spans)
    code = builder.routine(name="replay", quiet=True)
    first, end = (load(GPU * 2 + (address + column)) for column in range(2))
    play_rows(code, first, end, isolation.delay_ps, reacts=False)
    builder.notes.append(f"{len(firsts)} GPUs only replayed {isolation.path.name}.")
    return table(rows["gpu"][firsts], code.number)
