"""A stand-in CUDA driver. Unless told otherwise, each GPU answers as the measured H200 did.

It takes the same `gpus` as the NVML stand-in, and obeys CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.

A GPU: `address`, `uuid`, `name`, `memory`, `device_id`, `capability` (a pair), `speed` (higher
comes first), `lost`, `denied` or `mig_mode` (it is not listed), `luid`, `node_mask`, `raw_name` and
`raw_address` (bytes, written as they are), `error_<call>` and `fault_<call>` (name, address, uuid,
memory, attribute), any CU_DEVICE_ATTRIBUTE_* in lower case (a number, or "unknown"), and `slices`:
dicts of the same with `uuid` and `profile`, listed in place of their card.
The driver: `init_error`, `fault_init`, `init_microseconds`, `cuda_version`, and `one_slice`:
it lists only the first device, as a driver before R570 does among MIG slices.

`cuDevicePrimaryCtxGetState` tells whether a context was ever made.
"""

import json
import re

from tests.standins.settings import settings
from tests.support.compiler import STANDINS, build_library
from tests.support.oracles import DATA, need_path

PREFIX = "CU_DEVICE_ATTRIBUTE_"
H200_ATTRIBUTES = {
    name: value
    for name, value in json.loads((DATA / "h200/cuda_attributes.json").read_text()).items()
    if isinstance(value, int)
}


def include_flag():
    return f"-I{need_path('nvidia/nvidia/cu13/include')}"


def library():
    rows = (f"ATTRIBUTE({n.removeprefix(PREFIX)},{v})" for n, v in H200_ATTRIBUTES.items())
    flags = include_flag(), f"-DATTRIBUTES={' '.join(rows)}", "-Wl,-Bsymbolic"
    return build_library(STANDINS / "cuda.c", "libcuda.so.1", *flags)


def pci_numbers(gpu):
    return [int(part, 16) for part in re.split("[:.]", str(gpu["address"]))]


def card_settings(gpu):
    """What both of NVIDIA's stand-ins need to know of a card."""
    domain, bus, device, function = pci_numbers(gpu)
    major, minor = gpu.get("capability", (9, 0))
    return {
        "name": "NVIDIA H200",
        "card_uuid": gpu["uuid"],
        "pci_domain_id": domain,
        "pci_bus_id": bus,
        "pci_device_id": device,
        "pci_function": function,
        "gpu_pci_device_id": gpu.get("device_id", 0x2335) << 16 | 0x10DE,
        "compute_capability_major": major,
        "compute_capability_minor": minor,
    } | {name: value for name, value in gpu.items() if name != "slices"}


def slice_settings(card, part):
    name = f"{card['name']} MIG {part.get('profile', '1g.18gb')}"
    own = {"name": name, "memory": 16 << 30, "free_memory": 15 << 30, "multiprocessor_count": 16}
    return card | own | {"global_memory_bus_width": 752} | part


def environment(gpus, **driver_settings):
    devices = []
    for gpu in sorted(gpus, key=pci_numbers):
        card = card_settings(gpu)
        slices = [slice_settings(card, part) for part in gpu.get("slices", ())]
        if slices:
            slices[0]["first_slice_of"] = gpu["uuid"]
        devices += [part | {"mig_mode": None} for part in slices] or [card]
    return {"LD_LIBRARY_PATH": str(library().parent)} | settings("CUDA", devices, **driver_settings)
