"""Which CPUs each rank gets. No two ranks overlap while there is a CPU for each."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from itertools import chain, islice

from ur_py.info.cpulist import CpuSet
from ur_py.kernel.topology import Topology

Near = frozenset[int]
# What is dealt out: the allowed CPUs of one core, or one hardware thread where cores are too few.
Unit = CpuSet


def joined(units: Iterable[Unit]) -> CpuSet:
    return tuple(sorted(chain.from_iterable(units)))


def _numbered(groups: Iterable[CpuSet | None]) -> dict[int, int]:
    return {cpu: number for number, cpus in enumerate(groups) for cpu in cpus or ()}


def _even_counts(total: int, parts: int) -> list[int]:
    size, longer = divmod(total, parts)
    return [size + (part < longer) for part in range(parts)]


class Cores:
    """The cores that some CPUs make up. Without `smt`, only the first CPU of each counts."""

    def __init__(self, allowed: Set[int], topology: Topology, smt: bool = True) -> None:
        self.topology = topology
        self._node = _numbered(topology.numa_nodes)
        self._region = _numbered(topology.l3_regions)
        self._kind = _numbered(topology.core_kinds)
        cores = [tuple(filter(allowed.__contains__, core)) for core in topology.cores]
        # A CPU that the kernel's files omit is a core of its own.
        cores += [(cpu,) for cpu in sorted(allowed - set(topology.cpus))]
        # By NUMA node, then by L3 region, so that neighbours here are neighbours on the chip.
        self.all = sorted((core if smt else core[:1] for core in cores if core), key=self.region)
        self.cpus = joined(self.all)

    def node(self, unit: Unit) -> int:
        return self._node.get(unit[0], -1)

    def region(self, unit: Unit) -> tuple[int, int]:
        return self.node(unit), self._region.get(unit[0], -1)

    def kind(self, unit: Unit) -> int:
        """0 is the fastest."""
        return self._kind.get(unit[0], 0)

    def units(self, ranks: int) -> list[Unit]:
        return self.all if len(self.all) >= ranks else [(n,) for core in self.all for n in core]

    def deal(self, units: Sequence[Unit], counts: Sequence[int]) -> list[list[Unit]]:
        """Shares of these sizes. Each is a run of neighbours, with some of each kind of core."""
        if not self._kind:
            supply = iter(units)
            return [list(islice(supply, count)) for count in counts]
        turns = sorted((turn, part) for part, count in enumerate(counts) for turn in range(count))
        takers = (part for _, part in turns)
        shares: list[list[Unit]] = [[] for _ in counts]
        for kind in sorted(set(map(self.kind, units))):
            alike = [unit for unit in units if self.kind(unit) == kind]
            for part, unit in zip(sorted(islice(takers, len(alike))), alike, strict=False):
                shares[part].append(unit)
        return shares

    def within_regions(self, units: Sequence[Unit], parts: int, least: int) -> list[list[Unit]]:
        """Shares that each lie in one L3 region. None at all where that would cost too much."""
        if not self._region:
            return []
        by_region: dict[tuple[int, int], list[Unit]] = {}
        for unit in units:
            by_region.setdefault(self.region(unit), []).append(unit)
        regions = list(by_region.values())
        kinds = {frozenset(map(self.kind, region)) for region in regions}
        if len(kinds) != 1 or len(units) > parts * max(map(len, regions)):
            return []
        # Each rank in turn joins the region that then gives it the most.
        offers = sorted(
            (-len(region) / ranks, number)
            for number, region in enumerate(regions)
            for ranks in range(1, len(region) + 1)
        )
        shares = []
        for number, ranks in sorted(Counter(number for _, number in offers[:parts]).items()):
            shares += self.deal(regions[number], _even_counts(len(regions[number]), ranks))
        smallest = min(map(len, shares))
        is_fair = len(shares) == parts and smallest >= least and 2 * smallest * parts > len(units)
        return shares if is_fair else []

    def divide(self, units: Sequence[Unit], parts: int, least: int = 1) -> list[list[Unit]]:
        """Even shares, or else ones of at least `least` that stay within L3 regions."""
        within = self.within_regions(units, parts, least)
        return within or self.deal(units, _even_counts(len(units), parts))


def _count_out(left: list[int], own_pools: Sequence[list[int]], once: bool) -> list[Counter[int]]:
    """How many units of each pool each rank gets. Ranks take one in turn, so shares are even.

    `left` holds the pools' sizes. Pool 0 is near nobody's GPU.
    """
    taken: list[Counter[int]] = [Counter() for _ in own_pools]

    def take(rank: int, pools: Sequence[int]) -> bool:
        if not pools:
            pools = [0] if left[0] else range(len(left))
        pool = max(pools, key=left.__getitem__)
        if not left[pool]:
            return False
        left[pool] -= 1
        taken[rank][pool] += 1
        return True

    def has_no_choice(rank: int) -> tuple[bool, int]:
        return not own_pools[rank], len(own_pools[rank])

    takers: list[int] = []
    crowded_out: list[int] = []
    for rank in sorted(range(len(own_pools)), key=has_no_choice):
        (takers if take(rank, own_pools[rank]) else crowded_out).append(rank)
    for rank in crowded_out:  # one far unit, as their neighbours have one near unit
        take(rank, ())
    while takers and not once:
        takers = [rank for rank in takers if take(rank, own_pools[rank])]
    return taken


def share_cores(cores: Cores, near: Sequence[Near], least: int = 1) -> list[list[Unit]]:
    """`near` holds the CPUs near each rank's GPUs. A rank with no such core draws on all."""
    units = cores.units(len(near))
    copies = -(-len(near) // len(units))
    places = set(near)
    # A pool is the units that are near the same ranks.
    pools: dict[frozenset[Near], list[Unit]] = {frozenset(): []}
    for unit in units:
        pools.setdefault(frozenset(cpus for cpus in places if unit[0] in cpus), []).append(unit)
    own = {cpus: [n for n, owners in enumerate(pools) if cpus in owners] for cpus in places}
    sizes = [len(pool) * copies for pool in pools.values()]
    taken = _count_out(sizes, [own[cpus] for cpus in near], once=copies > 1)
    shares: list[list[Unit]] = [[] for _ in near]
    for number, pool in enumerate(pools.values()):
        takers = [rank for rank, counts in enumerate(taken) if number in counts]
        counts = [taken[rank][number] for rank in takers]
        is_theirs = copies == 1 and sum(counts) == len(pool)
        parts = []
        if takers and is_theirs and all(len(taken[rank]) == 1 for rank in takers):
            parts = cores.within_regions(pool, len(takers), least)
        for rank, part in zip(takers, parts or cores.deal(pool * copies, counts), strict=True):
            shares[rank] += part
    return shares


def share_blindly(cores: Cores, rank: int, ranks: int, least: int = 1) -> list[Unit]:
    """What one rank may use, where it cannot know the others' GPUs: a part of every NUMA node."""
    nodes: dict[int, list[Unit]] = {}
    for unit in cores.units(ranks):
        nodes.setdefault(cores.node(unit), []).append(unit)
    scraps = [unit for units in nodes.values() if len(units) < ranks for unit in units]
    pools = [*(units for units in nodes.values() if len(units) >= ranks), scraps]
    own = [unit for pool in filter(None, pools) for unit in cores.divide(pool, ranks, least)[rank]]
    return own or [scraps[rank % len(scraps)]]


def share_by_gpu(
    cores: Cores, near: Sequence[Near], own: Sequence[int], rank: int, ranks: int, least: int = 1
) -> list[Unit] | None:
    """One rank's CPUs, where no other has its GPUs: each GPU brings its share of the near cores.

    `near` is of all the machine's GPUs, and `own` are positions in it. It gives None, to all
    ranks alike, unless every choice of as many GPUs would bring `least` cores.
    """
    pools = {cpus: [core for core in cores.all if core[0] in cpus] for cpus in near}
    each = -(-least // len(own))
    if any(len(pool) < near.count(cpus) * each for cpus, pool in pools.items()):
        return None
    units: dict[Unit, None] = {}
    for gpu in own:
        slot, slots = near[:gpu].count(near[gpu]), near.count(near[gpu])
        slot, slots = (rank, ranks) if ranks < slots else (slot, slots)
        units |= dict.fromkeys(cores.divide(pools[near[gpu]], slots, each)[slot])
    return list(units)
