"""Learn the other local ranks' affinities, under a launcher that does not list them.

A rank cannot choose a near GPU from its own cores alone: another might choose the same one. So the
ranks tell each other, through a file in /dev/shm that the last of them removes.
"""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from ur_py.info import InvalidValueError
from ur_py.info.cpulist import format_cpulist, parse_cpulist
from ur_py.placement.launchers import (
    FLUX,
    LAUNCHERS,
    SLURM,
    Env,
    Launcher,
    is_batch_script,
    number_of,
    text_of,
)

Cpus = frozenset[int]

FOLDER = "/dev/shm"
WAIT_SECONDS = 10.0  # ranks start together, so only one that never runs `exec` takes this long
_PREFIX = "ur_py-ranks-"
_STALE_SECONDS = 600  # a launcher in another container looks dead from here
_GIVEN_UP, _DONE = "given up", "done"


class Starter(NamedTuple):
    """The process that started this rank."""

    pid: int
    # In clock ticks since boot. With the pid, it names the process for good.
    started: str
    affinity: Cpus
    # Whether it is known to start all the ranks of the node.
    starts_all: bool


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def starter_of(env: Env, launcher: Launcher | None) -> Starter | None:
    """The nearest ancestor that is not part of this rank, as a wrapper script is."""
    names = (launcher.local_rank, *launcher.local_counts) if launcher else ()
    own = {os.fsencode(f"{name}={env[name]}") for name in names if name in env}
    pid = os.getppid()
    with suppress(OSError, ValueError, IndexError):
        while pid > 0:
            head, _, tail = _read(f"/proc/{pid}/stat").decode(errors="replace").rpartition(")")
            fields = tail.split()
            is_known = bool(launcher and head.partition("(")[2].startswith(launcher.processes))
            if is_known or not own or not own <= set(_read(f"/proc/{pid}/environ").split(b"\0")):
                return Starter(pid, fields[19], frozenset(os.sched_getaffinity(pid)), is_known)
            pid = int(fields[1])
    return None


def _lines(descriptor: int) -> list[str]:
    text = os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")
    return text.split("\n")[:-1]


def _open_round(path: str, rank: int, deadline: float) -> int:
    """If this rank is in the file already, the others have yet to finish an earlier `exec`."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        if os.fstat(descriptor).st_uid != os.geteuid():
            os.close(descriptor)
            raise PermissionError(f"{path} is another user's")
        lines = _lines(descriptor)
        if f"{_DONE} {rank}" not in lines or _GIVEN_UP in lines or time.monotonic() > deadline:
            return descriptor
        os.close(descriptor)
        time.sleep(0.005)


def _told(lines: list[str]) -> dict[str, str]:
    """Each rank's CPUs, as far as they came before a rank gave up."""
    lines = lines[: lines.index(_GIVEN_UP)] if _GIVEN_UP in lines else lines
    return dict(line.partition("=")[::2] for line in reversed(lines) if "=" in line)


def exchange(path: str, rank: int, ranks: int, affinity: Cpus) -> tuple[Cpus, ...] | None:
    """All ranks get the same answer: every rank's affinity, or None if one came too late.

    They only append to the file, so each reads the same lines in the same order.
    """
    deadline = time.monotonic() + WAIT_SECONDS
    descriptor = _open_round(path, rank, deadline)
    try:
        os.write(descriptor, f"{rank}={format_cpulist(affinity)}\n".encode())
        pause = 0.0005
        while len(_told(lines := _lines(descriptor))) < ranks and _GIVEN_UP not in lines:
            if time.monotonic() > deadline:
                os.write(descriptor, f"{_GIVEN_UP}\n".encode())
            time.sleep(pause := min(2 * pause, 0.02))
        os.write(descriptor, f"{_DONE} {rank}\n".encode())
        done = [line for line in _lines(descriptor) if line.startswith(_DONE)]
        if len(set(done)) == ranks and done[-1] == f"{_DONE} {rank}":
            with suppress(OSError):
                os.unlink(path)
    finally:
        os.close(descriptor)
    told = _told(lines)
    found = tuple(frozenset(parse_cpulist(told.get(str(each), ""))) for each in range(ranks))
    return found if all(found) else None


def remove_abandoned(folder: str) -> None:
    """A file stays for late ranks, and so for ever if one never comes or is killed."""
    for name in os.listdir(folder):
        if name.startswith(_PREFIX):
            path, pid = os.path.join(folder, name), name.removeprefix(_PREFIX).partition("-")[0]
            with suppress(OSError):
                found = os.lstat(path)
                is_old = time.time() - found.st_mtime > _STALE_SECONDS
                if is_old and found.st_uid == os.geteuid() and not os.path.exists(f"/proc/{pid}"):
                    os.unlink(path)


def _all_will_come(env: Env, launcher: Launcher) -> bool:
    """Flux's count may be too high, and so is Slurm's in a batch script or an interactive shell."""
    if launcher.name == FLUX:
        tasks, nodes = number_of(env, launcher.size), number_of(env, "FLUX_JOB_NNODES")
        return (tasks or 0) % (nodes or 1) == 0
    if launcher.name == SLURM:
        return bool(text_of(env, "SLURM_CPU_BIND_TYPE")) and not is_batch_script(launcher, env)
    return True


def ask_around(
    env: Env, launcher: Launcher | None, rank: int, ranks: int, affinity: Cpus
) -> tuple[tuple[Cpus, ...] | None, Cpus | None, bool]:
    """For a narrow affinity: the `affinities`, `allocation` and `is_unsure` of a `Launch`."""
    if launcher is None and any(text_of(env, each.local_rank) for each in LAUNCHERS):
        return None, affinity, ranks > 1  # the user's numbers need not be that launcher's
    starter = starter_of(env, launcher)
    # torchrun and its kin bind no rank unless asked to, so the affinity is all that a rank has.
    may_bind = bool(launcher and launcher.processes)
    if starter is None:
        return None, None if may_bind else affinity, ranks > 1
    allocation = starter.affinity if may_bind else affinity
    if launcher and starter.starts_all and ranks > 1 and _all_will_come(env, launcher):
        job = "".join(filter(str.isalnum, "".join(text_of(env, name) for name in launcher.job)))
        path = f"{FOLDER}/{_PREFIX}{starter.pid}-{starter.started}-{job[-64:]}"
        with suppress(OSError, InvalidValueError):
            if rank == 0:
                remove_abandoned(FOLDER)
            if found := exchange(path, rank, ranks, affinity):
                return found, allocation.union(*found), False
        return None, allocation, True
    return (affinity,) * ranks if starter.affinity == affinity else None, allocation, False
