"""The machines of these tests, each written once, and short ways to ask about them."""

import functools
import json
import tempfile
from pathlib import Path
from uuid import UUID

from tests.machines.tree import load_description, write_machine
from tests.support.mpi import no_launcher
from tests.support.run import urinfo
from tests.support.schemas import report

# From OLCF's Frontier user guide: each GPU's bus, NUMA node and closest cores.
FRONTIER = {
    "0000:c1:00.0": (3, range(48, 56)),
    "0000:c6:00.0": (3, range(56, 64)),
    "0000:c9:00.0": (1, range(16, 24)),
    "0000:ce:00.0": (1, range(24, 32)),
    "0000:d1:00.0": (0, range(8)),
    "0000:d6:00.0": (0, range(8, 16)),
    "0000:d9:00.0": (2, range(32, 40)),
    "0000:de:00.0": (2, range(40, 48)),
}
MIG = [f"MIG-{UUID(int=(0xA0 + n) << 120 | 1)}" for n in range(3)]


def address(number):
    return f"0000:{0x10 * (number + 1):02x}:00.0"


def uuid(number):
    return f"GPU-{UUID(bytes=bytes([number + 1] * 16))}"


def nvidia(number, numa=0, **fields):
    return {"vendor": "nvidia", "pci": address(number), "uuid": uuid(number), "numa": numa} | fields


TWO_SOCKETS = {"numa_cpus": ["0-47", "48-95"], "gpus": [nvidia(n, n // 4) for n in range(8)]}


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def _written(text):
    return write_machine(json.loads(text), Path(tempfile.mkdtemp(dir=_folder().name)))


def tree(machine):
    """The sysroot of a machine's name or description, which no test may change."""
    return machine if isinstance(machine, Path) else _written(json.dumps(machine))


def on(machine, *args, env=None, **options):
    """Run `urinfo` with the machine as its sysroot."""
    env = no_launcher() | {"UR_PY_SYSROOT": tree(machine)} | (env or {})
    return urinfo(*args, env=env, **options)


def one_error(done, status):
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    [line] = done.stderr.splitlines()
    assert line.startswith("urinfo: error: ")
    return line


def reported(done):
    assert done.returncode == 0, done.stderr
    return report(done.stdout)


def frontier_with_l3():
    """From the same guide: each GPU's closest cores are one L3 region."""
    machine = load_description("frontier")
    machine["l3_cpus"] = [f"{n}-{n + 7},{n + 64}-{n + 71}" for n in range(0, 64, 8)]
    for gpu in machine["gpus"]:
        gpu["l3"] = FRONTIER[gpu["pci"]][1][0] // 8
    return machine
