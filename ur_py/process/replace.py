"""Set this process up for a command, and become it, as taskset(1) and env(1) would."""

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from ur_py.info import AdapterError
from ur_py.info.cpulist import CpuSet, format_cpulist

KERNEL_MAX_CPUS = 1 << 13  # the highest NR_CPUS
OWN_FAILURE, CANNOT_RUN, NOT_FOUND = 125, 126, 127  # as env(1) has them


def job_cpuset() -> frozenset[int]:
    """The CPUs of this process's cpuset.

    It asks for every CPU, and the kernel cuts that down to the cpuset, whatever the cgroup layout.
    """
    affinity = os.sched_getaffinity(0)
    with suppress(OSError):  # where no affinity can be set, it is all that the job has
        os.sched_setaffinity(0, range(KERNEL_MAX_CPUS))
    cpuset = frozenset(os.sched_getaffinity(0))
    bind(tuple(affinity))
    return cpuset


def bind(cpus: CpuSet) -> None:
    """Set the affinity, and read it back: the kernel silently drops CPUs outside the cpuset."""
    if os.sched_getaffinity(0) == set(cpus):
        return
    try:
        os.sched_setaffinity(0, cpus)
    except OSError as error:
        raise AdapterError(
            f"cannot bind to CPUs {format_cpulist(cpus)}: {error.strerror}"
        ) from None
    if (granted := os.sched_getaffinity(0)) != set(cpus):
        wanted = format_cpulist(cpus)
        raise AdapterError(f"of CPUs {wanted}, the kernel grants only {format_cpulist(granted)}")


def inherited_environment() -> dict[str, str]:
    """Without the LC_CTYPE that Python sets for itself in the C locale (PEP 538)."""
    env = dict(os.environ)
    if "LC_CTYPE" in env:
        with suppress(OSError), open("/proc/self/environ", "rb") as file:
            at_start = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
            if b"LC_CTYPE" in at_start:
                env["LC_CTYPE"] = os.fsdecode(at_start[b"LC_CTYPE"])
            else:
                del env["LC_CTYPE"]
    return env


def replace(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Raise OSError where the command cannot start."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would only note one that comes now
    # Python ignores these as it starts, and keeps no record of whether the caller did.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *command], env)  # a script without #!


def status_for(error: OSError) -> int:
    """The exit status for a command that `replace` could not start."""
    return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
