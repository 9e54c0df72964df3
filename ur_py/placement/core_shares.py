"""Which CPUs each rank gets. No two ranks overlap while there is a CPU for each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from ur_py.info.cpulist import CpuSet

Near = frozenset[int]


def _joined(units: Iterable[CpuSet]) -> CpuSet:
    return tuple(sorted(chain.from_iterable(units)))


def _units(nodes: Sequence[list[CpuSet]], ranks: int) -> Sequence[list[CpuSet]]:
    """What is dealt out: whole cores, or hardware threads where the cores are too few."""
    if sum(map(len, nodes)) >= ranks:
        return nodes
    return [[(cpu,) for core in cores for cpu in core] for cores in nodes]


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


def share_cores(nodes: Sequence[list[CpuSet]], near: Sequence[Near]) -> list[CpuSet]:
    """`near` holds the CPUs near each rank's GPUs. A rank with no such core draws on all."""
    units = [unit for node in _units(nodes, len(near)) for unit in node]
    copies = -(-len(near) // len(units))
    kinds = set(near)
    # A pool is the units that are near the same ranks.
    pools: dict[frozenset[Near], list[CpuSet]] = {frozenset(): []}
    for unit in units:
        pools.setdefault(frozenset(cpus for cpus in kinds if unit[0] in cpus), []).append(unit)
    own = {cpus: [n for n, owners in enumerate(pools) if cpus in owners] for cpus in kinds}
    sizes = [len(pool) * copies for pool in pools.values()]
    counts = _count_out(sizes, [own[cpus] for cpus in near], once=copies > 1)
    supply = [iter(pool * copies) for pool in pools.values()]
    return [
        _joined(unit for pool, count in taken.items() for unit in islice(supply[pool], count))
        for taken in counts
    ]


def _slot(units: Sequence[CpuSet], slot: int, slots: int) -> Sequence[CpuSet]:
    size, longer = divmod(len(units), slots)
    start = slot * size + min(slot, longer)
    return units[start : start + size + (slot < longer)]


def share_blindly(nodes: Sequence[list[CpuSet]], near: Near, rank: int, ranks: int) -> CpuSet:
    """One rank's CPUs, where it cannot know the others' GPUs: each has a slot in every node."""
    nodes = _units(nodes, ranks)
    own = [unit for units in nodes if len(units) >= ranks for unit in _slot(units, rank, ranks)]
    scraps = [unit for units in nodes if len(units) < ranks for unit in units]
    own += _slot(scraps, rank, ranks)
    own = own or [scraps[rank % len(scraps)]]
    return _joined([unit for unit in own if unit[0] in near] or own)


def share_by_gpu(
    nodes: Sequence[list[CpuSet]], near: Sequence[Near], own: Iterable[int], rank: int, ranks: int
) -> CpuSet | None:
    """One rank's CPUs, where no other has its GPUs: each GPU brings its share of the near cores.

    `near` is of all the machine's GPUs, and `own` are positions in it. It gives None, to all
    ranks alike, unless every GPU has a core.
    """
    cores = {cpus: [core for node in nodes for core in node if core[0] in cpus] for cpus in near}
    if any(len(found) < near.count(cpus) for cpus, found in cores.items()):
        return None
    units: set[CpuSet] = set()
    for gpu in own:
        slot, slots = near[:gpu].count(near[gpu]), near.count(near[gpu])
        units.update(_slot(cores[near[gpu]], *((rank, ranks) if ranks < slots else (slot, slots))))
    return _joined(units)
