"""ROCm 6.1 in a wheel, with or without another release as the system's."""

import json

import pytest

from tests.machines.tree import write_machine
from tests.rig import ROCM_7, on_amd, rocm_libraries, rocm_root
from tests.rig.survey import ROCM, survey
from tests.rig.wheels import write_empty_library, write_sdk_wheels, write_torch_wheel
from tests.support.oracles import need_module, need_path
from tests.support.run import ask, urinfo

LAYOUTS = {
    "torch": write_torch_wheel,
    "rocm-sdk": lambda site, rocm: write_sdk_wheels(site, rocm, "_rocm_sdk_core_linux_x86_64"),
}
COPIES = """
import re
def copies():
    maps = open("/proc/self/maps").read()
    return sorted(set(re.findall(r"/.*/lib(?:amdhip64|hsa-runtime64|rocm_smi64).*", maps)))
"""
THEN_TORCH = "import torch; show([torch.hip_version_and_gpus(), copies()])"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    need_module("rocm.bindings.hip")
    return write_machine("mi300a-x4", tmp_path_factory.mktemp("tree"))


@pytest.fixture(scope="module", params=LAYOUTS)
def site(request, tmp_path_factory):
    return str(LAYOUTS[request.param](tmp_path_factory.mktemp("site"), "6.1"))


def test_a_wheels_rocm_is_found_without_importing_it(tree, site):
    no_import = "import atexit, os, sys; atexit.register(lambda: os._exit('torch' in sys.modules))"
    found = survey(on_amd(tree, rocm=None), env={"PYTHONPATH": site}, before=no_import)
    assert [len(found[name]["UUID"]) for name in ROCM] == [4, 4, 4]


def test_commands_find_it_too(tree, site):
    done = urinfo("--json", env={"PYTHONPATH": site}, prefix=on_amd(tree, rocm=None))
    adapters = json.loads(done.stdout)["adapters"]
    assert {adapters[name]["state"] for name in ROCM} == {"ready"}


def test_the_systems_runtime_would_cost_torch_its_gpus(tree, site):
    """The fault that the next test guards against is real on this rig."""
    start = f"import ctypes; ctypes.CDLL('{rocm_libraries()}/libamdhip64.so.6').hipInit(0)\n"
    seen, _ = ask(COPIES + start + THEN_TORCH, {"PYTHONPATH": site}, prefix=on_amd(tree))
    assert seen != [601, 4]


@pytest.mark.parametrize("system", ["6.3", ROCM_7])
@pytest.mark.parametrize("first", ["hip", "hsa", "rocm_smi"])
def test_torch_keeps_its_own_copy_and_its_gpus(tree, site, system, first):
    script = f"assert [len(get_devices(b + ':*')) for b in {(first, *ROCM)}] == [4] * 4\n"
    env = {"PYTHONPATH": site, "ROCM_PATH": rocm_root()}
    seen, copies = ask(COPIES + script + THEN_TORCH, env, prefix=on_amd(tree, system))
    assert seen == [601, 4]
    assert len(copies) == 3 and all(path.startswith(site) for path in copies)


@pytest.mark.latest
def test_amds_opencl_does_not_start_the_systems_runtime(tree, site):
    env = {"PYTHONPATH": site, "OCL_ICD_VENDORS": rocm_root("7") / "etc/OpenCL/vendors"}
    script = "attempt(get_devices, 'opencl:*')\n"
    seen, copies = ask(COPIES + script + THEN_TORCH, env, prefix=on_amd(tree, "7"))
    assert seen == [601, 4]
    assert all(path.startswith(site) for path in copies)


def test_after_torch_its_copy_is_used(tree, site):
    script = "import torch; torch.hip_version_and_gpus()\n"
    script += f"show([[len(get_devices(b + ':*')) for b in {ROCM}], copies()])"
    counts, copies = ask(COPIES + script, {"PYTHONPATH": site}, prefix=on_amd(tree))
    assert counts == [4, 4, 4] and all(path.startswith(site) for path in copies)


@pytest.mark.parametrize(
    "use", ["CDLL('libamdhip64.so.6')", "CDLL('libhsa-runtime64.so.1').hsa_init()"]
)
def test_a_program_that_uses_the_systems_copy_keeps_it(tree, site, use):
    script = f"from ctypes import CDLL; {use}\n"
    script += f"show([[len(get_devices(b + ':*')) for b in {ROCM}], copies()])"
    counts, copies = ask(COPIES + script, {"PYTHONPATH": site}, prefix=on_amd(tree))
    assert counts == [4, 4, 4] and not any(path.startswith(site) for path in copies)


def test_a_torch_without_rocm_and_odd_entries_of_the_path_change_nothing(tree, tmp_path):
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('imported')")
    before = f"import sys; sys.path[:0] = [{str(tmp_path)!r}, '/nowhere', '/dev/null', '']"
    assert len(survey(on_amd(tree), ["hip"], before=before)["hip"]["UUID"]) == 4


def debian_12():
    return {"LD_LIBRARY_PATH": str(need_path("rocm-5.2/usr/lib/x86_64-linux-gnu"))}


def test_debian_12s_hip_is_called_too_old(tree):
    env = debian_12()
    found = survey(on_amd(tree, rocm=None), ["hip"], env=env)
    assert found["hip"]["state"] == "failed"
    assert "too old: its version is 5" in found["hip"]["reason"]


def test_an_old_library_without_an_amd_gpu_is_no_fault(tmp_path):
    env = debian_12()
    found = survey(on_amd(write_machine({}, tmp_path), rocm=None), ["hip"], env=env)
    assert (found["hip"]["state"], found["hip"]["reason"][:10]) == ("absent", "no AMD GPU")


@pytest.mark.parametrize(
    ("backend", "link", "file", "version"),
    [
        ("rocm_smi", "libamd_smi.so.0", "libamd_smi.so.0.0", "0.0"),
        ("rocm_smi", "libamd_smi.so", "libamd_smi.so.0.0", "0.0"),
        ("hip", "libamdhip64.so.5", "libamdhip64.so.5.7.31921", "5.7.31921"),
        ("hip", "libamdhip64.so", "libamdhip64.so.5.7.31921", "5.7.31921"),
    ],
)
def test_too_old_comes_with_the_files_version(tree, tmp_path, backend, link, file, version):
    """Any library without ROCm 6's calls will do. A missing binding must not hide the cause."""
    write_empty_library(tmp_path / file)
    (tmp_path / link).symlink_to(file)
    no_binding = "import sys; sys.modules['rocm'] = None"
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    found = survey(on_amd(tree, rocm=None), [backend], env=env, before=no_binding)[backend]
    assert found["state"] == "failed"
    assert f"too old: its version is {version}," in found["reason"]
