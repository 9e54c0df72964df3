"""What an Intel GPU's product id tells of it, where no driver is asked."""

from collections.abc import Mapping
from typing import Any

from ur_py.kernel.gpus import KernelGpu

# By the names of the key ARCHITECTURE. The ids are those of compute-runtime's device_ids_configs.
_PRODUCTS = {
    "tgllp": (0x9A40, 0x9A49, 0x9A59, 0x9A60, 0x9A68, 0x9A70, 0x9A78),
    "dg1": range(0x4905, 0x490A),
    "acm_g10": (*range(0x5690, 0x5693), *range(0x56A0, 0x56A3), 0x56BE, 0x56BF, 0x56C0, 0x56C2),
    "acm_g11": (*range(0x5693, 0x5696), 0x56A5, 0x56A6, 0x56B0, 0x56B1, 0x56C1),
    "acm_g12": (0x5696, 0x5697, 0x56A3, 0x56A4, 0x56B2, 0x56B3),
    "pvc": (0x0B69, 0x0B6E, 0x0BD0, *range(0x0BD5, 0x0BDC)),
    "bmg_g21": (0xE202, 0xE20B, 0xE20C, 0xE20D, 0xE210, 0xE211, 0xE212, 0xE216),
    "lnl_m": (0x6420, 0x64A0, 0x64B0),
}


def traits(gpu: KernelGpu, env: Mapping[str, str]) -> dict[str, Any]:
    known = (name for name, ids in _PRODUCTS.items() if gpu.device_id in ids)
    return {"architecture": gpu.facts.get("architecture") or next(known, None)}
