"""The entries that the drivers give: one for each card or partition."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import attrs

from ur_py import registry
from ur_py.device.join import Unit
from ur_py.device.objects import Device, path_of
from ur_py.device.query import answer
from ur_py.device.units import IDENTITY_KEYS, Units, units_of
from ur_py.info import AdapterError, DeviceInfo, DeviceType
from ur_py.info.errors import kind_of
from ur_py.info.ids import GpuId, Label
from ur_py.inventory.entries import Entry, Labels, in_bus_order, kernel_entry, make_gpu
from ur_py.inventory.inventory import Found, Inventory
from ur_py.inventory.records import has_gpu_id
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.machine import GPU_SECTIONS
from ur_py.masks.rule import doubt_of
from ur_py.masks.text import setting

# What a probe must ask each device, for `observed_entries` to work.
MAP_KEYS = (
    *IDENTITY_KEYS,
    DeviceInfo.TYPE,
    DeviceInfo.VENDOR_UUID,
    DeviceInfo.VENDOR_ID,
    DeviceInfo.NAME,
    DeviceInfo.NUMA_NODE,
    DeviceInfo.DEVICE_NODES,
    DeviceInfo.GLOBAL_MEM_SIZE,
)
_LIVE_KEYS = (DeviceInfo.NAME, DeviceInfo.GLOBAL_MEM_SIZE)


def first_value(devices: Iterable[Device], key: DeviceInfo) -> Any:
    """The answer of the first device that has one, or None."""
    values = (answer(device, key).value for device in devices)
    return next((value for value in values if value is not None), None)


def _problem(unit: Unit, devices: list[Device]) -> str | None:
    if unit.refusal:
        return f"not joined, as {unit.refusal}: {', '.join(unit.candidates)}"
    errors = [answer(device, key).error for device in devices for key in IDENTITY_KEYS[:2]]
    # NVML remembers who a lost GPU was, and fails only the questions that reach the card.
    others = (answer(device, key).error for device in devices for key in _LIVE_KEYS)
    errors += [error for error in others if kind_of(error)[0] == "lost"]
    return next((error.cause for error in errors if isinstance(error, AdapterError)), None)


def _entry(host: str, units: Units, unit: Unit, order: list[str]) -> Entry | None:
    members = sorted(unit.members, key=lambda m: order.index(units.device_of[m].backend))
    devices = [units.device_of[member] for member in members]
    if first_value(devices, DeviceInfo.TYPE) not in (None, DeviceType.GPU):
        return None
    labels: Labels = {
        Label(device.backend, path_of(device)): "inferred" if member.inferred else "observed"
        for member, device in zip(members, devices, strict=True)
    }
    uuid = first_value(devices, DeviceInfo.UUID)
    vendor_id = first_value(devices, DeviceInfo.VENDOR_ID)
    gpu = make_gpu(
        unit.id or (not unit.refusal and uuid) or devices[0].label,
        host,
        vendor_id,
        labels,
        pci_address=unit.address,
        partition=unit.partition,
        uuid=uuid,
        vendor_uuid=first_value(devices, DeviceInfo.VENDOR_UUID),
        # Only the vendors' libraries know product names, and the kernel's backend is first.
        name=first_value(devices[::-1], DeviceInfo.NAME),
        numa_node=first_value(devices, DeviceInfo.NUMA_NODE),
    )
    nodes = first_value(devices, DeviceInfo.DEVICE_NODES)
    return Entry(gpu, unit.id, vendor_id, labels, nodes, _problem(unit, devices))


def _mark_masked(inventory: Inventory, entries: list[Entry], backend: str) -> None:
    """Where only the driver knows what a mask means, its own list tells what is left out."""
    vendor = registry.vendor_of(backend)
    cards = {entry.gpu.pci_address for entry in entries if backend in entry.backends}
    if vendor is None or backend == vendor.manager != vendor.runtime:
        return
    # A device without an address may be any of the cards.
    if (mask := vendor.mask_variables[0]) not in inventory.env or None in cards:
        return
    for entry in entries:
        is_shown = backend in entry.backends or (
            entry.gpu.partition is None and entry.gpu.pci_address in cards
        )
        if entry.id and entry.vendor_id == vendor.pci_id and not is_shown:
            entry.hidden.setdefault(
                backend, f"not shown under {setting(mask, inventory.env[mask])}"
            )


def observed_entries(inventory: Inventory) -> list[Entry]:
    """Start every backend, and join what they list. The prediction explains what one lacks."""
    origin = inventory.origin
    order = list(dict.fromkeys([*registry.SYSTEM_BACKENDS, *origin.adapters]))
    origin.prefetch(order, GPU_SECTIONS)
    units = units_of(origin, order)
    found = (_entry(inventory.machine.host, units, unit, order) for unit in units.all)
    entries = in_bus_order(filter(None, found))
    try:
        prediction = inventory.prediction
    except AdapterError:
        return entries  # the kernel's backend has failed too, and says why
    ready = [name for name in order if inventory.has_driver(name)]
    predicted = {name: outcome for name, outcome in prediction.items() if name in ready}
    causes = {gpu.id: gpu.access_cause for gpu in inventory.machine.gpus}
    for entry in entries:
        entry.mark_hidden(predicted)
        # A privileged container opens a card that the kernel's files call hidden.
        if entry.gpu.backend not in entry.backends:
            entry.problem = entry.problem or causes.get(str(entry.id))
    for name, outcome in predicted.items():
        if doubt_of(outcome):
            _mark_masked(inventory, entries, name)
    return entries


def all_entries(inventory: Inventory) -> list[Entry]:
    """The observed entries, filled in from the kernel's files.

    It adds the GPUs that a selector left out of a snapshot, and the predicted labels of each
    runtime that is not ready.
    """
    entries = observed_entries(inventory)
    by_id = {entry.id: entry for entry in entries}

    def entry_of(gpu_id: GpuId) -> Entry:
        if gpu_id not in by_id:
            by_id[gpu_id] = kernel_entry(inventory, gpu_id, {})
            entries.append(by_id[gpu_id])
        return by_id[gpu_id]

    for record in inventory.machine.gpus:
        own = entry_of(GpuId(record.address, record.partition))
        if own.gpu.numa_node is None:
            own.gpu = attrs.evolve(own.gpu, numa_node=record.numa_node)
    for vendor in inventory.vendors:
        if inventory.has_driver(vendor.runtime):
            continue
        # A launcher's host may lack the library or the binding that the job brings with it.
        try:
            found = inventory.find(vendor)
        except AdapterError:
            continue  # its adapter has failed too, and says why
        for label, record in _labelled(vendor, found):
            gpu_id = GpuId(record.address, record.partition)
            entry: Entry | None
            if has_gpu_id(record) and (gpu_id in by_id or gpu_id in inventory.kernel_records):
                entry = entry_of(gpu_id)
            else:
                entry = next(
                    (e for e in entries if record.uuid and e.gpu.uuid == record.uuid), None
                )
            if entry:
                how: Literal["predicted", "observed"] = (
                    "predicted" if found.is_predicted else "observed"
                )
                entry.labels = {**entry.labels, label: how}
    return in_bus_order(entries)


def _labelled(vendor: registry.Vendor, found: Found) -> Iterator[tuple[Label, KernelGpu]]:
    for gpu in found.gpus if found.state == "listed" else ():
        yield Label(vendor.runtime, (found.numbers[gpu.id],)), gpu
        for place, tile in enumerate(found.tiles.get(gpu.id, ())):
            yield Label(vendor.runtime, (found.numbers[gpu.id], place)), tile
