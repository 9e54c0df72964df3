"""The inventory's entry for each GPU, and the entries that a prediction gives."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ur_py import registry
from ur_py.info import PciAddress
from ur_py.info.errors import short_list
from ur_py.info.ids import GpuId, Label
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.inventory import Inventory
from ur_py.masks.rule import Outcome

# How each label came to be tied to a GPU.
Labels = Mapping[Label, Literal["observed", "inferred", "predicted"]]


class Entry:
    """A GPU, and what the inventory knows of who can see it. `urinfo map` prints one in a row."""

    def __init__(
        self,
        gpu: Gpu,
        gpu_id: GpuId | None,
        vendor_id: int | None,
        labels: Labels,
        device_nodes: tuple[str, ...] | None,
        problem: str | None,
    ) -> None:
        self.gpu = gpu
        # None where it has no address, is a slice without a number, or could not be joined.
        self.id = gpu_id
        self.vendor_id = vendor_id
        self.labels = labels
        self.device_nodes = device_nodes
        # Why it cannot be used or joined.
        self.problem = problem
        # For each backend that would list it but for a mask or a permission, what hides it.
        self.hidden: dict[str, str] = {}

    @property
    def id_or_address(self) -> str | None:
        found = self.id or self.gpu.pci_address
        return str(found) if found else None

    @property
    def backends(self) -> set[str]:
        """Those that list it."""
        return {label.backend for label in self.labels}

    def mark_hidden(self, outcomes: Mapping[str, Outcome]) -> None:
        listing = self.backends
        for backend, outcome in outcomes.items():
            if outcome.hidden and backend in registry.BACKENDS and backend not in listing:
                names = str(self.id), str(self.gpu.pci_address)
                if why := next(filter(None, map(outcome.hidden.get, names)), None):
                    self.hidden[backend] = why


def make_gpu(
    gpu_id: object, host: str, vendor_id: int | None, labels: Labels, **fields: Any
) -> Gpu:
    """A `Gpu`, with the fields that follow from its PCI vendor and its labels."""
    numbers: dict[str, list[int]] = {}
    for label in labels:
        if len(label.path) == 1:
            numbers.setdefault(label.backend, []).append(label.path[0])
    indices = {backend: found[0] for backend, found in numbers.items() if len(found) == 1}
    if vendor := registry.VENDORS.get(vendor_id or 0):
        fields |= {"vendor": vendor.name, "backend": vendor.runtime}
    return Gpu(id=str(gpu_id), host=host, indices=indices, **fields)


def kernel_entry(inventory: Inventory, gpu_id: GpuId, labels: Labels) -> Entry:
    """The entry of a GPU that the kernel lists, of a tile, or of the card of AMD's partitions."""
    own = inventory.kernel_records.get(gpu_id)
    record = own or next(gpu for gpu in inventory.machine.gpus if gpu.address == gpu_id.address)
    # A tile shares its card's device node, but not its UUID.
    exact = own if own and not (own.sub_partitions and own.partition is not None) else None
    gpu = make_gpu(
        gpu_id,
        inventory.machine.host,
        record.vendor_id,
        labels,
        pci_address=gpu_id.address,
        partition=gpu_id.partition,
        uuid=exact and exact.uuid,
        vendor_uuid=exact and exact.vendor_uuid,
        name=record.name,
        integrated=record.is_integrated,
        numa_node=record.numa_node,
        cpus=record.cpus if record.numa_node is not None else None,
    )
    nodes = (own.device_nodes or None) if own else None
    return Entry(
        gpu, gpu_id, record.vendor_id, labels, nodes, exact.access_cause if exact else None
    )


def in_bus_order(entries: Iterable[Entry]) -> list[Entry]:
    """A card comes before its partitions, and GPUs without an address come last."""

    def place(entry: Entry) -> tuple[bool, PciAddress | int, int]:
        address, partition = entry.gpu.pci_address, entry.gpu.partition
        return address is None, address or 0, -1 if partition is None else partition

    return sorted(entries, key=place)


def predicted_entries(inventory: Inventory) -> list[Entry]:
    """The kernel's GPUs with the labels that each backend would give them. No driver is asked."""
    labels: dict[GpuId, dict[Label, Any]] = {}
    for backend in inventory.prediction:
        if backend in registry.BACKENDS:
            for label, gpu_id in inventory.predicted_labels(backend).items():
                labels.setdefault(gpu_id, {})[label] = "predicted"
    entries = [kernel_entry(inventory, gpu_id, own) for gpu_id, own in labels.items()]
    for entry in entries:
        entry.mark_hidden(inventory.prediction)
    return in_bus_order(entries)


def fold_hidden(entries: Iterable[Entry]) -> list[str]:
    """One sentence for each cause that hides GPUs from a backend."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        for backend, why in entry.hidden.items():
            by_cause.setdefault((backend, why), []).append(str(entry.id_or_address))
    return [
        f"{backend} does not list {short_list(names)}: {why}"
        for (backend, why), names in by_cause.items()
    ]
