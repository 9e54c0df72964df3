"""Stand-in OpenCL drivers. There is one per vendor, and their environments merge:

    merge(environment(gpus), environment(more, vendor="amd"),
          environment([], vendor="other", fault_init="crash"))

All share one folder of `.icd` files, and a driver loads only if its environment is among those
merged. Where two have as many GPUs, Debian's loader lists them in the folder's arbitrary order.
"""

import os

from tests.standins.settings import settings
from tests.support.compiler import BUILD, STANDINS, build_library
from tests.support.oracles import need_path

KHR = "cl_khr_device_uuid cl_khr_pci_bus_info"
VENDORS = {
    "nvidia": {
        "cl_platform_name": "NVIDIA CUDA",
        "cl_device_vendor": "NVIDIA Corporation",
        "cl_device_vendor_id": 0x10DE,
        "cl_device_extensions": f"cl_nv_device_attribute_query {KHR}",
        "name": "NVIDIA H200",
        "cl_device_max_compute_units": 132,
    },
    "amd": {
        "cl_platform_name": "AMD Accelerated Parallel Processing",
        "cl_device_vendor": "Advanced Micro Devices, Inc.",
        "cl_device_vendor_id": 0x1002,
        "cl_device_extensions": "cl_amd_device_attribute_query",
        "name": "gfx942:sramecc+:xnack-",
    },
    "intel": {
        "cl_platform_name": "Intel(R) OpenCL Graphics",
        "cl_device_vendor": "Intel(R) Corporation",
        "cl_device_vendor_id": 0x8086,
        "cl_device_extensions": (
            f"cl_intel_device_attribute_query cl_intel_required_subgroup_size {KHR}"
        ),
        "name": "Intel(R) Data Center GPU Max 1550",
    },
    "other": {"cl_device_vendor_id": 0x1234, "cl_device_extensions": KHR},
}
# AMD's begins as the real one does, since the adapter looks for it among the loaded libraries.
LIBRARIES = {
    vendor: "libamdocl_standin.so" if vendor == "amd" else f"libopencl_{vendor}_standin.so"
    for vendor in VENDORS
}


def library(vendor):
    need_path("/usr/include/CL/cl_icd.h")
    api = f'-DSTANDIN_API="OPENCL_{vendor.upper()}"'
    return build_library(STANDINS / "opencl.c", LIBRARIES[vendor], api)


def _vendors_folder(pocl):
    folder = BUILD / ("opencl-vendors-pocl" if pocl else "opencl-vendors")
    named = dict(LIBRARIES)
    if pocl:
        named["pocl"] = need_path("/etc/OpenCL/vendors/pocl.icd").read_text().strip()
    folder.mkdir(parents=True, exist_ok=True)
    for vendor, name in named.items():
        icd = folder / f"{vendor}.icd"
        if not icd.exists() or icd.read_text() != f"{name}\n":
            partial = BUILD / f"{vendor}.icd.{os.getpid()}"  # test workers run side by side
            partial.write_text(f"{name}\n")
            partial.replace(icd)
    return folder


def environment(gpus, *, vendor="nvidia", pocl=False, **driver_settings):
    """One platform that lists exactly `gpus`: it obeys no mask.

    A GPU has `address` (an AMD partition's number is its function), `uuid`, `name`, `fault_query`,
    or any setting of opencl.c. The driver has those too, and `fault_load`, `fault_init`,
    `fault_devices`, `error_platforms` and `error_devices`. With `pocl` in the last environment
    merged, the system's PoCL is listed as well.
    """
    return {
        "OCL_ICD_VENDORS": str(_vendors_folder(pocl)),
        "OCL_ICD_FILENAMES": None,
        "LD_LIBRARY_PATH": str(library(vendor).parent),
        **settings(f"OPENCL_{vendor.upper()}", gpus, **VENDORS[vendor] | driver_settings),
    }
