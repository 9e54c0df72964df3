"""The allowed CPUs, and the cores that they make up."""

from collections.abc import Iterable, Set

from ur_py.info import InvalidValueError
from ur_py.info.cpulist import MAX_CPUS, CpuSet, format_cpulist, parse_cpulist
from ur_py.info.errors import quoted
from ur_py.kernel.topology import Topology


def stated_cpus(cpus: str | Iterable[int], topology: Topology) -> frozenset[int]:
    """A user's CPU list, which must lie on the machine."""
    if not isinstance(cpus, Iterable):
        raise InvalidValueError(f"CPUs are a list such as '0-7' or [0, 1], not {quoted(cpus)}")
    found = set()
    for cpu in parse_cpulist(cpus) if isinstance(cpus, str) else cpus:
        if type(cpu) is not int or not 0 <= cpu < MAX_CPUS:
            raise InvalidValueError(f"{quoted(cpu)} in a CPU list is no CPU's number")
        found.add(cpu)
    if not found:
        raise InvalidValueError("the CPU list is empty")
    if topology.cores and (foreign := found.difference(topology.cpus)):
        raise InvalidValueError(
            f"the CPU list names {quoted(format_cpulist(foreign))}, "
            f"but the machine's online CPUs are {format_cpulist(topology.cpus)}"
        )
    return frozenset(found)


def cores_by_node(allowed: Set[int], topology: Topology) -> list[list[CpuSet]]:
    """The allowed CPUs of each core. A CPU that the kernel's files omit is a core of its own."""
    cores = [tuple(filter(allowed.__contains__, core)) for core in topology.cores]
    cores += [(cpu,) for cpu in sorted(allowed - set(topology.cpus))]
    node_of = {cpu: node for node, cpus in enumerate(topology.numa_nodes) for cpu in cpus or ()}
    nodes: dict[int, list[CpuSet]] = {}
    for core in filter(None, cores):
        nodes.setdefault(node_of.get(core[0], -1), []).append(core)
    return [nodes[node] for node in sorted(nodes)]
