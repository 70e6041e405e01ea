"""Collectives that many groups call from shared code, and the time that lanes wait for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from eidola_par.workload.collectives.step import Collective, Sizes
from eidola_par.workload.program import Builder
from eidola_par.workload.routine import GPU, NOW, Operand, Routine, load


def call(
    builder: Builder, code: Routine, groups: np.ndarray, op: str, size_bytes: int, count: int,
    index: Operand, sizes: Sizes | None = None,
) -> None:  # fmt: skip
    """Makes one of `count` calls in each GPU's group. `groups` has a row for each."""
    if groups.shape[1] == 1:
        return
    own = (
        Collective.of(builder, op, size_bytes, tuple(row), sizes=sizes) for row in groups.tolist()
    )
    rows = np.array([(collective.routine.number, *collective.prepare(count)) for collective in own])
    columns = [*rows.repeat(groups.shape[1], axis=0).T, np.indices(groups.shape)[1].ravel()]
    code.fork(*(load(GPU + builder.by_gpu(groups.ravel(), c)) for c in columns), index, index + 1)
    code.join()


@contextmanager
def charged_to(builder: Builder, code: Routine, account: str) -> Iterator[None]:
    with code.scope():
        since, start = code.let(NOW), len(code.code)
        yield
        if len(code.code) == start:
            code.code.pop()
        else:
            code.count(builder.account(account), NOW - since)
