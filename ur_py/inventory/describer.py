"""From the records of one vendor's GPUs to `Gpu`s with every field that can be known."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs

from ur_py import registry
from ur_py.info import AdapterError
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.inventory import (
    Found,
    Inventory,
    without_masks,
)
from ur_py.inventory.records import NO_ADDRESS, record_of
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.listed import ListedGpu
from ur_py.kernel.pci import PciFunction
from ur_py.kernel.sysroot import Sysroot
from ur_py.masks.rule import doubt_of
from ur_py.registry import Vendor

if TYPE_CHECKING:
    from ur_py.device.origin import Origin

# Which backend was asked in a child and what it said, by the cards that the kernel showed then.
_completions: dict[tuple[object, ...], tuple[str, list[ListedGpu]]] = {}


class Describer:
    """Makes the `Gpu` of each of one vendor's records."""

    def __init__(self, inventory: Inventory, vendor: Vendor, found: Found) -> None:
        self._inventory, self._vendor, self._found = inventory, vendor, found
        self._known = inventory.drivers.known(vendor) | {gpu.id: gpu for gpu in found.gpus}
        self._indices = {vendor.runtime: found.numbers, **self._other_indices()}
        if origin := inventory.saved:
            self._add_saved(origin)

    def _other_indices(self) -> dict[str, Mapping[str, int]]:
        inventory, vendor = self._inventory, self._vendor
        outcomes = inventory.drivers.outcomes(vendor, inventory.env)
        # Where the runtime has contradicted the prediction, its siblings' may be wrong as well.
        holds = outcomes[vendor.runtime].gpus == tuple(self._found.numbers)
        lists = {
            backend: outcome.gpus
            for backend, outcome in outcomes.items()
            if backend != vendor.runtime and backend in registry.BACKENDS and not doubt_of(outcome)
            if holds or backend == vendor.manager
        }
        lists[registry.KERNEL_BACKEND] = inventory.prediction[registry.KERNEL_BACKEND].gpus
        indices: dict[str, Mapping[str, int]] = {
            backend: {name: number for number, name in enumerate(names)}
            for backend, names in lists.items()
        }
        if (monitored := inventory.drivers.monitored(vendor)) is not None:
            pairs = zip(monitored, inventory.drivers.monitor_list(vendor) or (), strict=True)
            indices[vendor.manager] = {gpu.id: own.number for gpu, own in pairs if not own.is_slice}
        return indices

    def _add(self, backend: str, gpus: Sequence[ListedGpu]) -> None:
        """Take a backend's names, UUIDs and sizes, in place of those that are known."""
        numbers: dict[int, str] = {}
        for listed in gpus:
            record = record_of(self._vendor, listed, self._known)
            facts = {**record.facts, **dict(listed.facts)}
            self._known[record.id] = attrs.evolve(record, facts=facts)
            numbers.setdefault(listed.number, record.id)  # a card comes before its parts
        if backend == self._vendor.manager and numbers:
            self._indices[backend] = {name: number for number, name in numbers.items()}

    def _add_saved(self, origin: "Origin") -> None:
        """A snapshot has every backend's answers, and a monitoring tool's size is the last word."""
        from ur_py.inventory.probe import whole_list

        for backend in self._vendor.backends:
            self._add(backend.name, whole_list(origin, backend.name, with_parts=True) or ())
        in_kernel = whole_list(origin, registry.KERNEL_BACKEND, with_parts=True) or ()
        # That backend makes up a name where the kernel has none.
        self._add(registry.KERNEL_BACKEND, [gpu._replace(name=None) for gpu in in_kernel])

    def complete(self) -> None:
        """Ask AMD's or Intel's management library, in a child, for what the kernel lacks.

        That is a product's name, or the UUID of one of Intel's cards. A failure costs only those.
        """
        inventory, vendor = self._inventory, self._vendor
        gpus = [self._known[gpu.id] for gpu in self._found.gpus]
        lacks_uuids = not vendor.kernel_has_uuids and any(
            gpu.uuid is None and not gpu.is_integrated for gpu in gpus
        )
        if vendor.monitor or inventory.saved or not (lacks_uuids or not all(map(self._name, gpus))):
            return
        sysroot, cards = Sysroot.from_environment(), inventory.machine.gpus_of(vendor)
        key = sysroot.prefix, *((card.id, card.device_id, card.access) for card in cards)
        if key not in _completions:
            if any(PciFunction(sysroot, card.address).is_asleep() for card in cards):
                return
            _completions[key] = self._ask_any_library()
        self._add(*_completions[key])

    def _ask_any_library(self) -> tuple[str, list[ListedGpu]]:
        """An old Intel driver has no Sysman of its own, and a wheel of ROCm may have no SMI."""
        drivers, vendor = self._inventory.drivers, self._vendor
        if (listed := drivers.monitor_list(vendor)) is not None:
            return vendor.manager, listed
        with suppress(AdapterError):
            listed = drivers.runtime_list(vendor, without_masks(self._inventory.env))
        return vendor.runtime, listed or []

    def _name(self, record: KernelGpu) -> str | None:
        if record.name or record.device_id is None:
            return record.name
        from ur_py.kernel.pci_names import product_name

        prefix = "" if self._inventory.machine.is_saved else Sysroot.from_environment().prefix
        product = product_name(prefix, record.vendor_id, record.device_id)
        return product and f"{self._vendor.title} {product}"

    def _gpu(self, record: KernelGpu) -> Gpu:
        record, vendor = self._known.get(record.id, record), self._vendor
        has_address = record.address != NO_ADDRESS
        fields: dict[str, Any] = {
            "integrated": record.is_integrated if has_address or record.is_integrated else None,
            "memory_total": record.fact_number("memory_total") or None,
        }
        if vendor.traits:
            fields |= registry.resolve(vendor.traits)(record, self._inventory.env)
        return Gpu(
            id=record.id,
            host=self._inventory.machine.host,
            pci_address=record.address if has_address else None,
            partition=record.partition,
            uuid=record.uuid,
            vendor_uuid=record.vendor_uuid,
            vendor=vendor.name,
            name=self._name(record),
            numa_node=record.numa_node,
            cpus=self._near_cpus(record),
            backend=vendor.runtime,
            indices={
                name: own[record.id] for name, own in self._indices.items() if record.id in own
            },
            **fields,
        )

    def _gpus(self, records: Iterable[KernelGpu]) -> list[Gpu]:
        """Where the management library has given no size, the vendor's meter reads it."""
        gpus = [self._gpu(record) for record in records]
        has_monitor = self._vendor.monitor is not None
        unread = [gpu for gpu in gpus if gpu.integrated or not (has_monitor and gpu.memory_total)]
        if not unread or self._inventory.machine.is_saved:
            return gpus
        from ur_py.inventory.meters import memory_totals

        totals = dict(zip(unread, memory_totals(unread), strict=True))
        return [attrs.evolve(gpu, memory_total=totals.get(gpu) or gpu.memory_total) for gpu in gpus]

    def _near_cpus(self, record: KernelGpu) -> tuple[int, ...] | None:
        """For `numa_node` -1 the kernel just lists all CPUs."""
        if record.numa_node is None:
            return None
        return record.cpus or self._inventory.machine.topology.cpus_of(record.numa_node) or None

    def visible(self) -> list[Gpu]:
        return self._gpus(self._found.gpus)

    def hidden(self) -> list[Gpu]:
        return self._gpus(self._hidden_records())

    def _hidden_records(self) -> Iterator[KernelGpu]:
        """The others, in the units that the runtime would list: cards, or else their parts."""
        inventory, vendor = self._inventory, self._vendor
        env = {
            name: text for name, text in inventory.env.items() if name != vendor.mask_variables[0]
        }
        unmasked = inventory.drivers.outcomes(vendor, env)[vendor.runtime]
        shown = {gpu.id for gpu in self._found.gpus}
        units = shown | set(unmasked.gpus)
        parts: dict[str, list[KernelGpu]] = {}
        for record in inventory.drivers.known(vendor).values():
            if record.partition is not None:
                parts.setdefault(str(record.address), []).append(record)
        cut = {str(gpu.address) for gpu in self._found.gpus if "/" in gpu.id}
        for record in inventory.drivers.records(vendor):
            own = parts.get(record.id, [])
            are_units = not record.sub_partitions or any(part.id in units for part in own)
            if record.id not in shown and own and are_units:
                yield from (part for part in own if part.id not in shown)
            elif record.id not in shown and record.id not in cut:
                yield record
