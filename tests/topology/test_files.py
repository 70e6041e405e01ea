"""Other tools' topology files."""

import pytest

from eidola_par.plan import make_plan
from tests.helpers import SHARED, collective, delivers_all, experiment, needs_shared

EXCHANGE = collective("alltoall", "64KiB")
ASTRA = """topology: [ Switch, Ring ]  # two
npus_count: [ 2, 3 ]
bandwidth: [ 100, 12.5 ]
latency: [ 50, 700.5 ]
"""
NS3 = "5 2 4\n0 3\n1 0 100Gbps 0.001ms 0\n2 0 100Gbps 1000ns 0\n4 3 25Gbps 1us 0.01\n0 3 400Gbps 1us 0\n"
GPU = """<pci busid="0:{0}" class="0x030200" link_speed="16 GT/s" link_width="16">
<gpu dev="{0}" sm="80">{1}</gpu></pci>"""
TO_SWITCH = '<nvlink target="f" count="6" tclass="0x068000"/>' * 2
XML = "<system><cpu>{}{}</cpu></system>".format(*(GPU.format(n, TO_SWITCH) for n in range(2)))


def machine(path, section="network", **more):
    return {section: {"topology": {"kind": "file", "path": path}, **more}}


def saved(tmp_path, text, **more):
    (tmp_path / "topology").write_text(text)
    return machine(tmp_path / "topology", **more)


@pytest.mark.parametrize(
    ("text", "gpus", "rates_gbs", "note"),
    [
        (ASTRA, 6, {100: 12, 12.5: 12}, "read as 10^9"),
        (NS3, 3, {12.5: 4, 3.125: 2, 50: 2}, "error rates are not simulated"),
        (XML, 2, {300: 4}, "taken to carry 25 GB/s each"),
        (XML.replace(TO_SWITCH, ""), 2, {31.507692308: 4}, "its PCIe tree does"),
    ],
)
def test_a_file_sets_rates_and_the_summary_says_what_it_lacks(
    simulate, tmp_path, text, gpus, rates_gbs, note
):
    result = simulate(saved(tmp_path, text), EXCHANGE)
    assert delivers_all(result)
    assert result.gpu_count == gpus
    assert (result.links["bytes_per_s"] / 1e9).value_counts().to_dict() == rates_gbs
    assert note in result.run["notes"][0]


def test_a_server_from_a_file_joins_a_network(simulate, tmp_path):
    node = saved(tmp_path, XML, section="node", link={"bandwidth": "10GB/s"})
    result = simulate(node | {"gpus": 6, "network": {"preset": "ib-ndr"}}, EXCHANGE)
    assert delivers_all(result)
    assert result.links["bytes_per_s"].max() == 120e9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            ASTRA.replace("Ring", "Rign"),
            "topology:1: topology: unknown topology 'Rign'; did you mean ring?",
        ),
        (ASTRA.replace("100, ", ""), "topology:3: bandwidth: give one entry for each dimension"),
        (ASTRA.replace("50,", "0,"), "topology:4: latency: a link's latency must be above zero"),
        (NS3[: NS3.rindex("0 3")], "the header counts 4 links, but 3 follow it"),
        (NS3.replace("4 3", "4 7"), "topology:5: '7' is not a whole number below 5"),
        (NS3.replace("25Gbps", "25"), "topology:5: 25 needs a unit"),
        (XML[:-9], "not valid XML"),
        (XML.replace('"80"', '"61"'), "link.bandwidth: give the rate of one nvlink link"),
        (
            "<system><cpu>" + "<pci>" * 99 + "</pci>" * 99 + "</cpu></system>",
            "past the limit of 40",
        ),
        ("hello", "this is not an htsim"),
    ],
)
def test_a_faulty_file_is_refused(refusal, tmp_path, text, message):
    assert message in refusal(saved(tmp_path, text), EXCHANGE)


@needs_shared
@pytest.mark.parametrize(
    ("name", "gpus", "switches", "cables", "adapters"),
    [
        ("astra_network/hgx_h100_8gpu.yml", 8, 1, 8, 0),
        ("astra_network/hgx_h100_32gpu.yml", 32, 4, 64, 0),
        ("astra_network/tpu_v3_32_2dtorus.yml", 32, 0, 64, 0),
        ("ns3_topology/128_nodes_16_switch_topology.txt", 128, 16, 192, 0),
        ("ns3_topology/8nodes_ring_topology.txt", 8, 0, 8, 0),
        ("ns3_topology/Spectrum-X_128g_8gps_400Gbps_A100", 128, 88, 768, 0),
        ("nccl_topo_xml/topo_8p_940.xml", 8, 0, 28, 8),
        ("nccl_topo_xml/topo_4p_940.xml", 4, 0, 6, 4),
        ("nccl_topo_xml/ndv4-topo.xml", 8, 4 + 4, 8 + 4 + 6, 8),
        ("nccl_topo_xml/p4d-24xl-topo.xml", 8, 4 + 2, 8 + 4 + 1, 4),
        ("nccl_topo_xml/sm100_nvswitch_dump.xml", 8, 1, 8, 13),
    ],
)
def test_published_files(simulate, name, gpus, switches, cables, adapters):
    system = machine(SHARED / "samples" / name)
    built = make_plan(experiment(system, EXCHANGE)).topology
    assert (built.gpus, len(built.nodes) - gpus, len(built.links) // 2) == (gpus, switches, cables)
    assert (f"Its {adapters} network adapters" in built.notes[0]) == bool(adapters)
    assert delivers_all(simulate(system, EXCHANGE))
