"""`Gpu.link_to`. The PCI kinds are nvidia-smi's PIX and PXB, PHB, NODE and SYS."""

from tests.machines.tree import write_machine
from tests.readings.hosts import kernel_host, on
from tests.support.hosts import ADDRESSES, nvidia_gpus, nvidia_host, uuid_of

FROM_FIRST = """
    gpus.sort(key=lambda gpu: gpu.id)
    links = [gpus[0].link_to(gpu) for gpu in gpus]
    assert links == [gpu.link_to(gpus[0]) for gpu in gpus] == pickle.loads(pickle.dumps(links))
    show([attrs.astuple(link) for link in links[1:]])
"""
GIGA = 10**9


def test_the_pci_tree(tmp_path):
    env = kernel_host(
        tmp_path,
        {"bridges": ["0000:00:01.0", "0000:01:00.0", "0000:02:00.0"]},
        {"bridges": ["0000:00:01.0", "0000:01:00.0", "0000:02:04.0"], "vendor": "intel"},
        {"bridges": ["0000:00:03.0"]},
        {},
        {"numa": 1},
        {"numa": -1},
        numa_cpus=["0", "1"],
    )
    kinds = ["pci_switch", "pci_root", "numa_node", "system", "system"]
    assert on(env, FROM_FIRST) == [[kind, False, None] for kind in kinds]


def test_frontiers_xgmi(tmp_path):
    found = on({"UR_PY_SYSROOT": write_machine("frontier", tmp_path)}, FROM_FIRST)
    direct = {
        place: speed / GIGA for place, (_, is_direct, speed) in enumerate(found, 1) if is_direct
    }
    assert direct == {1: 200, 2: 50, 6: 100}
    assert [kind for kind, *_ in found].count("xgmi") == 3


def test_partitions_have_their_cards_links(tmp_path):
    cards = {"partitions": 2}, {"partitions": 2}
    env = kernel_host(tmp_path, *cards, xgmi=[["0000:10:00.0", "0000:20:00.0", 64000]])
    assert on(env, FROM_FIRST) == [["same_card", True, None], *[["xgmi", True, 64 * GIGA]] * 2]


def test_nvlink_bridges(tmp_path):
    one = {"nvlinks": [ADDRESSES[1]] * 4 + ["down"], "nvlink_speed": 25000}
    cards = nvidia_gpus(one, one | {"nvlinks": [ADDRESSES[0]] * 4}, {})
    found = on(nvidia_host(tmp_path, cards), FROM_FIRST)
    assert found == [["nvlink", True, 100 * GIGA], ["numa_node", False, None]]


def test_nvswitch_also_where_a_virtual_machine_hides_it(tmp_path):
    """NVIDIA/nccl#1182"""
    cards = nvidia_gpus(
        {"nvlinks": ["switch"] * 18, "nvlink_speed": 25000},
        {"nvlinks": ["unknown"] * 12, "nvlink_speed": 25000},
        {"nvlinks": ["switch"] * 18},
        {"nvlinks": ["down"] * 18},
    )
    assert on(nvidia_host(tmp_path, cards), FROM_FIRST) == [
        ["nvlink", True, 300 * GIGA],
        ["nvlink", True, None],
        ["system", False, None],
    ]


def test_mig_slices_have_no_direct_path(tmp_path):
    switched = {"nvlinks": ["switch"], "nvlink_speed": 25000}
    cards = nvidia_gpus(
        switched | {"slices": [{"uuid": uuid_of(8)}, {"uuid": uuid_of(9)}]}, switched
    )
    found = on(nvidia_host(tmp_path, cards), FROM_FIRST)
    assert found == [["same_card", False, None], ["nvlink", False, None]]


def test_a_lost_gpu_or_a_name_is_an_error_and_no_pci_link(tmp_path):
    script = """
        tell(1, lost=1)
        show([attempt(gpus[0].link_to, other)["message"] for other in (gpus[1], "cuda:1")])
    """
    lost, name = on(nvidia_host(tmp_path, nvidia_gpus({}, {})), script)
    assert "lost" in lost and "expected a Gpu" in name
