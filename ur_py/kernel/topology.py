"""NUMA nodes and cores from sysfs. Every rank reads them, so it is one file a node or core."""

import attrs

from ur_py.info import InvalidValueError
from ur_py.info.cpulist import CpuSet, parse_cpulist
from ur_py.kernel.sysroot import Sysroot

CPUS = "/sys/devices/system/cpu"
NODES = "/sys/devices/system/node"
MAX_NODES = 1 << 10  # the kernel's NODES_SHIFT is at most 10


@attrs.frozen(eq=False)
class Topology:
    """The CPUs. Snapshots store this record field by field."""

    # The online CPUs of each core, ordered by the first. A CPU of unknown siblings stands alone.
    cores: tuple[CpuSet, ...]
    # By node number. A node of memory alone has no CPUs, and an unused number has None.
    numa_nodes: tuple[CpuSet | None, ...]

    @property
    def cpus(self) -> CpuSet:
        return tuple(sorted(cpu for core in self.cores for cpu in core))

    def cpus_of(self, node: int | None) -> CpuSet:
        is_known = node is not None and 0 <= node < len(self.numa_nodes)
        return (self.numa_nodes[node or 0] or ()) if is_known else ()


def read_cpulist(sysroot: Sysroot, path: str) -> CpuSet:
    try:
        return parse_cpulist(sysroot.text(path) or "")
    except InvalidValueError:
        return ()


def _numa_nodes(sysroot: Sysroot) -> tuple[CpuSet | None, ...]:
    endings = (name.removeprefix("node") for name in sysroot.names(NODES))
    numbers = {int(end) for end in endings if end.isdecimal() and int(end) < MAX_NODES}
    return tuple(
        read_cpulist(sysroot, f"{NODES}/node{number}/cpulist") if number in numbers else None
        for number in range(max(numbers, default=-1) + 1)
    )


def _cores(sysroot: Sysroot, online: CpuSet) -> tuple[CpuSet, ...]:
    cores = []
    left = set(online)
    for cpu in online:
        if cpu in left:
            siblings = read_cpulist(sysroot, f"{CPUS}/cpu{cpu}/topology/thread_siblings_list")
            cores.append(core := tuple(sorted(left.intersection(siblings) | {cpu})))
            left.difference_update(core)
    return tuple(cores)


def read_topology(sysroot: Sysroot) -> Topology:
    nodes = _numa_nodes(sysroot)
    online = read_cpulist(sysroot, f"{CPUS}/online") or tuple(
        sorted(cpu for cpus in nodes for cpu in cpus or ())
    )
    return Topology(_cores(sysroot, online), nodes)
