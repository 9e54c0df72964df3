"""The CPUs that this process may run on."""

import os
from contextlib import suppress

from ur_py.info import AdapterError
from ur_py.info.cpulist import CpuSet, format_cpulist

KERNEL_MAX_CPUS = 1 << 13  # the highest NR_CPUS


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
