"""The examples, run as a user runs them."""

import os
import sys

from tests.machines.tree import write_machine
from tests.rig import on_amd
from tests.rig.intel import intel_machine
from tests.support.hosts import intel_host, nvidia_gpus, nvidia_host
from tests.support.oracles import PROJECT, need_module
from tests.support.run import run


def example(name, *args, env=None, **options):
    return run([sys.executable, PROJECT / f"examples/{name}.py", *args], env, **options)


def test_the_chooser_takes_the_largest_working_gpu_and_else_the_cpu(tmp_path):
    sizes = {"memory": 1 << 29}, {"memory": 80 << 30, "lost": True}, {"memory": 40 << 30}
    env = nvidia_host(tmp_path, nvidia_gpus(*sizes))
    done = example("choose_device", "cuda:*;opencl:cpu", env=env)
    assert done.stdout == "cuda:2 'NVIDIA H200'\n"
    assert "skipping cuda:1" in done.stderr
    assert example("choose_device", "opencl:cpu").stdout.startswith("opencl:")
    nothing = example("choose_device", "cuda:0,1", env=env)
    assert (nothing.returncode, nothing.stdout) == (1, "")
    assert nothing.stderr.endswith("no device has enough memory\n")


def test_the_chooser_takes_an_amd_or_an_intel_gpu_before_the_cpu(tmp_path):
    need_module("rocm.bindings")
    prefix = on_amd(write_machine("mi300a-x4", tmp_path / "amd"))
    assert example("choose_device", "hip:*;opencl:cpu", prefix=prefix).stdout.startswith("hip:0")
    done = example("choose_device", "level_zero:*;native_cpu:*", env=intel_host(tmp_path / "intel"))
    assert done.stdout.startswith("level_zero:0")


def test_the_affinity_check_follows_the_mask(tmp_path):
    need_module("rocm.bindings")
    cpu = min(os.sched_getaffinity(0))
    gpus = [
        {"pci": "0000:03:00.0", "unique_id": "a1", "numa": 0},
        {"pci": "0000:c1:00.0", "unique_id": "a2", "numa": 1},
    ]
    write_machine({"numa_cpus": [str(cpu), str(cpu + 1)], "gpus": gpus}, tmp_path)
    prefix = ("taskset", "-c", cpu, *on_amd(tmp_path))
    near, far = (
        example("check_affinity", "hip:0", env={"HIP_VISIBLE_DEVICES": mask}, prefix=prefix).stdout
        for mask in "01"
    )
    assert near == "ok: this rank is near hip:0 at 0000:03:00.0\n"
    assert far.startswith("warning: hip:0 at 0000:c1:00.0 is on NUMA node 1")
    assert far.endswith(f"far CPUs [{cpu}]\n")


def test_the_affinity_check_says_when_it_cannot_know(tmp_path):
    env = nvidia_host(tmp_path, nvidia_gpus({"numa": -1}))
    assert example("check_affinity", "cuda:0", env=env).stdout.startswith("note: it is not known")


def test_hip_devices_get_their_smi_index(tmp_path):
    need_module("rocm.bindings")
    write_machine("mask-cases-x4", tmp_path)
    done = example("hip_to_smi", env={"HIP_VISIBLE_DEVICES": "3,0"}, prefix=on_amd(tmp_path))
    # In PCI order the buses are 03, 43, 83 and c1.
    assert done.stdout == "HIP 0 is SMI 1 at 0000:43:00.0\nHIP 1 is SMI 3 at 0000:c1:00.0\n"


LAYER = """
import os, runpy, subprocess, sys
layer = runpy.run_path(sys.argv[1])["Accelerators"]()
print(layer.count(), layer.names()[0], layer.physical_indices(), layer.is_fully_connected())
command = [sys.executable, "-m", "ur_py", "--select", sys.argv[2], "--prop", "pci_address"]
sys.stdout.flush()
subprocess.run(command, env=layer.worker_environment(0))
"""


def through_the_layer(backend, env, **options):
    """What the layer says, and the address of the GPU that a worker's runtime then lists."""
    path = PROJECT / "examples/accelerator.py"
    done = run([sys.executable, "-c", LAYER, path, f"{backend}:*"], env, **options)
    assert done.returncode == 0, done.stderr
    said, listed = done.stdout.splitlines()
    return said, listed.split()[-1]


def test_the_accelerator_layer_on_nvidia(tmp_path):
    env = nvidia_host(tmp_path, nvidia_gpus({}, *[{"nvlinks": ["switch"] * 2}] * 2))
    found = through_the_layer("cuda", env | {"CUDA_VISIBLE_DEVICES": "2,1"})
    assert found == ("2 NVIDIA H200 [2, 1] True", "0001:c1:00.0")
    assert example("accelerator", env=env).stdout.endswith("[0, 1, 2] False\n")


def test_the_accelerator_layer_on_amd(tmp_path):
    need_module("rocm.bindings")
    addresses = ["0000:43:00.0", "0000:03:00.0", "0000:c1:00.0"]
    gpus = [{"pci": a, "unique_id": f"a{n}", "model": "MI300X"} for n, a in enumerate(addresses)]
    prefix = on_amd(write_machine({"gpus": gpus, "xgmi": [addresses[1:]]}, tmp_path))
    found = through_the_layer("hip", {"ROCR_VISIBLE_DEVICES": "1,2"}, prefix=prefix)
    assert found == ("2 MI300X [1, 2] True", "0000:03:00.0")


def test_the_accelerator_layer_on_intel(tmp_path):
    prefix = intel_machine(tmp_path, "a770", "a770", "a770", driver="22")
    said, address = through_the_layer("level_zero", {"ZE_AFFINITY_MASK": "1,2"}, prefix=prefix)
    assert said.startswith("2 ") and said.endswith(" [1, 2] False") and address == "0000:28:00.0"
