"""The builder that algorithms are written with, ours and users'. See docs/collectives.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eidola_par.config.library import Protocol, Transport
from eidola_par.workload.collectives.group import Group
from eidola_par.workload.isa import MOST_IN_SWITCH, Activity, Op
from eidola_par.workload.program import Builder
from eidola_par.workload.routine import Operand, Register, Value, evaluate, load, minimum

OUTPUT, SCRATCH = 1 << 50, 1 << 51  # where these start in a GPU's memory; its input starts at 0
FLAGS_PER_CHANNEL, MOST_CHANNELS = 64, 128

_EAGER_BYTES = 4096  # a message that fills a packet first waits for its receiver
_SAMPLED_TURNS = 64
_MOST_SAMPLES = 1 << 21


class Call:
    """One size of one operation on one group. All its lanes run the code that is written here.

    Beside each value it keeps samples over positions, channels and loops, to foresee the traffic.
    """

    def __init__(
        self, builder: Builder, op: str, size: int, group: Group, protocol: str,
        shares: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        self.op, self.size, self.group = op, size, group
        self.protocol, self.shares = protocol, shares
        self.count, self.channels, self.is_steady = len(group.members), 1, False
        self.flag_channels = MOST_CHANNELS  # channels that differ by this share their flags
        self._builder, system = builder, builder.settings.system
        self._library = library = system.library
        self._costs: Protocol = getattr(library, protocol) if library else Protocol()
        self._transport = system.network.transport if system.network and library else Transport()
        self.step_ps: Operand = self._costs.step_ps  # of each hop
        if protocol == "p2p":  # data lands in a buffer, and the last slice is yet to be copied out
            self.step_ps += self.slice_ps(self.local_rate, hops=1)
        self.code = builder.routine(3, quiet=True)
        self._first_flag, self.position, self.channel = self.code.arguments
        self._samples: dict[int, Any] = {
            self.position.number: np.arange(self.count),
            self.channel.number: 0,
        }
        self._weight: Any = 1.0
        self._depth, self.flags = 0, set[int]()
        self._server_of = builder.constants(group.server_of) if len(group.servers) > 1 else None
        self.traffic: list[tuple[Any, ...]] = []  # source, target, bytes, count and tag

    @property
    def local_rate(self) -> float:
        """The bytes a second that one GPU sends within its server, with this protocol."""
        return self.group.local_bytes_per_s * self._costs.efficiency

    @property
    def network_rate(self) -> float:
        payload_share = {"ll": 0.5, "ll128": 120 / 128}.get(self.protocol, 1)  # the rest is flags
        return self.group.network_bytes_per_s * self._transport.efficiency * payload_share

    @property
    def is_paced(self) -> bool:
        return self._library is not None

    @property
    def ring_step_ps(self) -> int:
        """What every hop of a ring across servers also pays, to the host's network thread."""
        return self._transport.ring_step_ps * (
            len(self.group.servers) > 1 and self.protocol != "ll"
        )

    def slice_ps(self, rate: float, hops: int) -> int:
        """The time of a slice that each hop of a pipeline must have before it passes it on."""
        largest = self._library.slice_bytes if self._library else 0
        return round(min(self.size / (2 * hops), largest) * 1e12 / rate)

    def copy_ps(self, size: Operand, rate: float) -> Operand:
        """How long a lane takes to send some bytes. With no library, only the links limit it."""
        per_kib = round(1024e12 / rate)
        if not isinstance(size, Value):
            return round(size * 1e12 / rate) * self.is_paced
        return (
            self.let(size // 1024 * per_kib + size % 1024 * per_kib // 1024) if self._library else 0
        )

    @property
    def flags_per_channel(self) -> int:
        return max(self.flags, default=0) + 1

    def use_channels(self, channels: int) -> None:
        """Runs the code on so many lanes of each GPU, which `channel` numbers. Call this first."""
        if not 1 <= channels <= MOST_CHANNELS:
            raise ValueError(f"a collective has 1 to {MOST_CHANNELS} channels")
        self.channels, self._samples[self.channel.number] = channels, np.arange(channels)[:, None]

    def let(self, value: Operand) -> Operand:
        """Computes a value once."""
        if not isinstance(value, Value):
            return int(value)
        sample, register = self._sample(value), self.code.let(value)
        self._samples[register.number] = sample
        return register

    def table(self, values: Any, at: Operand | None = None) -> Operand:
        """This lane's item of an array by position, or by channel and position."""
        return self.let(self.item(values, at))

    def item(self, values: Any, at: Operand | None = None) -> Operand:
        """The same, but looked up only where it is used."""
        values = np.atleast_2d(values)
        row = self.channel % len(values) * values.shape[1] if len(values) > 1 else 0
        return load((self.position if at is None else at) + row + self._builder.constants(values))

    def part(
        self, offset: Operand, size: Operand, index: Operand, parts: int
    ) -> tuple[Operand, Operand]:
        """The offset and bytes of one of some nearly equal parts of a range."""
        if parts == 1:
            return offset, size
        if not isinstance(size, Value) and size % parts == 0:
            return offset + index * (size // parts), size // parts  # only proofs need offsets
        start = self.let(offset + index * (size // parts) + minimum(index, size % parts))
        return start, self.let((size + (parts - 1) - index) // parts)

    @contextmanager
    def loop(self, first: int, end: int) -> Iterator[Register]:
        most = max(
            2, min(_SAMPLED_TURNS, _MOST_SAMPLES // (self.count * self.channels * 16**self._depth))
        )
        turns = np.linspace(first, end - 1, max(1, min(end - first, most))).round().astype(np.int64)
        with self.code.loop(first, end) as index, self._weighted(max(0, end - first) / len(turns)):
            self._samples[index.number] = turns.reshape(-1, *[1] * (2 + self._depth))
            self._weight = self._weight * np.ones_like(self._samples[index.number])
            self._depth += 1
            yield index
            self._depth -= 1

    @contextmanager
    def when_less(self, left: Operand, right: Operand) -> Iterator[None]:
        with (
            self._weighted(self._sample(left) < self._sample(right)),
            self.code.when_less(left, right),
        ):
            yield

    @contextmanager
    def _weighted(self, factor: Any) -> Iterator[None]:
        before, self._weight = self._weight, self._weight * factor
        yield
        self._weight = before

    def send(
        self, peer: Operand, offset: Operand, size: Operand, *, to: Operand | None = None,
        add: bool = False, flag: Operand = 0, after_ps: Operand = 0,
    ) -> None:  # fmt: skip
        """Copies bytes to a position, at offset `to` or the same, or adds them to what is there.

        The peer's flag rises no sooner than `after_ps` and the protocol's step from now.
        """
        self._transfer(Op.WRITE, peer, offset, size, to, add, flag, after_ps, self.channel)

    def reduce(
        self,
        peer: Operand,
        offset: Operand,
        size: Operand,
        *,
        flag: Operand,
        round: Operand = 0,
        after_ps: Operand = 0,
    ) -> None:
        """All others of the peer's server send this; their switch adds up each round, for one arrival."""
        others = self.table(
            [len(self.group.servers[server]) - 1 for server in self.group.server_of]
        )
        self._transfer(
            Op.REDUCE,
            peer,
            offset,
            size,
            None,
            True,
            flag,
            after_ps,
            round * MOST_IN_SWITCH + others,
        )

    def multicast(
        self, offset: Operand, size: Operand, *, flag: Operand, after_ps: Operand = 0
    ) -> None:
        """Sends once; the switch copies it to all others of this server."""
        servers, successor = self.group.servers, np.zeros(self.count, np.int64)
        lists = np.array(
            [self._builder.constants(np.r_[len(own), self.group.members[own]]) for own in servers]
        )
        for own in servers:
            successor[own] = np.roll(own, -1)
        tag = self.table(lists[self.group.server_of])
        self._transfer(
            Op.MULTICAST, self.table(successor), offset, size, None, False, flag, after_ps, tag
        )

    def _transfer(
        self, op: Op, peer: Operand, offset: Operand, size: Operand, to: Operand | None, add: bool,
        flag: Operand, after_ps: Operand, tag: Operand,
    ) -> None:  # fmt: skip
        with self.code.scope():
            peer, step_ps = peer if isinstance(peer, Register) else self.let(peer), self.step_ps
            if self._server_of is not None and self._library:
                apart = load(self.position + self._server_of) - load(peer + self._server_of)
                flushes = self.protocol not in ("ll", "ll128")
                step_ps += minimum(apart * apart, 1) * (
                    self._transport.step_ps
                    + flushes * self._transport.flush_ps
                    + self._rendezvous_ps(size)
                )
            if self._builder.proving:
                self.code.transfer(Op.DESCRIBE, offset, offset if to is None else to, add)
            gpu = load(peer + (self.group.address + 1))
            self.code.transfer(op, gpu, size, self._flag(flag), tag, after_ps, step_ps)
            self._foresee(peer, size, self.channel if op == Op.WRITE else 0)

    def _rendezvous_ps(self, size: Operand) -> Operand:
        packets = size // _EAGER_BYTES
        is_large = minimum(packets, 1) if isinstance(packets, Value) else min(packets, 1)
        return is_large * self._transport.rendezvous_ps

    def receive(self, count: Operand, flag: Operand = 0) -> None:
        """Waits until a flag of this channel has risen so many times in this call."""
        self.code.wait(self._flag(flag), count)

    def work(self, time_ps: Operand) -> None:
        """Keeps the lane busy for a time, and until what it sent has left."""
        self.code.hold(time_ps, Activity.SENDING)
        self.code.drain()

    def _flag(self, flag: Operand) -> Operand:
        numbers = set(np.unique(self._sample(flag)).tolist())
        if not numbers <= set(range(FLAGS_PER_CHANNEL)):
            raise ValueError(f"a channel's flags are 0 to {FLAGS_PER_CHANNEL - 1}")
        self.flags |= numbers
        return self._first_flag + flag if flag != 0 else self._first_flag

    def _sample(self, value: Operand) -> Any:
        return evaluate(value, self._samples, self._builder.constant_at)

    def _foresee(self, peer: Operand, size: Operand, tag: Operand) -> None:
        lanes = np.ones((self.channels, self.count))
        peers, sizes, weights = self._sample(peer), self._sample(size), self._weight * lanes
        peers = peers * np.ones((1,) * weights.ndim, np.int64)
        steady = tuple(axis for axis in range(weights.ndim - 2) if peers.shape[axis] == 1)
        counts = weights.sum(axis=steady, keepdims=True)
        sizes = (sizes * weights).sum(axis=steady, keepdims=True) / np.maximum(counts, 1e-30)
        if (((peers < 0) | (peers >= self.count)) & (counts > 0)).any():
            raise ValueError(f"a peer is not a position from 0 to {self.count - 1}")
        targets = self.group.members[peers.clip(0, self.count - 1)]
        self.traffic.append((self.group.members, targets, sizes.round(), counts, self._sample(tag)))
