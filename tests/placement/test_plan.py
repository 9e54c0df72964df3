import os
import re
import warnings
from collections import Counter

import pytest

import ur_py
from tests.machines.tree import partitioned_machine, write_machine
from tests.placement.machines import (
    FRONTIER,
    MIG,
    TWO_SOCKETS,
    address,
    nvidia,
    on,
    one_error,
    reported,
    uuid,
)
from tests.support.oracles import PROJECT
from ur_py import AdapterError, DeviceNotFoundError, InvalidValueError, plan_ranks
from ur_py.placement import is_near_gpu

pytestmark = pytest.mark.filterwarnings("error")
INTEGRATED = {"vendor": "intel", "pci": "0000:00:02.0", "integrated": True}


@pytest.fixture
def in_doubt():
    """The kernel's files leave doubt, and no runtime is there to ask."""
    warnings.filterwarnings("ignore", ".* is not here to confirm ")


def gpus(rows):
    return [",".join(row.gpus) for row in rows]


def test_frontier_is_placed_as_its_user_guide_says(enter):
    enter("frontier")
    rows = plan_ranks(8)
    assert gpus(rows) == list(FRONTIER)
    for row, (node, cores) in zip(rows, FRONTIER.values(), strict=True):
        assert row.numa_node == node
        assert row.cpus == (*cores, *(core + 64 for core in cores))
        assert ur_py.predict(row.env.apply(os.environ))["hip"].gpus == row.gpus
    assert [row.network_card for row in rows] == [f"hsn{rank // 2}" for rank in range(8)]


def test_frontier_with_the_first_core_of_each_eight_reserved(enter):
    enter("frontier")
    rows = plan_ranks(8, cpus=[cpu for cpu in range(64) if cpu % 8])
    assert [row.cpus for row in rows] == [tuple(cores[1:]) for _, cores in FRONTIER.values()]


def test_the_manuals_plan_is_what_the_command_prints():
    """The other examples run on the rig, whose CPUs are the host's. This one needs Frontier's."""
    page = (PROJECT / "docs/placement.md").read_text()
    [(words, shown)] = re.findall(r"(?ms)^\$ urinfo (plan .*?)\n(.*?)^```", page)
    assert on("frontier", *words.split()).stdout == shown


def test_each_rank_gets_its_own_apu(enter):
    enter("mi300a-x4")
    for n, row in enumerate(plan_ranks(4)):
        assert (row.gpus, row.numa_node) == ((f"000{n}:02:00.0",), n)
        assert row.cpus == (*range(24 * n, 24 * n + 24), *range(96 + 24 * n, 120 + 24 * n))


def test_a_mask_of_gpu_4_gives_its_cpus_and_not_those_of_gpu_0(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="4")
    [row] = plan_ranks(1)
    assert (row.gpus, row.cpus) == ((address(4),), tuple(range(48, 96)))
    assert row.env.set == {"CUDA_VISIBLE_DEVICES": uuid(4)}


def test_a_job_with_no_core_near_its_gpu_is_warned_and_keeps_its_cores(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="4")
    with pytest.warns(UserWarning, match=f"far from {address(4)}.* 8-15.* 48-95"):
        [row] = plan_ranks(1, cpus="8-15")
    assert row.cpus == tuple(range(8, 16))


def test_a_near_and_a_far_rank_share_the_cores_evenly(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="0,4")
    with pytest.warns(UserWarning, match="rank 1 runs far"):
        assert [row.cpus for row in plan_ranks(2, cpus="0-7")] == [(0, 1, 2, 3), (4, 5, 6, 7)]


def test_numa_node_minus_one_is_unknown_and_not_node_0(enter):
    enter({"numa_cpus": ["0-3", "4-7"], "gpus": [nvidia(0, -1), nvidia(1, -1)]})
    found = [(row.numa_node, row.cpus) for row in plan_ranks(2)]
    assert found == [(None, (0, 1, 2, 3)), (None, (4, 5, 6, 7))]
    assert is_near_gpu(cpus="0") is None


def test_fewer_ranks_than_gpus_spread_over_nodes_and_cards(enter):
    enter("frontier")
    assert sorted(row.numa_node for row in plan_ranks(4)) == [0, 1, 2, 3]
    assert gpus(plan_ranks(2, cpus="32-47")) == ["0000:d9:00.0", "0000:de:00.0"]
    enter(partitioned_machine(63))
    assert len({row.gpus[0].partition("/")[0] for row in plan_ranks(8)}) == 8
    assert len(set(gpus(plan_ranks(63)))) == 63


def test_more_ranks_than_gpus_share_evenly_and_neighbours_share(enter):
    enter("frontier")
    assert gpus(plan_ranks(16)) == [gpu for gpu in FRONTIER for _ in range(2)]
    assert sorted(Counter(gpus(plan_ranks(11))).values()) == [1] * 5 + [2] * 3
    assert {len(row.cpus) for row in plan_ranks(128)} == {1}


def test_several_gpus_of_a_rank_are_on_one_node_whatever_their_order(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="0,4,1,5")
    rows = plan_ranks(2, gpus_per_rank=2)
    assert [row.gpus for row in rows] == [(address(0), address(1)), (address(4), address(5))]
    [row] = plan_ranks(1, gpus_per_rank=4)
    assert (row.numa_node, row.cpus) == (None, tuple(range(96)))


def test_hidden_and_lost_gpus_get_no_rank(enter, in_doubt):
    enter({"gpus": [nvidia(0, hidden=True), nvidia(1), nvidia(2, lost=True), nvidia(3)]})
    assert [row.env.set["CUDA_VISIBLE_DEVICES"] for row in plan_ranks(2)] == [uuid(1), uuid(3)]


def test_stacked_masks_give_way_to_one(enter):
    enter("frontier", ROCR_VISIBLE_DEVICES="0,3,4,7", HIP_VISIBLE_DEVICES="1,2")
    rows = plan_ranks(2)
    assert gpus(rows) == ["0000:ce:00.0", "0000:d1:00.0"]
    assert "HIP_VISIBLE_DEVICES" not in rows[0].env.apply(os.environ)


def test_a_selector_stays_unless_it_holds_numbers(enter):
    enter("frontier", ONEAPI_DEVICE_SELECTOR="hip:gpu")
    assert "ONEAPI_DEVICE_SELECTOR" in plan_ranks(1)[0].env.apply(os.environ)
    enter("frontier", ONEAPI_DEVICE_SELECTOR="hip:3")
    with pytest.warns(UserWarning, match="ONEAPI_DEVICE_SELECTOR is unset"):
        assert "ONEAPI_DEVICE_SELECTOR" not in plan_ranks(1)[0].env.apply(os.environ)


def test_ranks_share_out_tiles_or_cards_as_level_zero_lists_them(enter):
    machine = {"numa_cpus": ["0-7"]}
    machine["gpus"] = [{"vendor": "intel", "pci": address(n), "tiles": 2} for n in range(2)]
    enter(machine)
    assert [row.env.set["ZE_AFFINITY_MASK"] for row in plan_ranks(4)] == ["0", "1", "2", "3"]
    enter(machine, ZE_FLAT_DEVICE_HIERARCHY="COMPOSITE")
    assert gpus(plan_ranks(2)) == [address(0), address(1)]


def test_an_integrated_gpu_counts_only_alone(enter, in_doubt):
    for discrete in (nvidia(0), {"vendor": "intel", "pci": address(0)}):
        enter({"gpus": [INTEGRATED, discrete]})
        assert gpus(plan_ranks(2)) == [address(0)] * 2
    enter({"gpus": [{"pci": address(0), "gfx_target_version": 100306}, {"pci": address(1)}]})
    assert gpus(plan_ranks(2)) == [address(1)] * 2
    enter({"gpus": [INTEGRATED]})
    assert gpus(plan_ranks(1)) == ["0000:00:02.0"]
    enter({"gpus": [INTEGRATED, nvidia(0)]}, CUDA_VISIBLE_DEVICES="0,0")
    with pytest.raises(AdapterError, match="cuda fails"):
        plan_ranks(1)


def test_the_vendor_with_most_gpus_wins_and_the_warning_says_how_to_choose(enter):
    machine = {"gpus": [nvidia(0), {"pci": address(1)}, {"pci": address(2)}]}
    enter(machine)
    with pytest.warns(UserWarning, match="for cuda's, hide these with ROCR_VISIBLE_DEVICES=-1"):
        rows = plan_ranks(2)
    assert gpus(rows) == [address(1), address(2)]
    assert ur_py.predict(rows[0].env.apply(os.environ))["cuda"].gpus == ()
    enter(machine, ROCR_VISIBLE_DEVICES="-1")
    assert gpus(plan_ranks(1)) == [address(0)]


def test_unlike_cards_are_named_by_uuid_unless_numbers_chose_among_them(enter, in_doubt):
    machine = {"numa_cpus": ["0-2"], "gpus": [nvidia(0), nvidia(1, device_id=0x20B0), nvidia(2)]}
    for env in ({}, {"CUDA_VISIBLE_DEVICES": "2,1,0"}):
        enter(machine, **env)
        assert plan_ranks(3)[1].env.set == {"CUDA_VISIBLE_DEVICES": uuid(1)}
        assert gpus(plan_ranks(2, peers=True)) == [address(0), address(2)]  # the like pair
    enter(machine, CUDA_VISIBLE_DEVICES="2,1,7,0")
    with pytest.warns(UserWarning, match="cores stay unbound"):
        rows = plan_ranks(3)
    assert [row.env.set["CUDA_VISIBLE_DEVICES"] for row in rows] == ["2", "2", "1"]
    assert {(row.gpus, row.cpus) for row in rows} == {((), (0, 1, 2))}


def test_mig_slices_are_shared_out_only_by_their_uuids(enter):
    machine = {"numa_cpus": ["0-2"], "gpus": [nvidia(0, mig_slices=3)]}
    enter(machine)
    with pytest.raises(DeviceNotFoundError, match="3 MIG slices, in CUDA_VISIBLE_DEVICES"):
        plan_ranks(3)
    enter(machine, CUDA_VISIBLE_DEVICES=",".join(MIG))
    with pytest.warns(UserWarning, match="cannot resolve CUDA_VISIBLE_DEVICES"):
        assert [row.env.set["CUDA_VISIBLE_DEVICES"] for row in plan_ranks(3)] == MIG


def card(name, bus, numa, kind="infiniband", **fields):
    return {"kind": kind, "name": name, "pci": f"0000:{bus:02x}:00.0", "numa": numa} | fields


def test_the_nearest_network_card(enter, tmp_path):
    switch = ["0000:01:01.0", "0000:02:00.0"]
    machine = {
        "numa_cpus": ["0-3", "4-7", "8-11", "12-15"],
        "gpus": [
            nvidia(0, bridges=[*switch, "0000:03:00.0"]),
            *(nvidia(n, numa) for n, numa in ((1, 1), (2, 1), (3, 3))),
        ],
        "devices": [
            card("on_the_switch", 0x11, 0, "ethernet", bridges=[*switch, "0000:03:01.0"]),
            card("on_the_node", 0xA0, 0),
            card("without_rdma", 0xA1, 1, "ethernet"),
            card("first", 0xA2, 1),
            card("second", 0xA3, 1),
            card("same_socket", 0xA4, 2, "ethernet"),
            card("down", 0xA5, 3, "ethernet", operstate="down"),
        ],
    }
    enter(write_machine(machine, tmp_path))
    assert [row.network_card for row in plan_ranks(4)] == ["on_the_switch", "first", "second", None]
    for node, distances in enumerate(["10 12 32 32", "12 10 32 32", "32 32 10 12", "32 32 12 10"]):
        (tmp_path / f"sys/devices/system/node/node{node}/distance").write_text(distances)
    assert plan_ranks(4)[3].network_card == "same_socket"


def test_is_near_gpu(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="4,5")
    assert [is_near_gpu(cpus=cpus) for cpus in ("48-50", "0-3", "0-95")] == [True, False, False]
    assert is_near_gpu() is None  # this process does not run on that machine
    enter(TWO_SOCKETS)
    assert [is_near_gpu(cpus=cpus) for cpus in ("48-50", "0-95")] == [None, False]


@pytest.mark.parametrize(
    ("ranks", "options", "message"),
    [
        (0, {}, "from 1 to 16384"),
        (10**9, {}, "from 1 to 16384"),
        ("8", {}, "not '8'"),
        (True, {}, "not True"),
        (1, {"gpus_per_rank": 0}, "from 1"),
        (1, {"gpus_per_rank": 9}, "only 8 can be used"),
        (1, {"cpus": "7-0"}, "must ascend"),
        (1, {"cpus": "0-3;4"}, "no number or range"),
        (1, {"cpus": " "}, "empty"),
        (1, {"cpus": "120-130"}, "'128-130'.* 0-127"),
        (1, {"cpus": [-1]}, "no CPU's number"),
        (1, {"cpus": range(10**12)}, "no CPU's number"),
        (1, {"cpus": 3}, "not 3"),
    ],
)
def test_bad_arguments(enter, ranks, options, message):
    enter("frontier")
    with pytest.raises(InvalidValueError, match=message):
        plan_ranks(ranks, **options)


def test_the_command_gives_one_plan_from_the_kernel_and_from_a_snapshot(tmp_path):
    snapshot = tmp_path / "frontier.json"
    snapshot.write_text(on("frontier", "--json").stdout)
    words = ("plan", "--ranks", "8", "--cpus", " 0-31, 32-63\r\n")
    live = reported(on("frontier", *words, "--json"))
    assert live == reported(on({}, *words, "--json", "--from", snapshot))
    assert (live["ranks"][0]["gpus"], live["ranks"][0]["cpus"]) == (["0000:c1:00.0"], "48-55")
    lines = on("frontier", *words, env={"HIP_VISIBLE_DEVICES": "0"}).stdout.splitlines()
    assert lines[1].split()[:5] == ["0", "0000:c1:00.0", "48-49", "3", "hsn0"]
    assert lines[-1] == "unset: HIP_VISIBLE_DEVICES"


def test_the_command_says_in_one_line_what_is_wrong():
    assert "shows none" in one_error(on({}, "plan", "--ranks", "1"), 1)
    masked = on("frontier", "plan", "--ranks", "1", env={"ROCR_VISIBLE_DEVICES": ""})
    assert "ROCR_VISIBLE_DEVICES" in one_error(masked, 1)
    assert "'x'" in one_error(on("frontier", "plan", "--ranks", "1", "--cpus", "x"), 2)
