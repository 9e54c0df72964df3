"""`get_gpus`, and the list of all of a machine's GPUs."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ur_py import registry
from ur_py.info import AdapterError, AdapterWarning, InvalidValueError
from ur_py.info.errors import quoted
from ur_py.info.values import PADDING
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.inventory import Found, Inventory, found_in, require_list, without_masks
from ur_py.inventory.records import NO_ADDRESS, record_of
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.listed import ListedGpu
from ur_py.kernel.pci import PciFunction
from ur_py.kernel.sysroot import Sysroot
from ur_py.masks.rule import checked_environment, doubt_of
from ur_py.registry import Vendor

if TYPE_CHECKING:
    from ur_py.device.origin import Origin

# Which backend was asked in a child and what it said, by the cards that the kernel showed then.
_completions: dict[tuple[object, ...], tuple[str, list[ListedGpu]]] = {}


class _Describer:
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


class MachineGpus(NamedTuple):
    gpus: list[Gpu]
    # Why the runtime's indices are missing, if not because the GPUs are hidden.
    doubt: str


def machine_gpus(inventory: Inventory, vendor: Vendor) -> MachineGpus:
    """Every GPU of one vendor in bus order, hidden and lost ones too. No runtime is asked."""
    saved = inventory.saved
    own = Inventory(inventory.machine, inventory.env, saved, is_own=bool(saved), loads_monitor=True)
    if saved:
        found = own.find(vendor)
    else:
        outcome = own.drivers.outcomes(vendor, own.env)[vendor.runtime]
        found = found_in(outcome, own.drivers.known(vendor))
    if found.doubt:
        found = found._replace(gpus=(), numbers={})
    describer = _Describer(own, vendor, found)
    gpus = [*describer.visible(), *describer.hidden()]
    gpus.sort(key=lambda gpu: (gpu.pci_address or NO_ADDRESS, gpu.partition or 0))
    return MachineGpus(gpus, found.doubt)


def _vendor_of_runtime(backend: object) -> Vendor:
    runtimes = {vendor.runtime: vendor for vendor in registry.VENDORS.values()}
    name = backend.strip(PADDING).lower() if isinstance(backend, str) else ""
    if name in runtimes:
        return runtimes[name]
    vendor = registry.vendor_of(name)
    meant = vendor.runtime if vendor else registry.other_names().get(name)
    hint = f" (did you mean {meant}?)" if meant else ""
    choices = ", ".join(runtimes)
    raise InvalidValueError(f"{quoted(backend)} is no GPU runtime{hint}; choose from {choices}")


def _find_all(inventory: Inventory, vendors: Sequence[Vendor]) -> dict[Vendor, Found]:
    """The vendors whose list is known. The others are an error, or beside a known GPU a warning."""
    inventory.prefetch(vendors)
    found: dict[Vendor, Found] = {}
    errors: dict[Vendor, AdapterError] = {}
    for vendor in vendors:
        own = inventory.machine.gpus_of(vendor)
        try:
            found[vendor] = inventory.find(vendor)
        except AdapterError as error:
            if not (own and all(gpu.is_integrated for gpu in own)):
                raise
            errors[vendor] = error
    is_told = any(not each.is_predicted for each in found.values())
    for vendor, each in list(found.items()):
        try:
            require_list(vendor, each)
        except AdapterError as error:
            del found[vendor]
            if inventory.machine.gpus_of(vendor) and each.state == "unknown":
                raise
            # WSL2's node may lead to any vendor's GPUs, and it is those with a runtime that count.
            if each.state == "fails" or not (is_told or any(f.gpus for f in found.values())):
                errors[vendor] = error
    if errors and not any(each.gpus for each in found.values()):
        raise next(iter(errors.values()))
    cautions = [*map(str, errors.values())]
    cautions += [
        f"{vendor.runtime} is not here to confirm its GPUs: {each.doubt}"
        for vendor, each in found.items()
        if each.doubt
    ]
    for caution in cautions:
        warnings.warn(caution, AdapterWarning, 4)
    return found


def list_gpus(inventory: Inventory, vendors: Sequence[Vendor], include_hidden: bool) -> list[Gpu]:
    found = _find_all(inventory, vendors)
    nothing = Found("listed", (), {}, {})
    order = sorted(
        vendors, key=lambda v: all(gpu.is_integrated for gpu in found.get(v, nothing).gpus)
    )
    describers = [_Describer(inventory, vendor, found.get(vendor, nothing)) for vendor in order]
    for describer in describers:
        describer.complete()
    gpus = [gpu for describer in describers for gpu in describer.visible()]
    return gpus + [gpu for describer in describers if include_hidden for gpu in describer.hidden()]


def saved_origin() -> "Origin | None":
    """The snapshot of `UR_PY_SNAPSHOT`. Without one, nothing of the adapters need be imported."""
    if not os.environ.get("UR_PY_SNAPSHOT"):
        return None
    from ur_py.device.origin import default_origin

    return default_origin()


def get_gpus(
    backend: str | None = None,
    *,
    env: Mapping[str, str] | None = None,
    include_hidden: bool = False,
) -> list[Gpu]:
    """Return the GPUs that CUDA, HIP and Level Zero would list in this process, each in its order.

    It starts none of them and needs no extra, so the program can still fork, set a mask and import
    any framework. Where the kernel's files leave doubt, the driver is asked in a child process.
    Backends that have a discrete GPU come first. An empty list means that there is no GPU.

    Args:
        backend: "cuda", "hip" or "level_zero", for only that one's GPUs.
        env: Ask what a child process with this environment would see.
        include_hidden: Add, at the end, the GPUs that a mask or a permission hides.

    Raises:
        AdapterError: A runtime would fail, or its GPUs cannot be known. If another backend has
            GPUs, one that is predicted to fail is only an `AdapterWarning`.
        InvalidValueError: `backend` is no such runtime, or `env` is not a mapping of text.

    Example:
        >>> [(gpu.label, gpu.name) for gpu in get_gpus()]
        [('cuda:0', 'NVIDIA H200')]
    """
    named = None if backend is None else _vendor_of_runtime(backend)
    inventory = Inventory.of_this_process(saved_origin(), loads_monitor=True)
    if env is not None:
        machine, variables = inventory.machine, checked_environment(env)
        inventory = Inventory(machine, variables, inventory.saved, loads_monitor=True)
    vendors = [vendor for vendor in inventory.vendors if named in (None, vendor)]
    return list_gpus(inventory, vendors, include_hidden)
