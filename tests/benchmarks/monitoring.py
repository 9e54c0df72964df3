"""`urinfo top` against nvitop on a real GPU, and how the exporter grows."""

import functools
import sys
import time
from pathlib import Path
from statistics import median

import pytest

from tests.benchmarks.harness import Figure, interleaved, process_ratio, scratch, urinfo
from tests.machines.tree import partitioned_machine, write_machine
from tests.monitor.running import by_gpu, exporter, family_of, in_terminal
from tests.support.hosts import nvidia_gpus, nvidia_host
from tests.support.oracles import has_nvidia_gpu, need_module

NVITOP = [sys.executable, "-m", "nvitop"]
WARM_UP_SECONDS, LIVE_SECONDS = 3, 15


def _need_gpu_and_nvitop():
    need_module("nvitop")
    if not has_nvidia_gpu():
        pytest.skip("needs a real NVIDIA GPU")


def _cpu_seconds(pid):
    """Of a process and its descendants. The clock's id is what clock_getcpuclockid(3) gives."""
    return sum(time.clock_gettime(~each << 3 | 2) for each in family_of(pid))


def _resident_megabytes(pid):
    pages = (Path(f"/proc/{each}/statm").read_text().split()[1] for each in family_of(pid))
    return sum(map(int, pages)) * 4096 / 1e6


def top_once():
    _need_gpu_and_nvitop()
    work = "urinfo top --once / nvitop -1"
    yield from process_ratio(work, urinfo("top", "--once"), [*NVITOP, "-1"], 0.9)


def _share_of_a_core(command):
    def watch(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            terminal.text(quiet=0.05)

    with in_terminal(command, columns=100, rows=40) as terminal:
        terminal.showing("GPU")
        watch(WARM_UP_SECONDS)
        before, start = _cpu_seconds(terminal.process.pid), time.monotonic()
        watch(LIVE_SECONDS)
        return (_cpu_seconds(terminal.process.pid) - before) / (time.monotonic() - start)


def live_top():
    _need_gpu_and_nvitop()
    ours = _share_of_a_core(urinfo("top", "--interval", "1"))
    theirs = _share_of_a_core([*NVITOP, "--monitor", "--interval", "1"])
    work = "live urinfo top at one second, CPU time with children / nvitop"
    yield Figure(work, ours / theirs, 1.0, detail=f"{ours:.2%} / {theirs:.2%} of a core")


def _seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scrapes_of_many_partitions():
    small, large = (
        {"UR_PY_SYSROOT": write_machine(partitioned_machine(n), scratch(f"scrape-{n}"))}
        for n in (63, 630)
    )
    with exporter(large) as many, exporter(small) as few:
        assert [sum(by_gpu(each.scrape(), "up").values()) for each in (many, few)] == [630, 63]
        a, b = interleaved([functools.partial(_seconds_of, each.scrape) for each in (many, few)])
    ratio = median(x / y for x, y in zip(a, b, strict=True))
    detail = f"{median(a) * 1e3:.1f} / {median(b) * 1e3:.1f} ms"
    yield Figure("a scrape of 630 partitions / one of 63", ratio, 12, detail=detail)


def exporter_over_time():
    with exporter(nvidia_host(scratch("scrape-nvidia"), nvidia_gpus({}))) as server:
        for _ in range(200):
            server.scrape()
        before = _resident_megabytes(server.pid)
        for _ in range(10_000):
            server.scrape()
        growth = _resident_megabytes(server.pid) - before
        work = "the exporter and its children, growth in 10,000 scrapes"
        yield Figure(work, growth, 1, unit=" MB", detail=f"from {before:.0f} MB")
        time.sleep(0.5)
        before = _cpu_seconds(server.pid)
        time.sleep(3)
        idle = (_cpu_seconds(server.pid) - before) * 1e3
        yield Figure("their CPU time in 3 s without a scrape", idle, 0, unit=" ms")


def cases():
    return [top_once, live_top, scrapes_of_many_partitions, exporter_over_time]
