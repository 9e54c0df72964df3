"""Real ROCm SMI, and the stand-in AMD SMI above it. The judge is the machine's description."""

import struct

import pytest

from tests.machines.tree import write_machine
from tests.rig import on_amd
from tests.rig.survey import survey
from tests.standins import amd_smi
from tests.support.oracles import need_path
from tests.support.run import ask
from ur_py import ThrottleReason

TITLES = ("ROCm SMI", "AMD SMI")


def metrics(throttlers):
    """The kernel's gpu_metrics_v1_3: 120 bytes, which end with indep_throttle_status."""
    return struct.pack("<HBB108xQ", 120, 1, 3, throttlers)


def listing(root, gpus, keys, title="ROCm SMI", smi_gpus=()):
    tree = write_machine({"numa_cpus": ["0", "1"], "gpus": gpus}, root)
    if title == "AMD SMI":
        prefix, env = on_amd(tree, rocm=None), amd_smi.environment(smi_gpus)
    else:
        prefix, env = on_amd(tree), {}
    # The adapter's own answers: a key that it lacks must not be filled in from another backend.
    alone = "adapter('rocm_smi')._origin.looks_up_physical_keys = False"
    found = survey(prefix, ["rocm_smi"], keys, env, alone)["rocm_smi"]
    assert found["platform"] == title
    return found


@pytest.mark.parametrize("title", TITLES)
def test_answers_equal_the_machine(tmp_path, title):
    ppt0, tdc_gfx, hotspot, fit = 1 << 0, 1 << 16, 1 << 36, 1 << 57
    gpus = [
        {
            "pci": "0000:03:00.0",
            "unique_id": "0cee36ddc4255115",
            "model": "AMD Instinct MI210",
            "device_id": 0x740F,
            "memory": 64 << 30,
            "numa": 1,
            "hwmon": {"pwm1": 102, "power1_cap_min": 0, "power1_cap_max": 300_000_000},
            "files": {
                "gpu_metrics": metrics(ppt0 | hotspot),
                "pp_dpm_sclk": "0: 500Mhz \n1: 800Mhz *\n2: 1700Mhz ",
            },
        },
        {"pci": "0000:43:00.0", "numa": -1, "files": {"gpu_metrics": metrics(tdc_gfx | fit)}},
        {"pci": "0000:83:00.0", "hwmon": {"pwm1": 0}, "files": {"gpu_metrics": metrics(0)}},
    ]
    expected = {
        "NAME": ["AMD Instinct MI210", "AMD GPU 0x74a0", "AMD GPU 0x74a0"],
        "VENDOR_UUID": ["GPU-0cee36ddc4255115", None, None],
        "DEVICE_ID": [0x740F, 0x74A0, 0x74A0],
        "NUMA_NODE": [1, None, 0],
        "GLOBAL_MEM_SIZE": [64 << 30, 128 << 30, 128 << 30],
        "GLOBAL_MEM_FREE": [2**36 - 2**20, 2**37 - 2 * 2**20, 2**37 - 3 * 2**20],
        "MAX_CLOCK_FREQUENCY": [1700, 2100, 2100],
        "MEMORY_CLOCK_RATE": [1300] * 3,
        "MIN_POWER_LIMIT": [0, 100_000, 100_000],
        "MAX_POWER_LIMIT": [300_000, 760_000, 760_000],
        "FAN_SPEED": [40, 20, 0],
        "CURRENT_CLOCK_THROTTLE_REASONS": [
            ThrottleReason.POWER_CAP | ThrottleReason.THERMAL_LIMIT,
            ThrottleReason.CURRENT_LIMIT | ThrottleReason.OTHER,
            0,
        ],
    }
    found = listing(tmp_path, gpus, expected, title)
    if found["NAME"][1].startswith("Aqua Vanjaram"):  # from the host's pci.ids
        expected["NAME"][1:] = found["NAME"][1:]
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("title", TITLES)
def test_a_partition_has_its_cards_sensors_and_never_its_memory(tmp_path, title):
    expected = {
        "PCI_ADDRESS": ["0001:02:00.0"] * 3,
        "PARTITION_INDEX": [0, 1, 2],
        "GLOBAL_MEM_SIZE": [None] * 3,
        "GLOBAL_MEM_FREE": [None] * 3,
        "MAX_POWER_LIMIT": [760_000] * 3,
        "FAN_SPEED": [20] * 3,
    }
    gpu = {"pci": "0001:02:00.0", "unique_id": "eb28776e0dc5fc14", "partitions": 3}
    found = listing(tmp_path, [gpu], expected, title)
    assert {key: found[key] for key in expected} == expected
    modes = {(info["compute_partition"], info["memory_partition"]) for info in found["native"]}
    assert modes == {("TPX", "NPS1")}


@pytest.mark.parametrize("title", TITLES)
def test_absent_and_cut_off_files_cost_their_keys_and_a_lost_card_is_an_error(tmp_path, title):
    names = ("unique_id", "mem_info_vram_used", "pp_dpm_sclk", "gpu_metrics")
    sensors = ("pwm1", "power1_cap_max")
    gpus = [
        {"pci": "0000:03:00.0", "files": dict.fromkeys(names), "hwmon": dict.fromkeys(sensors)},
        {
            "pci": "0000:43:00.0",
            "unique_id": "eb28776e0dc5fc14",
            "files": dict(zip(names, (b"eb28", b"", b"", metrics(0)[:3]), strict=True)),
            "hwmon": dict.fromkeys(sensors, b""),
        },
        {"pci": "0000:83:00.0", "lost": True},
    ]
    keys = ["GLOBAL_MEM_FREE", "MAX_CLOCK_FREQUENCY", "CURRENT_CLOCK_THROTTLE_REASONS"]
    keys += ["FAN_SPEED", "MIN_POWER_LIMIT"]
    found = listing(
        tmp_path, gpus, [*keys, "VENDOR_UUID", "PCI_ADDRESS", "MEMORY_CLOCK_RATE"], title
    )
    for key in keys:
        absent, cut_off, lost = found[key]
        assert (absent, lost) == (None, "AdapterError"), key
        assert cut_off in (None, "AdapterError"), key
    assert found["VENDOR_UUID"] == [None, "GPU-eb28776e0dc5fc14", None]  # KFD's is whole
    assert found["PCI_ADDRESS"] == [gpu["pci"] for gpu in gpus]
    assert found["MEMORY_CLOCK_RATE"][:2] == [1300, 1300]


def test_amd_smis_address_is_checked_against_sysfs(tmp_path):
    gpus = [{"pci": f"0000:{bus}:00.0", "unique_id": bus * 8} for bus in ("13", "43")]
    found = listing(tmp_path, gpus, ["PCI_ADDRESS", "UUID"], "AMD SMI", [{"bdf_id": 0x7FFD_5A30}])
    assert found["PCI_ADDRESS"] == ["AdapterError", "0000:43:00.0"]
    assert found["UUID"][0] == "AdapterError"


@pytest.mark.parametrize(
    ("ids", "partitions"),
    [
        pytest.param([0x200, 1 << 28 | 0x200], [0, 1], id="in bits 31:28"),
        pytest.param([0x200, 0x200], [None, None], id="not told apart"),
    ],
)
def test_other_ways_to_number_partitions(tmp_path, ids, partitions):
    gpu = {"pci": "0000:02:00.0", "partitions": 2}
    keys = ["PARTITION_INDEX", "GLOBAL_MEM_SIZE"]
    found = listing(tmp_path, [gpu], keys, "AMD SMI", [{"bdf_id": id_} for id_ in ids])
    assert [found[key] for key in keys] == [partitions, [None, None]]


def test_sources_name_the_library_in_use(tmp_path):
    tree = write_machine({"gpus": [{"pci": "0000:02:00.0"}]}, tmp_path)
    script = "show([a.source for a in query_all(get_device('rocm_smi:0')).values() if not a.error])"
    sources = " ".join(ask(script, amd_smi.environment(), prefix=on_amd(tree, rocm=None)))
    assert "amdsmi_get_gpu_memory_total" in sources
    assert "rsmi_" not in sources


def test_rocm_5_lists_a_partitioned_card_as_a_whole(tmp_path):
    gpu = {"pci": "0001:02:00.0", "unique_id": "eb28776e0dc5fc14", "partitions": 3}
    expected = {
        "PCI_ADDRESS": ["0001:02:00.0"],
        "PARTITION_INDEX": [None],
        "GLOBAL_MEM_SIZE": [128 << 30],
        "MAX_CLOCK_FREQUENCY": [2100],
        "CURRENT_CLOCK_THROTTLE_REASONS": [None],
    }
    tree = write_machine({"gpus": [gpu | {"files": {"gpu_metrics": metrics(1)}}]}, tmp_path)
    env = {"ROCM_PATH": need_path("rocm-smi-5.7")}
    found = survey(on_amd(tree, rocm=None), ["rocm_smi"], expected, env)["rocm_smi"]
    assert {key: found[key] for key in expected} == expected
