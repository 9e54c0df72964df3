"""`--expect` and `--brief`, and the prolog of the manual."""

import re
import sys

import pytest

from tests.checks.doctor import findings, save_snapshot
from tests.machines.tree import load_description, write_machine
from tests.rig import on_amd
from tests.support.hosts import ADDRESSES, nvidia_gpus, nvidia_host, uuid_of
from tests.support.oracles import PROJECT, need_module
from tests.support.run import run, urinfo

FIRST, SECOND, THIRD, _ = ADDRESSES
IDLE = {"busy": 0, "nvlinks": ["switch"] * 4}


def node(root, *changes, **options):
    return nvidia_host(root, nvidia_gpus(*(IDLE | change for change in changes)), **options)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    return save_snapshot(folder / "good.json", node(folder / "root", {}, {}, {}))


def test_another_node_in_a_job_is_as_expected(good, tmp_path):
    own = [{"address": f"0000:{n + 1}a:00.0", "uuid": uuid_of(n + 8)} for n in range(3)]
    own[2]["kernel"] = {"hidden": True}
    env = node(tmp_path, *own) | {"CUDA_VISIBLE_DEVICES": "1"}
    assert findings(env, "--expect", good) == {}


def test_a_gpu_that_has_left_the_bus(good, tmp_path):
    env = node(tmp_path, {}, {"address": THIRD, "numa": 0})
    assert findings(env) == {}
    found = findings(env, "--expect", good)
    assert found.keys() == {"missing-gpu"} and f"at {SECOND} is missing" in found["missing-gpu"]


def test_each_departure_live_and_from_a_snapshot(good, tmp_path):
    changes = {"pcie_width": 4}, {"nvlinks": ["switch"] * 3}, {"ecc_enabled": 0}
    env = node(tmp_path / "root", *changes, nvml_settings={"driver_version": "570.1"})
    assert findings(env) == {}
    found = findings(env, "--expect", good)
    assert found.keys() == {"narrow-link", "link-down", "not-as-expected"}
    assert f"{FIRST} has a PCIe link of x4, where the good node has x16" in found["narrow-link"]
    assert f"{SECOND} has 3 of the 4 links" in found["link-down"]
    assert f"{THIRD}: ECC off" in found["not-as-expected"]
    assert found["not-as-expected"].count("driver version 570.1") == 1
    saved = save_snapshot(tmp_path / "s.json", env)
    assert findings(None, "--from", saved, "--expect", good) == found


def test_amd_partitions_and_xgmi_links(tmp_path):
    need_module("hip")
    machine = load_description("mi300a-x4")
    first, *others = (gpu["pci"] for gpu in machine["gpus"])
    machine["xgmi"] = [[first, other] for other in others]
    tree = write_machine(machine, tmp_path / "good")
    good = save_snapshot(tmp_path / "good.json", prefix=on_amd(tree))
    in_a_job = on_amd(tree, hidden=["/dev/dri/renderD129"])
    assert findings(None, "--expect", good, prefix=in_a_job) == {}
    machine["xgmi"].pop()
    machine["gpus"][1]["partitions"] = 2
    found = findings(None, "--expect", good, prefix=on_amd(write_machine(machine, tmp_path / "b")))
    assert found.keys() == {"link-down", "not-as-expected"}
    assert f"{others[0]}: partitions 2, where the good node has 1" in found["not-as-expected"]
    assert f"{first} has 2 of the 3 links" in found["link-down"]


def test_a_snapshot_from_before_health_was_saved():
    example = PROJECT / "tests/data/snapshots/format-1.json"
    done = urinfo("doctor", "--from", example, "--expect", example)
    assert "not-as-expected" not in done.stdout and "missing-gpu" not in done.stdout
    assert re.search("not checked: uncorrected errors.*snapshot lacks", done.stdout)


@pytest.mark.parametrize(
    "words", [("--expect", "missing.json"), ("--expect", __file__), ("--brief", "--json")], ids=str
)
def test_bad_input_is_one_line(words):
    done = urinfo("doctor", *words)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_the_manuals_prolog_drains_with_one_line_as_the_reason(good, tmp_path):
    programs = {"urinfo": f'exec {sys.executable} -m ur_py "$@"', "scontrol": 'printf "%s\\n" "$@"'}
    for name, line in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    [script] = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/doctor.md").read_text(), re.S)
    script = script.replace("/usr/local/bin", str(tmp_path))
    script = script.replace("/etc/slurm/good.json", str(good)).replace("--timeout 20", "")
    slurm = {"SLURMD_NODENAME": "n07", "CUDA_VISIBLE_DEVICES": "9"}
    done = run(["sh", "-c", script], node(tmp_path / "healthy", {}, {}, {}) | slurm)
    assert (done.returncode, done.stdout) == (0, "")
    done = run(["sh", "-c", script], node(tmp_path / "ill", {"uncorrected": 2}, {}) | slurm)
    *words, reason = done.stdout.splitlines()
    assert (done.returncode, words) == (1, ["update", "NodeName=n07", "State=DRAIN"])
    assert reason.startswith("Reason=2 findings (missing-gpu, uncorrected-errors): ")
    assert THIRD in reason
