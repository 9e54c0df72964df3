"""`urinfo ranks` under real launchers, on real ROCm and on the stand-in CUDA driver."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.machines.files import cpu_numbers
from tests.machines.tree import write_machine
from tests.rig import on_amd
from tests.standins import cuda
from tests.support.hosts import nvidia_gpus, nvidia_host
from tests.support.mpi import MPIS, mpi4py_environment, mpirun, no_launcher
from tests.support.oracles import need_module
from tests.support.run import merge, run, urinfo
from tests.support.schemas import report

URINFO = [sys.executable, "-m", "ur_py"]
RANKS = [*URINFO, "ranks", "--json"]
CPUS = sorted(os.sched_getaffinity(0))
ADDRESSES = ["0000:02:00.0", "0001:02:00.0"]


@pytest.fixture(autouse=True)
def _mpi4py():
    need_module("mpi4py")


@pytest.fixture(scope="module")
def two_sockets(tmp_path_factory):
    """Each half of this host's cores is a NUMA node with one GPU."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = sorted({tuple(cpu_numbers(Path(siblings.format(n)).read_text())) for n in CPUS})
    if len(cores) < 2:
        pytest.skip("needs two cores")
    halves = cores[: len(cores) // 2], cores[len(cores) // 2 :]
    near = [sorted(cpu for core in half for cpu in core if cpu in CPUS) for half in halves]
    machine = {
        "numa_cpus": [",".join(map(str, cpus)) for cpus in near],
        "gpus": [{"pci": a, "unique_id": f"ab{n}", "numa": n} for n, a in enumerate(ADDRESSES)],
    }
    return write_machine(machine, tmp_path_factory.mktemp("node")), near


def by_rank(*wrappers):
    """A command whose rank N runs under the words of `wrappers[N]`."""
    cases = "".join(f'{n}) exec {shlex.join(map(str, w))} "$@";;' for n, w in enumerate(wrappers))
    return ["sh", "-c", f"case ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} in {cases} esac", "sh"]


def said(found, field="findings"):
    return [(each["code"], each["ranks"]) for each in found[field]]


def alone(*args, env=None, **options):
    """A job of one, without a launcher."""
    env = merge(no_launcher(), mpi4py_environment("mpich"), env or {})
    return urinfo("ranks", *args, env=env, **options)


@pytest.mark.parametrize("mpi", MPIS)
def test_a_job_placed_by_exec_passes(mpi, two_sockets):
    tree, near = two_sockets
    done = mpirun(mpi, 2, [*URINFO, "exec", "--", *RANKS], prefix=on_amd(tree))
    assert done.returncode == 0, done.stdout + done.stderr
    found = report(done.stdout)
    rows = [(row["gpus"], cpu_numbers(row["cpus"]), row["predicted"]) for row in found["ranks"]]
    assert rows == [([gpu], cpus, False) for gpu, cpus in zip(ADDRESSES, near, strict=True)]
    assert found["findings"] == found["notes"] == []


@pytest.mark.parametrize("mpi", MPIS)
def test_a_job_placed_wrongly_is_found(mpi, two_sockets):
    tree, near = two_sockets
    command = ["taskset", "-c", near[0][0], *RANKS]
    done = mpirun(mpi, 2, command, {"HIP_VISIBLE_DEVICES": "1"}, prefix=on_amd(tree))
    assert done.returncode == 1, done.stderr
    found = report(done.stdout[: done.stdout.index("\n}\n") + 2])  # MPICH may add a word
    assert [row["gpus"] for row in found["ranks"]] == [ADDRESSES[1:]] * 2
    assert said(found) == [
        (code, [0, 1]) for code in ("shared_gpu", "far_from_gpu", "overlapping_cores")
    ]


def test_an_absent_runtime_is_predicted_and_marked(two_sockets):
    tree, near = two_sockets
    wrappers = [
        ["env", "ROCR_VISIBLE_DEVICES=0", "taskset", "-c", near[0][0]],
        ["taskset", "-c", near[1][0]],
    ]
    command = [*by_rank(*wrappers), *URINFO, "ranks"]
    done = mpirun("mpich", 2, command, {"ROCM_PATH": tree}, prefix=on_amd(tree, None))
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert [line.split()[1:] for line in lines[:3]] == [
        ["RANK", "CPUS", "GPUS"],
        ["0", str(near[0][0]), f"{ADDRESSES[0]}*"],
        ["1", str(near[1][0]), f"{ADDRESSES[0]}*,{ADDRESSES[1]}*"],
    ]
    assert [line.split()[1] for line in lines if line.startswith("note")] == [
        "[predicted]",
        "[unbound]",
    ]


@pytest.mark.parametrize("mpi", MPIS)
def test_ranks_whose_driver_hangs_or_crashes_are_reported_and_the_job_ends(mpi, tmp_path):
    gpus = nvidia_gpus({}, {})
    host = nvidia_host(tmp_path, gpus)

    def faulty(fault):
        settings = cuda.environment(gpus, fault_init=fault)
        return ["env", *(f"{n}={value}" for n, value in settings.items() if n not in host)]

    wrappers = by_rank(faulty("hang"), faulty("crash"), ["env", "CUDA_VISIBLE_DEVICES=1"])
    command = [*wrappers, *RANKS, "--timeout", 5]
    done = mpirun(mpi, 3, command, host)
    assert done.returncode == 1, done.stderr
    found = report(done.stdout[: done.stdout.index("\n}\n") + 2])
    hung, crashed, fine = found["ranks"]
    assert hung["gpus"] is None and "cuda timed out" in hung["problem"]
    assert crashed["gpus"] is None and "crashed" in crashed["problem"]
    assert fine["gpus"] == [gpus[1]["address"]]
    assert said(found)[:2] == [("probe_failed", [0]), ("probe_failed", [1])]


def test_probes_do_not_hold_the_launchers_descriptors(tmp_path):
    script = f"""
import os, sys
from ur_py.checks.ranks.probe import view_of_this_rank
launcher = os.open({str(tmp_path)!r}, os.O_RDONLY)
os.set_inheritable(launcher, True)
report = os.dup(1)
def holds(_):
    try:
        held = os.path.samestat(os.fstat(launcher), os.stat({str(tmp_path)!r}))
    except OSError:
        held = False
    os.write(report, b"%d" % held)
assert view_of_this_rank(30, holds).gpus
os.fstat(launcher)
"""
    done = run([sys.executable, "-c", script], nvidia_host(tmp_path, nvidia_gpus({})))
    assert done.returncode == 0, done.stderr
    assert set(done.stdout) == {"0"}


def test_ranks_on_one_mig_slice_while_another_idles(tmp_path):
    slices = [{"uuid": b"a" * 16}, {"uuid": b"b" * 16}]
    env = nvidia_host(tmp_path, nvidia_gpus({"slices": slices, "numa": -1}))
    env["CUDA_VISIBLE_DEVICES"] = "MIG-62626262-6262-6262-6262-626262626262"
    done = mpirun("mpich", 2, RANKS, env)
    found = report(done.stdout[: done.stdout.index("\n}\n") + 2])
    assert found["findings"][0]["cause"] == (
        "2 ranks are on 0000:17:00.0/1, while none is bound to 0000:17:00.0/0"
    )
    assert said(found, "notes") == [("unknown_locality", [0, 1])]


def test_a_rank_without_a_gpu_says_why(tmp_path):
    env = nvidia_host(tmp_path, nvidia_gpus({})) | {"CUDA_VISIBLE_DEVICES": "4"}
    done = alone("--json", env=env)
    (finding,) = report(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (1, "no_gpu")
    assert "CUDA_VISIBLE_DEVICES" in finding["cause"]


def test_an_mpi_that_does_not_fit_the_launcher_is_an_error():
    done = mpirun("openmpi", 2, RANKS, mpi4py_environment("mpich"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "job of one rank, but OMPI_COMM_WORLD_SIZE is 2: mpi4py uses MPICH" in done.stderr


def test_a_batch_script_is_a_true_job_of_one():
    env = {"SLURM_LOCALID": "0", "SLURM_NTASKS": "16"}
    assert len(report(alone("--json", env=env).stdout)["ranks"]) == 1


def test_without_mpi_there_is_one_clear_line(tmp_path):
    without = "import sys; sys.modules['mpi4py'] = None; from ur_py.cli import run; run()"
    no_library = {"MPI4PY_MPIABI": None, "MPI4PY_LIBMPI": tmp_path / "libmpi.so"}
    for done, cause in [
        (run([sys.executable, "-c", without, "ranks"]), "pip install 'ur_py[mpi]'"),
        (alone(env=no_library), "mpi4py cannot load MPI"),
        (alone(env={"UR_PY_SNAPSHOT": "node.json"}), "unset UR_PY_SNAPSHOT"),
    ]:
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert cause in done.stderr


def test_the_job_ends_although_one_rank_cannot_load_mpi(tmp_path):
    impatient = (
        "from ur_py.checks.ranks import gather as rank_gather; rank_gather.START_SECONDS = 1;"
        "from ur_py.cli import run; run()"
    )
    broken = ["env", "-u", "MPI4PY_MPIABI", f"MPI4PY_LIBMPI={tmp_path}/libmpi.so"]
    command = [*by_rank(["env"], broken), sys.executable, "-c", impatient, "ranks", "--timeout", 2]
    done = mpirun("mpich", 2, command)
    assert done.returncode != 0 and "mpi4py cannot load MPI" in done.stderr


def test_tiles_are_gpus_and_an_integrated_gpu_beside_them_is_none(tmp_path):
    gpus = [
        {"vendor": "intel", "pci": "0000:00:02.0", "integrated": True},
        {"vendor": "intel", "pci": "0000:18:00.0", "tiles": 2, "numa": -1},
    ]
    env = {"UR_PY_SYSROOT": write_machine({"gpus": gpus}, tmp_path)}
    found = report(alone("--json", env=env | {"ZE_FLAT_DEVICE_HIERARCHY": "FLAT"}).stdout)
    assert found["ranks"][0]["gpus"] == ["0000:18:00.0/0", "0000:18:00.0/1"]
    assert said(found, "notes") == [("predicted", [0]), ("unbound", [0])]
