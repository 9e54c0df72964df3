"""From a `Gpu` to what reads it: its vendor's meter here, or its devices in a snapshot."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from ur_py import registry
from ur_py.adapter.meter import Batch, Meter, require_awake
from ur_py.info import (
    DeviceInfo,
    DeviceNotFoundError,
    InvalidValueError,
    UnsupportedInfoError,
    UrError,
)
from ur_py.info.errors import quoted
from ur_py.inventory.gpu import Gpu, host_of
from ur_py.kernel.pci import PciFunction

# A forked child has another pid, and so finds each GPU anew.
_kept: dict[tuple[object, ...], Meter] = {}


def require_gpu(gpu: object) -> Gpu:
    if not isinstance(gpu, Gpu):
        raise InvalidValueError(f"expected a Gpu from get_gpus(), not {quoted(gpu)}")
    return gpu


def require_host(gpu: Gpu, host: str) -> None:
    if host_of(gpu) != host:
        cause = f"it is a GPU of the host {quoted(host_of(gpu))}, and this is {quoted(host)}"
        raise DeviceNotFoundError(cause, device=gpu.id)


def vendor_of(gpu: Gpu) -> registry.Vendor | None:
    return next((each for each in registry.VENDORS.values() if each.name == gpu.vendor), None)


def meter_class(gpu: Gpu) -> type[Meter]:
    vendor = vendor_of(gpu)
    if vendor is None or vendor.meter is None:
        raise UnsupportedInfoError(f"there is no way to read a GPU of the vendor {gpu.vendor}")
    meter: type[Meter] = registry.resolve(vendor.meter)
    return meter


def _find(gpu: Gpu, batch: Batch) -> Meter:
    try:
        return meter_class(gpu).find(gpu, batch)
    except DeviceNotFoundError as error:
        raise DeviceNotFoundError(error.cause, device=gpu.id) from None


def meter_of(gpu: Gpu, batch: Batch, kept: dict[tuple[object, ...], Meter] = _kept) -> Meter:
    """Its meter on this machine, which is then in `kept` with its handles and earlier samples.

    Raises:
        DeviceNotFoundError: It is another host's, or was removed or replaced.
        AdapterError: It or its driver does not work.
        UnsupportedInfoError: It has no readings. The kind is "asleep" if it is suspended.
    """
    require_host(gpu, os.uname().nodename)
    key = os.getpid(), os.environ.get("UR_PY_SYSROOT"), gpu.vendor, gpu.id, gpu.uuid
    meter, now = kept.get(key), time.monotonic()
    if gpu.pci_address and (meter is None or now >= meter.awake_until):
        card = PciFunction(batch.sysroot, gpu.pci_address)
        require_awake(card)
        # That file costs more than NVML's list of processes, and a server's cards never sleep.
        if meter and card.text("power/control") == "on":
            meter.awake_until = now + 1
    if meter is None or not meter.is_current():
        kept.pop(key, None)
        meter = kept[key] = _find(gpu, batch)
    return meter


def memory_totals(gpus: Sequence[Gpu]) -> list[int | None]:
    """The `memory_total` of each of this machine's GPUs. It is None where it cannot be read."""
    batch, totals = Batch(), []
    for gpu in gpus:
        total = None
        with suppress(UrError):
            meter = meter_class(gpu)
            if gpu.pci_address and DeviceInfo.GLOBAL_MEM_SIZE not in meter.read_while_asleep:
                require_awake(PciFunction(batch.sysroot, gpu.pci_address))
            total = int(meter.find(gpu, batch).read(DeviceInfo.GLOBAL_MEM_SIZE)) or None
        totals.append(total)
    return totals
