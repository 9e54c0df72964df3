"""`topo` and `plan` on real machines' published topologies. hwloc and mpibind are the judges."""

import gzip
import re
import subprocess

import pytest

from tests.machines.files import cpu_numbers
from tests.machines.published import FOLDER, published_machine, xml_of
from tests.placement.machines import on, reported
from tests.support.oracles import need_program
from tests.support.run import run
from ur_py import plan_ranks
from ur_py.kernel.sysroot import Sysroot
from ur_py.kernel.topology import read_topology

LASSEN, CORONA, TIOGA, TURIN = "coral-lassen", "epyc-corona", "eas-tioga", "turin-4gpu"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def hwloc_cpus(name, places, folder):
    (folder / "node.xml").write_bytes(xml_of(name))
    command = [need_program("hwloc-calc"), "-i", folder / "node.xml", "--po", "-I", "pu"]
    lines = run(command, input="".join(f"{place}\n" for place in places)).stdout.splitlines()
    return [sorted(map(int, line.split(","))) for line in lines[-len(places) :]]


@pytest.mark.parametrize("name", [LASSEN, CORONA, TIOGA, TURIN])
def test_topo_agrees_with_hwloc_on_the_original_file(name, tmp_path):
    found = reported(on(published_machine(name), "topo", "--json"))
    regions = [cpus for node in found["numa_nodes"] for cpus in node["l3_regions"]]
    ours = {f"l3cache:{number}": cpus for number, cpus in enumerate(regions)}
    for gpu in found["gpus"]:
        place = f"numanode:{gpu['numa_node']}" if name == TIOGA else f"pci={gpu['id']}"
        ours[place] = gpu["cpus"]
    assert hwloc_cpus(name, list(ours), tmp_path) == list(map(cpu_numbers, ours.values()))
    assert len(found["gpus"]) >= 4 and len(regions) >= 8


def test_on_tioga_each_rank_gets_the_l3_region_that_hwloc_pairs_with_its_gpu(enter, tmp_path):
    enter(published_machine(TIOGA))
    rows = plan_ranks(8)
    places = [f"pci={row.gpus[0]}" for row in rows]
    assert [list(row.cpus) for row in rows] == hwloc_cpus(TIOGA, places, tmp_path)


def mpibind_expects(name, case):
    """The CPUs and the GPU numbers of each task, in one of mpibind's own test cases."""
    text = gzip.decompress((FOLDER / f"expected.{name}.gz").read_bytes()).decode()
    _, cpus, gpus = re.findall(r'(?m)^"(.*)"', text.split(f"# {case}:\n")[1])[:3]
    return [list(map(cpu_numbers, field.split(";"))) for field in (cpus, gpus)]


def planned(enter, name, ranks, options):
    machine = published_machine(name)
    enter(machine)
    addresses = [gpu["pci"] for gpu in machine["gpus"]]
    rows = plan_ranks(ranks, **options)
    return [[list(row.cpus) for row in rows], [list(map(addresses.index, r.gpus)) for r in rows]]


ONE_THREAD = {"smt": False}
TWO_EACH = {"gpus_per_rank": 2}


@pytest.mark.parametrize(
    ("name", "case", "ranks", "options"),
    [
        (LASSEN, 1, 40, ONE_THREAD),
        *((LASSEN, case, 1, {"gpus_per_rank": 4}) for case in (2, 4)),
        *((LASSEN, case, 2, TWO_EACH | ONE_THREAD) for case in (3, 6, 10, 11)),
        (LASSEN, 7, 2, TWO_EACH),
        (
            LASSEN,
            8,
            2,
            TWO_EACH | {"cpus": [n for n in range(8, 176) if n % 4 < 3 and n // 8 != 11]},
        ),
        (LASSEN, 9, 2, ONE_THREAD | {"cpus": "8-87"}),
        (CORONA, 2, 1, {"gpus_per_rank": 4, "cores_per_rank": 48}),
        *((CORONA, case, 2, TWO_EACH | {"cores_per_rank": 24}) for case in (3, 6, 7, 8)),
        (CORONA, 11, 8, ONE_THREAD),
        (CORONA, 1, 48, {"cpus": "6-17,30-35,42-47,54-65,78-83,90-95"}),
    ],
)
def test_the_plan_is_mpibinds(enter, name, case, ranks, options):
    assert planned(enter, name, ranks, options) == mpibind_expects(name, case)


@pytest.mark.parametrize(("case", "ranks", "cpus"), [(5, 4, "8-11"), (12, 8, "8")])
def test_on_one_core_of_lassen_mpibind_hides_the_far_gpus(enter, monkeypatch, case, ranks, cpus):
    """Left alone, the plan uses all four GPUs and warns. With the two near ones, it is the same."""
    enter(published_machine(LASSEN), CUDA_VISIBLE_DEVICES="0,1")
    rows = plan_ranks(ranks, cpus=cpus)
    gpus = [[int(row.gpus[0][6]) - 4] for row in rows]  # buses 4 and 5
    assert [[list(row.cpus) for row in rows], gpus] == mpibind_expects(LASSEN, case)


def test_by_default_corona_keeps_to_the_near_cores_and_says_so(enter):
    cpus, gpus = planned(enter, CORONA, 2, TWO_EACH)
    theirs = mpibind_expects(CORONA, 3)
    assert gpus == theirs[1]
    assert all(set(own) < set(wider) for own, wider in zip(cpus, theirs[0], strict=True))
    with pytest.warns(UserWarning, match="24 of the 48 allowed cores.* --cores-per-rank 24 "):
        plan_ranks(2, gpus_per_rank=2)


@pytest.mark.parametrize(
    ("name", "cards"),
    [
        # Each Slingshot card hangs from the MI250X of two GPUs. ens2 is the gigabit port.
        (TIOGA, [f"hsi{rank // 2}" for rank in range(8)]),
        # AWS's file puts two GPUs and a card on each switch.
        ("p4d-24xl-topo", [f"efa_{rank // 2}" for rank in range(8)]),
        # The first two GPUs' own cards are down, and eno6 is the gigabit port.
        (TURIN, ["mlx5_4", "mlx5_5", "mlx5_4", "mlx5_5"]),
        (LASSEN, ["mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"]),
    ],
)
def test_each_rank_gets_the_fabric_card_next_to_its_gpu(enter, name, cards):
    enter(published_machine(name))
    assert [row.network_card for row in plan_ranks(len(cards))] == cards


def test_offline_cpus_are_on_no_node(tmp_path):
    capture = FOLDER / "nvidiagpunumanodes.tar.bz2"
    subprocess.run([need_program("tar"), "-xf", capture, "-C", tmp_path], check=True)
    root = tmp_path / "nvidiagpunumanodes"
    found = reported(on(root, "topo", "--json"))
    assert [(n["node"], n["cpus"]) for n in found["numa_nodes"]] == [(0, "0-15"), (8, "88-103")]
    assert found["numa_nodes_without_cpus"] == list(range(250, 256))
    assert read_topology(Sysroot(root)).distance(0, 8) == 40
