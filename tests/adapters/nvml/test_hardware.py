"""Every answer of nvml:0 on a real GPU, against nvidia-smi, the kernel and the CUDA runtime."""

import os
import re
from unittest.mock import ANY

import pytest

from tests.adapters.nvml.outside import (
    output,
    own_answers,
    procfs,
    runtime_properties,
    smi,
    smi_address,
    smi_field,
    sysfs,
)
from tests.support.run import ask
from ur_py.info import DeviceType, ThrottleReason

pytestmark = pytest.mark.hardware
MIB = 1 << 20
THROTTLES = {
    "sw_power_cap": ThrottleReason.POWER_CAP,
    "sw_thermal_slowdown": ThrottleReason.THERMAL_LIMIT,
    "hw_thermal_slowdown": ThrottleReason.THERMAL_LIMIT,
    "hw_power_brake_slowdown": ThrottleReason.PSU_ALERT,
    "applications_clocks_setting": ThrottleReason.SW_RANGE,
    "hw_slowdown": ThrottleReason.OTHER,
    "sync_boost": ThrottleReason.OTHER,
}
# The values of nvmlBrandType_t and nvmlDeviceArchitecture_t, under nvidia-smi's names.
BRANDS = {"Quadro": 1, "Tesla": 2, "GeForce": 5, "Titan": 6, "NVIDIA RTX": 13, "NVIDIA": 14}
ARCHITECTURES = {
    "Volta": 5,
    "Turing": 6,
    "Ampere": 7,
    "Ada Lovelace": 8,
    "Hopper": 9,
    "Blackwell": 10,
}


def number(field, scale=1):
    """None where nvidia-smi has no answer."""
    text = smi_field(field)
    return None if text.startswith("[") else round(float(text) * scale)


def text(path):
    return None if smi(path) == "N/A" else smi(path)


def topology(column):
    """The numbers in a column of `nvidia-smi topo -m`: ranges such as 0-7,16-23, or N/A."""
    rows = re.sub(r"\x1b\[\d*m", "", output("nvidia-smi", "topo", "-m")).splitlines()
    heads, cells = ([cell.strip() for cell in row.split("\t") if cell.strip()] for row in rows[:2])
    ranges = re.findall(r"(\d+)(?:-(\d+))?", cells[1 + heads.index(column)])
    return [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]


def test_every_answer_equals_an_outside_source():
    runtime = runtime_properties()
    active = {
        f for name, f in THROTTLES.items() if smi_field(f"clocks_event_reasons.{name}") == "Active"
    }
    fan, nodes = number("fan.speed"), topology("NUMA Affinity")
    expected = {
        "TYPE": DeviceType.GPU,
        "VENDOR_ID": int(sysfs("vendor"), 16),
        "VENDOR": "NVIDIA Corporation",
        "DEVICE_ID": int(sysfs("device"), 16),
        "NAME": procfs("Model"),
        "UUID": procfs("GPU UUID").removeprefix("GPU-"),
        "VENDOR_UUID": smi("uuid"),
        "PCI_ADDRESS": procfs("Bus Location"),
        "DEVICE_NODES": [f"/dev/nvidia{procfs('Device Minor')}"],
        "ARCHITECTURE": f"sm_{runtime['major']}{runtime['minor']}",
        "VERSION": smi_field("compute_cap"),
        "DRIVER_VERSION": smi("driver_version"),
        "MAX_CLOCK_FREQUENCY": number("clocks.max.sm"),
        "GLOBAL_MEM_SIZE": pytest.approx(number("memory.total", MIB), abs=MIB),
        "GLOBAL_MEM_FREE": pytest.approx(number("memory.free", MIB), abs=64 * MIB),
        "MEMORY_CLOCK_RATE": number("clocks.max.memory"),
        "MEMORY_BUS_WIDTH": runtime["memoryBusWidth"],
        "MAX_MEMORY_BANDWIDTH": number("clocks.max.memory", 10**6) * runtime["memoryBusWidth"] // 4,
        "ERROR_CORRECTION_SUPPORT": {"Enabled": True, "Disabled": False}.get(
            smi("ecc_mode/current_ecc")
        ),
        "GLOBAL_MEM_USED": pytest.approx(number("memory.used", MIB), abs=64 * MIB),
        "UTILIZATION": pytest.approx(number("utilization.gpu"), abs=10),
        "POWER_USAGE": pytest.approx(number("power.draw", 1000), rel=0.5),
        "CURRENT_POWER_LIMIT": number("enforced.power.limit", 1000),
        "ENERGY": ANY,  # nvidia-smi does not show it; tests/readings has NVML's own counter
        "TEMPERATURE": pytest.approx(number("temperature.gpu"), abs=5),
        "CURRENT_CLOCK_FREQUENCY": pytest.approx(number("clocks.sm"), abs=150),
        "CURRENT_CLOCK_THROTTLE_REASONS": sum(active),
        "FAN_SPEED": fan and pytest.approx(fan, abs=10),
        "MIN_POWER_LIMIT": number("power.min_limit", 1000),
        "MAX_POWER_LIMIT": number("power.max_limit", 1000),
        "NUMA_NODE": nodes[0] if len(nodes) == 1 and sysfs("numa_node") != "-1" else None,
        "CPU_AFFINITY": topology("CPU Affinity") or None,
        "PCIE_LINK_WIDTH": number("pcie.link.width.current"),
        "PCIE_GENERATION": number("pcie.link.gen.max"),
    }
    answers = own_answers("nvml:0")
    assert answers == {key: value for key, value in expected.items() if value is not None}
    assert answers["PCI_ADDRESS"] == smi_address()
    assert os.major(os.stat(answers["DEVICE_NODES"][0]).st_rdev) == 195  # Linux's devices.txt


def test_every_native_attribute_equals_nvidia_smi():
    major, minor = map(int, smi("cuda_version").split("."))
    expected = {
        "name": smi("product_name"),
        "uuid": smi("uuid"),
        "index": 0,
        "memory_total": pytest.approx(number("memory.total", MIB), abs=MIB),
        "serial": text("serial"),
        "board_part_number": text("board_part_number"),
        "vbios_version": smi("vbios_version"),
        "minor_number": int(smi("minor_number")),
        "pci_bus_id": smi("pci/pci_bus_id"),
        "pci_device_id": int(smi("pci/pci_device_id"), 16),
        "pci_sub_system_id": int(smi("pci/pci_sub_system_id"), 16),
        "brand": BRANDS[smi("product_brand")],
        "architecture": ARCHITECTURES[smi("product_architecture")],
        "cuda_compute_capability": [int(part) for part in smi_field("compute_cap").split(".")],
        "mig_mode": {"Disabled": 0, "Enabled": 1}.get(smi("mig_mode/current_mig")),
        "ecc_mode": {"Disabled": 0, "Enabled": 1}.get(smi("ecc_mode/current_ecc")),
        "compute_mode": {"Default": 0, "Prohibited": 2, "Exclusive_Process": 3}[
            smi("compute_mode")
        ],
        "persistence_mode": int(smi("persistence_mode") == "Enabled"),
        "max_clock_sm": number("clocks.max.sm"),
        "max_clock_mem": number("clocks.max.memory"),
        "max_pcie_link_generation": number("pcie.link.gen.max"),
        "max_pcie_link_width": number("pcie.link.width.max"),
        "power_management_default_limit": number("power.default_limit", 1000),
        "driver_version": smi("driver_version"),
        "nvml_version": f"{major}.{smi('driver_version')}",
        "cuda_driver_version": 1000 * major + 10 * minor,
    }
    found = ask('show(native_info(get_device("nvml:0")))')
    links = len(found.pop("nvlink_peers")) + found.pop("nvlink_switch_links")
    assert found == {name: value for name, value in expected.items() if value is not None}
    assert links == output("nvidia-smi", "nvlink", "--status", "-i", "0").count("GB/s")
