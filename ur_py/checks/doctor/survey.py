"""A machine's cards, each with all that the kernel and the backends say about it."""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import or_
from typing import Any

import attrs

from ur_py import registry
from ur_py.device.health import health_of
from ur_py.device.objects import Device, all_devices, parent_of
from ur_py.device.origin import Origin
from ur_py.info import AdapterError, DeviceInfo, PciAddress, ThrottleReason, UrError
from ur_py.inventory.entries import Entry
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.observed import first_value, observed_entries
from ur_py.inventory.saved import SavedMeter
from ur_py.inventory.status import GpuStatus, read_meters
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.health import Indicator
from ur_py.kernel.machine import GPU_SECTIONS


@attrs.define(eq=False)
class Card:
    """A card with its partitions, or a GPU that no address ties to one."""

    name: str
    address: PciAddress | None
    vendor: registry.Vendor | None
    in_kernel: list[KernelGpu] = attrs.field(factory=list)
    entries: list[Entry] = attrs.field(factory=list)
    # The root devices that are the card or a part of it, the system backends' first.
    devices: list[Device] = attrs.field(factory=list)
    kernel_health: tuple[Indicator, ...] = ()
    # The utilisation and throttling of the card and of each of its parts.
    statuses: list[GpuStatus] = attrs.field(factory=list)

    @property
    def backends(self) -> set[str]:
        """Those that list it, or a part of it."""
        return {backend for entry in self.entries for backend in entry.backends}

    @property
    def is_open(self) -> bool:
        """Whether this process may use some of it. A runtime knows better than the kernel."""
        if self.vendor and self.vendor.runtime in self.backends:
            return True
        return not self.in_kernel or any(gpu.access == "open" for gpu in self.in_kernel)

    @property
    def is_integrated(self) -> bool:
        return any(gpu.is_integrated for gpu in self.in_kernel)

    def value(self, key: DeviceInfo, backend: str | None = None) -> Any:
        """The first answer among its devices, or among those of one backend. None if none has."""
        devices = (device for device in self.devices if backend in (None, device.backend))
        return first_value(devices, key)

    @property
    def utilization(self) -> float | None:
        """That of its busiest part."""
        known = (each.utilization for each in self.statuses if each.utilization is not None)
        return max(known, default=None)

    @property
    def throttle(self) -> ThrottleReason | None:
        known = [each.throttle for each in self.statuses if each.throttle is not None]
        return reduce(or_, known) if known else None

    @cached_property
    def library_health(self) -> dict[Device, tuple[Indicator, ...]]:
        return {device: found for device in self.devices if (found := health_of(device))}

    def indicators(self, check: str) -> list[Indicator]:
        """What each source says for one check, the libraries first."""
        sources = (*self.library_health.values(), self.kernel_health)
        return [each for source in sources for each in source if each.check == check]

    def reading(self, check: str) -> Indicator | None:
        """The first of those that has a value."""
        return next((each for each in self.indicators(check) if each.value is not None), None)


class Survey:
    """Making one starts every backend."""

    def __init__(self, origin: Origin) -> None:
        origin.prefetch(origin.adapters, (*GPU_SECTIONS, "health"))
        self.origin = origin
        self.inventory = Inventory.of(origin)
        self.machine = self.inventory.machine
        self.entries = observed_entries(self.inventory)
        # Why the kernel's list of GPUs, or their health, could not be read.
        self.kernel_error: AdapterError | None = None
        self.health_error: AdapterError | None = None
        try:
            self.kernel_gpus = self.machine.gpus
        except AdapterError as error:
            self.kernel_gpus, self.kernel_error = (), error
        self.cards = self._gather()
        try:
            health = {card.address: card.indicators for card in self.machine.health}
        except AdapterError as error:
            health, self.health_error = {}, error
        for card in self.cards:
            card.kernel_health = health.get(card.address, ()) if card.address else ()
            card.statuses = self._statuses(card)

    def _statuses(self, card: Card) -> list[GpuStatus]:
        """What `Gpu.status` gave in the probes, where a driver that hangs has a deadline."""
        gpus = [entry.gpu for entry in card.entries if card.vendor and card.vendor.meter]
        try:
            meters = [SavedMeter(gpu, self.origin) for gpu in gpus]
        except UrError:  # it cannot be told from another GPU, which is a finding
            return []
        return [each.status for each in read_meters(gpus, meters, ("utilization", "throttle"))]

    def _gather(self) -> list[Card]:
        cards: dict[str, Card] = {}

        def card_of(name: str, address: PciAddress | None, vendor_id: int | None) -> Card:
            return cards.setdefault(name, Card(name, address, registry.VENDORS.get(vendor_id or 0)))

        for gpu in self.kernel_gpus:
            card_of(str(gpu.address), gpu.address, gpu.vendor_id).in_kernel.append(gpu)
        adapters = self.origin.adapters.values()
        listed = {device.label: device for each in adapters for device in all_devices(each)}
        for entry in self.entries:
            address = entry.gpu.pci_address
            card = card_of(str(address or entry.gpu.id), address, entry.vendor_id)
            card.entries.append(entry)
            devices = (listed.get(str(label)) for label in entry.labels)
            card.devices += [device for device in devices if device and not parent_of(device)]
        for card in cards.values():
            card.devices.sort(key=lambda device: device.backend not in registry.SYSTEM_BACKENDS)
        return list(cards.values())

    def cards_of(self, vendor: registry.Vendor) -> list[Card]:
        return [card for card in self.cards if card.vendor == vendor]

    def kernel_gpus_of(self, vendor: registry.Vendor) -> list[KernelGpu]:
        return [gpu for gpu in self.kernel_gpus if gpu.vendor_id == vendor.pci_id]

    @property
    def vendors(self) -> list[registry.Vendor]:
        """Those of which the kernel or a backend shows a GPU."""
        return [vendor for vendor in registry.VENDORS.values() if self.cards_of(vendor)]


def backends_of(vendor: registry.Vendor) -> list[str]:
    return [backend.name for backend in vendor.backends]


def names_of(cards: Iterable[Card]) -> list[str]:
    return [card.name for card in cards]
