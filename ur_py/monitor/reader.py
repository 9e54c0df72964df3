"""Read one vendor's GPUs again and again. It loads drivers, so the sampler runs it in children."""

import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import attrs

from ur_py import registry
from ur_py.info import UrError
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.listing import machine_gpus
from ur_py.inventory.processes import list_processes
from ur_py.inventory.status import FIELDS, read_sample
from ur_py.kernel.gpus import find_gpus, read_records
from ur_py.kernel.machine import Machine, Section, read_section
from ur_py.kernel.sysroot import Sysroot
from ur_py.monitor.samples import GpuSample, Listing, Sample, VendorSample, Wanted, card_of

if TYPE_CHECKING:
    from ur_py.device.origin import Origin

_RECHECK_SECONDS = 30  # how often to see whether GPUs have come, gone, been divided or recovered


def _read_only(vendor: registry.Vendor, section: Section) -> object:
    """Another vendor's kernel files can hang along with its driver."""
    if section != "gpus":
        return read_section(section)
    return tuple(read_records(find_gpus(Sysroot.from_environment(), [vendor])))


def _card_indices(vendor: registry.Vendor, saved: "Origin | None") -> dict[str, int]:
    """Each card's index in the management library. The library is loaded to learn them."""
    from ur_py.device.objects import roots
    from ur_py.device.origin import default_origin
    from ur_py.device.query import answer
    from ur_py.info import DeviceInfo

    cards = roots((saved or default_origin()).adapter(vendor.manager))
    return {str(answer(card, DeviceInfo.PCI_ADDRESS).value): card.index for card in cards}


def _list(inventory: Inventory, vendor: registry.Vendor) -> Listing:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpus, doubt = machine_gpus(inventory, vendor)
        unnumbered = [gpu for gpu in gpus if vendor.manager not in gpu.indices]
        # The library would wake a sleeping GPU.
        states = read_sample(unnumbered, inventory.saved, ["memory_used"])
        may_ask = unnumbered and not any(each.is_asleep for each in states)
        indices = _card_indices(vendor, inventory.saved) if may_ask else {}
    for place, gpu in enumerate(gpus):
        if gpu.id in indices:
            gpus[place] = attrs.evolve(
                gpu, indices={vendor.manager: indices[gpu.id], **gpu.indices}
            )
    return Listing(gpus, doubt, [str(each.message) for each in caught], indices)


def _count_errors(samples: Sequence[GpuSample], saved: "Origin | None") -> list[GpuSample]:
    from ur_py.inventory.health import uncorrected_errors

    by_card = {each.card: each.gpu for each in samples if not (each.problem or each.is_asleep)}
    counts = {card: uncorrected_errors(gpu, saved) for card, gpu in by_card.items()}
    return [each._replace(uncorrected_errors=counts.get(each.card)) for each in samples]


def _read(listing: Listing, wanted: Wanted, saved: "Origin | None" = None) -> list[GpuSample]:
    fields = [name for name in FIELDS if wanted.energy or name != "energy_j"]
    readings = read_sample(listing.gpus, saved, fields)
    lists = list_processes(listing.gpus, saved)
    samples = [
        GpuSample(
            gpu,
            reading.status,
            None if saved or reading.failure or isinstance(processes, UrError) else processes,
            doubt=listing.doubt,
            problem=reading.failure.cause if reading.failure else "",
            is_asleep=reading.is_asleep,
            card_index=listing.card_indices.get(card_of(gpu)),
        )
        for gpu, reading, processes in zip(listing.gpus, readings, lists, strict=True)
    ]
    return _count_errors(samples, saved) if wanted.errors else samples


class VendorReader:
    """Lists the GPUs once, and keeps the driver's handles for every later reading."""

    def __init__(self, vendor: registry.Vendor, wanted: Wanted) -> None:
        self._read_section = partial(_read_only, vendor)
        self._wanted = wanted
        machine = Machine(self._read_section)
        self.listing = _list(Inventory(machine, registry.mask_environment()), vendor)
        self._in_kernel = machine.gpus
        self._checked_at = time.monotonic()
        self._listed_asleep: set[str] | None = None  # their sizes and indices may be unknown

    def read(self) -> VendorSample:
        samples = _read(self.listing, self._wanted)
        asleep = {each.gpu.id for each in samples if each.is_asleep}
        if self._listed_asleep is None:
            self._listed_asleep = asleep
        if time.monotonic() < self._checked_at + _RECHECK_SECONDS:
            return VendorSample(samples, is_outdated=False)
        self._checked_at = time.monotonic()
        is_outdated = (
            any(each.problem for each in samples)
            or not self._listed_asleep <= asleep
            or Machine(self._read_section).gpus != self._in_kernel
        )
        return VendorSample(samples, is_outdated)


def read_saved(origin: "Origin", wanted: Wanted) -> Sample:
    """The readings that a snapshot holds."""
    inventory, sample = Inventory.of(origin), Sample(origin.host, [], [], [])
    for vendor in inventory.vendors:
        listing = _list(inventory, vendor)
        sample.gpus.extend(_read(listing, wanted, origin))
        sample.warnings.extend(listing.warnings)
    return sample
