"""Which drivers are found, in which order, and what a bad one costs."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from tests.standins import opencl
from tests.support.oracles import need_module, need_path, need_program
from tests.support.run import ask, merge, run, urinfo

GPU = {"address": "0000:c1:00.0", "uuid": bytes(range(16))}
NAMES = {vendor: vendor.upper() for vendor in opencl.VENDORS}
LIST = """
from ur_py.device.objects import platforms_of
show({
    "state": adapter("opencl").state,
    "reason": adapter("opencl").reason,
    "platforms": [query_info(p, PlatformInfo.NAME) for p in platforms_of(adapter("opencl"))],
})
"""
WITHOUT_PYOPENCL = "import sys; sys.modules['pyopencl'] = None\n"


def driver(vendor, gpus=1, **settings):
    return opencl.environment(
        [GPU] * gpus, vendor=vendor, cl_platform_name=NAMES[vendor], **settings
    )


def register(folder, **libraries):
    for name, library in libraries.items():
        (folder / f"{name}.icd").write_text(f"{library}\n")
    return {"OCL_ICD_VENDORS": folder}


def test_platforms_come_in_the_loaders_order_and_devices_count_across_them():
    env = merge(driver("nvidia", 1), driver("intel", 3), driver("other", 2, pocl=True))
    listed = re.findall(r"Platform #\d+: (.*)", run([need_program("clinfo"), "-l"], env).stdout)
    assert len(listed) == 4
    script = """show([
        [device.label, query_info(device.platform, PlatformInfo.NAME)]
        for device in get_devices("opencl:*")
    ])"""
    counts = {"NVIDIA": 1, "INTEL": 3, "OTHER": 2}
    names = [name for name in listed for _ in range(counts.get(name, 1))]
    assert ask(script, env) == [[f"opencl:{n}", name] for n, name in enumerate(names)]


def test_a_driver_named_only_by_the_variable_is_listed_and_none_twice(tmp_path):
    other, nvidia = opencl.library("other"), opencl.library("nvidia")
    env = merge(
        driver("nvidia"),
        driver("other"),
        register(tmp_path, a=other, b=other.name),
        {"OCL_ICD_FILENAMES": f"{other}::{nvidia.name}:{nvidia}"},
    )
    assert ask(LIST, env) == {"state": "ready", "reason": None, "platforms": ["OTHER", "NVIDIA"]}


def test_the_vendors_variable_may_name_one_file_or_one_library(tmp_path):
    register(tmp_path, a=opencl.library("other"), b=opencl.library("nvidia"))
    for chosen in (tmp_path / "b.icd", opencl.library("nvidia")):
        env = merge(driver("nvidia"), driver("other"), {"OCL_ICD_VENDORS": chosen})
        assert ask(LIST, env)["platforms"] == ["NVIDIA"]


def test_an_icd_file_saved_with_a_bom_and_crlf_still_names_its_driver(tmp_path):
    (tmp_path / "a.icd").write_bytes(f"\ufeff{opencl.library('nvidia')} \r\n".encode())
    (tmp_path / "empty.icd").touch()
    (tmp_path / "folder.icd").mkdir()
    env = merge(driver("nvidia"), {"OCL_ICD_VENDORS": tmp_path})
    script = "from ur_adapters.opencl.adapter import OpenClAdapter; show(OpenClAdapter().drivers())"
    assert ask(script, env) == [str(opencl.library("nvidia"))]
    (tmp_path / "folder.icd").rmdir()
    assert ask(LIST, env)["platforms"] == ["NVIDIA"]


def test_drivers_are_listed_although_the_loader_is_broken(tmp_path):
    (tmp_path / "libOpenCL.so.1").write_text("cut short")
    found = ask(LIST, merge(driver("nvidia"), {"LD_LIBRARY_PATH": str(tmp_path)}))
    assert found["platforms"] == ["NVIDIA"]
    assert "libOpenCL.so.1 does not load" in found["reason"]


def test_a_failing_driver_costs_only_itself(tmp_path):
    (tmp_path / "libcut.so").write_text("cut short")
    libraries = {vendor: opencl.library(vendor) for vendor in ("nvidia", "intel", "other")}
    env = merge(
        driver("nvidia"),
        driver("intel", error_devices=-6),
        driver("other", error_platforms=-5),
        register(tmp_path, **libraries, cut=tmp_path / "libcut.so", maths="libm.so.6", gone="x.so"),
    )
    found = ask(LIST, env)
    assert (found["state"], found["platforms"]) == ("ready", ["NVIDIA"])
    assert "platform 'INTEL': clGetDeviceIDs failed with CL_OUT_OF_HOST_MEMORY" in found["reason"]
    assert "clIcdGetPlatformIDsKHR failed with CL_OUT_OF_RESOURCES" in found["reason"]
    assert "libcut.so does not load" in found["reason"]
    assert "libm.so.6 is no OpenCL driver" in found["reason"]
    assert "x.so" not in found["reason"]


@pytest.mark.parametrize(
    ("settings", "env", "state", "reason"),
    [
        ({}, {}, "absent", "no device on platform 'NVIDIA'"),
        ({}, {"CUDA_VISIBLE_DEVICES": ""}, "ready", "under CUDA_VISIBLE_DEVICES=''"),
        ({"error_devices": -5}, {}, "failed", "CL_OUT_OF_RESOURCES"),
        ({"error_platforms": -1001}, {}, "absent", "no platform in libopencl_nvidia"),
        ({"error_platforms": -1001}, {"CUDA_VISIBLE_DEVICES": "9"}, "ready", "DEVICES='9'"),
        ({}, {"OCL_ICD_VENDORS": "/no/such/folder"}, "absent", 'pip install "ur_py[opencl]"'),
    ],
)
def test_no_devices_is_told_from_failure(settings, env, state, reason):
    found = ask(WITHOUT_PYOPENCL + LIST, merge(driver("nvidia", 0, **settings), env))
    assert found["state"] == state
    assert reason in found["reason"]


def loader_file(which):
    if which == "pyopencl's ocl-icd":
        need_module("pyopencl")
        package = Path(importlib.util.find_spec("pyopencl").origin).parent
        return next(package.parent.glob("pyopencl*/**/libOpenCL*"), None) or pytest.skip(
            "needs pyopencl's wheel"
        )
    if which == "Khronos's":
        return need_path("oneapi/lib/libOpenCL.so.1")
    return None


@pytest.mark.parametrize("which", ["the system's", "pyopencl's ocl-icd", "Khronos's"])
@pytest.mark.parametrize(
    ("gpus", "sorting"), [((1, 1, 1, 1), None), ((1, 2, 1, 3), None), ((1, 2, 1, 3), "none")]
)
def test_drivers_opened_without_the_loader_keep_its_order(tmp_path, which, gpus, sorting):
    if loader := loader_file(which):
        (tmp_path / "libOpenCL.so.1").symlink_to(loader)
    *in_folder, in_variable = map(opencl.library, opencl.VENDORS)
    env = merge(
        *map(driver, opencl.VENDORS, gpus),
        register(tmp_path, **dict(zip("mza", in_folder, strict=True))),
        {"OCL_ICD_FILENAMES": in_variable, "OCL_ICD_PLATFORM_SORT": sorting},
        {"LD_LIBRARY_PATH": str(tmp_path)},
    )
    script = """
        from ur_adapters.opencl.adapter import OpenClAdapter
        def order(adapter):
            return [platform.get("CL_PLATFORM_NAME") for platform, _ in adapter.start().platforms]
        alone = OpenClAdapter()
        alone.use_only(alone.drivers()[::-1])
        show([order(alone), order(OpenClAdapter())])
    """
    without_loader, through_loader = ask(script, env)
    assert sorted(through_loader) == sorted(NAMES.values())
    assert without_loader == through_loader


@pytest.mark.parametrize("where", ["fault_load", "fault_devices"])
def test_a_crashing_driver_is_named_and_the_other_platforms_are_listed(where):
    env = merge(driver("nvidia"), driver("intel", 2), driver("other", **{where: "crash"}))
    snapshot = json.loads(urinfo("--json", env=env).stdout)
    assert opencl.LIBRARIES["other"] in snapshot["adapters"]["opencl"]["reason"]
    devices = [d for d in snapshot["devices"] if d["label"].startswith("opencl:")]
    assert sorted(d["info"]["VENDOR_ID"] for d in devices) == [0x10DE, 0x8086, 0x8086]


def test_a_crash_of_the_only_installed_driver_is_a_failure_not_an_absence():
    done = urinfo("--select", "opencl:*", env=driver("nvidia", fault_init="crash"))
    assert done.returncode == 1
    assert opencl.LIBRARIES["nvidia"] in done.stderr
