"""A `Gpu`'s readings in a snapshot: the keys that its devices answered when it was taken."""

from contextlib import suppress

from ur_py import registry
from ur_py.adapter.meter import Meter, require_same
from ur_py.device.lookup import match_units
from ur_py.device.objects import Device
from ur_py.device.origin import Origin
from ur_py.device.query import answer, native_info
from ur_py.device.units import units_of
from ur_py.info import (
    AdapterError,
    DeviceInfo,
    DeviceNotFoundError,
    PciAddress,
    UnsupportedInfoError,
    UrError,
)
from ur_py.info.errors import kind_of
from ur_py.info.ids import GpuId
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.meters import meter_class, require_host, vendor_of

_POWER_KEYS = (DeviceInfo.POWER_USAGE, DeviceInfo.CURRENT_POWER_LIMIT, DeviceInfo.ENERGY)


def saved_devices(gpu: Gpu, origin: Origin) -> list[Device]:
    """The GPU in each system backend. Raise `DeviceNotFoundError` if the snapshot lacks it."""
    require_host(gpu, origin.host)
    vendor = vendor_of(gpu)
    backends = [n for n in registry.KERNEL_FIRST if registry.serves(n, vendor and vendor.pci_id)]
    units = units_of(origin, backends)
    place = gpu.pci_address and GpuId(gpu.pci_address, gpu.partition)
    by_uuid = match_units(origin, units, gpu.uuid) if gpu.uuid else []
    at_place = match_units(origin, units, place) if place else []
    found = [unit for unit in at_place if unit in by_uuid] or by_uuid or at_place
    found = [unit for unit in found if unit.partition == gpu.partition] or found
    try:
        if not found and not any(each.address == gpu.pci_address for each in origin.machine().gpus):
            raise DeviceNotFoundError("the snapshot holds no such GPU")
        for unit in () if by_uuid else found:
            require_same(gpu.uuid, next(filter(None, (m.uuid for m in unit.members)), None))
    except DeviceNotFoundError as error:
        raise DeviceNotFoundError(error.cause, device=gpu.id) from None
    system = [name for name in backends if name in registry.SYSTEM_BACKENDS]
    return [device for name in system for device in units.devices(found, name)]


class SavedMeter(Meter):
    """The first backend to have answered a key gives its reading, in the order of a live one's."""

    def __init__(self, gpu: Gpu, origin: Origin) -> None:
        super().__init__(None)
        self._gpu = gpu
        self._devices = saved_devices(gpu, origin)
        self._card_wide = {each.key for each in meter_class(gpu).sensors if each.is_card_wide}

    def shared_with(self, key: DeviceInfo) -> PciAddress | None:
        if self._gpu.partition is not None and key in self._card_wide:
            return self._gpu.pci_address
        for device in self._devices if key in _POWER_KEYS else ():
            with suppress(UrError):
                if card := native_info(device).get("power_sensor"):
                    return PciAddress.parse(str(card))
        return None

    def prepare(self, key: DeviceInfo) -> None:
        """There is nothing to open."""

    def read(self, key: DeviceInfo) -> float:
        errors = []
        for device in self._devices:
            found = answer(device, key)
            if found.error is None:
                return float(found.value)
            errors.append(found.error)

        def telling(error: UrError) -> tuple[bool, ...]:
            kind = kind_of(error)[0]
            return kind == "asleep", isinstance(error, AdapterError), kind != "not_saved"

        # The last backend is the vendor's own, which says more than the kernel's.
        missing = UnsupportedInfoError("the snapshot holds no backend that reads it")
        raise max(reversed(errors), key=telling, default=missing)
