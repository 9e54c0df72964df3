"""`urinfo stat` on a real NVIDIA GPU. NVML's own binding gives the expected values."""

import json
import subprocess
import sys

import pytest

from tests.process.wrappers import URINFO, started
from tests.support.oracles import need_module
from tests.support.run import urinfo

pytestmark = pytest.mark.hardware

# It holds 2 GiB, and multiplies until its stdin closes.
LOAD = """
import select, sys, torch
held = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
a = torch.randn(8192, 8192, device="cuda", dtype=torch.half)
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    for _ in range(50):
        a @ a
    torch.cuda.synchronize()
"""


def test_two_ranks_on_one_gpu_give_its_energy_once(tmp_path):
    need_module("torch")
    import pynvml

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    stat = [*URINFO, "stat", "--device", "nvml:0", "-o", f"{tmp_path}/"]
    with started([sys.executable, "-c", LOAD], {}, stdin=subprocess.PIPE) as load:
        load.stdout.readline()
        with started([*stat, "sh", "-c", "echo; sleep 3"], {}) as first:
            first.stdout.readline()
            before = pynvml.nvmlDeviceGetTotalEnergyConsumption(card)
            with started([*stat, "sh", "-c", "sleep 5; echo"], {}) as second:
                second.stdout.readline()
                joules = (pynvml.nvmlDeviceGetTotalEnergyConsumption(card) - before) / 1000
                assert (first.wait(), second.wait()) == (0, 0)
    merged = json.loads(urinfo("stat", "--merge", tmp_path, "--json").stdout)
    each = [json.loads(path.read_text())["energy_j"] for path in tmp_path.iterdir()]
    print(joules, each, merged)
    (gpu,) = merged["gpus"]
    assert merged["energy_j"] == pytest.approx(joules, rel=0.05) and sum(each) > 1.3 * joules
    assert gpu["mean_utilization"] > 90 and gpu["peak_memory"] > 2 << 30
