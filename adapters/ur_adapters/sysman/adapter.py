"""The `sysman` backend: cards in Sysman's own order, with their tiles as sub-devices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ur_adapters._intel import uuids
from ur_adapters._intel.ze_loader import ZeLoader
from ur_adapters._intel.ze_start import UnusableDriverError, list_devices, sysman_uses_core_handles
from ur_adapters._intel.ze_types import members
from ur_adapters.sysman.calls import MEMORY, Device, pci
from ur_adapters.sysman.table import DEVICE_TABLE, PLATFORM_TABLE, UNKNOWN_TEXT
from ur_py.adapter import AbsentError, BaseAdapter, Listing
from ur_py.info import AdapterError, UnsupportedInfoError, UrError

OLD_WAY = "start the program with ZES_ENABLE_SYSMAN=1"


def _by_zes_init(loader: ZeLoader) -> Listing[Device]:
    if not loader.has("zesInit"):
        raise AbsentError(
            f"this Level Zero loader has no zesInit: install loader 1.9 or later, or {OLD_WAY}"
        )

    def platform(driver: int) -> tuple[int, list[Device]]:
        return driver, [Device(loader, card) for card in loader.handles("zesDeviceGet", driver)]

    try:
        return list_devices(loader, loader.sysman_drivers, platform, obeys_mask=False)
    except UnusableDriverError as error:
        raise AdapterError(f"{error.cause}; for a driver older than zesInit, {OLD_WAY}") from None


def _by_core_handles(loader: ZeLoader) -> Listing[Device]:
    """The older way, which must not be mixed with zesInit. Masks apply."""

    def platform(driver: int) -> tuple[int, list[Device]]:
        # Under FLAT each tile has a handle, and all of them describe the card.
        cards: dict[object, Device] = {}
        for handle in loader.handles("zeDeviceGet", driver):
            device = Device(loader, handle)
            try:
                uuid = bytes(device.core().uuid)
                cards.setdefault((bytes(pci(device).address), uuid), device)
            except UnsupportedInfoError as error:
                fix = "unset ZES_ENABLE_SYSMAN, or set it before Level Zero starts"
                raise AdapterError(f"{error.cause}: {fix}") from None
            except AdapterError:
                cards[handle] = device  # a lost GPU stays listed
        return driver, list(cards.values())

    return list_devices(loader, loader.core_drivers, platform, obeys_mask=True)


class SysmanAdapter(BaseAdapter[Device]):
    kind = "system"
    vendor_id = uuids.VENDOR_ID
    device_table = DEVICE_TABLE
    platform_table = PLATFORM_TABLE

    def start(self) -> Listing[Device]:
        loader = ZeLoader()
        return _by_core_handles(loader) if sysman_uses_core_handles() else _by_zes_init(loader)

    def sub_devices(self, handle: Device) -> Sequence[Device]:
        return handle.tiles()

    def number(self, handle: Device) -> int | None:
        return handle.sub_device

    def native(self, handle: Device) -> int | None:
        """The zes_device_handle_t. A tile has none."""
        return handle.handle if handle.sub_device is None else None

    def native_info(self, handle: Device) -> Mapping[str, object]:
        # Sysman leaves much of `core` unfilled, so a 0 there says nothing.
        card = members(handle.properties())
        found = {n: value for n, value in card.items() if value or not n.startswith("core.")}
        if handle.sub_device is not None:  # the rest describes the card
            found = {"subdeviceId": handle.sub_device}
        with suppress(UrError):
            found |= members(pci(handle), "pci.")
        with suppress(UrError):
            for place, module in enumerate(handle.parts(MEMORY).values()):
                found |= members(module, f"memory[{place}].")
        return {name: value for name, value in found.items() if value not in (*UNKNOWN_TEXT, -1)}
