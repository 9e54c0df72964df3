"""`GpuStatus`, and how it is read for one GPU or for many at once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from ur_py.adapter.meter import Batch, Meter
from ur_py.info import (
    AdapterError,
    DeviceInfo,
    DeviceNotFoundError,
    InvalidValueError,
    ThrottleReason,
    UrError,
)
from ur_py.info.errors import kind_of
from ur_py.inventory.gpu import Gpu, saved_origin
from ur_py.inventory.meters import meter_of

if TYPE_CHECKING:
    from ur_py.device.origin import Origin


@attrs.frozen(kw_only=True)
class GpuStatus:
    """One GPU's readings at one moment, from `Gpu.status`. A field is None where there is none.

    Attributes:
        utilization: The share of recent time in which it was running any work, from 0 to 100.
        memory_used: Bytes in use, as the vendor's monitoring tool counts them.
        memory_free: Bytes that are free. A driver's reserve is neither used nor free.
        power_w: Watts that its card draws.
        power_limit_w: The power cap that is in force, in watts.
        energy_j: A counter of joules. Only differences mean something; see `measure_gpus`.
        temperature_c: Its chip's temperature, in degrees Celsius.
        clock_mhz: The clock of its compute units.
        throttle: What holds that clock down. No flag is set if nothing does.
        missing: For each field that is None, why.
        shared: For each field whose sensor also covers other GPUs, the id of that sensor's card.
            They all have the same reading, so a sum counts it once for each such id.
    """

    utilization: float | None = None
    memory_used: int | None = None
    memory_free: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    energy_j: float | None = None
    temperature_c: float | None = None
    clock_mhz: int | None = None
    throttle: ThrottleReason | None = None
    missing: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    shared: Mapping[str, str] = attrs.field(factory=dict, hash=False)


def _plain(value: float) -> float:
    return int(value) if value == int(value) else value


def _thousandths(value: float) -> float:
    return value / 1000


# Each field's key, and the conversion from that key's unit.
_FIELDS: dict[str, tuple[DeviceInfo, Any]] = {
    "utilization": (DeviceInfo.UTILIZATION, _plain),
    "memory_used": (DeviceInfo.GLOBAL_MEM_USED, int),
    "memory_free": (DeviceInfo.GLOBAL_MEM_FREE, int),
    "power_w": (DeviceInfo.POWER_USAGE, _thousandths),
    "power_limit_w": (DeviceInfo.CURRENT_POWER_LIMIT, _thousandths),
    "energy_j": (DeviceInfo.ENERGY, _thousandths),
    "temperature_c": (DeviceInfo.TEMPERATURE, _plain),
    "clock_mhz": (DeviceInfo.CURRENT_CLOCK_FREQUENCY, round),
    "throttle": (DeviceInfo.CURRENT_CLOCK_THROTTLE_REASONS, lambda bits: ThrottleReason(int(bits))),
}
FIELDS = tuple(_FIELDS)
STATUS_KEYS = tuple(key for key, _ in _FIELDS.values())


class Reading(NamedTuple):
    status: GpuStatus
    # Why the GPU gave no reading at all, if it or its driver failed, or it is not here.
    failure: UrError | None = None
    is_asleep: bool = False


def find_meters(
    gpus: Sequence[Gpu], origin: "Origin | None", **options: Any
) -> list[Meter | UrError]:
    """Each GPU's meter, or why it has none. `options` are those of `meter_of`."""
    saved, batch = saved_origin(origin), Batch()
    if saved:
        from ur_py.inventory.saved import SavedMeter
    meters: list[Meter | UrError] = []
    for gpu in gpus:
        try:
            meters.append(SavedMeter(gpu, saved) if saved else meter_of(gpu, batch, **options))
        except InvalidValueError:  # a damaged snapshot
            raise
        except UrError as error:
            meters.append(error)
    return meters


def _reading(results: Mapping[str, Any], shared: Mapping[str, str]) -> Reading:
    errors = {name: error for name, error in results.items() if isinstance(error, UrError)}
    status = GpuStatus(
        **{name: value for name, value in results.items() if name not in errors},
        missing={name: error.cause for name, error in errors.items()},
        shared={name: card for name, card in shared.items() if name not in errors},
    )
    if len(errors) < len(results):
        return Reading(status)
    failures = (e for e in errors.values() if isinstance(e, AdapterError | DeviceNotFoundError))
    is_asleep = any(kind_of(error)[0] == "asleep" for error in errors.values())
    return Reading(status, next(failures, None), is_asleep)


def read_meters(
    gpus: Sequence[Gpu], meters: Sequence[Meter | UrError], fields: Sequence[str] = FIELDS
) -> list[Reading]:
    """Each sensor is read once. All are opened first, so that those with two samples wait once."""
    sensors: dict[tuple[str, str], Any] = {}
    unread: dict[tuple[str, str], UrError] = {}
    shared: list[dict[str, str]] = [{} for _ in gpus]
    for gpu, meter, own in zip(gpus, meters, shared, strict=True):
        if isinstance(meter, UrError):
            continue
        for name in fields:
            key = _FIELDS[name][0]
            try:
                if card := meter.shared_with(key):
                    own[name] = str(card)
            except AdapterError as error:  # such as a lack of descriptors
                unread[gpu.id, name] = error
                continue
            if sensors.setdefault((own.get(name, gpu.id), name), meter) is meter:
                meter.prepare(key)
    for sensor, meter in sensors.items():
        key, convert = _FIELDS[sensor[1]]
        try:
            sensors[sensor] = convert(meter.read(key))
        except UrError as error:
            sensors[sensor] = error
    sensors |= unread
    return [
        _reading(dict.fromkeys(fields, meter), own)
        if isinstance(meter, UrError)
        else _reading({name: sensors[own.get(name, gpu.id), name] for name in fields}, own)
        for gpu, meter, own in zip(gpus, meters, shared, strict=True)
    ]


def read_sample(
    gpus: Sequence[Gpu], origin: "Origin | None" = None, fields: Sequence[str] = FIELDS
) -> list[Reading]:
    """A reading of each GPU. One that fails or is not here costs only its own."""
    return read_meters(gpus, find_meters(gpus, origin), fields)


def read_statuses(gpus: Sequence[Gpu], origin: "Origin | None" = None) -> list[GpuStatus]:
    """What `Gpu.status` returns, for each GPU. It raises as that does."""
    readings = read_sample(gpus, origin)
    for reading in readings:
        if isinstance(reading.failure, DeviceNotFoundError):
            raise reading.failure
    return [reading.status for reading in readings]
