"""The keys that a vendor's sensors answer, where the kernel's files hold them."""

import os
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from ur_py import registry
from ur_py.adapter import Row, Sourced
from ur_py.info import DeviceInfo as Key
from ur_py.info import UnsupportedInfoError, UrError
from ur_py.kernel.gpus import GpuFiles

if TYPE_CHECKING:
    from ur_py.adapter.kernel_meter import KernelMeter

KEYS = (
    Key.GLOBAL_MEM_SIZE,
    Key.GLOBAL_MEM_USED,
    Key.GLOBAL_MEM_FREE,
    Key.UTILIZATION,
    Key.POWER_USAGE,
    Key.CURRENT_POWER_LIMIT,
    Key.ENERGY,
    Key.TEMPERATURE,
    Key.CURRENT_CLOCK_FREQUENCY,
    Key.CURRENT_CLOCK_THROTTLE_REASONS,
)


@lru_cache(maxsize=4096)
def _meter(gpu: GpuFiles, pid: int) -> "KernelMeter":
    """Kept, so that a rate has its earlier sample. A forked child makes its own."""
    from ur_py.adapter.kernel_meter import KernelMeter

    location = registry.VENDORS[gpu.vendor_id].meter
    meter = registry.resolve(location) if location else None
    if meter is None or not issubclass(meter, KernelMeter):
        raise UnsupportedInfoError(f"{gpu.vendor}'s kernel driver has no files for it")
    made: KernelMeter = meter(gpu)
    return made


def _read(key: Key, gpu: GpuFiles) -> Sourced:
    meter = _meter(gpu, os.getpid())
    meter.require_readable(key)
    if key is Key.GLOBAL_MEM_USED and meter.shared_with(key):
        raise UnsupportedInfoError("the kernel shows only how much of the whole card's is in use")
    return Sourced(round(meter.read(key)), meter.sensor(key).source)


def power_sensor(gpu: GpuFiles) -> str | None:
    """The address of the sensor that measures it and another card, as on an MI250's two dies."""
    with suppress(UrError):
        if gpu.partition is None and (card := _meter(gpu, os.getpid()).shared_with(Key.ENERGY)):
            return str(card)
    return None


READING_ROWS: dict[Key, Row[Any]] = {
    key: Row("the kernel driver's sensors", partial(_read, key)) for key in KEYS
}
