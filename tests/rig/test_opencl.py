"""AMD's real OpenCL on a simulated kernel, and Mesa's software device."""

import pytest

from tests.machines.tree import load_description, write_machine
from tests.rig import HERE, UNSHARE, _make_mount_points, on_amd, rocm_root
from tests.support.oracles import need_path
from tests.support.run import ask

pytestmark = pytest.mark.latest

ADDRESSES = [f"000{domain}:02:00.0" for domain in range(4)]


def ask_rocm(script, machine, tree, env=None):
    vendors = {"OCL_ICD_VENDORS": rocm_root("7") / "etc/OpenCL/vendors"}
    return ask(script, vendors | (env or {}), prefix=on_amd(write_machine(machine, tree), "7"))


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"ROCR_VISIBLE_DEVICES": "3,1"}, [3, 1]),
        ({"ROCR_VISIBLE_DEVICES": "3,1,2", "GPU_DEVICE_ORDINAL": "2,0"}, [2, 3]),
    ],
)
def test_four_mi300a_that_all_say_02_00_0_get_their_addresses(tmp_path, masks, expected):
    """Each card has a clock of its own, which shows independently which one a device is."""
    machine = load_description("mi300a-x4")
    for number, gpu in enumerate(machine["gpus"]):
        gpu["kfd"] = gpu.get("kfd", {}) | {"max_engine_clk_fcompute": 1000 + number}
    script = """
        show([
            [
                native_info(device)["CL_DEVICE_TOPOLOGY_AMD"][1:],
                query_info(device, DeviceInfo.MAX_CLOCK_FREQUENCY),
                query_info(device, PCI_ADDRESS),
            ]
            for device in get_devices("opencl:*")
        ])
    """
    found = ask_rocm(script, machine, tmp_path, masks)
    assert found == [[[2, 0, 0], 1000 + number, ADDRESSES[number]] for number in expected]


@pytest.mark.parametrize(
    ("chip", "env", "reported", "expected"),
    [
        ("rx7900xtx", {}, 48, [96, 96, False, False]),
        ("rx7900xtx", {"GPU_ENABLE_WGP_MODE": "0"}, 96, [96, 96, False, False]),
        ("strix-halo", {}, 20, [40, 40, False, True]),
        ("mi300x", {}, 304, [304, 304, True, False]),
    ],
)
def test_compute_units_and_ecc_are_amds_published_ones(tmp_path, chip, env, reported, expected):
    script = """
        device = get_device("opencl:0")
        keys = "NUM_COMPUTE_UNITS MAX_COMPUTE_UNITS ERROR_CORRECTION_SUPPORT IS_INTEGRATED_GPU"
        raw = native_info(device)
        show([
            [raw["CL_DEVICE_MAX_COMPUTE_UNITS"], raw["CL_DEVICE_ERROR_CORRECTION_SUPPORT"]],
            [query_info(device, DeviceInfo[name]) for name in keys.split()],
        ])
    """
    machine = {"gpus": [{"pci": "0000:c3:00.0", "chip": chip}]}
    assert ask_rocm(script, machine, tmp_path, env) == [[reported, 0], expected]


@pytest.mark.parametrize("is_disabled", [False, True])
def test_images_that_rocm_has_turned_off_are_not_supported(tmp_path, is_disabled):
    script = 'show(query_info(get_device("opencl:0"), DeviceInfo.IMAGE_SUPPORT))'
    machine = {"gpus": [{"pci": "0000:c3:00.0", "chip": "rx7900xtx"}]}
    env = {"HSA_DISABLE_IMAGE": "1"} if is_disabled else {}
    assert ask_rocm(script, machine, tmp_path, env) == (not is_disabled)


def test_mesas_version_is_no_uuid(tmp_path):
    root = need_path("latest/mesa/packages").parent
    _make_mount_points(write_machine({}, tmp_path))
    # It reads its kernel library from /usr/lib/clc, and the host has no such folder to mount on.
    overlay = 'mount -n -t overlay -o "lowerdir=$0:/usr/lib" none /usr/lib && exec "$@"'
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/clc").symlink_to(root / "usr/lib/clc")
    enter = ("sh", HERE / "enter.sh", tmp_path, "", root / "usr/lib/x86_64-linux-gnu")
    prefix = (*UNSHARE, "sh", "-c", overlay, tmp_path / "lib", *enter)
    env = {"OCL_ICD_VENDORS": root / "etc/OpenCL/vendors", "RUSTICL_ENABLE": "llvmpipe"}
    script = """
        device = get_device("opencl:0")
        show([native_info(device)["CL_DEVICE_UUID_KHR"], attempt(query_info, device, UUID)])
    """
    raw, uuid = ask(script, env, prefix=prefix)
    assert bytes.fromhex(raw).startswith(b"mesa")
    assert uuid["error"] == "UnsupportedInfoError"
