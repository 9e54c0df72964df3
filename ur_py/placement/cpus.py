"""A list of CPUs that the user states."""

from collections.abc import Iterable

from ur_py.info import InvalidValueError
from ur_py.info.cpulist import MAX_CPUS, format_cpulist, parse_cpulist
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
