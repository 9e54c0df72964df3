"""`get_gpus`, and the list of all of a machine's GPUs."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ur_py import registry
from ur_py.info import AdapterError, AdapterWarning, InvalidValueError
from ur_py.info.errors import quoted
from ur_py.info.values import PADDING
from ur_py.inventory.describer import Describer
from ur_py.inventory.gpu import Gpu, saved_origin
from ur_py.inventory.inventory import (
    Found,
    Inventory,
    found_in,
    require_list,
    unconfirmed,
)
from ur_py.inventory.records import NO_ADDRESS
from ur_py.masks.rule import checked_environment
from ur_py.registry import Vendor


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
    describer = Describer(own, vendor, found)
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
    cautions += [unconfirmed(vendor, each.doubt) for vendor, each in found.items() if each.doubt]
    for caution in cautions:
        warnings.warn(caution, AdapterWarning, 4)
    return found


def list_gpus(inventory: Inventory, vendors: Sequence[Vendor], include_hidden: bool) -> list[Gpu]:
    found = _find_all(inventory, vendors)
    nothing = Found("listed", (), {}, {})
    order = sorted(
        vendors, key=lambda v: all(gpu.is_integrated for gpu in found.get(v, nothing).gpus)
    )
    describers = [Describer(inventory, vendor, found.get(vendor, nothing)) for vendor in order]
    for describer in describers:
        describer.complete()
    gpus = [gpu for describer in describers for gpu in describer.visible()]
    return gpus + [gpu for describer in describers if include_hidden for gpu in describer.hidden()]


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
