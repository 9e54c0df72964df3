"""The network cards nearest to a GPU."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from ur_py.info import PciAddress
from ur_py.kernel.wiring import PciDevice

UNKNOWN_DISTANCE = 256  # ACPI's table of NUMA distances holds bytes


def _distance(gpu: PciDevice, card: PciDevice) -> tuple[int, int]:
    """The NUMA distance, and how much of the way from the root they share, negated."""
    steps = zip((gpu.root, *gpu.bridges), (card.root, *card.bridges), strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] and pair[0] == pair[1], steps)))
    if shared or (gpu.numa_node is not None and gpu.numa_node == card.numa_node):
        return 0, -shared
    return card.numa_distances.get(str(gpu.numa_node), UNKNOWN_DISTANCE), 0


def nearest_cards(gpu: PciDevice, devices: Sequence[PciDevice]) -> list[PciDevice]:
    """All that tie, of those that are not down. Among those, cards with RDMA beat the rest."""
    cards = [card for card in devices if card.kind == "network" and not card.is_down]
    ranks = [(*_distance(gpu, card), not card.rdma_devices) for card in cards]
    best = min(ranks, default=None)
    if best is None or (best[0] == UNKNOWN_DISTANCE and len({c.numa_node for c in cards}) > 1):
        return []
    return [card for card, rank in zip(cards, ranks, strict=True) if rank == best]


def share_cards(
    gpus: Sequence[PciAddress | None], devices: Sequence[PciDevice]
) -> list[str | None]:
    """The name of a card nearest to each rank's GPU. Ranks take turns among cards that tie."""
    nearest = {d.address: nearest_cards(d, devices) for d in devices if d.kind == "gpu"}
    users: Counter[str | None] = Counter()
    names = []
    for gpu in gpus:
        cards = nearest.get(gpu, []) if gpu else []
        names.append(min((card.name for card in cards), key=users.__getitem__, default=None))
        users[names[-1]] += 1
    return names
