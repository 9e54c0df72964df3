"""`urinfo stat` without events, a file for each rank, and their merge."""

import csv
import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.counters.machines import ADDRESSES, GPUS
from tests.machines.amd_chips import gpu_metrics
from tests.process.wrappers import URINFO, started
from tests.readings.hosts import GIB, kernel_host
from tests.support.hosts import nvidia_host
from tests.support.mpi import no_launcher
from tests.support.run import urinfo
from tests.support.schemas import report
from ur_py.cli import main

HOST = os.uname().nodename


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    loads = zip(GPUS, (90, 40, 0), strict=True)
    cards = [gpu | {"busy": n, "memory": 80 * GIB, "free_memory": 78 * GIB} for gpu, n in loads]
    return no_launcher() | nvidia_host(tmp_path_factory.mktemp("nvidia"), cards)


def slurm_rank(rank, size):
    names = "JOB_ID STEP_ID PROCID LOCALID NTASKS STEP_NUM_TASKS"
    values = (4242, 0, rank, rank, size, size)
    return {f"SLURM_{name}": value for name, value in zip(names.split(), values, strict=True)}


def test_the_summary_is_of_the_commands_gpus_and_the_rest_passes_through(env):
    own = env | {"CUDA_VISIBLE_DEVICES": "2,0"}
    done = urinfo("stat", "--", "sh", "-c", "cat; exit 3", env=own, input="text")
    title, _, third, first, finding = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (3, "text") and "sh -c cat; exit 3" in title
    assert third.split() == [ADDRESSES[2], "0.0", "0.0", "2048.0"]
    assert first.split() == [ADDRESSES[0], "0.0", "90.0", "2048.0"]
    assert finding.startswith(f"[idle-gpu] {ADDRESSES[2]} on {HOST}")


@pytest.mark.parametrize(
    ("words", "variables", "wanted"),
    [
        ([], {}, ADDRESSES),
        (
            ["--device", "nvml:2", "--device", ADDRESSES[2]],
            {"CUDA_VISIBLE_DEVICES": 0},
            ADDRESSES[2:],
        ),
        ([], {"CUDA_VISIBLE_DEVICES": "1,2,0", "UR_PY_OWN_GPUS": 1}, ADDRESSES[1:2]),
        ([], {"CUDA_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_which_gpus_are_measured(env, words, variables, wanted):
    done = urinfo("stat", *words, "--json", "-o", "-", "true", env=env | variables)
    found = report(done.stdout)
    assert done.returncode == 0 and [gpu["id"] for gpu in found["gpus"]] == wanted
    assert (found["energy_j"] is None) == ("sees no GPU" in done.stderr) == (not wanted)


def test_csv_has_a_row_for_each_gpu(env):
    rows = list(csv.DictReader(urinfo("stat", "--csv", "true", env=env).stderr.splitlines()))
    assert [(row["id"], float(row["mean_utilization"])) for row in rows] == [
        *zip(ADDRESSES, (90, 40, 0), strict=True)
    ]


def test_ranks_on_one_cards_partitions_count_its_sensor_once(tmp_path):
    """The counter goes from 1000 J to 1100 J. Rank 0 sees the first 70, and rank 1 the last 60."""
    env = no_launcher() | kernel_host(tmp_path / "root", {"chip": "mi300x", "partitions": 2})
    table = tmp_path / "root/sys/bus/pci/devices/0000:10:00.0/gpu_metrics"

    def set_counter(joules):
        (tmp_path / "new").write_bytes(gpu_metrics("1.5", energy=joules << 16))
        (tmp_path / "new").replace(table.resolve())

    words = [*URINFO, "stat", "-o", f"{tmp_path}/usage/", "sh", "-c", "echo; cat"]
    with ExitStack() as stack:
        ranks = []
        for rank, joules in enumerate((1000, 1040)):
            set_counter(joules)
            own = env | slurm_rank(rank, 2) | {"ROCR_VISIBLE_DEVICES": rank}
            ranks.append(stack.enter_context(started(words, own, stdin=subprocess.PIPE)))
            ranks[-1].stdout.readline()
        for process, joules in zip(ranks, (1070, 1100), strict=True):
            set_counter(joules)
            process.stdin.close()
            assert process.wait() == 0
    files = [report(path.read_text()) for path in sorted((tmp_path / "usage").iterdir())]
    assert [(f["host"], f["rank"], f["job"], f["energy_j"]) for f in files] == [
        (HOST, 0, "4242", 70),
        (HOST, 1, "4242", 60),
    ]
    merged = report(urinfo("stat", "--merge", tmp_path / "usage", "--json").stdout)
    assert merged["energy_j"] == 100
    assert [(gpu["id"], gpu["ranks"], gpu["energy_j"]) for gpu in merged["gpus"]] == [
        ("0000:10:00.0/0", [0], 100),
        ("0000:10:00.0/1", [1], 100),
    ]


def saved(folder, rank, host="n1", gpu="0000:17:00.0", load=90, joules=100, **fields):
    figures = {"energy_j": joules, "mean_utilization": load, "peak_memory": rank, "missing": {}}
    record = {"format": 1, "kind": "usage", "host": host, "rank": rank, "job": "7", "run": "7.0"}
    record |= {"began": 1000, "seconds": 10, "gpus": [{"id": gpu, **figures}], **fields}
    (folder / f"{len(os.listdir(folder))}.json").write_text(json.dumps(record))


@pytest.fixture
def merge(tmp_path, capsys):
    def merge(*words):
        status = main(["stat", "--merge", str(tmp_path), *words])
        out, err = capsys.readouterr()
        return status, report(out) if "--json" in words and out else out, err

    return merge


@pytest.mark.parametrize(
    ("second", "joules", "seconds"),
    [
        ({}, 100, 10),
        ({"host": "n2", "began": 5}, 200, 10),
        ({"gpu": "0000:65:00.0"}, 200, 10),
        ({"began": 1002, "seconds": 3, "joules": 30}, 100, 10),
        ({"began": 1005}, 150, 15),
        ({"began": 2000, "run": "7.1"}, 200, 20),
        ({"joules": None}, 100, 10),
        ({"joules": None, "host": "n2"}, None, 10),
    ],
    ids=str,
)
def test_each_sensor_counts_once_for_the_time_that_any_rank_watched_it(
    tmp_path, merge, second, joules, seconds
):
    saved(tmp_path, 0)
    saved(tmp_path, 1, **second)
    found = merge("--json")[1]
    assert (found["energy_j"], found["seconds"], found["findings"]) == (joules, seconds, [])


def test_idle_gpus_imbalance_and_missing_ranks_are_named(tmp_path, merge):
    for rank, load in {0: 95, 1: 85, 2: 40, 3: 1, 5: 0}.items():
        saved(tmp_path, rank, host=f"n{rank}", load=load, size=6)
    idle, imbalance, missing = merge("--json")[1]["findings"]
    assert (idle["code"], [gpu["host"] for gpu in idle["gpus"]]) == ("idle-gpu", ["n3", "n5"])
    assert (imbalance["code"], [gpu["host"] for gpu in imbalance["gpus"]]) == ("imbalance", ["n2"])
    assert missing["cause"].startswith("1 of 6 ranks") and missing["cause"].endswith(": 4")
    status, text, _ = merge()
    assert status == 0 and text.startswith("GPU usage of job 7, 5 ranks on 5 nodes: 10.000 s, 500")
    assert "[idle-gpu] 0000:17:00.0 on n[3,5]: idle" in text


def test_a_merge_names_what_it_cannot_use_and_goes_on(tmp_path, merge):
    assert merge()[0] == 125
    saved(tmp_path, 0, host="=n\x1b[2J")
    saved(tmp_path, 1, host="n2")
    saved(tmp_path, 0, job="6", began=2000)
    for damage in ({"joules": float("nan")}, {"load": "high"}, {"gpus": None}, {"kind": "map"}):
        saved(tmp_path, 2, **damage)
    (tmp_path / "cut.json").write_text('{"format": 1, "ki')
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    status, found, err = merge("--json")
    named = {os.path.basename(each["file"]) for each in found["skipped"]}
    assert (status, found["energy_j"]) == (0, 200)
    assert named == set(os.listdir(tmp_path)) - {"0.json", "1.json"}
    assert err.count("\n") == len(named) and all(name in err for name in named)
    assert "\x1b" not in merge()[1] and "\n'=n\\x1b" in merge("--csv")[1]
    status, _, err = merge("-o", str(tmp_path / "1.json"))
    assert status == 125 and "this command's input" in err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--merge", "."], "give no command"),
        (["-o", "/dev/null/usage/"], "cannot write"),
        (["-o", "usage/", "--csv"], "drop -e and --csv"),
        (["--device", "cuda:7"], "cuda:7"),
        (["--interval", "-1"], "interval"),
    ],
)
def test_bad_arguments_are_refused_before_the_command_runs(env, tmp_path, words, said):
    done = urinfo("stat", *words, "--", "echo", "ran", env=env, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, "") and said in done.stderr
    assert done.stderr.count("\n") == 1 and not os.listdir(tmp_path)
