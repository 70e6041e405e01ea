"""PCIe, hosts and their memories, against closed forms."""

import pytest

from tests.helpers import collective, delivers_all, fabric, program, read, server, write

MIB = 1 << 20
GEMM = {"kind": "gemm", "m": 128, "n": 128, "k": 512}


def gbs(result, size_bytes):
    return size_bytes / result.time_us / 1000


@pytest.mark.parametrize("fidelity", ["packet", "train"])
@pytest.mark.parametrize(
    ("link", "rate_gbs"),
    [("pcie3", 14.4), ("pcie4", 28.8), ("pcie5", 57.6), ("pcie6", 111), ("cxl2", 63 * 0.94)],
)
def test_write_throughput(simulate, link, rate_gbs, fidelity):
    result = simulate(
        server(link={"preset": link}), program((0, write("host", 32 * MIB))), fidelity=fidelity
    )
    assert gbs(result, 32 * MIB) == pytest.approx(rate_gbs, rel=0.01)


def test_lanes_and_payload_set_the_rate(simulate):
    machine = server(link={"lanes": 4, "lane_rate": "4Gb/s", "payload": 128})
    result = simulate(machine, program((0, write("host", 4 * MIB))))
    assert gbs(result, 4 * MIB) == pytest.approx(2 * 128 / 130 * 128 / 152, rel=0.001)


@pytest.mark.parametrize("fidelity", ["packet", "train"])
@pytest.mark.parametrize("tags", [1, 4, 16, 256])
def test_reads_follow_tags_until_the_link_limits_them(simulate, tags, fidelity):
    machine = server() | {"gpu": {"reads": {"tags": tags, "size": 256}}}
    trip_us = simulate(machine, program((0, read("host", 256)))).time_us
    result = simulate(machine, program((0, read("host", 8 * MIB))), fidelity=fidelity)
    assert gbs(result, 8 * MIB) == pytest.approx(min(tags * 256 / trip_us / 1000, 28.8), rel=0.02)
    assert result.transfers["arrived_ps"][0] == result.end_ps


def test_tags_limit_reads_on_any_fabric(simulate):
    machine = fabric(2) | {"gpu": {"reads": {"tags": 8, "size": 4096}}}
    result = simulate(machine, program((0, read(1, 8000 * 4096))))
    assert result.time_us == pytest.approx(1000 * (4 + 2 * 0.0832), rel=0.01)


def test_gpus_share_their_hosts_memory(simulate):
    result = simulate(
        server(4, memory={"preset": "ddr4"}), program(("0-3", write("host", 8 * MIB)))
    )
    assert gbs(result, 32 * MIB) == pytest.approx(19.2, rel=0.01)


def test_far_memory_is_slower(simulate):
    pool = {"memory": {"preset": "ddr5"}, "link": {"preset": "cxl2", "latency": "100ns"}}
    machine = server(2, topology={"sockets": 2}, pool=pool)
    times_us = [
        simulate(machine, program((0, read(n, 64)))).time_us for n in ("host", "host1", "pool")
    ]
    assert times_us == sorted(set(times_us))


@pytest.mark.parametrize("fidelity", ["packet", "train"])
def test_staged_data_crosses_the_host_and_counts_once(simulate, fidelity):
    machine = server(2, topology={"switches": 1}, peer_to_peer=False, memory={"preset": "ddr4"})
    result = simulate(
        machine, program((0, write(1, 16 * MIB, "x")), (1, {"wait": "x"})), fidelity=fidelity
    )
    figures = result.summary()
    assert figures["payload_bytes_delivered"] == figures["staged_bytes"] == 16 * MIB
    assert delivers_all(result)
    assert gbs(result, 16 * MIB) == pytest.approx(19.2 / 2, rel=0.03)  # written, then read
    assert (figures["gpus"], result.transfers["arrived_ps"][0]) == (2, result.end_ps)


def test_peer_to_peer_beats_staging(simulate):
    staged, direct = (
        simulate(
            {"preset": "pcie-rtxpro6000", "host": {"peer_to_peer": p2p}},
            collective("all_reduce", "32MiB"),
        )
        for p2p in (False, True)
    )
    assert staged.time_us > 1.5 * direct.time_us


def across(simulate, size, senders=1, **nic):
    machine = server(2, {"preset": "pcie5"}, nic=nic) | {"gpus": 4, "network": {"preset": "ib-ndr"}}
    result = simulate(machine, program((list(range(senders)), write("self+2", size))))
    assert delivers_all(result)
    return result


def test_rdma_bounce_buffers_and_virtual_adapters(simulate):
    kinds = [{}, {"mode": "sr_iov"}, {"rdma": False}, {"mode": "paravirtual"}]
    small = [across(simulate, 64, **nic).time_us for nic in kinds]
    large = [gbs(across(simulate, 32 * MIB, **nic), 32 * MIB) for nic in kinds]
    assert small[1] - small[0] == pytest.approx(2 * 0.3)
    assert small[3] - small[2] == pytest.approx(2 * 10)
    assert large == pytest.approx([49.7, 49.7, 10, 10], rel=0.02)


def test_gpus_that_share_an_adapter_share_its_bandwidth(simulate):
    one, two = (across(simulate, 16 * MIB, senders=2, count=count).time_us for count in (1, 2))
    assert one / two == pytest.approx(2, rel=0.02)


def sweeps(pages):
    return program((0, {"repeat": {"times": 4, "ops": [read("host", pages * 4096)]}}))


@pytest.mark.parametrize(
    ("pages", "page", "misses"), [(64, "4KiB", 64), (80, "4KiB", 320), (80, "2MiB", 1)]
)
def test_translation_misses_once_the_working_set_outgrows_the_tlb(simulate, pages, page, misses):
    result = simulate(server(iommu={"tlb": 64, "page": page}), sweeps(pages))
    figures = result.summary()
    assert (figures["tlb_misses"], figures["data_reads"]) == (misses, 4 * misses)
    assert figures["tlb_hits"] + misses == 4 * pages * 8
    assert figures["translation_us"] > misses * 4 * 0.05


def test_the_cache_serves_what_fits(simulate):
    slow = {"bandwidth": "2GB/s"}
    past, fits, spills = (
        simulate(server(memory=slow, cache=cache), sweeps(64))
        for cache in (None, {"size": "256KiB"}, {"size": "64KiB"})
    )
    assert fits.summary()["cache_hits"] == 3 * fits.summary()["cache_misses"] == 3 * 512
    assert fits.time_us < 0.35 * past.time_us
    assert spills.time_us == pytest.approx(past.time_us, rel=0.01)


def test_a_gemm_follows_its_link_until_compute_bounds_it(simulate):
    tiles, gemm = 8 * 8 * 8, GEMM | {"buffers": 16}
    slow, fast = (
        simulate(server(link={"lane_rate": rate, "coding": 1}), gemm)
        for rate in ("1Gb/s", "128Gb/s")
    )
    assert slow.time_us == pytest.approx(tiles * 2 * 4096 * 280 / 256 / 2000, rel=0.01)
    assert fast.time_us == pytest.approx((tiles * 64 + 64 * 30) / 1000, rel=0.05)
    assert fast.summary()["payload_bytes_delivered"] == tiles * 2 * 4096 + 128 * 128 * 4


def test_packet_size_has_an_optimum(simulate):
    times_us = {
        size: simulate(
            server(link={"lanes": 4, "payload": size}, topology={"switches": 1}), GEMM
        ).time_us
        for size in (64, 512, 4096)
    }
    assert min(times_us, key=times_us.get) == 512


def test_a_gemm_in_device_memory_uses_no_link(simulate):
    result = simulate(
        {**server(), "gpu": {"memory": {"preset": "ddr4"}}},
        GEMM | {"memory": "device", "buffers": 16},
    )
    assert result.time_us == pytest.approx(512 * 2 * 4096 / 19_200, rel=0.03)
    assert not result.links["packets"].any()


@pytest.mark.parametrize("memory", ["host", "device"])
def test_the_cpu_does_the_rest_of_a_vit(simulate, memory):
    step = {"kind": "vit", "layers": 2, "array": 256, "tile": "64KiB", "memory": memory}
    result = simulate(server(2) | {"gpu": {"memory": {"preset": "hbm2"}}}, step, fidelity="train")
    assert delivers_all(result)
    assert result.spans(2).query("activity == 'compute'")["name"].value_counts()["softmax"] == 4
    assert (result.gpus["read_bytes"][2] > 0) == (memory == "device")


@pytest.mark.parametrize(
    ("machine", "step", "message"),
    [
        (fabric(2), GEMM, "memory: the system has no 'host'"),
        (server(), GEMM | {"memory": "pool"}, "the system has no 'pool'"),
        (server(), GEMM | {"memory": "device"}, "device memory needs a bandwidth"),
        (server(2), program((0, read(1, 8, address=64))), "only in a host or a pool"),
        (server(nic={"mode": "sr_iov"}), GEMM, "no effect with one server"),
        (server(chunk="1MiB"), GEMM, "only with staging"),
        (server(3, topology={"sockets": 2}), GEMM, "do not divide"),
        (server(link={"lanes": 0}), GEMM, "lanes: this must be greater than or equal to 1"),
        (server(link={"lanes": 4, "bandwidth": "1GB/s"}), GEMM, "no effect beside a bandwidth"),
    ],
)
def test_refusals(refusal, machine, step, message):
    assert message in refusal(machine, step)


@pytest.mark.parametrize("gpus", [4, 8])
def test_staged_trains_keep_the_pace_of_packets_at_any_size(simulate, gpus):
    machine = {"preset": "pcie-rtxpro6000", "gpus": gpus}
    packets, trains, small, large = (
        simulate(machine, collective("all_gather", size), fidelity=fidelity).time_us
        for size, fidelity in (
            ("8MiB", "packet"),
            ("8MiB", "train"),
            ("256MiB", "train"),
            ("8GiB", "train"),
        )
    )
    assert trains == pytest.approx(packets, rel=0.02)
    assert large == pytest.approx(32 * small, rel=0.02)
