"""Ranks on one machine end most windows in compiled code, through shared memory.

A sparse run has millions of windows, and MPI from Python takes longer than each one's work. A rank
posts its events and its next time, and reads the others'. It has two sets of places that it uses in
turn, since no rank can be two windows ahead of another.
"""

import functools
from typing import Any

import numpy as np

from eidola_par.engine.calendar import NEVER_PS
from eidola_par.engine.dequeue import open_window, set_window
from eidola_par.engine.jit import compiled, inlined
from eidola_par.engine.machine import clock_ns, copy_record, fence, rest
from eidola_par.engine.pools import resize
from eidola_par.engine.ranks import Ranks
from eidola_par.engine.state import State, record, words, zeros

_MOST_RANKS = 30  # each reads every other's line
_SERIAL, _NEXT_PS, _FIRST_COUNT, _LINE_WORDS = 0, 1, 2, 32
_MAIL_BYTES = 8 << 20
_DECLINED = -1
_SPINS, _PATIENCE_NS = 2000, 5_000_000
_MEETING = words("rank", "ranks", "box_rows", "patience_ns", "until_ns", "waited_ns", "windows")

_set_window = inlined(set_window)


def allocate(event: np.dtype) -> dict[str, Any]:
    """The board's members of a State, for a rank that has none."""
    return {
        "meeting": record(_MEETING),
        "neighbours": zeros(0, np.int64),
        "board": zeros(0, np.int64),
        "mail": zeros(0, event),
    }


def join(s: State, ranks: Ranks, neighbours: list[int]) -> None:
    if not ranks.on_one_machine or ranks.size > _MOST_RANKS:
        return
    s.board, mail = _shared_memory(ranks.comm.handle)
    s.mail, s.neighbours, meeting = (
        mail.view(s.mail.dtype),
        np.array(neighbours, np.int64),
        s.meeting,
    )
    meeting["rank"], meeting["ranks"] = ranks.rank, ranks.size
    meeting["box_rows"] = len(s.mail) // (2 * ranks.size**2)
    meeting["patience_ns"] = 0 if ranks.shares_cores else _PATIENCE_NS
    resize(s, "inbox", max(len(s.inbox), ranks.size * int(meeting["box_rows"])))


@functools.cache  # one for all runs of a process
def _shared_memory(handle: int) -> tuple[np.ndarray, np.ndarray]:
    from mpi4py import MPI

    comm: Any = MPI.Intracomm.fromhandle(handle)
    board_bytes, line_bytes = 2 * comm.size * _LINE_WORDS * 8, _LINE_WORDS * 8
    size_bytes = line_bytes + board_bytes + _MAIL_BYTES
    window: Any = MPI.Win.Allocate_shared(0 if comm.rank else size_bytes, comm=comm)
    memory = np.frombuffer(window.Shared_query(0)[0], np.uint8)
    memory = memory[comm.bcast(-memory.ctypes.data % line_bytes) :]
    memory[:board_bytes] = 0
    comm.Barrier()
    return memory[:board_bytes].view(np.int64), memory[board_bytes:][:_MAIL_BYTES]


@compiled
def next_window(s: State) -> bool:
    """Opens the next window on every rank, or on none if any of them needs Python."""
    meeting, calendar, ranks = s.meeting, s.calendar, s.meeting["ranks"]
    if not ranks:
        return False
    own, began_ns = meeting["rank"], clock_ns()
    serial = 1 + max(s.board[own * _LINE_WORDS], s.board[(ranks + own) * _LINE_WORDS])
    first = serial % 2 * ranks
    line = (first + own) * _LINE_WORDS
    is_posted = began_ns < meeting["until_ns"] and _post_mail(s, first + own)
    next_ps = min(calendar["next_ps"], calendar["least_sent_ps"]) if is_posted else _DECLINED
    s.board[line + _NEXT_PS] = next_ps
    fence()
    s.board[line + _SERIAL] = serial
    for rank in range(ranks):
        _await(s, (first + rank) * _LINE_WORDS + _SERIAL, serial, began_ns)
        next_ps = min(next_ps, s.board[(first + rank) * _LINE_WORDS + _NEXT_PS])
    goes_on = _DECLINED < next_ps < calendar["horizon_ps"]
    if goes_on:
        _collect_mail(s, first)
        _set_window(s, next_ps)
        open_window(s)
        meeting["windows"] += 1
    meeting["waited_ns"] += clock_ns() - began_ns
    return bool(goes_on)


@inlined
def _post_mail(s: State, sender: int) -> bool:
    """False if it does not fit."""
    for index in range(len(s.neighbours)):
        rank, count = s.neighbours[index], s.outbox_counts[index]
        if count > s.meeting["box_rows"]:
            return False
        s.board[sender * _LINE_WORDS + _FIRST_COUNT + rank] = count
        box = (sender * s.meeting["ranks"] + rank) * s.meeting["box_rows"]
        for row in range(count):
            copy_record(s.mail[box + row], s.outbox[index * s.calendar["outbox_rows"] + row])
    return True


@inlined
def _await(s: State, word: int, serial: int, began_ns: int) -> None:
    spins = 0
    while s.board[word] != serial:
        fence()
        spins += 1
        if spins > _SPINS:
            rest(clock_ns() - began_ns > s.meeting["patience_ns"])
    fence()


@inlined
def _collect_mail(s: State, first: int) -> None:
    calendar, own = s.calendar, s.meeting["rank"]
    for index in range(len(s.neighbours)):
        sender = first + s.neighbours[index]
        box = (sender * s.meeting["ranks"] + own) * s.meeting["box_rows"]
        for row in range(s.board[sender * _LINE_WORDS + _FIRST_COUNT + own]):
            copy_record(s.inbox[calendar["inbox_count"]], s.mail[box + row])
            calendar["inbox_count"] += 1
        s.outbox_counts[index] = 0
    calendar["least_sent_ps"] = NEVER_PS
