"""All that `urinfo topo` shows, in JSON's own types, and the tree that it makes."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from ur_py.device.origin import Origin
from ur_py.info import PciAddress
from ur_py.info.cpulist import format_cpulist
from ur_py.info.ids import GpuId
from ur_py.inventory.entries import Entry
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.links import card_links, link_matrix
from ur_py.inventory.observed import all_entries
from ur_py.kernel.links import CardLink
from ur_py.kernel.machine import READERS, Machine
from ur_py.kernel.topology import Topology
from ur_py.kernel.wiring import PciDevice
from ur_py.placement.network import best_cards, nearest_cards

Record = dict[str, Any]
MAX_DEPTH = 256  # each bridge takes one of a PCI domain's buses


def _identity(entry: Entry) -> Record:
    labels = entry.labels.items()
    return {
        "id": str(entry.id) if entry.id else None,
        "labels": [str(label) for label, how in labels if how != "predicted"],
        "predicted_labels": [str(label) for label, how in labels if how == "predicted"],
        "problem": entry.problem,
    }


def _place(device: PciDevice | None) -> Record:
    return {
        "pci_root": device.root if device else None,
        "pci_bridges": [str(bridge) for bridge in device.bridges] if device else [],
    }


def _gpus(entries: Sequence[Entry], machine: Machine) -> Iterator[Record]:
    """A record for each card."""
    devices = {device.address: device for device in machine.pci if device.kind == "gpu"}
    records = {gpu.address: gpu for gpu in machine.gpus}
    network = best_cards(machine.pci)
    cards: dict[PciAddress | Entry, list[Entry]] = {}
    for entry in entries:
        cards.setdefault(entry.gpu.pci_address or entry, []).append(entry)
    for own in cards.values():
        address = own[0].gpu.pci_address
        card_id, device = (GpuId(address), devices.get(address)) if address else (None, None)
        whole = next((entry for entry in own if entry.id == card_id), None)
        bare: Record = {"id": str(card_id), "labels": [], "predicted_labels": [], "problem": None}
        near = machine.topology.near_cpus([records[address]]) if address in records else ()
        nodes = (entry.gpu.numa_node for entry in own)
        nearest = nearest_cards(device, network) if device else []
        parts = (entry for entry in own if entry is not whole)
        yield {
            **(_identity(whole) if whole else bare),
            "name": next((entry.gpu.name for entry in own if entry.gpu.name), None),
            "numa_node": next((node for node in nodes if node is not None), None),
            "cpus": format_cpulist(near) or None,
            **_place(device),
            "network_cards": [card.name for card in nearest],
            "partitions": [_identity(part) | {"partition": part.gpu.partition} for part in parts],
        }


def _network_card(card: PciDevice) -> Record:
    return {
        "name": card.name,
        "pci_address": str(card.address),
        "numa_node": card.numa_node,
        **_place(card),
        "rdma_devices": list(card.rdma_devices),
        "interfaces": list(card.interfaces),
        "down": card.is_down,
        "class": card.network_class,
        "megabits_per_second": card.megabits_per_second,
    }


def _link(link: CardLink) -> Record:
    return {
        "kind": link.kind,
        "from": str(link.one),
        "to": str(link.other) if link.other else None,
        "count": link.count,
        "megabytes_per_second": link.megabytes_per_second,
    }


def _numa_node(node: int, cpus: frozenset[int], topology: Topology) -> Record:
    regions = (cpus.intersection(region) for region in topology.l3_regions)
    return {
        "node": node,
        "cpus": format_cpulist(cpus),
        "cores": sum(core[0] in cpus for core in topology.cores),
        "l3_regions": [format_cpulist(region) for region in regions if region],
    }


def _matrix(entries: Sequence[Entry], origin: Origin) -> dict[str, dict[str, str | None]]:
    """The kind of link between each two GPUs, or None. A card gives way to its partitions."""
    split = {entry.gpu.pci_address for entry in entries if entry.gpu.partition is not None}
    gpus = [e.gpu for e in entries if e.gpu.partition is not None or e.gpu.pci_address not in split]
    # A device that does not say where it is may be any of the others.
    unplaced = {e.gpu for e in entries if e.problem and e.gpu.pci_address is None}
    links = link_matrix([gpu for gpu in gpus if gpu not in unplaced], origin)
    kinds = {pair: link.kind for pair, link in links.items()}
    return {one.id: {other.id: kinds.get((one, other)) for other in gpus} for one in gpus}


def describe_layout(origin: Origin, *, with_matrix: bool = False) -> Record:
    origin.prefetch(origin.adapters, READERS)
    inventory = Inventory.of(origin)
    machine = inventory.machine
    entries = all_entries(inventory)
    gpus = list(_gpus(entries, machine))
    topology = machine.topology
    # An older snapshot's nodes may list offline CPUs.
    online = frozenset(topology.cpus)
    nodes = [
        (node, online.intersection(cpus) if online else frozenset(cpus))
        for node, cpus in enumerate(topology.numa_nodes)
        if cpus is not None
    ]
    return {
        "host": origin.host,
        "cpus": format_cpulist(topology.cpus),
        "cores": len(topology.cores),
        "numa_nodes": [_numa_node(node, cpus, topology) for node, cpus in nodes if cpus],
        "numa_nodes_without_cpus": [node for node, cpus in nodes if not cpus],
        "gpus": gpus,
        "network_cards": [_network_card(card) for card in machine.pci if card.kind == "network"],
        "links": [_link(link) for link in card_links(inventory)],
        **({"matrix": _matrix(entries, origin)} if with_matrix else {}),
    }


@attrs.frozen
class Branch:
    """A stretch of the PCI tree without a fork. It ends in a device, or in further branches."""

    steps: tuple[str, ...]
    device: Record | None = None
    below: tuple["Branch", ...] = ()


def _branches(ways: Sequence[tuple[list[str], Record]]) -> tuple[Branch, ...]:
    """Each of `ways` is the steps still to go, and the device at their end."""
    found = [Branch((), device) for steps, device in ways if not steps]
    for step in sorted({steps[0] for steps, _ in ways if steps}):
        below = _branches([(steps[1:], device) for steps, device in ways if steps[:1] == [step]])
        only = below[0] if len(below) == 1 else Branch((), None, below)
        found.append(attrs.evolve(only, steps=(step, *only.steps)))
    return tuple(found)


def forest(layout: Record) -> dict[int | None, tuple[Branch, ...]]:
    """The PCI tree of each NUMA node that has CPUs or devices. None, the unknown one, is last."""
    ways: dict[int | None, list[tuple[list[str], Record]]] = {
        node["node"]: [] for node in layout["numa_nodes"]
    }
    for device in (*layout["gpus"], *layout["network_cards"]):
        steps = [step for step in (device["pci_root"], *device["pci_bridges"]) if step]
        ways.setdefault(device["numa_node"], []).append((steps[-MAX_DEPTH:], device))
    order = sorted(ways, key=lambda node: (node is None, node))
    return {node: _branches(ways[node]) for node in order}
