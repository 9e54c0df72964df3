"""All that the kernel says about one machine."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

from ur_py import registry
from ur_py.info import AdapterError
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.sysroot import NEEDS_LINUX, Sysroot, raise_if_exhausted

if TYPE_CHECKING:
    from ur_py.kernel.health import CardHealth
    from ur_py.kernel.links import CardLink
    from ur_py.kernel.topology import Topology
    from ur_py.kernel.wiring import PciDevice

# The parts that are read, probed and saved separately, by their names in a snapshot.
Section = Literal["gpus", "gateways", "topology", "pci", "links", "health"]
# Each takes a Sysroot. A rank that starts needs no wiring, so it does not import that.
READERS: dict[Section, str] = {
    "gpus": "ur_py.kernel.gpus:read_gpus",
    "gateways": "ur_py.kernel.gpus:read_indirect_nodes",
    "topology": "ur_py.kernel.topology:read_topology",
    "pci": "ur_py.kernel.wiring:read_pci",
    "links": "ur_py.kernel.links:read_links",
    "health": registry.HEALTH_READER,
}
# What a prediction reads.
GPU_SECTIONS: tuple[Section, ...] = ("gpus", "gateways")


def read_section(section: Section) -> Any:
    """Read one section from this machine's files, now."""
    try:
        return registry.resolve(READERS[section])(Sysroot.from_environment())
    except OSError as error:  # an import needs a descriptor too
        raise_if_exhausted(error)
        raise


class Machine:
    """Each property is read on first use, and then kept. Make a new Machine to see changes.

    By default it reads this machine. A probe or a snapshot passes its own `read`, which raises
    `AdapterError` for a section that it lacks. A snapshot also passes the host that saved it.
    """

    def __init__(
        self, read: Callable[[Section], Any] = read_section, saved_on: str | None = None
    ) -> None:
        if saved_on is None and sys.platform != "linux" and not os.environ.get("UR_PY_SYSROOT"):
            raise AdapterError(NEEDS_LINUX)
        self.read = read
        self.host = os.uname().nodename if saved_on is None else saved_on
        self.is_saved = saved_on is not None

    @property
    def runs_this_process(self) -> bool:
        """False for a snapshot or a sysroot, about whose CPUs our affinity says nothing."""
        return not (self.is_saved or Sysroot.from_environment().prefix)

    @cached_property
    def gpus(self) -> tuple[KernelGpu, ...]:
        """The cards, and the partitions that have their own device node, in PCI order."""
        return cast("tuple[KernelGpu, ...]", self.read("gpus"))

    @cached_property
    def indirect_nodes(self) -> tuple[str, ...]:
        """The device nodes that lead to GPUs which no kernel file describes, as under WSL2."""
        return cast("tuple[str, ...]", self.read("gateways"))

    @cached_property
    def topology(self) -> "Topology":
        return cast("Topology", self.read("topology"))

    @cached_property
    def pci(self) -> "tuple[PciDevice, ...]":
        """The GPUs' cards and the network cards, each with its place in the PCI tree."""
        return cast("tuple[PciDevice, ...]", self.read("pci"))

    @cached_property
    def links(self) -> "tuple[CardLink, ...]":
        """The direct links between cards that the kernel knows. `card_links` has them all."""
        return cast("tuple[CardLink, ...]", self.read("links"))

    @cached_property
    def health(self) -> "tuple[CardHealth, ...]":
        """Each card's error counts and PCIe link."""
        return cast("tuple[CardHealth, ...]", self.read("health"))

    def gpus_of(self, vendor: registry.Vendor) -> list[KernelGpu]:
        return [gpu for gpu in self.gpus if gpu.vendor_id == vendor.pci_id]

    def indirect_node(self, vendor: registry.Vendor) -> str | None:
        """A node that may lead to GPUs of this vendor which no kernel file describes."""
        nodes = (*vendor.indirect_nodes, vendor.entry_node)
        return next((node for node in self.indirect_nodes if node in nodes), None)

    def assume_indirect(self, vendor: registry.Vendor) -> None:
        """Record that a library of the vendor lists GPUs, although no kernel file hints at any."""
        if vendor.entry_node and vendor not in self.possible_vendors:
            self.indirect_nodes = (*self.indirect_nodes, vendor.entry_node)

    @property
    def possible_vendors(self) -> list[registry.Vendor]:
        """`vendors`, and those whose GPUs may be behind an indirect node."""
        present = self.vendors
        return [v for v in registry.VENDORS.values() if v in present or self.indirect_node(v)]

    @property
    def vendors(self) -> list[registry.Vendor]:
        """Those that have a GPU here, in the registry's order."""
        present = {gpu.vendor_id for gpu in self.gpus}
        return [vendor for vendor in registry.VENDORS.values() if vendor.pci_id in present]
