"""Each fault gives its state and a reason to act on, and leaves the other adapters working."""

import json
import shutil

import pytest

from tests.machines.tree import write_machine
from tests.rig import KFD_NODES, ROCM_VERSIONS, on_amd, rocm_root
from tests.rig.survey import ROCM, copy_without, survey
from tests.standins.settings import settings
from tests.support.oracles import need_module
from tests.support.run import urinfo

CARDS = ["0000:03:00.0", "0000:43:00.0", "0000:83:00.0"]
RUNTIMES = ("hip", "hsa")
RENDER_NODES = [f"/dev/dri/renderD{minor}" for minor in (128, 129, 130)]
NO_BINDING = "import sys; sys.modules['rocm'] = None"


def machine(root, **every_gpu):
    gpus = [{"pci": pci, "unique_id": f"a{n}" * 8, **every_gpu} for n, pci in enumerate(CARDS)]
    return write_machine({"gpus": gpus}, root)


@pytest.fixture
def tree(tmp_path):
    need_module("rocm.bindings.hip")
    return machine(tmp_path / "tree")


def assert_state(found, backends, state, *words):
    for name in backends:
        assert found[name]["state"] == state, found[name]
        assert found[name]["PCI_ADDRESS"] == []
        assert all(word in found[name]["reason"] for word in words), found[name]["reason"]


def assert_lists(found, backends, cards=CARDS):
    for name in backends:
        assert found[name]["PCI_ADDRESS"] == cards, (name, found[name])


def test_libraries_without_hardware_are_absent_even_without_the_binding(tmp_path):
    found = survey(on_amd(write_machine({}, tmp_path)), before=NO_BINDING)
    assert_state(found, ROCM, "absent", "no AMD GPU")


def test_libraries_without_the_kernel_driver(tmp_path):
    found = survey(on_amd(machine(tmp_path, driver=None)), (*ROCM, "linux"))
    assert_state(found, ROCM, "absent", "load amdgpu")
    assert_lists(found, ["linux"])


def test_the_kernel_driver_without_libraries(tree):
    found = survey(on_amd(tree, rocm=None), (*RUNTIMES, "linux"), env={"ROCM_PATH": "/nowhere"})
    assert_state(found, RUNTIMES, "absent", "install ROCm", "ROCM_PATH", "/nowhere")
    assert_lists(found, ["linux"])


def test_a_missing_binding_names_the_extra(tree):
    found = survey(on_amd(tree), before=NO_BINDING)
    assert_state(found, ["hip"], "failed", "ur_py[hip]")
    assert_lists(found, ["hsa", "rocm_smi"])


def test_a_broken_library_is_a_failure(tree, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").write_text("not a library")
    found = survey(on_amd(tree, rocm=None), ["hip"], env={"ROCM_PATH": tmp_path})
    assert_state(found, ["hip"], "failed", "libamdhip64.so does not load")


@pytest.mark.parametrize(("rocm", "node"), [("6.1", "/dev/kfd"), ("6.3", RENDER_NODES[1])])
def test_no_permission(tree, rocm, node):
    found = survey(on_amd(tree, rocm, denied=[node]), env={"HIP_VISIBLE_DEVICES": "0"})
    assert_state(found, RUNTIMES, "failed", "no permission", node, "group")
    assert_lists(found, ["rocm_smi"])


def test_a_container_without_dev_kfd(tree):
    (tree / "dev/kfd").unlink()
    found = survey(on_amd(tree))
    assert_state(found, RUNTIMES, "failed", "/dev/kfd", "container")
    assert_lists(found, ["rocm_smi"])


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_node_that_a_cgroup_hides_is_skipped(tree, rocm):
    assert_lists(survey(on_amd(tree, rocm, hidden=RENDER_NODES[:1])), ROCM, CARDS[1:])


def test_a_cgroup_that_hides_every_node_is_the_reason(tree):
    assert_state(survey(on_amd(tree, hidden=RENDER_NODES)), ROCM, "ready", "cgroup")


def test_rocm_smi_lists_a_gpu_whose_render_node_is_missing(tree):
    (tree / "dev/dri/renderD129").unlink()
    found = survey(on_amd(tree))
    assert_lists(found, RUNTIMES, CARDS[::2])
    assert_lists(found, ["rocm_smi"])


@pytest.mark.parametrize(
    ("env", "reason", "hsa"),
    [
        ({"ROCR_VISIBLE_DEVICES": ""}, "ROCR_VISIBLE_DEVICES=''", []),
        (
            {"HIP_VISIBLE_DEVICES": "7", "CUDA_VISIBLE_DEVICES": "0"},
            "HIP_VISIBLE_DEVICES='7'",
            CARDS,
        ),
        ({"ROCR_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}, "CUDA_VISIBLE", CARDS[1:2]),
    ],
)
def test_masked_to_nothing_is_ready(tree, env, reason, hsa):
    found = survey(on_amd(tree), RUNTIMES, env=env)
    assert_state(found, ["hip"] if hsa else RUNTIMES, "ready", reason)
    assert_lists(found, ["hsa"], hsa)


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_a_mask_that_fails_hsa_init(tree, rocm):
    found = survey(on_amd(tree, rocm), env={"ROCR_VISIBLE_DEVICES": "0,,1"})
    assert_state(found, RUNTIMES, "failed", "hsa_init", "ROCR_VISIBLE_DEVICES='0,,1'")
    assert_lists(found, ["rocm_smi"])


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_an_empty_override_is_named(tree, rocm):
    found = survey(on_amd(tree, rocm), env={"HSA_OVERRIDE_GFX_VERSION": ""})
    assert_state(found, RUNTIMES, "failed", "hsa_init", "HSA_OVERRIDE_GFX_VERSION")
    assert_lists(found, ["rocm_smi"])


def test_a_missing_symbol_costs_one_key(tree, tmp_path):
    libraries = rocm_root() / "lib"
    copy_without(libraries / "libamdhip64.so", "hipDriverGetVersion", tmp_path / "lib")
    env = copy_without(libraries / "librocm_smi64.so", "rsmi_dev_fan_speed_get", tmp_path / "lib")
    keys = ("PCI_ADDRESS", "DRIVER_VERSION", "FAN_SPEED", "MAX_POWER_LIMIT")
    found = survey(on_amd(tree), ["hip", "rocm_smi"], keys, env)
    assert_lists(found, ["hip", "rocm_smi"])
    assert found["hip"]["DRIVER_VERSION"] == found["rocm_smi"]["FAN_SPEED"] == [None] * 3
    assert found["rocm_smi"]["MAX_POWER_LIMIT"] == [760_000] * 3
    assert {"driver_version", "runtime_version"} & set(found["hip"]["native"][0]) == {
        "runtime_version"
    }


def test_a_cut_off_kfd_file_never_gives_a_wrong_address(tree):
    properties = tree / KFD_NODES / "2/properties"
    properties.write_text(properties.read_text().partition("location_id")[0])
    done = urinfo("--json", prefix=on_amd(tree))
    snapshot = json.loads(done.stdout)
    addresses = {device["info"].get("PCI_ADDRESS") for device in snapshot["devices"]}
    assert addresses - {None} == set(CARDS)


def test_a_gpu_that_rocr_cannot_drive_is_a_failure(tree):
    for node in "123":
        shutil.rmtree(tree / KFD_NODES / node / "mem_banks/0")
    found = survey(on_amd(tree), RUNTIMES)
    assert_state(found, RUNTIMES, "failed")


@pytest.mark.parametrize(("fault", "state"), [("abort", "failed"), ("print", "ready")])
def test_urinfo_contains_a_runtime_that_aborts_or_prints(tree, fault, state):
    done = urinfo("--json", env=settings("KFD", fault_init=fault), prefix=on_amd(tree))
    snapshot = json.loads(done.stdout)
    states = {name: found["state"] for name, found in snapshot["adapters"].items()}
    assert (states["hip"], states["hsa"], states["native_cpu"]) == (state, state, "ready")
    assert state == "ready" or "crashed" in snapshot["adapters"]["hip"]["reason"]
