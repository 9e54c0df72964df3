"""pyopencl, whose wheel brings a loader and a PoCL of its own."""

from pathlib import Path

import pytest

from tests.standins import opencl
from tests.support.compiler import build_library
from tests.support.hosts import nvidia_gpus, nvidia_host
from tests.support.oracles import need_module, need_path
from tests.support.run import ask, merge

KERNEL = """
import numpy
device = ur_py.to_native("opencl:0", "pyopencl")
import pyopencl as cl, pyopencl.array
queue = cl.CommandQueue(cl.Context([device]))
squares = cl.array.empty(queue, 5, numpy.int32)
source = "kernel void square(global int *out) { int i = get_global_id(0); out[i] = i * i; }"
cl.Program(queue.context, source).build().square(queue, (5,), None, squares.data)
saved = ur_py.take_snapshot().get_device("opencl:0")
theirs = [d for platform in cl.get_platforms() for d in platform.get_devices()]
part = device.create_sub_devices([cl.device_partition_property.EQUALLY, 1])[0]
show({
    "squares": squares.get().tolist(),
    "version": device.platform.version,
    "back": ur_py.from_native(queue.device),
    "saved": ur_py.to_native(saved, "pyopencl") == device,
    "others": [attempt(ur_py.from_native, d) for d in [part, *theirs] if d != device],
})
"""


@pytest.mark.parametrize("system_has_pocl", [True, False])
def test_a_kernel_runs_on_the_device(system_has_pocl, tmp_path):
    need_module("pyopencl")
    need_module("pocl_binary_distribution")
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    env = {"OCL_ICD_VENDORS": vendors, "OCL_ICD_FILENAMES": None, "XDG_CACHE_HOME": tmp_path}
    if system_has_pocl:
        (vendors / "pocl.icd").write_text(need_path("/etc/OpenCL/vendors/pocl.icd").read_text())
    else:
        source = Path(__file__).with_name("pocl_cpu_name.c")
        env["LD_PRELOAD"] = build_library(source, "libpocl_cpu_name.so", "-fno-builtin", "-ldl")
    seen = ask(KERNEL, env)
    assert (seen["squares"], seen["back"], seen["saved"]) == ([0, 1, 4, 9, 16], "opencl:0", True)
    assert ("PoCL 3.0-rc2" in seen["version"]) != system_has_pocl
    # A sub-device, and beside the system's PoCL also pyopencl's, which is not ours.
    refusals = [found["error"] for found in seen["others"]]
    assert refusals == ["DeviceNotFoundError"] * (1 + system_has_pocl)


def test_gpus_are_matched_by_handle_whatever_each_loaders_order(tmp_path):
    need_module("pyopencl")
    gpus = nvidia_gpus({"name": "first"}, {"name": "second"})
    other = [{"address": "0000:05:00.0", "uuid": bytes(range(16)), "name": "third"}]
    env = merge(
        nvidia_host(tmp_path, gpus),
        opencl.environment(gpus[::-1]),
        opencl.environment(other, vendor="other"),
    )
    script = """
        import os
        from ur_py import from_native, to_native
        ours = get_devices("opencl:*")
        import pyopencl as cl
        theirs = [d for p in cl.get_platforms() for d in p.get_devices() if d.type & 4]
        seen = [
            {d.name: query_info(from_native(d), PCI_ADDRESS) for d in theirs},
            [to_native(name, "pyopencl").name for name in ("cuda:0", "nvml:1", "05:00.0")],
        ]
        assert all(from_native(d.int_ptr, "opencl") is from_native(d) for d in theirs)
        gone = to_native("cuda:1", "pyopencl")
        os.environ["STANDIN_OPENCL_NVIDIA_0_ERROR_INFO"] = "-33"
        show([*seen, attempt(from_native, gone)])
    """
    addresses, names, gone = ask(script, env)
    assert addresses == {"first": "0000:17:00.0", "second": "0000:9e:00.0", "third": "0000:05:00.0"}
    assert names == ["first", "second", "third"]
    assert "CL_INVALID_DEVICE" in gone["message"]
