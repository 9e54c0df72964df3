"""The plan of a node. It is a pure function of its input, so ranks need not talk."""

import os
import warnings
from collections.abc import Iterable, Sequence, Set

import attrs

from ur_py import registry
from ur_py.info import AdapterError, InvalidValueError
from ur_py.info.cpulist import CpuSet, format_cpulist
from ur_py.info.errors import quoted
from ur_py.info.ids import GpuId
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.machine import Machine
from ur_py.kernel.topology import Topology
from ur_py.masks.exposure import Visibility, expose
from ur_py.placement.core_shares import share_cores
from ur_py.placement.cpus import cores_by_node, stated_cpus
from ur_py.placement.gpu_shares import Share, share_gpus
from ur_py.placement.nearness import is_near, near_cpus
from ur_py.placement.visible import visible_gpus

MAX_RANKS = 1 << 14  # twice the most CPUs that a Linux kernel can be built for


@attrs.frozen
class RankPlan:
    """What one local rank gets, from `plan_ranks`.

    Attributes:
        rank: Its number on the node.
        gpus: GPU ids. Empty where only the driver knows what the inherited mask names.
        cpus: The CPUs to bind it to, ascending.
        numa_node: That of its GPUs. None where it is unknown, or they are on several.
        network_card: The name of the card nearest to its first GPU, if that is known.
        env: `env.apply(os.environ)` is the rank's environment.
        warnings: What is not ideal, such as cores that are far from its GPU.
    """

    rank: int
    gpus: tuple[str, ...]
    cpus: CpuSet
    numa_node: int | None
    network_card: str | None
    env: Visibility
    warnings: tuple[str, ...]


def check_count(what: str, count: object) -> None:
    if type(count) is not int or not 1 <= count <= MAX_RANKS:
        raise InvalidValueError(f"{what} must be from 1 to {MAX_RANKS}, not {quoted(count)}")


class Node:
    """A machine under an environment: the steps that `plan` and `exec` share."""

    def __init__(self, inventory: Inventory) -> None:
        self.machine = inventory.machine
        self.topology = inventory.machine.topology
        self.env = inventory.env
        self.visible = visible_gpus(inventory)

    def gpus(self, share: Share) -> list[KernelGpu]:
        return [self.visible.gpus[at] for at in share] if self.visible.gpus else []

    def near(self, share: Share) -> frozenset[int]:
        return near_cpus(self.gpus(share), self.topology)

    def gpu_shares(self, ranks: int, size: int, allowed: Set[int]) -> list[Share]:
        count = len(self.visible)
        if size > count:
            raise InvalidValueError(
                f"each rank is to get {size} GPUs, but only {count} can be used"
            )
        places = [self.near((at,)) for at in range(count)]
        cards = [gpu.address for gpu in self.visible.gpus] or range(count)
        firsts = {core[0] for node in cores_by_node(allowed, self.topology) for core in node}
        room = [len(firsts & near if near else firsts) for near in places]
        return share_gpus(ranks, size, cards, places, room)

    def cpu_shares(self, shares: Sequence[Share], allowed: Set[int]) -> list[CpuSet]:
        if self.visible.tokens:
            return [tuple(sorted(allowed))] * len(shares)
        near = {share: self.near(share) for share in set(shares)}
        return share_cores(cores_by_node(allowed, self.topology), [near[s] for s in shares])

    def exposure(self, share: Share) -> Visibility:
        """The variables that leave a rank exactly its share."""
        if tokens := self.visible.tokens:
            return Visibility({self.visible.variable: ",".join(tokens[at] for at in share)}, ())
        gpus = self.gpus(share)
        found = expose(self.machine, {gpus[0].vendor_id: {g.id: None for g in gpus}}, self.env)
        name = registry.SELECTOR_VARIABLE
        if any(map(str.isdigit, self.env.get(name, ""))):
            caution = f"{name} is unset, as its numbers would name other GPUs now"
            return attrs.evolve(found, warnings=(*found.warnings, caution))
        return attrs.evolve(found, unset=tuple(each for each in found.unset if each != name))

    def row(
        self, rank: int, share: Share, cpus: CpuSet, env: Visibility, cautions: Iterable[str] = ()
    ) -> RankPlan:
        gpus, near = self.gpus(share), self.near(share)
        names = tuple(gpu.id for gpu in gpus)
        found = [*self.visible.warnings, *env.warnings, *cautions]
        if self.visible.tokens:
            found.append(f"the cores stay unbound, as {self.visible.reason}")
        if is_near(cpus, near) is False:
            found.append(
                f"rank {rank} {'runs' if near.isdisjoint(cpus) else 'may run'} far from "
                f"{', '.join(names)}: it has CPUs {format_cpulist(cpus)}, and the near ones are "
                f"{format_cpulist(near)}"
            )
        nodes = {gpu.numa_node for gpu in gpus}
        node = nodes.pop() if len(nodes) == 1 else None
        return RankPlan(rank, names, cpus, node, None, env, tuple(found))

    def rows(self, ranks: int, size: int, allowed: Set[int]) -> list[RankPlan]:
        shares = self.gpu_shares(ranks, size, allowed)
        envs = {share: self.exposure(share) for share in set(shares)}
        cautions = crowding(ranks, allowed)
        return [
            self.row(rank, shares[rank], cpus, envs[shares[rank]], cautions)
            for rank, cpus in enumerate(self.cpu_shares(shares, allowed))
        ]


def crowding(ranks: int, allowed: Set[int]) -> list[str]:
    if ranks <= len(allowed):
        return []
    return [f"{ranks} ranks must share the allowed CPUs, {format_cpulist(allowed)}"]


def all_cpus(topology: Topology) -> frozenset[int]:
    if not topology.cores:
        raise AdapterError("the machine's files show no CPU: state the allowed CPUs")
    return frozenset(topology.cpus)


def with_network_cards(rows: Sequence[RankPlan], machine: Machine) -> tuple[RankPlan, ...]:
    """Only a report needs the cards, so a rank that starts does not read the PCI tree."""
    from ur_py.placement.network import share_cards

    firsts = [GpuId.parse(row.gpus[0]).address if row.gpus else None for row in rows]
    names = share_cards(firsts, machine.pci)
    return tuple(
        attrs.evolve(row, network_card=name) for row, name in zip(rows, names, strict=True)
    )


def plan_on(
    machine: Machine, ranks: int, gpus_per_rank: int, cpus: str | Iterable[int] | None
) -> tuple[RankPlan, ...]:
    check_count("the count of ranks", ranks)
    check_count("the count of GPUs for a rank", gpus_per_rank)
    if cpus is not None:
        allowed = stated_cpus(cpus, machine.topology)
    elif machine.runs_this_process:
        allowed = frozenset(os.sched_getaffinity(0))
    else:
        allowed = all_cpus(machine.topology)
    rows = Node(Inventory(machine, os.environ)).rows(ranks, gpus_per_rank, allowed)
    return with_network_cards(rows, machine)


def warnings_of(rows: Iterable[RankPlan]) -> list[str]:
    return list(dict.fromkeys(warning for row in rows for warning in row.warnings))


def plan_ranks(
    ranks: int, *, gpus_per_rank: int = 1, cpus: str | Iterable[int] | None = None
) -> tuple[RankPlan, ...]:
    """Share this node's visible GPUs and its cores among ranks, and return a row for each rank.

    It loads no driver. The rows' warnings are also issued as Python warnings.

    Args:
        ranks: How many ranks run on the node.
        gpus_per_rank: How many GPUs each gets. Ranks share GPUs if there are too few.
        cpus: The CPUs to share out, such as "0-63". By default, this thread's affinity.

    Raises:
        DeviceNotFoundError: No GPU is visible.
        AdapterError: The runtime would not start.
        InvalidValueError: A count or the CPU list does not fit the machine.

    Example:
        >>> [row.gpus for row in plan_ranks(2)]
        [('0000:c1:00.0',), ('0000:c6:00.0',)]
    """
    from ur_py.device.origin import default_origin

    rows = plan_on(default_origin().machine(), ranks, gpus_per_rank, cpus)
    for warning in warnings_of(rows):
        warnings.warn(warning, stacklevel=2)
    return rows
