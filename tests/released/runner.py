"""Run many `urinfo` commands, each in a forked child, so that imports are paid for once.

It reads a JSON list of [variables, arguments] and prints a list of [stdout, stderr, status]. Each
child runs the package as `python -m ur_py` does. What no sysroot can simulate is replaced, so
that every host gives the same output: `uname`, and the CPU affinity. The variables CPUSET and
AFFINITY hold the simulated ones; by default both are all the CPUs of the sysroot.
"""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

LIBRARIES = ("difflib", "importlib.metadata", "pickle", "pynvml", "selectors", "subprocess")
# Each binding is imported only where this variable shows that the host has a use for it.
BINDINGS = {
    "cuda.bindings.driver": "STANDIN_CUDA_COUNT",
    "rocm.bindings.hip": "RIG_REFUSALS",
}


def cpu_numbers(cpulist):
    spans = [part.split("-") for part in cpulist.split(",")]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def simulate_host(online):
    uname = os.uname_result(("Linux", os.environ.get("NODE", "node1"), "6.1.0", "#1", "x86_64"))
    cpuset = cpu_numbers(os.environ.get("CPUSET", online))
    affinity = cpuset & cpu_numbers(os.environ.get("AFFINITY", online))

    def set_affinity(pid, cpus):
        affinity.clear()
        affinity.update(cpuset.intersection(cpus))

    os.uname = lambda: uname
    os.sched_getaffinity = lambda pid: set(affinity)
    os.sched_setaffinity = set_affinity


def preload():
    """Import the whole project once. That loads no driver and reads no variable."""
    names = [*LIBRARIES, *(name for name, sign in BINDINGS.items() if sign in os.environ)]
    for package in map(importlib.import_module, ("ur_py", "ur_adapters")):
        modules = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        names += [module.name for module in modules if not module.name.endswith("__main__")]
    for name in names:
        with contextlib.suppress(ImportError):  # the command that needs it will say so
            importlib.import_module(name)


def main():
    """Return None in the parent, when all is done. A child returns its arguments."""
    preload()
    gc.freeze()
    online = Path(os.environ["UR_PY_SYSROOT"], "sys/devices/system/cpu/online").read_text().strip()
    results = []
    for variables, words in json.load(sys.stdin):
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            if not (child := os.fork()):
                os.dup2(out.fileno(), 1)
                os.dup2(err.fileno(), 2)
                os.environ.update(variables)
                simulate_host(online)
                return words
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if target:
                out.seek(0)
                with open(target, "w") as file:
                    shutil.copyfileobj(out, file)
            out.seek(0)
            err.seek(0)
            results.append([out.read(), err.read(), status])
        for written in Path().glob("out.*"):
            results[-1][0] += written.read_text()
            written.unlink()
    json.dump(results, sys.stdout)
    return None


if __name__ == "__main__" and (arguments := main()) is not None:
    sys.argv[1:] = arguments
    try:
        runpy.run_module("ur_py", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        sys.stdout.flush()
        os._exit(end.code or 0)  # the interpreter's teardown would cost more than the command
