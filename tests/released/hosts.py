"""The simulated hosts of the golden transcripts, and the commands that run on each.

A command is written as in a shell. `> FILE` saves a snapshot: later commands find it as FILE, and
the one that the release saved as released/FILE. A file written as out.* counts as stdout.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest

from tests.machines.tree import load_description, write_machine
from tests.rig import on_amd
from tests.standins import cuda, cupti, level_zero, nvml, opencl
from tests.support.hosts import ADDRESSES, nvidia_gpus, nvidia_host, uuid_of, uuid_text
from tests.support.mpi import mpi4py_environment
from tests.support.oracles import DATA, has_nvidia_gpu, need_module
from tests.support.run import merge

CPUINFO = "vendor_id : AuthenticAMD\nmodel name : Simulated CPU\nflags : sse2 avx avx2 fma\n"
GEN_5 = {"pcie_generation": 5}  # as in the snapshots that the release saved
MEMINFO = "MemTotal: 100663296 kB\nMemAvailable: 50331648 kB\n"


class Host(NamedTuple):
    build: Callable  # takes a folder, and returns the environment and the command prefix
    commands: list


HOSTS = {}


def host(name, machine, *commands):
    """`machine` writes folder/root, and returns its variables, or those and a prefix."""

    def build(folder):
        if has_nvidia_gpu() or Path("/opt/rocm").exists():
            pytest.skip("a real driver would answer beside the simulated ones")
        for module in ("cuda.bindings", "hip", "mpi4py", "pyopencl"):
            need_module(module)
        made = machine(folder)
        env, prefix = made if isinstance(made, tuple) else (made, ())
        (folder / "root/proc/cpuinfo").write_text(CPUINFO)
        (folder / "root/proc/meminfo").write_text(MEMINFO)
        # An OpenCL driver without devices keeps out PoCL, which would describe the real CPU.
        base = opencl.environment([], vendor="other") | {"UR_PY_SYSROOT": folder / "root"}
        return merge(base, mpi4py_environment("mpich"), env), prefix

    HOSTS[name] = Host(build, list(dict.fromkeys(line for group in commands for line in group)))


def text(*commands, env=""):
    return [f"{env} urinfo {command}".strip() for command in commands]


def both(*commands, env=""):
    """As text and as JSON."""
    with_json = ("{} --json {}".format(*each.partition(" ")[::2]) for each in commands)
    return text(*(each for pair in zip(commands, with_json, strict=True) for each in pair), env=env)


def under(envs, *commands):
    return [line for env in envs for line in text(*commands, env=env)]


def replayed(file, *commands, env=""):
    """Live, from the release's snapshot, and from one saved now."""
    sources = f"--from released/{file}.json", f"--from {file}.json"
    return [
        *text(f"--json > {file}.json", *commands, env=env),
        *text(*(f"{command} {source}" for command in commands for source in sources)),
    ]


def kernel_only(machine):
    def write(folder):
        write_machine(machine, folder / "root")
        return {}

    return write


def rig(machine, *envs, **options):
    """The sysroot is a second copy, as the rig shows the real CPUs in its own."""

    def write(folder):
        write_machine(machine, folder / "root")
        prefix = on_amd(write_machine(machine, folder / "rig"), **options)
        return merge(*(env() for env in envs)), prefix

    return write


def nvidia(*overrides):
    return lambda folder: nvidia_host(folder / "root", nvidia_gpus(*overrides))


def standin_cards(machine):
    return [
        {"address": gpu["pci"], "uuid": UUID(gpu["uuid"][4:]).bytes, "minor": gpu.get("minor", 0)}
        | ({"slices": SLICES} if "mig_slices" in gpu else {})
        for gpu in load_description(machine)["gpus"]
        if gpu.get("vendor") == "nvidia"
    ]


def stat(component, events, options=""):
    """One sample at each end, so that the output does not depend on time."""
    names = ",".join(f"{component}:::{event}" for event in events.split())
    return f"stat -e {names} --interval 60 -o - {options} -- true".replace("  ", " ")


SLICES = [{"uuid": uuid_of(8)}, {"uuid": uuid_of(9)}]
MIG = [f"MIG-{uuid_text(number)}" for number in (8, 9)]
EXEC = "exec --dry-run --rank 1 --ranks 2"
IDENTITY = "--prop name,pci_address,uuid,vendor_uuid,partition_index,numa_node"
EVERY_BACKEND = "cuda:*;hip:*;level_zero:*;opencl:*;linux:*;nvml:*;hsa:*;rocm_smi:*;sysman:*"
SURVEY = ("map", "map --predict", "doctor", "topo", "plan --ranks 2")
NVML_EVENTS = """gpu_utilization memory_utilization total_memory allocated_memory unallocated_memory
    power gpu_inst_power gpu_memory_avg_power power_management_limit total_energy_consumption
    power_management_limit_constraint_min power_management_limit_constraint_max temperature
    memory_temperature fan_speed pstate graphics_clock sm_clock memory_clock graphics_max_clock
    sm_max_clock memory_max_clock pcie_tx_throughput pcie_rx_throughput pcie_replay_counter
    gpm_sm_util gpm_fp64_util gpm_pcie_rx_per_sec"""
ROCM_SMI_EVENTS = """busy_percent mem_total_VRAM mem_usage_VRAM power_average:sensor=0
    power_cap:sensor=0 temp_current:sensor=0 fan_rpms:sensor=0 gpu_clk_freq_System:current
    gpu_clk_freq_Memory:current"""
SYSMAN_EVENTS = """gpu_utilization total_memory allocated_memory unallocated_memory power energy
    temperature gpu_clock pcie_tx_bytes pcie_rx_bytes"""


# No GPU, and bad input.


def no_gpu(folder):
    write_machine({}, folder / "root")
    (folder / "h200.json").write_bytes((DATA / "snapshots/format-1.json").read_bytes())
    for name, content in {"cut": '{"format": 1', "newer": '{"format": 9}', "list": "[]"}.items():
        (folder / f"{name}.json").write_text(content)
    return {}


host(
    "no-gpu",
    no_gpu,
    replayed("node", "", "map", "doctor", "topo", "conform"),
    both("map --predict", "doctor", "plan --ranks 1", "metadata", "events", EXEC, "ranks"),
    text("-v", "--version", "env cuda:0", "translate native_cpu:0 linux", "topo --svg out.svg"),
    text("mapp", "--nonsense", "--prop nmae", "--select cdua:0", "--select cuda:gpuu", "env"),
    text("--timeout 0", "--timeout soon", "translate hip:0", "translate junk hip", "plan"),
    text("translate hip:0 hpi", "plan --ranks 0", "exec -- true", "conform nothing", "diff none"),
    text("stat -e nvml:::power -- true", "stat -e junk -- true", "events --from h200.json"),
    text(*(f"map --from {name}.json" for name in ("missing", "cut", "newer", "list"))),
    under(["UR_PY_SYSROOT=missing"], "map", "doctor", "plan --ranks 1", EXEC),
    under(["UR_PY_SNAPSHOT=h200.json"], "", "ranks", EXEC, "events", "plan --ranks 2"),
    both(*(f"{command} --from h200.json" for command in SURVEY)),
    text(*(f"{each} --from h200.json" for each in ("conform", "metadata", "env opencl:1"))),
    text("diff h200.json node.json cut.json"),
)


# NVIDIA, on stand-in drivers.


def h200(folder):
    write_machine("h200-vm", folder / "root")
    cards = [card | GEN_5 for card in standin_cards("h200-vm")]
    drivers = cuda.environment(cards), nvml.environment(cards), opencl.environment(cards)
    return merge(*drivers, cupti.environment())


host(
    "h200-vm",
    h200,
    replayed("node", "", "-v --select cuda:0;nvml:0;linux:0", *SURVEY, "conform", "metadata"),
    both(*SURVEY, "metadata", "env cuda:0", "translate opencl:0 nvml", EXEC, "ranks"),
    text("--no-linear-ids", "conform nvml --json", "conform nvml --junit -", "topo --svg out.svg"),
    text("events nvml", "events nvml:::*power* --json", "events cuda:::dram__bytes_read"),
    text(stat("nvml", NVML_EVENTS), stat("nvml", "power total_energy_consumption", "--json")),
    text(stat("nvml", "power", "--csv"), stat("nvml", "powr"), "stat -e nvml:::power -- missing"),
    text("--json --select nvml:0 --prop name > narrow.json"),
    text(*(f"{each} --from narrow.json" for each in ("map", "doctor", "topo"))),
    under(["ONEAPI_DEVICE_SELECTOR=!cuda:0"], "", "--ignore-device-selector", "doctor", "map"),
    under(["ONEAPI_DEVICE_SELECTOR=cdua:*", "ONEAPI_DEVICE_SELECTOR=cuda:gpuu"], "", "doctor"),
)

host("h200-vm-no-library", kernel_only("h200-vm"), replayed("node", *SURVEY), text("ranks", EXEC))

CUDA_MASKS = ["2,0", "", "0,0", "1,7,0", f"GPU-{uuid_text(1)[:8]}"]
host(
    "nvlink",
    nvidia(
        {"nvlinks": [ADDRESSES[1]] * 4 + ["switch"] * 2} | GEN_5,
        {"nvlinks": [ADDRESSES[0]] * 4 + ["down"], "minor": 5} | GEN_5,
        {"nvlinks": ["switch"] * 18} | GEN_5,
    ),
    replayed("node", "map", "topo", "topo --json", "topo --svg out.svg"),
    under([f"CUDA_VISIBLE_DEVICES={mask}" for mask in CUDA_MASKS], "map", "doctor", EXEC),
    under([f"CUDA_VISIBLE_DEVICES={mask}" for mask in CUDA_MASKS], "map --predict"),
    replayed("masked", "map --json", "topo", "env cuda:1", env="CUDA_VISIBLE_DEVICES=2,0"),
    text(
        *("translate cuda:0 nvml", "translate nvml:1 cuda", "env nvml:1 cuda:0", "ranks"),
        *("map --predict --from released/node.json", "plan --ranks 3 --from released/node.json"),
        *(stat("nvml", "power"), stat("nvml", "power:device=1"), "events power --device cuda:0"),
        env="CUDA_VISIBLE_DEVICES=2,0",
    ),
    text("exec --rank 2 --ranks 3 -- printenv CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER"),
    text("exec --rank 0 --ranks 1 -- missing", "env cuda:0 nvml:0", "translate cuda:7 nvml"),
    text("--json > 2.json", env="NODE=node2"),
    text("--json > 3.json", env="NODE=node3 STANDIN_NVML_1_PCIE_WIDTH=8 STANDIN_NVML_2_LOST=1"),
    both("diff node.json 2.json 3.json", "diff released/node.json 3.json"),
    text("diff released/node.json released/2.json released/3.json", "diff node.json 2.json"),
    text("diff released/node.json 2.json", "diff 2.json masked.json"),
)

NVIDIA_FAULTS = {
    "mismatch": "STANDIN_NVML_INIT_ERROR=18 STANDIN_CUDA_INIT_ERROR=803",
    "lost": "STANDIN_NVML_1_LOST=1 STANDIN_CUDA_1_LOST=1",
    "denied": "STANDIN_NVML_1_DENIED=1 STANDIN_CUDA_1_DENIED=1",
    "crash": "STANDIN_CUDA_FAULT_INIT=crash STANDIN_NVML_FAULT_INIT=abort",
    "reordered": "STANDIN_CUDA_1_SPEED=9",
}
host(
    "nvidia-faults",
    nvidia({}, {}),
    *(replayed(name, "doctor", "conform cuda nvml", env=e) for name, e in NVIDIA_FAULTS.items()),
    under(NVIDIA_FAULTS.values(), "map", "topo", "translate cuda:1 nvml", stat("nvml", "power")),
    text("doctor --json", "map --json", "env nvml:1", "metadata", env=NVIDIA_FAULTS["lost"]),
    text("", "ranks", "events nvml", "env cuda:0", "metadata", env=NVIDIA_FAULTS["mismatch"]),
    text("ranks", env=NVIDIA_FAULTS["reordered"]),
    under([f"STANDIN_CUDA_INIT_ERROR={code}" for code in (100, 802, 804, 999)], "doctor"),
    under([f"STANDIN_NVML_INIT_ERROR={code}" for code in (4, 9)], "doctor"),
    text("--select nvml:* --timeout 0.3", env="STANDIN_NVML_FAULT_INIT=hang"),
)

host(
    "mig",
    nvidia({"slices": SLICES}, {}),
    replayed("node", *SURVEY, f"--select nvml:*.*;cuda:* {IDENTITY}", "conform cuda nvml linux"),
    text("map --json", "topo --json", "translate cuda:0 nvml", f"env {ADDRESSES[0]}/1", "ranks"),
    text(f"translate {ADDRESSES[0]} cuda", f"env {MIG[1]}", f"env {ADDRESSES[0]}", EXEC),
    text(stat("nvml", "power total_memory"), stat("nvml", "gpu_utilization")),
    text(*SURVEY, EXEC, "ranks", env=f"CUDA_VISIBLE_DEVICES={MIG[1]},{MIG[0]}"),
)

host(
    "unlike-nvidia",
    nvidia({"device_id": 0x1EB8, "name": "Tesla T4", "capability": (7, 5)}, {"speed": 9}),
    text(*SURVEY, "map --predict --json", "env cuda:0", f"{EXEC} --gpus keep", "ranks"),
    under(["CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=0"], *SURVEY),
    text(stat("nvml", "power"), "ranks", EXEC, env="CUDA_VISIBLE_DEVICES=0"),
)

host(
    "nvidia-container",
    nvidia({"kernel": {"hidden": True}}, {}, {"kernel": {"uuid": None}}),
    replayed("node", *SURVEY),
    text("map --json", f"translate {ADDRESSES[0]} cuda", f"env {ADDRESSES[0]}", "ranks"),
    text(f"env {ADDRESSES[2]}", stat("nvml", "power")),
)


def wsl(folder):
    (write_machine({}, folder / "root") / "dev/dxg").touch()
    return merge(cuda.environment(nvidia_gpus({}, {})), nvml.environment(nvidia_gpus({}, {})))


host(
    "wsl",
    wsl,
    replayed("node", *SURVEY),
    text("env cuda:1", EXEC, "ranks", "conform cuda nvml linux"),
    under(["CUDA_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES=0,0"], "map", "doctor", "ranks", EXEC),
    text(stat("nvml", "power"), "translate nvml:0 cuda", env="CUDA_VISIBLE_DEVICES=1"),
)


# AMD, with real ROCm on a simulated kernel.


def amd_opencl():
    gpus = load_description("mi300a-x4")["gpus"]
    cards = [{"address": gpu["pci"], "cl_device_max_compute_units": 228} for gpu in gpus]
    return opencl.environment(cards, vendor="amd")


host(
    "mi300a-x4",
    rig("mi300a-x4", amd_opencl),
    replayed("node", "", "-v --select hip:1;hsa:1;rocm_smi:1", "map", "topo", "conform"),
    both("map", "doctor", "plan --ranks 4", "env hip:1 0003:02:00.0"),
    text("metadata", "ranks", "translate opencl:2 rocm_smi", "events rocm_smi"),
    text(stat("rocm_smi", ROCM_SMI_EVENTS), env="HIP_VISIBLE_DEVICES=2"),
)

AMD_MASKS = [
    "ROCR_VISIBLE_DEVICES=3,1,2 HIP_VISIBLE_DEVICES=1",
    "ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=1",
    "ROCR_VISIBLE_DEVICES=GPU-0cee36ddc4255115,0",
    "ROCR_VISIBLE_DEVICES=0,,1",
    "ROCR_VISIBLE_DEVICES=",
    "HIP_VISIBLE_DEVICES='0, 1'",
    "GPU_DEVICE_ORDINAL=2",
]
host(
    "mask-cases-x4",
    rig("mask-cases-x4"),
    text("map", "env hip:3 hip:0", "plan --ranks 4"),
    under(AMD_MASKS, "map", "map --predict", "doctor", "plan --ranks 2"),
    replayed("masked", "map --json", "doctor --json", "translate hsa:0 hip", env=AMD_MASKS[0]),
    text("topo", "env hip:0", "ranks", stat("rocm_smi", "busy_percent"), env=AMD_MASKS[0]),
)

PARTITIONED = {
    "numa_cpus": ["0-3", "4-7"],
    "gpus": [
        {"pci": "0000:85:00.0", "unique_id": "e3aa0000c0de0001", "numa": 1, "partitions": 3},
        {"pci": "0000:05:00.0", "unique_id": "e3aa0000c0de0000", "partitions": 2},
    ],
    "xgmi": [["0000:05:00.0", "0000:85:00.0"]],
}
host(
    "partitions",
    rig(PARTITIONED),
    replayed("node", *SURVEY, "conform hip hsa rocm_smi linux"),
    text("map --json", "topo --json", "topo --svg out.svg", f"--select hip:*;linux:* {IDENTITY}"),
    text("translate 0000:85:00.0 hip", "translate 0000:85:00.2 hsa", "translate hip:4 rocm_smi"),
    text("env 0000:85:00.0/1", "env 0000:05:00.0", "plan --ranks 2 --gpus-per-rank 2"),
    text("map", "ranks", stat("rocm_smi", "busy_percent"), env="HIP_VISIBLE_DEVICES=4,1,0"),
)

TWO_AMD = {"gpus": load_description("mask-cases-x4")["gpus"][:2]}
RENDER_NODES = ["/dev/dri/renderD128", "/dev/dri/renderD129"]


def with_file(machine, path, content, variable):
    """The variable names the folder that holds the file."""

    def write(folder):
        (folder / "extra" / path).parent.mkdir(parents=True)
        (folder / "extra" / path).write_text(content)
        env, prefix = machine(folder)
        return env | {variable: str(folder / "extra")}, prefix

    return write


AMD_TROUBLES = {
    "amd-no-permission": rig(TWO_AMD, denied=["/dev/kfd"]),
    "amd-one-node-refused": rig(TWO_AMD, denied=RENDER_NODES[1:]),
    "amd-one-node-hidden": rig(TWO_AMD, hidden=RENDER_NODES[:1]),
    "amd-all-nodes-hidden": rig(TWO_AMD, hidden=RENDER_NODES),
    "amd-no-kfd": rig(TWO_AMD, hidden=["/dev/kfd"]),
    "amd-broken-library": with_file(
        rig(TWO_AMD, rocm=None), "lib/libamdhip64.so", "not a library", "ROCM_PATH"
    ),
    "amd-no-binding": with_file(
        rig(TWO_AMD), "rocm.py", "raise ModuleNotFoundError('no rocm')", "PYTHONPATH"
    ),
}
for name, machine in AMD_TROUBLES.items():
    host(
        name,
        machine,
        replayed("node", "doctor"),
        text("map", "map --predict", "plan --ranks 2", "env hip:0", "conform hip"),
        text("conform hip --from released/node.json", stat("rocm_smi", "busy_percent")),
    )

host("rocm-6.1", rig(TWO_AMD, rocm="6.1"), text("", "map", "doctor", env="HIP_VISIBLE_DEVICES=1"))


# Intel, on the stand-in driver.


def intel(folder):
    sensors = {"temperature_1": 55, "clock_1": 1100, "sent": 0}
    cards = [level_zero.TWO_CARDS[0] | sensors, level_zero.TWO_CARDS[1]]
    gpus = [
        {"vendor": "intel", "pci": card["address"], "tiles": 2, "numa": numa}
        for numa, card in enumerate(cards)
    ]
    write_machine({"numa_cpus": ["0-3", "4-7"], "gpus": gpus}, folder / "root")
    return level_zero.environment(cards, second=[level_zero.NPU])


ZE_MASKS = [
    "ZE_AFFINITY_MASK=3,0",
    "ZE_AFFINITY_MASK=0.1",
    "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
    "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1.1,0",
    "ZE_FLAT_DEVICE_HIERARCHY=COMBINED ZE_AFFINITY_MASK=1",
]
host(
    "intel-tiles",
    intel,
    replayed("node", "", "-v --select level_zero:1;sysman:1", *SURVEY, "conform"),
    text("map --json", "topo --json", "metadata", "events sysman", "ranks", EXEC),
    text("translate level_zero:3 sysman", "translate 0000:29:00.0 level_zero", "env sysman:0"),
    under(ZE_MASKS, "map", "map --predict", "doctor", "plan --ranks 2"),
    under(["", ZE_MASKS[2]], "env level_zero:1 level_zero:0", "env 0001:c1:00.0/1"),
    replayed("composite", f"--select level_zero:*.* {IDENTITY}", "topo", env=ZE_MASKS[3]),
    text(stat("sysman", SYSMAN_EVENTS, "--device level_zero:1"), stat("sysman", "temperature")),
    text(stat("sysman", "energy total_memory"), env="ZE_AFFINITY_MASK=0,1"),
    replayed("lost", "doctor", "map", env="STANDIN_ZE_1_LOST=1"),
    text("doctor", "", env="STANDIN_ZE_FAULT_INIT=crash"),
)


# Several vendors, and the kernel's files alone.


def three_vendors(folder):
    cards = standin_cards("three-vendors")
    tiles = level_zero.TWO_CARDS[0] | {"address": "0000:18:00.0"}
    integrated = {"address": "0000:00:02.0", "uuid": uuid_of(5), "flags": 1, "device_id": 0x9A49}
    drivers = merge(
        cuda.environment(cards),
        nvml.environment(cards),
        level_zero.environment([integrated, tiles]),
    )
    return rig("three-vendors", lambda: drivers)(folder)


host(
    "three-vendors",
    three_vendors,
    replayed("node", f"--select {EVERY_BACKEND}", *SURVEY),
    text("", "--select *:gpu", "--select !hip:*", "map --json", "topo --json"),
    text("env cuda:0 hip:2 level_zero:1", "translate hip:0 cuda", "ranks", EXEC),
    text("map", "doctor", "plan --ranks 2", env="CUDA_VISIBLE_DEVICES=0"),
)

host(
    "three-vendors-no-library",
    kernel_only("three-vendors"),
    replayed("node", *SURVEY),
    text("map --predict --json", "doctor --json", "topo --svg out.svg", "conform linux", "ranks"),
    text("env hip:0 level_zero:0", "env 0000:3b:00.0", "env cuda:0", "translate linux:2 cuda"),
    text("plan --ranks 3", EXEC, env="ROCR_VISIBLE_DEVICES= CUDA_VISIBLE_DEVICES="),
)

BAD_CARDS = [
    {"vendor": "nvidia", "pci": "0000:11:00.0", "driver": None},
    {"vendor": "nvidia", "pci": "0000:12:00.0", "driver": "vfio-pci"},
    {"vendor": "nvidia", "pci": "0000:13:00.0", "uuid": uuid_of(0), "excluded": True},
    {"vendor": "nvidia", "pci": "0000:14:00.0", "uuid": uuid_of(1), "lost": True},
    {"vendor": "nvidia", "pci": "0000:15:00.0", "uuid": uuid_of(2), "in_sysfs": False},
    {"pci": "0000:21:00.0", "driver": None},
    {"vendor": "intel", "pci": "0000:31:00.0", "driver": "xe", "tiles": 2, "hidden": True},
]
host("bad-cards", kernel_only({"gpus": BAD_CARDS}), replayed("node", *SURVEY), text("map --json"))


def bad_opencl(folder):
    write_machine({}, folder / "root")
    crashing = opencl.environment([], vendor="intel", fault_load="crash")
    return merge(opencl.environment(nvidia_gpus({}) * 2), crashing)


host("bad-opencl", bad_opencl, replayed("node", "", "map", "doctor", "conform opencl"))

SLURM = "SLURM_LOCALID=3 SLURM_NODEID=1 SLURM_STEP_TASKS_PER_NODE=8,4"
LAUNCHES = [
    "LOCAL_RANK=5 LOCAL_WORLD_SIZE=8",
    "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 AFFINITY=0-31",
    "OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4",
    "OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=4 AFFINITY=0-3",
    "MPI_LOCALRANKID=9 MPI_LOCALNRANKS=16 CPUSET=0-63",
    "PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=3",
    "FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=7 FLUX_JOB_NNODES=2 ROCR_VISIBLE_DEVICES=2,3",
    SLURM,
    f"{SLURM} LOCAL_RANK=3",
    f"{SLURM} ROCR_VISIBLE_DEVICES=6",
    f"{SLURM} ROCR_VISIBLE_DEVICES=6,7 SLURM_GPUS_PER_TASK=2",
    f"{SLURM} ROCR_VISIBLE_DEVICES=0,1 SLURM_GPU_BIND=closest",
    f"{SLURM} SLURM_TRES_BIND=gres/gpu:none",
    "SLURM_LOCALID=0",
    "SLURM_LOCALID=x SLURM_NTASKS_PER_NODE=2",
    "SLURM_LOCALID=2 SLURM_NTASKS_PER_NODE=2",
]
host(
    "frontier",
    kernel_only("frontier"),
    replayed("node", "topo", "plan --ranks 8"),
    text("topo --json", "topo --svg out.svg", "plan --ranks 3 --json", "plan --ranks 12"),
    text("plan --ranks 2 --gpus-per-rank 4", "plan --ranks 1 --gpus-per-rank 9"),
    text(*(f"plan --ranks 4 --cpus {cpus}" for cpus in ("1-7,9-15", "0-1", "900", "x"))),
    under(LAUNCHES, "exec --dry-run"),
    under([LAUNCHES[0], LAUNCHES[3], SLURM], "exec --dry-run --gpus keep", "exec --dry-run --json"),
    under([LAUNCHES[3]], "exec --dry-run --cores split", "exec --dry-run --cores keep"),
    text(f"{EXEC} --gpus-per-rank 2 --cpus 0-15", f"{EXEC} --gpus keep --gpus-per-rank 1"),
    text(f"{EXEC} --cores keep --cpus 0", "exec --rank 0 --ranks 1", "exec --json -- true"),
    text("exec -- printenv ROCR_VISIBLE_DEVICES", "exec --cpus 0-99 -- true", env=LAUNCHES[4]),
    both("ranks", env="ROCR_VISIBLE_DEVICES=0 AFFINITY=0-3"),
)
