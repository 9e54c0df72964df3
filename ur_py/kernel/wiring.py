"""The PCI tree above GPUs and network cards, and the GPU links that the kernel knows.

Snapshots store these records field by field.
"""

import re
from collections.abc import Mapping
from typing import Literal

import attrs

from ur_py import registry
from ur_py.info import PciAddress
from ur_py.kernel.gpus import find_gpus
from ur_py.kernel.pci import PciFunction, parse_address
from ur_py.kernel.sysroot import Sysroot
from ur_py.kernel.topology import NODES, read_cpulist

NETWORK_CLASS = 0x02  # an interface below any other class is on USB, such as a BMC's
INTERFACES = "/sys/class/net"
RDMA_DEVICES = "/sys/class/infiniband"


@attrs.frozen(eq=False)
class PciDevice:
    """A GPU's card or a network card, and its place in the PCI tree."""

    address: PciAddress
    kind: Literal["gpu", "network"]
    numa_node: int | None = None
    # The root bus, such as `0000:c0`, and the bridges from its root port down.
    root: str | None = None
    bridges: tuple[PciAddress, ...] = ()
    # A network card's RDMA devices (`mlx5_0`) and interfaces (`ib0`).
    rdma_devices: tuple[str, ...] = ()
    interfaces: tuple[str, ...] = ()
    # Whether the kernel says that each of a network card's ports is down.
    is_down: bool = False
    # From a network card's NUMA node to each node, by its number, as the firmware rates it.
    numa_distances: Mapping[str, int] = attrs.field(factory=dict)

    @property
    def name(self) -> str:
        return (*self.rdma_devices, *self.interfaces, str(self.address))[0]


@attrs.frozen
class CardLink:
    """The direct links between two cards, or from one card to switches."""

    kind: Literal["xgmi", "nvlink"]
    one: PciAddress
    other: PciAddress | None
    count: int | None = None
    megabytes_per_second: int | None = None


def _place(function: PciFunction) -> tuple[str | None, tuple[PciAddress, ...]]:
    """The root bus and the bridges. Below Intel's VMD there is a second root: the first counts."""
    root = re.search(r"/pci([0-9a-f]+:[0-9a-f]{2})/", function.sysroot.link(function.path) or "")
    bridges = tuple(PciAddress.parse(bridge.name) for bridge in reversed(function.bridges()))
    return root[1] if root else None, bridges


def _names_by_card(sysroot: Sysroot, folder: str) -> dict[PciAddress, list[str]]:
    found: dict[PciAddress, list[str]] = {}
    for name in sysroot.names(folder):
        # A bus may lie between the function and its interface, as virtio's does.
        above = (sysroot.link(f"{folder}/{name}") or "").split("/")[-2::-1]
        if address := next(filter(None, map(parse_address, above)), None):
            found.setdefault(address, []).append(name)
    return found


def _is_down(sysroot: Sysroot, rdma_devices: list[str], interfaces: list[str]) -> bool:
    """An InfiniBand port works although its IP interface is down."""
    states = [sysroot.text(f"{INTERFACES}/{name}/operstate") for name in interfaces]
    for name in rdma_devices:
        ports = f"{RDMA_DEVICES}/{name}/ports"
        states += [sysroot.text(f"{ports}/{n}/state") for n in sysroot.names(ports)] or [None]
    return all(state in ("down", "lowerlayerdown", "1: DOWN") for state in states)


def _distances(sysroot: Sysroot, node: int | None) -> dict[str, int]:
    """The file has a number for each online node, and those need not be numbered in a row."""
    words = (sysroot.text(f"{NODES}/node{node}/distance") or "").split()
    online = read_cpulist(sysroot, f"{NODES}/online")
    if len(words) != len(online) or not all(word.isdecimal() and len(word) < 4 for word in words):
        return {}
    return dict(zip(map(str, online), map(int, words), strict=True))


def _network_cards(sysroot: Sysroot) -> list[PciDevice]:
    rdma = _names_by_card(sysroot, RDMA_DEVICES)
    net = _names_by_card(sysroot, INTERFACES)
    cards = []
    for address in rdma.keys() | net.keys():
        function = PciFunction(sysroot, address)
        devices, interfaces = rdma.get(address, []), net.get(address, [])
        if devices or function.base_class() == NETWORK_CLASS:
            names = tuple(devices), tuple(interfaces)
            node = function.numa_node()
            state = _is_down(sysroot, devices, interfaces), _distances(sysroot, node)
            cards.append(PciDevice(address, "network", node, *_place(function), *names, *state))
    return cards


def read_pci(sysroot: Sysroot) -> tuple[PciDevice, ...]:
    cards = {gpu.address: gpu.card for gpu in find_gpus(sysroot)}
    gpus = [PciDevice(at, "gpu", card.numa_node(), *_place(card)) for at, card in cards.items()]
    return tuple(sorted(gpus + _network_cards(sysroot), key=lambda device: device.address))


def read_links(sysroot: Sysroot) -> tuple[CardLink, ...]:
    links = []
    for vendor in registry.VENDORS.values():
        if vendor.link_reader and vendor.kernel_folder and sysroot.exists(vendor.kernel_folder):
            links += registry.resolve(vendor.link_reader)(sysroot)
    return tuple(links)
