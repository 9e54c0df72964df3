"""Machines with readings and processes."""

from tests.machines.tree import partitioned_machine, write_machine
from tests.standins import nvml
from tests.support.hosts import nvidia_host, uuid_of
from tests.support.run import merge

GIB = 1 << 30
NVIDIA, AMD, INTEL = "0000:17:00.0", "0001:02:00.0", "0000:18:00.0"


def address_of(number):
    return f"0000:{0x17 + 0x10 * number:02x}:00.0"


def nvidia_server(root, *overrides):
    """An idle 80 GiB GPU for each dict, and its own folder of reservations."""
    idle = {"memory": 80 * GIB, "free_memory": 80 * GIB, "reserved_memory": 0, "busy": 0}
    gpus = [
        {"address": address_of(number), "uuid": uuid_of(number), "numa": 0, **idle, **own}
        for number, own in enumerate(overrides)
    ]
    return nvidia_host(root, gpus) | {"UR_PY_LOCK_DIR": str(root)}


def amd_partitions(root, count):
    return {"UR_PY_SYSROOT": str(write_machine(partitioned_machine(count), root))}


def add_process(root, pid, command, *, uid=0, job=None, container=None):
    """What /proc shows of it."""
    cgroup = f"/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0" if job else "/init"
    cgroup += f"/docker-{container}.scope" if container else ""
    folder = root / f"proc/{pid}"
    folder.mkdir(parents=True)
    (folder / "cmdline").write_text(command.replace(" ", "\0") + "\0")
    (folder / "status").write_text(f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n")
    (folder / "cgroup").write_text(f"0::{cgroup}\n")


def add_rocm_process(root, pid, node, memory):
    """What KFD shows of it. `node` is the GPU's number among KFD's nodes, after the CPUs'."""
    folder = root / f"sys/class/kfd/kfd/proc/{pid}"
    folder.mkdir()
    (folder / f"vram_{1000 * node}").write_text(f"{memory}\n")


def three_vendors(root, **nvidia):
    """An H200 at work, an AMD card of two partitions, and an Arc. A job is on the first two."""
    sensors = {"energy1_input": 5_000_000, "power1_max": 190_000_000, "temp1_input": 52_000}
    on_intel = {f"hwmon/hwmon9/{name}": value for name, value in sensors.items()}
    h200 = {"address": NVIDIA, "uuid": uuid_of(0), "memory": 140 * GIB, "free_memory": 40 * GIB}
    h200 |= {"reserved_memory": 0, "busy": 87, "power": 612_000, "temperature": 67}
    h200 |= {"processes": [{"pid": 4242, "memory": 99 * GIB, "busy": 87}]} | nvidia
    amd = {"pci": AMD, "unique_id": "a1", "partitions": 2, "model": "AMD Instinct MI300X"}
    amd |= {"memory": 192 * GIB, "kfd_memory": 96 * GIB, "device_id": 0x74A1}
    amd |= {"files": {"gpu_busy_percent": 45}, "hwmon": {"power1_average": 380_000_000}}
    gpus = [
        {"vendor": "nvidia", "pci": NVIDIA, "uuid": uuid_of(0)},
        amd,
        {"vendor": "intel", "pci": INTEL, "model": "a770", "files": on_intel},
    ]
    write_machine({"numa_cpus": ["0-7"], "gpus": gpus}, root)
    add_process(root, 4242, "python train.py --epochs 90", uid=1234, job=3385)
    add_process(root, 5151, "vllm serve", container="c0ffee" + "0123456789" * 5 + "abcdef01")
    add_rocm_process(root, 5151, 2, 64 * GIB)
    return merge({"UR_PY_SYSROOT": str(root)}, nvml.environment([h200]))
