"""A slow simulator to compare with: one heap, packet by packet, poll by poll.

It shares the graph and the routes with the product, and nothing of the engine or the models.
"""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from types import SimpleNamespace

import numpy as np

from eidola_par.topology.paths import walk
from eidola_par.topology.routes import mix

FINE = 32  # bits of a picosecond's fraction
ARRIVALS, LANES, PORTS = range(3)  # the order of a node's events at one instant


class Reference:
    def __init__(self, plan):
        self.topology, self.seed = plan.topology, plan.settings.seed
        self.gpu = plan.settings.system.gpu
        names = plan.topology.links.dtype.names
        self.links = [
            SimpleNamespace(id=index, free=0, **dict(zip(names, row, strict=True)))
            for index, row in enumerate(plan.topology.links.tolist())
        ]
        self.heap, self.ticket = [], itertools.count()
        self.now = self.end_ps = 0
        self.used, self.queues = Counter(), defaultdict(deque)  # by link and channel
        self.rounds, self.sending = defaultdict(deque), set()
        self.flags, self.sleepers = Counter(), defaultdict(list)
        self.charges = defaultdict(list)  # by counter: id, start, end, amount
        self.arrivals, self.unfinished = [], 0

        order = itertools.count()
        for spec in plan.settings.workload[0].lanes:
            for gpu in spec.gpu:
                lane = SimpleNamespace(gpu=gpu, order=next(order), waited=Counter(), unsent=0)
                lane.code, lane.draining = self.run_lane(lane, spec.ops), False
                self.unfinished += 1
                self.resume(lane, 0)
        while self.heap:
            self.now, *_, action = heapq.heappop(self.heap)
            action()

    def at(self, time, node, order, action):
        heapq.heappush(self.heap, (time, node, order, next(self.ticket), action))

    def resume(self, lane, time):
        edge = time + -time % self.gpu.edge_ps
        self.at(edge, lane.gpu, (LANES, lane.order), lambda: next(lane.code, None))

    def run_lane(self, lane, ops):
        yield from self.run_ops(lane, ops)
        if lane.unsent:
            lane.draining = True
            yield
        self.end_ps = max(self.end_ps, self.now)
        self.unfinished -= 1

    def run_ops(self, lane, ops):
        for op in ops:
            since = self.now
            if op.compute and op.compute.time_ps:
                yield self.resume(lane, self.now + op.compute.time_ps)
                self.charge("compute_ps", lane.gpu, since, self.now, self.now - since)
            elif op.write:
                self.send(lane, lane.gpu, int(op.write.peer), op.write.size_bytes, op.write.flag)
            elif op.read:
                self.send(lane, lane.gpu, int(op.read.peer), 0, None, asks=op.read.size_bytes)
                yield
            elif op.wait:
                lane.waited[op.wait.flag] += op.wait.count
                yield from self.wait(lane, (lane.gpu, op.wait.flag), lane.waited[op.wait.flag])
                self.charge("wait_ps", lane.gpu, since, self.now, self.now - since)
            elif op.repeat:
                for _ in range(op.repeat.times):
                    yield from self.run_ops(lane, op.repeat.ops)

    def wait(self, lane, flag, needed):
        sync = self.gpu.sync
        period_ps = sync.poll_ps + -sync.poll_ps % self.gpu.edge_ps
        while True:
            self.charge("flag_reads", lane.gpu, self.now, self.now + 1, 1)
            if self.flags[flag] >= needed:
                return
            if sync.mode != "monitor":
                yield self.resume(lane, self.now + min(period_ps, sync.longest_poll_ps))
                period_ps *= 2
            else:
                yield self.sleepers[flag, needed].append(lane)

    def charge(self, counter, *charge):
        self.charges[counter].append(charge)

    def send(self, lane, source, target, size, flag, asks=0, reader=None):
        hops = walk(self.topology, self.seed, np.array([source]), np.array([target]), 0)
        path = [self.links[links[0]] for _, links in hops]
        channel = mix(mix(source, target), 0) % path[0].virtual_channels
        transfer = SimpleNamespace(
            lane=lane, source=source, target=target, size=size, left=size, flag=flag, asks=asks,
            reader=reader, path=path,
        )  # fmt: skip
        if lane:
            lane.unsent += 1
        key = (path[0].id, channel)
        self.rounds[key].append(transfer)
        if key not in self.sending:
            self.sending.add(key)
            self.at(self.now, source, (PORTS, *key), lambda: self.take_turn(key, None))

    def take_turn(self, key, last):
        if last and last.left:
            self.rounds[key].append(last)
        elif last and last.lane:
            last.lane.unsent -= 1
            if last.lane.draining and not last.lane.unsent:
                self.resume(last.lane, self.now)
        if not self.rounds[key]:
            self.sending.remove(key)
            return
        transfer = self.rounds[key].popleft()
        size = min(transfer.left, transfer.path[0].payload_bytes)
        transfer.left -= size
        self.enqueue(SimpleNamespace(
            transfer=transfer, size=size, last=not transfer.left, hop=0, channel=key[1],
            came=None, ready=self.now,
        ))  # fmt: skip

    @staticmethod
    def wire(link, size):
        framed = size + max(1, -(-size // link.payload_bytes)) * link.header_bytes
        return -(-framed // link.flit_bytes) * link.flit_bytes

    @staticmethod
    def fine_time(link, size):
        return size * -(-(10**12 << FINE) // link.bytes_per_s)

    def enqueue(self, packet):
        link = packet.transfer.path[packet.hop]
        self.queues[link.id, packet.channel].append(packet)
        self.serve(link, packet.channel)

    def serve(self, link, channel):
        key = (link.id, channel)
        room = link.buffer_bytes // link.virtual_channels or float("inf")
        while (
            self.queues[key] and self.used[key] + self.wire(link, self.queues[key][0].size) <= room
        ):
            self.transmit(link, self.queues[key].popleft())

    def transmit(self, link, packet):
        wire, key = self.wire(link, packet.size), (link.id, packet.channel)
        self.used[key] += wire
        if (idle := max(link.free >> FINE, packet.ready)) < self.now:
            self.charge("stall_ps", link.id, idle, self.now, self.now - idle)
        begin = max(link.free, max(self.now, packet.ready) << FINE)
        link.free = begin + self.fine_time(link, wire)
        start, done = begin >> FINE, link.free >> FINE
        self.charge("busy_ps", link.id, start, done, done - start)
        self.charge("payload_bytes", link.id, start, done, packet.size)
        if packet.came:
            queued = wire * (start - packet.ready) // 1000
            self.charge("queued_byte_ns", link.id, packet.ready, start, queued)
            self.free_buffer(packet, done)
        else:
            self.at(done, link.source, (PORTS, *key), lambda: self.take_turn(key, packet.transfer))
        node = self.topology.nodes[link.target]
        ready = done + link.latency_ps + int(node["latency_ps"])
        ready -= self.fine_time(link, packet.size) >> FINE if node["cut_through"] else 0
        self.at(ready, link.target, (ARRIVALS, link.reverse), lambda: self.arrive(link, packet))

    def free_buffer(self, packet, time):
        (link, channel), size = packet.came, packet.size

        def credit():
            self.used[link.id, channel] -= self.wire(link, size)
            self.serve(link, channel)

        self.at(time + link.latency_ps, link.source, (ARRIVALS, link.id), credit)

    def arrive(self, link, packet):
        transfer = packet.transfer
        packet.came, packet.ready, packet.hop = (link, packet.channel), self.now, packet.hop + 1
        if packet.hop < len(transfer.path):
            onward = transfer.path[packet.hop]
            packet.channel += onward.virtual_channels * (onward.rises and not link.rises)
            if self.topology.nodes[link.target]["cut_through"]:
                coming, going = (self.fine_time(x, packet.size) >> FINE for x in (link, onward))
                packet.ready += max(0, coming - going)
            self.enqueue(packet)
            return
        self.free_buffer(packet, self.now)
        if packet.last:
            self.land(transfer)

    def land(self, transfer):
        self.end_ps = max(self.end_ps, self.now)
        if transfer.asks:
            self.send(None, transfer.target, transfer.source, transfer.asks, None, 0, transfer.lane)
            return
        self.arrivals.append((transfer.source, transfer.target, transfer.size, self.now))
        if transfer.reader:
            self.resume(transfer.reader, self.now)
        flag = (transfer.target, transfer.flag)
        self.flags[flag] += 1
        for lane in self.sleepers.pop((flag, self.flags[flag]), []):
            self.resume(lane, self.now + self.gpu.sync.wake_ps)
