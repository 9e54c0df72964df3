"""Read one vendor's GPUs again and again. It loads drivers, so the sampler runs it in children."""

import sys
import threading
import time
import warnings
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ur_py import registry
from ur_py.info import Uuid
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.listing import machine_gpus
from ur_py.kernel.gpus import find_gpus, read_records
from ur_py.kernel.machine import Machine, Section, read_section
from ur_py.kernel.pci import PciFunction
from ur_py.kernel.sysroot import Sysroot
from ur_py.monitor.samples import Listing, Sample, VendorSample, Wanted

if TYPE_CHECKING:
    from ur_py.device.origin import Origin

_RECHECK_SECONDS = 30  # how often to see whether GPUs have come, gone, been divided or recovered


def _read_only(vendor: registry.Vendor, section: Section) -> object:
    """Another vendor's kernel files can hang along with its driver."""
    if section != "gpus":
        return read_section(section)
    gpus = find_gpus(Sysroot.from_environment(), [vendor])
    for gpu in gpus:
        gpu.leave_asleep()
    return tuple(read_records(gpus))


def _is_any_asleep(machine: Machine) -> bool:
    sysroot = Sysroot.from_environment()
    return any(PciFunction(sysroot, gpu.address).is_asleep() for gpu in machine.gpus)


class _Card(NamedTuple):
    number: int
    name: str | None
    uuid: Uuid | None


def _managed_cards(vendor: registry.Vendor, saved: "Origin | None") -> dict[str, _Card]:
    """By address, what the management library says. Loading that wakes a sleeping GPU."""
    from ur_py.device.objects import roots
    from ur_py.device.origin import default_origin
    from ur_py.device.query import answer
    from ur_py.info import DeviceInfo

    keys = DeviceInfo.PCI_ADDRESS, DeviceInfo.NAME, DeviceInfo.UUID
    cards = {}
    for device in roots((saved or default_origin()).adapter(vendor.manager)):
        address, name, uuid = (answer(device, key).value for key in keys)
        cards[str(address)] = _Card(device.index, name, uuid)
    return cards


def _completed(gpu: Gpu, card: _Card, manager: str) -> Gpu:
    """With what the kernel lacks. A partition takes only its card's name."""
    gpu = attrs.evolve(gpu, name=gpu.name or card.name)
    if gpu.id != str(gpu.pci_address):
        return gpu
    return attrs.evolve(
        gpu, uuid=gpu.uuid or card.uuid, indices={manager: card.number, **gpu.indices}
    )


def _list(inventory: Inventory, vendor: registry.Vendor) -> Listing:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpus, doubt = machine_gpus(inventory, vendor)
        unnumbered = any(vendor.manager not in gpu.indices for gpu in gpus)
        unnamed = any(gpu.name is None for gpu in gpus)
        may_ask = (unnumbered or unnamed) and (
            inventory.saved or not _is_any_asleep(inventory.machine)
        )
        cards = _managed_cards(vendor, inventory.saved) if may_ask else {}
    for place, gpu in enumerate(gpus):
        if card := cards.get(str(gpu.pci_address)):
            gpus[place] = _completed(gpu, card, vendor.manager)
    indices = {address: card.number for address, card in cards.items() if unnumbered}
    withheld = {
        record.id: str(record.access_cause)
        for record in inventory.machine.gpus
        if record.access == "hidden" or (record.access == "unbound" and record.driver)
    }
    return Listing(gpus, doubt, [str(each.message) for each in caught], indices, withheld)


def _start_while_importing(machine: Machine, vendor: registry.Vendor) -> None:
    """The management library needs as long to start as the readings' modules need to import."""
    if vendor.monitor is None or _is_any_asleep(machine):
        return
    thread = threading.Thread(target=registry.resolve(vendor.monitor).list_gpus, args=[{}])
    sys.setswitchinterval(1e-4)  # or each of its calls would wait 5 ms for the interpreter
    with suppress(RuntimeError):  # no more threads are allowed
        thread.start()
        import_module("ur_py.monitor.readings")
        registry.resolve(str(vendor.meter))
        thread.join()


def _described(machine: Machine, asleep: set[str]) -> list[object]:
    """The records by value, as they compare by identity. Less is read of a GPU that is asleep."""
    return [gpu.id if gpu.id in asleep else attrs.astuple(gpu) for gpu in machine.gpus]


class VendorReader:
    """Lists the GPUs once, and keeps the driver's handles for every later reading."""

    def __init__(self, vendor: registry.Vendor, wanted: Wanted) -> None:
        self._read_section = partial(_read_only, vendor)
        self._wanted = wanted
        self._machine = machine = Machine(self._read_section)
        _start_while_importing(machine, vendor)
        self.listing = _list(Inventory(machine, registry.mask_environment()), vendor)
        self._checked_at = time.monotonic()
        self._listed_asleep: set[str] | None = None  # their sizes and indices may be unknown

    def read(self) -> VendorSample:
        from ur_py.monitor.readings import read_listed

        samples = read_listed(self.listing, self._wanted)
        asleep = {each.gpu.id for each in samples if each.is_asleep}
        if self._listed_asleep is None:
            self._listed_asleep = asleep
        if time.monotonic() < self._checked_at + _RECHECK_SECONDS:
            return VendorSample(samples, is_outdated=False)
        self._checked_at = time.monotonic()
        is_outdated = (
            any(each.problem for each in samples)
            or not self._listed_asleep <= asleep
            or _described(Machine(self._read_section), asleep) != _described(self._machine, asleep)
        )
        return VendorSample(samples, is_outdated)


def read_saved(origin: "Origin", wanted: Wanted) -> Sample:
    """The readings that a snapshot holds."""
    from ur_py.monitor.readings import read_listed

    inventory, sample = Inventory.of(origin), Sample(origin.host, [], [], [])
    for vendor in inventory.vendors:
        listing = _list(inventory, vendor)
        sample.gpus.extend(read_listed(listing, wanted, origin))
        sample.warnings.extend(listing.warnings)
    return sample
