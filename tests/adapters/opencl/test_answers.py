"""What stand-ins for NVIDIA's, Intel's and other GPU drivers make the adapter say."""

import re
import struct

import pytest

from tests.standins.opencl import KHR, environment
from tests.support.oracles import DATA, need_program
from tests.support.run import ask, run

ANSWERS = """
def plain(answer):
    if answer.error:
        return {type(answer.error).__name__: answer.error.cause}
    return answer.value.hex() if isinstance(answer.value, bytes) else answer.value
show([
    {key.name: plain(answer) for key, answer in query_all(device).items()}
    | {"native": native_info(device)}
    for device in get_devices("opencl:*")
])
"""
UUID = bytes.fromhex("7746e7d0f05cdf098d9e0c44b6ec4cd8")
UUID_TEXT = "7746e7d0-f05c-df09-8d9e-0c44b6ec4cd8"
GPU = {"address": "0000:00:06.0", "uuid": UUID}
WITHOUT_KHR = {"cl_device_extensions": "cl_nv_device_attribute_query"}
UNKNOWN = -30  # CL_INVALID_VALUE


@pytest.fixture
def answers(tmp_path):
    """On a machine whose kernel shows no GPU, so that no other backend helps."""

    def read(gpus, **options):
        return ask(ANSWERS, environment(gpus, **options) | {"UR_PY_SYSROOT": tmp_path})

    return read


def refusal(value):
    return value["UnsupportedInfoError"]


def test_an_h200s_recorded_answers(answers):
    recorded = dict(re.findall(r"(CL_\w+) +(.*)", (DATA / "h200/clinfo_raw.txt").read_text()))
    gpu = {n: text for n, text in recorded.items() if not text.startswith("CL_")}
    gpu |= {"address": recorded["CL_DEVICE_PCI_BUS_INFO_KHR"].split()[1], "uuid": UUID}
    by_khr, by_nvidias_keys = answers(
        [gpu, gpu | {"CL_DEVICE_EXTENSIONS": "cl_nv_device_attribute_query"}]
    )
    kernel = (DATA / "h200/proc_information.txt").read_text()
    assert by_khr["PCI_ADDRESS"] == re.search(r"Bus Location:\s+(\S+)", kernel)[1]
    assert by_khr["VENDOR_UUID"] == re.search(r"GPU UUID:\s+(\S+)", kernel)[1]
    assert by_nvidias_keys["PCI_ADDRESS"] == "0000:00:06.0"
    expected = {
        "UUID": UUID_TEXT,
        "NAME": "NVIDIA H200",
        "ARCHITECTURE": "sm_90",
        "BACKEND_RUNTIME_VERSION": "3.0",
        "DRIVER_VERSION": "580.178.04",
        "NUM_COMPUTE_UNITS": 132,
        "GLOBAL_MEM_SIZE": 150109880320,
        "MAX_REGISTERS_PER_WORK_GROUP": 65536,
        "SUB_GROUP_SIZES_INTEL": [32],
        "ATOMIC_64": True,
        "HALF_FP_CONFIG": 0,
        "SUPPORTED_PARTITIONS": [],
        "PARTITION_TYPE": [],
    }
    assert {key: by_khr[key] for key in expected} == expected
    assert "no valid LUID" in refusal(by_khr["LUID"])
    assert by_khr["native"]["CL_DEVICE_UUID_KHR"] == UUID.hex()
    assert by_khr["native"]["CL_DEVICE_PCI_SLOT_ID_NV"] == 6


def test_clinfo_reads_nvidias_unpublished_keys_as_we_do(answers):
    gpus = [{"address": "0002:c1:1f.0"} | WITHOUT_KHR]
    printed = run([need_program("clinfo"), "--raw"], environment(gpus)).stdout
    theirs = {n: int(v) for n, v in re.findall(r"(CL_DEVICE_PCI_\w+_ID_NV) +(\d+)", printed)}
    assert sorted(theirs.values()) == [0x2, 0x1F, 0xC1]
    assert theirs.items() <= answers(gpus)[0]["native"].items()


def test_high_buses_and_wide_domains_and_no_domain(answers):
    addresses = ["0000:c1:00.0", "3f8cfdd:ff:1f.0", "ffffffff:80:00.0"]
    gpus = [{"address": text} | route for route in ({}, WITHOUT_KHR) for text in addresses]
    old = GPU | WITHOUT_KHR | {"error_cl_device_pci_domain_id_nv": UNKNOWN}
    *found, without_domain = answers([*gpus, old])
    assert [device["PCI_ADDRESS"] for device in found] == addresses * 2
    assert "too old to report the PCI domain" in refusal(without_domain["PCI_ADDRESS"])
    assert "all-zero" in refusal(found[0]["UUID"])
    assert "all-zero" in refusal(found[0]["VENDOR_UUID"])


def test_a_mig_slice_is_not_taken_for_its_card(tmp_path):
    card = tmp_path / "proc/driver/nvidia/gpus/0000:00:06.0"
    card.mkdir(parents=True)
    (card / "information").write_text((DATA / "h200/proc_information.txt").read_text())
    name = {"name": "NVIDIA H200 MIG 1g.18gb"}
    gpus = [GPU | name | {"uuid": bytes(range(16))}, GPU | name, GPU]
    script = """
        from ur_py.device.units import identify
        show([
            [identify(device).is_slice, attempt(query_info, device, DeviceInfo.VENDOR_UUID)]
            for device in get_devices("opencl:*")
        ])
    """
    own, of_card, whole = ask(script, environment(gpus) | {"UR_PY_SYSROOT": tmp_path})
    assert own == [True, "MIG-00010203-0405-0607-0809-0a0b0c0d0e0f"]
    assert of_card[0] and "its card's UUID" in of_card[1]["message"]
    assert whole == [False, f"GPU-{UUID_TEXT}"]


def test_intel_tiles(answers):
    card = bytes.fromhex("8680d50b2f0000001800000000000000")
    gpus = [{"address": "0000:18:00.0", "uuid": card[:15] + bytes([last])} for last in (1, 2, 0)]
    first, second, whole = answers(gpus, vendor="intel")
    assert (first["PARTITION_INDEX"], second["PARTITION_INDEX"]) == (0, 1)
    assert refusal(whole["PARTITION_INDEX"])
    expected = {
        "PCI_ADDRESS": "0000:18:00.0",
        "VENDOR_UUID": "02000000-0000-0018-0000-002f0bd58086",
        "DEVICE_ID": 0x0BD5,
        "GPU_EU_COUNT": 128,
        "NUM_COMPUTE_UNITS": 16,
        "SUB_GROUP_SIZES_INTEL": [16, 32],
        "ESIMD_SUPPORT": True,
    }
    assert {key: second[key] for key in expected} == expected


def test_another_vendors_uuid_names_no_tile_and_a_packed_address_is_no_uuid(answers):
    packed = {"address": "0001:c1:00.0", "uuid": struct.pack("<4I", 1, 0xC1, 0, 0)}
    like_a_tile = GPU | {"uuid": UUID[:8] + bytes(7) + b"\1"}
    mesa, other = answers([packed, like_a_tile], vendor="other")
    assert mesa["PCI_ADDRESS"] == "0001:c1:00.0"
    assert "only the PCI address" in refusal(mesa["UUID"])
    assert refusal(other["PARTITION_INDEX"])
    assert refusal(other["VENDOR_UUID"])


def test_what_older_versions_and_extensions_imply(answers):
    unasked = {"error_cl_device_atomic_memory_capabilities": UNKNOWN}
    mutable = {"cl_device_extensions": f"{KHR} cl_khr_command_buffer_mutable_dispatch"}
    v1, v2, v3, updates, no_updates = answers(
        [
            unasked | {"cl_device_version": "OpenCL 1.2 CUDA"},
            unasked | {"cl_device_version": "OpenCL 2.0 ", "cl_device_luid_valid_khr": 1},
            unasked | {"cl_device_queue_on_host_properties": 1 << 31 | 2},
            mutable | {"cl_device_mutable_dispatch_capabilities_khr": 0b11001},
            mutable | {"cl_device_mutable_dispatch_capabilities_khr": 0b01001},
        ]
    )
    # As UR's adapter answers: see its source/adapters/opencl/device.cpp.
    keys = [f"ATOMIC_{a}_{b}_CAPABILITIES" for a in ("MEMORY", "FENCE") for b in ("ORDER", "SCOPE")]
    assert [v1[key] for key in keys] == [0x1, 0x7, 0xF, 0x7]
    assert [v2[key] for key in keys] == [0x1F] * 4
    assert refusal(v3[keys[0]])
    assert v2["LUID"] == "0102030405060708"
    assert v3["QUEUE_PROPERTIES"] == 2
    assert updates["COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP"] == 0x9
    assert no_updates["COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP"] == 0


# A bad answer, and the only keys that it may change: those made of that answer.
BAD_ANSWERS = [
    ({"raw_cl_device_global_mem_size": b"\1\2\3"}, {"GLOBAL_MEM_SIZE"}),
    ({"raw_cl_device_address_bits": b"\1" * 64}, {"ADDRESS_BITS"}),
    ({"raw_cl_device_max_work_item_sizes": b"\1" * 9}, {"MAX_WORK_ITEM_SIZES"}),
    ({"raw_cl_device_uuid_khr": UUID[:8]}, {"UUID", "VENDOR_UUID"}),
    ({"raw_cl_device_pci_bus_info_khr": b""}, {"PCI_ADDRESS"}),
    ({"raw_cl_device_pci_bus_info_khr": struct.pack("4I", 0, 256, 0, 0)}, {"PCI_ADDRESS"}),
    ({"size_cl_driver_version": 1 << 40}, {"DRIVER_VERSION"}),
    ({"size_cl_device_name": 1 << 40}, {"NAME", "VENDOR_UUID", "PARTITION_INDEX"}),
    ({"error_cl_device_vendor_id": -5}, {"VENDOR_ID"}),
]


def test_a_bad_answer_costs_that_key_at_most(answers):
    good, *bad = answers([GPU, *(GPU | fault for fault, _ in BAD_ANSWERS)])
    for found, (fault, keys) in zip(bad, BAD_ANSWERS, strict=True):
        failed = {k for k, v in found.items() if isinstance(v, dict) and "AdapterError" in v}
        assert failed == keys, fault
        kept = [key for key in good if not isinstance(good[key], dict) and key not in keys]
        assert [found[key] for key in kept] == [good[key] for key in kept]


def test_odd_text_and_a_lost_gpu(answers):
    unterminated, not_utf8, no_extensions, lost = answers(
        [
            GPU | {"raw_cl_device_name": b"H200"},
            GPU | {"raw_cl_device_name": b" H\xff200\0junk"},
            GPU | {"size_cl_device_extensions": 1 << 40},
            GPU | {"error_info": -33},
        ]
    )
    assert (unterminated["NAME"], not_utf8["NAME"]) == ("H200", "H\ufffd200")
    assert "more than the limit" in no_extensions["EXTENSIONS"]["AdapterError"]
    assert (no_extensions["PCI_ADDRESS"], no_extensions["UUID"]) == ("0000:00:06.0", UUID_TEXT)
    assert no_extensions["ARCHITECTURE"] == "sm_90"
    for key in ("NAME", "PCI_ADDRESS", "UUID"):
        assert "CL_INVALID_DEVICE" in lost[key]["AdapterError"]
    assert lost["native"] == {}


def test_a_tile_that_an_old_intel_driver_does_not_mark_is_not_taken_for_its_card():
    from_index = bytes.fromhex("86800000d50b0000" + "00" * 8)
    gpus = [
        {"address": "0000:18:00.0", "uuid": from_index, "tiles": 2},
        {"address": "0000:28:00.0", "uuid": from_index, "tiles": 0},  # a mask left one of two
    ]
    script = """
        key = DeviceInfo.PARTITION_INDEX
        show([attempt(query_info, device, key)["message"] for device in get_devices("opencl:*")])
    """
    card, tile = ask(script, environment(gpus, vendor="intel"))
    assert "not a partition" in card and "which of its card's tiles" in tile
