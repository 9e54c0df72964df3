"""Threads, memory, peers and the user's variables. numactl, GCC's OpenMP and real ROCm judge."""

import json
import os
import subprocess
import sys

import pytest

from tests.placement.machines import FRONTIER, TWO_SOCKETS, address, nvidia, on, one_error, tree
from tests.rig import on_amd
from tests.support.mpi import no_launcher
from tests.support.oracles import need_program
from tests.support.run import urinfo
from ur_py import InvalidValueError, plan_ranks
from ur_py.info.cpulist import format_cpulist
from ur_py.kernel.sysroot import Sysroot
from ur_py.kernel.topology import read_topology

HOST = sorted(os.sched_getaffinity(0))
ALONE = ("exec", "--rank", "0", "--ranks", "1")
ONE_NODE = {"numa_cpus": [",".join(map(str, HOST))], "cores": list(map(str, HOST))}
ONE_NODE["gpus"] = [nvidia(0)]
OPENMP = r"""
#define _GNU_SOURCE
#include <omp.h>
#include <sched.h>
#include <stdio.h>
int main(void) {
#pragma omp parallel
    {
        int place = omp_get_place_num(), cpus[1024];
        omp_get_place_proc_ids(place, cpus);
        printf("%d %d %d\n", sched_getcpu(), cpus[0], omp_get_place_num_procs(place));
    }
}
"""
REPORT_ROCM = """
import json, os
from ur_py import PCI_ADDRESS, get_device, query_info
names = [f"{backend}:{os.environ[backend.upper()]}" for backend in ("hip", "hsa", "rocm_smi")]
print(json.dumps([str(query_info(get_device(name), PCI_ADDRESS)) for name in names]))
"""


def test_openmp_runs_one_thread_on_each_cpu_of_the_rank(tmp_path):
    compiler = [need_program("cc"), "-fopenmp", "-xc", "-", "-o", tmp_path / "threads"]
    subprocess.run(compiler, input=OPENMP, text=True, check=True)
    stale = {"OMP_NUM_THREADS": "99", "OMP_PLACES": "sockets", "OMP_PROC_BIND": "false"}
    for options, cpus in (((), HOST), (("--cores-per-rank", "1"), HOST[:1])):
        done = on(ONE_NODE, *ALONE, "--omp", *options, "--", tmp_path / "threads", env=stale)
        assert sorted(done.stdout.splitlines()) == sorted(f"{cpu} {cpu} 1" for cpu in cpus)


@pytest.mark.parametrize(("how", "policy"), [("strict", "bind"), ("Prefer", "preferred")])
def test_numactl_shows_the_memory_policy(how, policy):
    [node] = read_topology(Sysroot()).nodes_of(HOST[:1])
    machine = {"numa_cpus": [*[None] * node, str(HOST[0])], "gpus": [nvidia(0, node)]}
    words = ("--cpus", HOST[0], "--mem-bind", how, "--", need_program("numactl"), "--show")
    lines = on(machine, *ALONE, *words).stdout.splitlines()
    shown = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert (shown["policy"], shown["physcpubind"]) == ([policy], [str(HOST[0])])
    assert shown["membind" if how == "strict" else "preferred node"] == [str(node)]


def test_a_memory_policy_that_the_kernel_refuses_stops_the_command():
    machine = {"numa_cpus": [*[None] * 999, format_cpulist(HOST)], "gpus": [nvidia(0, 999)]}
    done = on(machine, *ALONE, "--mem-bind", "strict", "--", "echo", "ran")
    assert "cannot bind memory to NUMA node 999: Invalid argument" in one_error(done, 125)


@pytest.mark.parametrize(
    "options", [(), ("--peers",), ("--mask-style", "index"), ("--gpus", "keep")]
)
def test_each_backends_index_names_the_ranks_own_gpu_in_real_rocm(options):
    fields = [f"--set={name.upper()}={{{name}}}" for name in ("hip", "hsa", "rocm_smi")]
    words = ("exec", "--rank", 2, "--ranks", 4, *options, *fields, "--", sys.executable, "-c")
    done = urinfo(*words, REPORT_ROCM, env=no_launcher(), prefix=on_amd(tree("mi300a-x4")))
    assert json.loads(done.stdout) == ["0002:02:00.0"] * 3, done.stderr


def test_the_fields(enter):
    enter("frontier")
    fields = "local_rank local_ranks gpu numa cpus threads net hip rocm_smi"
    variables = {name: f"{{{name}}}" for name in fields.split()} | {"B": "{{{ Local_Rank }}}"}
    row = plan_ranks(2, gpus_per_rank=4, cores_per_rank=20, smt=False, variables=variables)[1]
    assert {name: row.env.set[name] for name in variables} == {
        "local_rank": "1",
        "local_ranks": "2",
        "gpu": ",".join(list(FRONTIER)[4:]),
        "numa": "0,2",
        "cpus": "0-15,32-35",
        "threads": "20",
        "net": "hsn2,hsn3",
        "hip": "0,1,2,3",
        "rocm_smi": "4,5,6,7",
        "B": "{1}",
    }


def test_peers_stay_visible_after_the_ranks_own(enter):
    enter(TWO_SOCKETS, CUDA_VISIBLE_DEVICES="1,4,6")
    row = plan_ranks(3, peers=True, mask_style="index", variables={"N": "{cuda} {nvml}"})[1]
    assert (row.gpus, row.cpus[0]) == ((address(4),), 48)
    assert (row.env.set["CUDA_VISIBLE_DEVICES"], row.env.set["N"]) == ("4,1,6", "0 4")


def test_ranks_that_keep_their_gpus_still_take_turns_among_equal_cards():
    cards = [{"kind": "infiniband", "name": f"mlx5_{n}", "pci": address(9 + n)} for n in range(2)]
    words = ("--ranks", 2, "--set", "UCX={rdma}:1", "--", "printenv", "UCX")
    for rank in range(2):
        env = {"CUDA_VISIBLE_DEVICES": rank}
        done = on(TWO_SOCKETS | {"devices": cards}, "exec", "--rank", rank, *words, env=env)
        assert done.stdout == f"mlx5_{rank}:1\n"


@pytest.mark.parametrize(
    ("machine", "variables"),
    [
        (TWO_SOCKETS, {"CUDA_VISIBLE_DEVICES": "{cuda}"}),
        ("frontier", {"ROCR_VISIBLE_DEVICES": "{hsa}"}),
        ("frontier", {"HIP_VISIBLE_DEVICES": "{local_rank}"}),
    ],
)
def test_a_mask_that_would_hide_the_ranks_gpu_is_refused(enter, machine, variables):
    enter(machine)
    with pytest.raises(InvalidValueError, match=r"would hide .* of rank 1"):
        plan_ranks(2, variables=variables)


def test_a_mask_that_shows_the_ranks_gpu_is_set(enter):
    enter("frontier")
    row = plan_ranks(2, variables={"HIP_VISIBLE_DEVICES": "{hip}"})[1]
    assert row.env.set["HIP_VISIBLE_DEVICES"] == "0"


def test_idle_cores_that_ranks_add_are_runs_of_neighbours(enter):
    enter("frontier")
    with pytest.warns(UserWarning, match="may run far"):
        first, second = plan_ranks(5, cores_per_rank=12, smt=False)[:2]
    assert format_cpulist(first.cpus) == "28-29,44-45,48-55"
    assert format_cpulist(second.cpus) == "30-31,46-47,56-63"


def test_a_templates_text_stays_text(tmp_path):
    text = f"$(touch {tmp_path}/ran); `id` $HOME %s = \\n"
    done = on(ONE_NODE, *ALONE, "--set", f"A={text}{{local_rank}}", "--", "printenv", "A")
    assert done.stdout == f"{text}0\n" and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--set", "A={hsaa}"), "unknown field 'hsaa'"),
        (("--set", "A={hsa}"), "{hsa} has no value"),
        (("--set", "A={rdma}"), "{rdma} has no value, as no working network card"),
        (("--set", "A"), "NAME=TEMPLATE"),
        (("--cores-per-rank", "9999"), "9999 cores"),
        (("--cores-per-rank", "1", "--cores", "keep"), "contradict"),
        (("--timeout", "nan"), "timeout"),
    ],
)
def test_bad_options_give_125_and_the_command_never_starts(options, message):
    assert message in one_error(on(ONE_NODE, *ALONE, *options, "--", "echo", "ran"), 125)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": {"A": "{gpu.__class__}"}}, "unknown field"),
        ({"variables": {"A": "{gpu"}}, "no partner"),
        ({"variables": {"A B": ""}}, "no name"),
        ({"variables": {"A": 1}}, "needs text"),
        ({"variables": ["A=1"]}, "map names"),
        ({"variables": {"A": "{rdma}"}}, "hsn0 has no RDMA device"),
        ({"mem_bind": "local"}, "'strict' or 'prefer'"),
        ({"mask_style": "name"}, "'name'"),
        ({"cores_per_rank": 0}, "from 1"),
        ({"smt": "no"}, "True or False"),
    ],
)
def test_bad_arguments(enter, options, message):
    enter("frontier")
    with pytest.raises(InvalidValueError, match=message):
        plan_ranks(1, **options)
