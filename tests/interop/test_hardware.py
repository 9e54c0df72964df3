"""The vendors' Python libraries on a real GPU. nvidia-smi is the judge."""

import pytest

from tests.adapters.nvml.outside import SAME_ORDER, runtime_properties, smi_field
from tests.support.oracles import need_module
from tests.support.run import ask, urinfo
from tests.support.schemas import report

pytestmark = pytest.mark.hardware

HELPERS = """
from ur_py import from_native, to_native
def uuid(obj):
    return query_info(from_native(obj), DeviceInfo.VENDOR_UUID)
"""


@pytest.fixture(scope="module")
def gpu():
    """The first GPU's UUID and address."""
    return smi_field("uuid"), smi_field("pci.bus_id")


def with_library(module, script, gpu, **env):
    need_module(module)
    return ask(f"{HELPERS}\nADDRESS = {gpu[1]!r}\n{script}", SAME_ORDER | env)


def test_a_torch_tensors_device_has_nvidia_smis_uuid(gpu):
    script = """
import torch
from cuda.bindings import driver
device = to_native(ADDRESS, "torch")
unnumbered = uuid(torch.device("cuda"))
untouched = [torch.cuda.is_initialized(), driver.cuDevicePrimaryCtxGetState(device.index)[2]]
tensor = torch.arange(4, device=device) * 2
uuids = [unnumbered, uuid(tensor), uuid(tensor.device), uuid(torch.device("cuda"))]
show([uuids, untouched, tensor.sum().item(), from_native(torch.ones(1).pin_memory())])
"""
    assert with_library("torch", script, gpu) == [[gpu[0]] * 4, [False, 0], 12, "native_cpu:0"]


def test_cupy_arrays_in_device_and_managed_memory(gpu):
    script = """
import cupy
plain = cupy.empty(4)
cupy.cuda.set_allocator(cupy.cuda.malloc_managed)
show([uuid(plain), uuid(cupy.empty(4))])
"""
    assert with_library("cupy", script, gpu) == [gpu[0]] * 2


def test_a_jax_array(gpu):
    script = "import jax.numpy\nshow(uuid(jax.numpy.ones(4)))"
    assert with_library("jax", script, gpu, XLA_PYTHON_CLIENT_PREALLOCATE="false") == gpu[0]


def test_cupys_and_jaxs_devices(gpu):
    script = "import cupy\nshow([uuid(cupy.cuda.Device(0)), uuid(cupy.empty(4).device)])"
    assert with_library("cupy", script, gpu) == [gpu[0]] * 2
    script = "import jax\nshow([uuid(jax.devices()[0]), from_native(jax.devices('cpu')[0])])"
    found = with_library("jax", script, gpu, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert found == [gpu[0], "native_cpu:0"]


def test_numbas_arrays_also_from_a_thread_without_a_context(gpu):
    script = """
import concurrent.futures, types
from numba import cuda
arrays = [cuda.device_array(64), cuda.device_array(64)[7:], cuda.managed_array(64)]
arrays += [cuda.mapped_array(64)]
bare = [types.SimpleNamespace(__cuda_array_interface__=a.__cuda_array_interface__) for a in arrays]
in_thread = concurrent.futures.ThreadPoolExecutor().submit(uuid, bare[0]).result()
show([[in_thread, *map(uuid, arrays[:3] + bare[:3])], [*map(from_native, (arrays[3], bare[3]))]])
"""
    assert with_library("numba", script, gpu) == [[gpu[0]] * 7, ["native_cpu:0"] * 2]


def test_cuda_core_cuda_bindings_and_nvml(gpu):
    script = """
import pynvml
from cuda.bindings import driver
device = to_native(ADDRESS, "cuda.core")
pynvml.nvmlInit()
objects = device, driver.cuDeviceGet(device.device_id)[1], pynvml.nvmlDeviceGetHandleByIndex(0)
uuids = ["GPU-" + device.uuid, *map(uuid, objects)]
has_context = driver.cuDevicePrimaryCtxGetState(device.device_id)[2]
device.set_current()
show([uuids, has_context, uuid(device.allocate(64, stream=device.default_stream))])
"""
    assert with_library("cuda.core", script, gpu) == [[gpu[0]] * 4, 0, gpu[0]]


def test_an_nvml_handle_that_is_a_plain_number(gpu):
    script = """
from cuda.bindings import nvml
nvml.init_v2()
show(query_info(from_native(nvml.device_get_handle_by_index_v2(0), "nvml"), DeviceInfo.VENDOR_UUID))
"""
    assert with_library("cuda.bindings.nvml", script, gpu) == gpu[0]


def test_a_kernel_runs_through_pyopencl_on_the_gpu_at_an_address(gpu):
    script = """
import numpy, pyopencl as cl, pyopencl.array
queue = cl.CommandQueue(cl.Context([to_native(ADDRESS, "pyopencl")]))
doubled = cl.array.arange(queue, 4, dtype=numpy.int32) * 2
show([doubled.get().tolist(), uuid(queue.device)])
"""
    assert with_library("pyopencl", script, gpu) == [[0, 2, 4, 6], gpu[0]]


def test_the_record_has_what_the_cuda_runtime_says(gpu):
    ours = report(urinfo("metadata", "--json", env=SAME_ORDER).stdout)["cuda_device_properties"][0]
    theirs = runtime_properties()
    shared = (ours.keys() & theirs.keys()) - {"uuid"}
    assert len(shared) >= 15
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}
    assert (ours["vendor_uuid"], ours["index"]["nvml"]) == (gpu[0], 0)
