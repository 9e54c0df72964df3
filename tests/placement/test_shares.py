"""L3 regions, kinds of cores, counts of cores, tiles and network cards in the plan."""

import pickle

import pytest

from tests.placement.machines import FRONTIER, address, frontier_with_l3, nvidia
from ur_py import InvalidValueError, plan_ranks

pytestmark = pytest.mark.filterwarnings("error")
CPU = "sys/devices/system/cpu"


def cpus(rows):
    return [list(row.cpus) for row in rows]


@pytest.mark.parametrize("ranks", [8, 12, 20, 24, 64])
def test_ranks_stay_within_an_l3_region_where_they_fit(enter, ranks):
    enter(frontier_with_l3())
    rows = plan_ranks(ranks, smt=False)
    assert sorted(cpu for row in rows for cpu in row.cpus) == list(range(64))
    assert all(len({cpu // 8 for cpu in row.cpus}) == 1 for row in rows)
    if ranks == 12:  # and it is the region that Frontier's guide pairs with the GPU
        assert all(set(row.cpus) <= set(FRONTIER[row.gpus[0]][1]) for row in rows)


def test_a_share_that_is_larger_than_a_region_is_not_cut_down(enter):
    enter({"numa_cpus": ["0-11"], "l3_cpus": ["0-3", "4-7", "8-11"], "gpus": [nvidia(0)]})
    assert cpus(plan_ranks(2)) == [list(range(6)), list(range(6, 12))]
    assert cpus(plan_ranks(2, cores_per_rank=4)) == [[0, 1, 2, 3], [8, 9, 10, 11]]


def test_regions_whose_cpu_numbers_interleave(enter):
    machine = {"numa_cpus": ["0-3"], "l3_cpus": ["0,2", "1,3"], "gpus": [nvidia(0)]}
    enter(machine)
    assert cpus(plan_ranks(2)) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    "evidence",
    [
        {"files": {"sys/devices/cpu_core/cpus": "0-7", "sys/devices/cpu_atom/cpus": "8-15"}},
        {
            "files": {
                f"{CPU}/cpu{n}/cpu_capacity": 1024 - n % 2 * 12 if n < 8 else 600 for n in range(16)
            }
        },
        {
            "files": {
                f"{CPU}/cpu{n}/cpufreq/cpuinfo_max_freq": 51 if n < 8 else 33 for n in range(16)
            }
        },
    ],
    ids=["intel", "capacity", "frequency"],
)
@pytest.mark.parametrize("regions", [["0-15"], ["0-7", "8-15"]])
def test_each_rank_gets_as_many_fast_cores_and_slow_cores(enter, evidence, regions):
    enter({"numa_cpus": ["0-15"], "l3_cpus": regions, "gpus": [nvidia(0), nvidia(1)]} | evidence)
    assert cpus(plan_ranks(2)) == [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]
    assert cpus(plan_ranks(2, cores_per_rank=2)) == [[0, 1], [4, 5]]


def test_an_old_kernel_shows_the_slow_cores_by_their_single_thread(enter):
    cores = ["0-1", "2-3", "4", "5"]
    enter({"numa_cpus": ["0-5"], "cores": cores, "gpus": [nvidia(0)]})
    assert cpus(plan_ranks(2)) == [[0, 1, 4], [2, 3, 5]]


def test_offline_cpus_are_neither_given_out_nor_called_near(enter):
    enter({"numa_cpus": ["0-7", "8-15"], "gpus": [nvidia(0)], "files": {f"{CPU}/online": "0-1,8"}})
    with pytest.warns(UserWarning, match="the near ones are 0-1$"):
        assert cpus(plan_ranks(1, cores_per_rank=3)) == [[0, 1, 8]]


def test_more_cores_come_from_the_nearest_node_by_the_firmwares_distances(enter):
    distances = [[10, 32, 12], [32, 10, 32], [12, 32, 10]]
    enter({"numa_cpus": ["0-1", "2-3", "4-5"], "numa_distances": distances, "gpus": [nvidia(0)]})
    with pytest.warns(UserWarning, match="may run far"):
        assert cpus(plan_ranks(1, cores_per_rank=4)) == [[0, 1, 4, 5]]
    with pytest.raises(InvalidValueError, match=r"2 ranks is to get 4 cores.* only 6"):
        plan_ranks(2, cores_per_rank=4)


def test_aurora_gives_each_of_twelve_ranks_a_tile(enter):
    cards = [{"vendor": "intel", "pci": address(n), "tiles": 2, "numa": n // 3} for n in range(6)]
    enter({"numa_cpus": ["0-51", "52-103"], "gpus": cards}, ZE_FLAT_DEVICE_HIERARCHY="COMPOSITE")
    found = [row.env.set for row in plan_ranks(12)]
    assert [env["ZE_AFFINITY_MASK"] for env in found] == [f"{n // 2}.{n % 2}" for n in range(12)]
    assert {env["ZE_FLAT_DEVICE_HIERARCHY"] for env in found} == {"COMPOSITE"}
    assert [row.env.set["ZE_AFFINITY_MASK"] for row in plan_ranks(6)] == list("012345")
    with pytest.raises(InvalidValueError, match="level_zero cannot reorder"):
        plan_ranks(12, peers=True)


def rdma(layer, gigabits):
    port = {"state": "4: ACTIVE", "link_layer": layer, "rate": f"{gigabits} Gb/sec (4X)"}
    return {"kind": "infiniband", "port": port}


def ethernet(megabits):
    return {"kind": "ethernet", "vendor_id": 0x8086, "device_id": 0x1521, "speed": megabits}


@pytest.mark.parametrize(
    ("near", "far", "chosen"),
    [
        (ethernet(1000), {"kind": "ethernet"}, "far"),  # the default is Slingshot
        (ethernet(1000), ethernet(100_000), "far"),
        (ethernet(-1), ethernet(1000), "near"),
        (ethernet(100_000), rdma("Ethernet", 100), "far"),
        (rdma("Ethernet", 200), rdma("InfiniBand", 200), "far"),
        (rdma("InfiniBand", 100), rdma("Ethernet", 400), "far"),
        (rdma("InfiniBand", 2.5), rdma("InfiniBand", 200), "far"),
        (rdma("InfiniBand", 200), rdma("InfiniBand", 200), "near"),
    ],
)
def test_class_and_speed_come_before_distance(enter, near, far, chosen):
    cards = [near | {"name": "near", "numa": 0}, far | {"name": "far", "numa": 1}]
    devices = [card | {"pci": address(5 + n)} for n, card in enumerate(cards)]
    enter({"numa_cpus": ["0", ""], "gpus": [nvidia(0)], "devices": devices})
    assert plan_ranks(1)[0].network_card == chosen


def test_a_row_pickles_with_its_memory_nodes(enter):
    enter("frontier")
    [row] = plan_ranks(1, mem_bind=" Prefer")
    assert pickle.loads(pickle.dumps(row)) == row
    assert (row.mem_bind, row.memory_nodes) == ("prefer", (3,))
