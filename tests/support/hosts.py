"""Whole hosts: the kernel's files and the stand-in drivers, all of one description."""

from uuid import UUID

from tests.machines.tree import write_machine
from tests.standins import cuda, level_zero, nvml
from tests.support.oracles import need_module
from tests.support.run import merge

ADDRESSES = ("0000:17:00.0", "0000:9e:00.0", "0001:c1:00.0", "3f8cfdd:ff:1f.0")
IN_SLOT = {"pcie_generation": 4}  # as the trees' links are


def uuid_of(number):
    return bytes([0xA0 + number]) + bytes(range(1, 16))


def uuid_text(number):
    return str(UUID(bytes=uuid_of(number)))


def nvidia_gpus(*overrides):
    """A GPU for each dict, in PCI order, on alternating NUMA nodes."""
    return [
        {"address": ADDRESSES[number], "uuid": uuid_of(number), "numa": number % 2, **own}
        for number, own in enumerate(overrides)
    ]


def nvidia_host(root, gpus, *, cuda_settings=(), nvml_settings=()):
    """The environment of a child on that host. A GPU's `kernel` holds more of its tree's fields."""
    need_module("cuda.bindings")
    in_kernel = [
        {
            "vendor": "nvidia",
            "pci": gpu["address"],
            **{name: gpu[name] for name in ("uuid", "numa", "minor", "device_id") if name in gpu},
            **({"mig_slices": len(gpu["slices"])} if "slices" in gpu else {}),
            **gpu.get("kernel", {}),
        }
        for gpu in gpus
    ]
    write_machine({"numa_cpus": ["0-3", "4-7"], "gpus": in_kernel}, root)
    granted = [
        {name: value for name, value in gpu.items() if name != "kernel"}
        for gpu in gpus
        if not gpu.get("kernel", {}).get("hidden")
    ]
    return merge(
        {"UR_PY_SYSROOT": str(root), "OCL_ICD_FILENAMES": None},
        cuda.environment(granted, **dict(cuda_settings)),
        nvml.environment([IN_SLOT | gpu for gpu in granted], **dict(nvml_settings)),
    )


def intel_host(root, **driver_settings):
    """Two cards of two tiles."""
    cards = [IN_SLOT | card for card in level_zero.TWO_CARDS]
    write_machine(
        {"gpus": [{"vendor": "intel", "pci": c["address"], "tiles": 2} for c in cards]}, root
    )
    return level_zero.environment(cards, **driver_settings) | {"UR_PY_SYSROOT": str(root)}
