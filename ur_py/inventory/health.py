"""One health count of a GPU, cheap enough to read at each scrape."""

from collections.abc import Sequence

from ur_py import registry
from ur_py.device.health import health_of
from ur_py.device.objects import roots
from ur_py.device.origin import Origin, default_origin
from ur_py.device.query import answer
from ur_py.info import AdapterError, DeviceInfo, PciAddress
from ur_py.inventory.gpu import Gpu
from ur_py.kernel.health import Indicator, read_indicators
from ur_py.kernel.pci import PciFunction
from ur_py.kernel.sysroot import Sysroot

_CHECK = "uncorrected_errors"


def _from_kernel(origin: Origin, table: str, address: PciAddress) -> Sequence[Indicator]:
    if origin.is_live:
        card = PciFunction(Sysroot.from_environment(), address)
        return read_indicators(registry.resolve(table), card, [_CHECK], card=card)
    try:
        saved = origin.machine().health
    except AdapterError:
        return ()
    return next((card.indicators for card in saved if card.address == address), ())


def _from_library(origin: Origin, backend: str, gpu: Gpu) -> Sequence[Indicator]:
    address, index = gpu.pci_address, gpu.indices.get(backend)
    if origin.is_live and address and PciFunction(Sysroot.from_environment(), address).is_asleep():
        return ()
    for device in roots(origin.adapter(backend)):
        if index is not None:  # asking the others for their address could wake them
            is_card = device.index == index
        else:
            is_card = bool(address) and answer(device, DeviceInfo.PCI_ADDRESS).value == address
        if is_card:
            return health_of(device, [_CHECK])
    return ()


def uncorrected_errors(gpu: Gpu, origin: Origin | None = None) -> int | None:
    """The uncorrected errors of the GPU's whole card since its driver started. None if unknown.

    It wakes no GPU. Unless the kernel has the count, it loads the vendor's management library.
    """
    origin = origin or default_origin()
    vendor = registry.vendor_of(gpu.backend or "")
    if vendor is None:
        return None
    if vendor.kernel_health and gpu.pci_address:
        found = _from_kernel(origin, vendor.kernel_health, gpu.pci_address)
    else:
        found = _from_library(origin, vendor.manager, gpu)
    return next((each.value for each in found if each.check == _CHECK), None)
