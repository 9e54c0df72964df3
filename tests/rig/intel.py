"""Intel's real driver on a simulated kernel: Level Zero, Sysman and OpenCL.

The driver takes its usual path for hardware, and a preloaded shim plays i915 and xe. That proves
ABI, order, tiles, UUID layouts and mask logic. Sizes and clocks are those of the tree.

    prefix = intel_machine(tmp_path, "a770", "tgl")
    urinfo("map", prefix=prefix, env={"ZE_AFFINITY_MASK": "1"})
"""

from pathlib import Path

import pytest

from tests.machines.intel import MODELS
from tests.machines.tree import write_machine
from tests.rig import HERE, UNSHARE, _make_mount_points, _why_no_namespaces
from tests.support.compiler import build_library
from tests.support.oracles import need_path

# "22" is Debian 12's, and lists the models of i915 but uhd630. It has no zesInit.
# "26" is from Debian's moving suite, and lists every model but uhd630.
DRIVER_26 = pytest.param("26", marks=pytest.mark.latest)
INTEL_DRIVERS = ("22", DRIVER_26)
INTEGRATED_ADDRESS = "0000:00:02.0"


def intel_root(driver="22"):
    return need_path({"22": "intel-22/packages", "26": "latest/intel-26/packages"}[driver]).parent


def on_intel(tree, driver="22"):
    """The `prefix` that runs a command on the machine of `tree`. Its Intel GPUs need a `model`."""
    root = intel_root(driver)
    if reason := _why_no_namespaces():
        pytest.skip(f"needs user namespaces: {reason}")
    headers = root / ("usr/include" if driver == "22" else "include")
    shim = build_library(HERE / "drm_shim.c", "libdrm_shim.so", "-O1", f"-I{headers}")
    tree = Path(tree).resolve()
    _make_mount_points(tree)
    opencl = f"OCL_ICD_VENDORS={root}/etc/OpenCL/vendors"
    enter = ("sh", HERE / "enter.sh", tree, shim, root / "usr/lib/x86_64-linux-gnu")
    return tuple(map(str, (*UNSHARE, "env", opencl, *enter)))


def intel_gpus(*models):
    """A description for each model's name or dict. Cards are at bus 18, 28 and so on."""
    gpus = []
    for place, model in enumerate(models):
        own = {"model": model} if isinstance(model, str) else model
        is_card = MODELS[own["model"]].tile_mib
        address = f"0000:{0x18 + 0x10 * place:02x}:00.0" if is_card else INTEGRATED_ADDRESS
        gpus.append({"vendor": "intel", "pci": address} | own)
    return gpus


def intel_machine(tree, *models, driver="22"):
    """Write a machine of these models into `tree`, and return its `prefix`."""
    return on_intel(write_machine({"gpus": intel_gpus(*models)}, tree), driver)
