"""Ordinals, DLPack's pairs, and what is no device at all."""

from importlib.metadata import distribution

import pytest

from tests.support.compiler import c_values
from tests.support.documents import saved
from tests.support.hosts import nvidia_gpus, nvidia_host
from tests.support.oracles import need_module
from tests.support.run import ask
from ur_py import InvalidValueError, from_native, to_native
from ur_py.interop.ordinals import DLDeviceType

ARRAY = """
import types
from ur_py import from_native
def on(*pair, **more):
    return attempt(from_native, types.SimpleNamespace(__dlpack_device__=lambda: pair, **more))
"""


def simulated(tmp_path, *labels):
    return {"UR_PY_SNAPSHOT": saved(tmp_path / "node.json", {label: {} for label in labels})}


def test_dlpacks_numbers_are_those_of_its_header():
    need_module("torch")
    header = distribution("torch").locate_file("torch/include/ATen/dlpack.h")
    names = ["CPU", "CUDA", "CUDAHost", "OpenCL", "ROCM", "ROCMHost", "CUDAManaged", "OneAPI"]
    theirs = c_values([header], [f"kDL{name}" for name in names])
    assert {kind.name.replace("_", ""): kind for kind in DLDeviceType} == {
        name[3:].upper(): number for name, number in theirs.items()
    }


def test_an_array_is_where_dlpack_proves_it_to_be(tmp_path):
    script = """
cupy = types.SimpleNamespace(id=0)
show([
    [on(1, 0), on(3, 0), on(11, 0), on(2, 1), on(10, 0), on(13, 1), on(13, 0, device=cupy)],
    [on(13, 0), on(2, 2), on(4, 0), on(14, 0), on(8, 0), on(2, -1), on(2), on("cuda", 0)],
])
"""
    labels = "native_cpu:0", "cuda:0", "cuda:1", "hip:0", "opencl:0", "level_zero:0"
    found, refused = ask(ARRAY + script, simulated(tmp_path, *labels))
    assert found == [*["native_cpu:0"] * 3, "cuda:1", "hip:0", "cuda:1", "cuda:0"]
    assert [error["error"] for error in refused] == [
        "AmbiguousDeviceError",
        *["DeviceNotFoundError"] * 4,
        *["InvalidValueError"] * 3,
    ]
    assert ask(ARRAY + "show(on(13, 0))", simulated(tmp_path, "cuda:0")) == "cuda:0"


def test_an_array_with_only_cudas_interface_is_found_by_its_address(tmp_path):
    script = """
        import ctypes, types
        def at(address, **more):
            interface = {"data": (address, False)}
            array = types.SimpleNamespace(__cuda_array_interface__=interface, **more)
            return attempt(ur_py.from_native, array)
        on_second, pinned = 0x2_01_00000000, 0x1_00_00000000  # as the stand-in spells them
        before, bad = at(on_second), (4096, 0, None, -1, 1 << 64)
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        managed = at(on_second, __dlpack_device__=lambda: (1, 0))  # a subclass of NumPy's array
        show([at(on_second), managed, at(pinned), before, *map(at, bad)])
    """
    gpu, managed, pinned, *refused = ask(script, nvidia_host(tmp_path, nvidia_gpus({}, {})))
    assert (gpu, managed, pinned) == ("cuda:1", "cuda:1", "native_cpu:0")
    kinds = [error["error"] for error in refused]
    assert kinds == ["DeviceNotFoundError"] * 3 + ["InvalidValueError"] * 3


def test_cupys_and_jaxs_devices_on_builds_that_no_test_machine_has(tmp_path):
    script = """
        import sys
        from types import SimpleNamespace as Fake
        class Device(Fake): pass
        sys.modules["cupy.cuda"] = cuda = Fake(Device=Device, runtime=Fake(is_hip=True))
        sys.modules["cupy"] = Fake(cuda=cuda)
        found = [ur_py.from_native(Device(id=1))]
        sys.modules["jax"] = sys.modules.pop("cupy.cuda")
        for platform, version, process in [
            ("gpu", "PJRT C API\\nrocm 60342134", 3), ("gpu", "PJRT C API\\ncuda 13000", 3),
            ("gpu", "PJRT C API\\ncuda 13000", 2), ("tpu", "PJRT C API\\nTFRT TPU v4", 3),
        ]:
            client = Fake(platform_version=version, process_index=lambda: 3)
            device = Device(
                id=7, local_hardware_id=1, platform=platform, client=client, process_index=process
            )
            found.append(attempt(ur_py.from_native, device))
        show(found)
    """
    *found, remote, tpu = ask(script, simulated(tmp_path, "cuda:0", "cuda:1", "hip:0", "hip:1"))
    assert found == ["hip:1", "hip:1", "cuda:1"]
    assert "another process" in remote["message"] and "'tpu'" in tpu["message"]


def test_numpy_arrays_and_ordinals(tmp_path):
    need_module("numpy")
    script = """
        import numpy
        from ur_py import from_native
        show([
            [from_native(numpy.array(1)), *(from_native(n, " HIP") for n in (numpy.int32(1), 0))],
            [attempt(from_native, n, "hip") for n in (2, 1 << 40, -1, 10**5000, numpy.True_)],
            attempt(from_native, numpy.ndarray),
        ])
    """
    found, refused, kind = ask(script, simulated(tmp_path, "native_cpu:0", "hip:0", "hip:1"))
    assert found == ["native_cpu:0", "hip:1", "hip:0"]
    assert [e["error"] for e in refused] == ["DeviceNotFoundError"] * 2 + ["InvalidValueError"] * 3
    assert "of type 'type' is not a device" in kind["message"]


@pytest.mark.parametrize(
    "obj", [True, None, 0.0, "cuda:0", b"0", (2, 0), object()], ids=lambda obj: type(obj).__name__
)
def test_an_unknown_type_is_named(obj):
    with pytest.raises(InvalidValueError, match=f"of type '{type(obj).__name__}' is not a device"):
        from_native(obj, "hip")


def test_bad_arguments_say_what_is_wanted():
    with pytest.raises(InvalidValueError, match="needs its backend"):
        from_native(0)
    with pytest.raises(InvalidValueError, match="did you mean hip"):
        from_native(0, "hipp")
    with pytest.raises(InvalidValueError, match="did you mean torch"):
        to_native("cuda:0", "pytorch")
    with pytest.raises(InvalidValueError, match="names no device"):
        to_native(0, "torch")


def test_a_missing_library_is_named_with_its_package():
    script = """
        import sys
        sys.modules["cuda.core"] = None
        show(attempt(ur_py.to_native, "0000:17:00.0", "cuda.core"))
    """
    assert "cuda.core does not import (pip install cuda-core)" in ask(script)["message"]
