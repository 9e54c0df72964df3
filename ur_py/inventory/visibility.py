"""`predict` and `visibility_env`."""

import os
from collections.abc import Iterable, Mapping

from ur_py import registry
from ur_py.device.lookup import SEARCH_KEYS, DeviceLike, find_label, only_one, parse_name
from ur_py.device.objects import Device, origin_of
from ur_py.device.origin import Origin, default_origin
from ur_py.device.query import answer
from ur_py.device.translation import find_gpu, joined_unit
from ur_py.device.units import units_of
from ur_py.info import DeviceInfo, DeviceNotFoundError, InvalidValueError, PciAddress, Uuid
from ur_py.info.errors import quoted
from ur_py.info.ids import GpuId, Label
from ur_py.inventory.inventory import Inventory
from ur_py.masks.exposure import Visibility, expose
from ur_py.masks.prediction import predict_outcomes
from ur_py.masks.rule import Outcome

VISIBILITY_KEYS = (*SEARCH_KEYS, DeviceInfo.VENDOR_ID)


def predict(env: Mapping[str, str] | None = None) -> dict[str, Outcome]:
    """Return what each backend would list, by backend name, without loading a driver.

    Args:
        env: The environment to predict for. By default it is this process's.

    Raises:
        AdapterError: The kernel's files cannot be read.
        InvalidValueError: `env` is not a mapping of text.

    Example:
        >>> predict({"HIP_VISIBLE_DEVICES": "1"})["hip"].gpus
        ('0001:02:00.0',)
    """
    env = os.environ if env is None else env
    if not isinstance(env, Mapping):
        raise InvalidValueError(f"an environment is a mapping, not {quoted(env)}")
    for name in registry.ALL_MASK_VARIABLES:
        if not isinstance(env.get(name, ""), str):
            raise InvalidValueError(f"{name} must be text, not {quoted(env[name])}")
    return predict_outcomes(default_origin().machine(), env, every_vendor=True)


def _resolve(inventory: Inventory, wanted: DeviceLike) -> Device:
    if isinstance(wanted, Device):
        return wanted
    name = parse_name(wanted)
    if isinstance(name, Label):
        predicted = inventory.missing_labels(name.backend)
        if name not in predicted:
            return find_label(inventory.origin, name)
        name = predicted[name]
    return only_one(find_gpu(inventory.origin, name), name)


def _gpu_of(device: Device) -> tuple[int, GpuId, str | None]:
    """Its vendor, GPU id and VENDOR_UUID."""
    vendor = answer(device, DeviceInfo.VENDOR_ID).value
    unit = joined_unit(units_of(origin_of(device), [device.backend]), device)
    if unit.address is None:
        unit = joined_unit(
            units_of(origin_of(device), [device.backend, registry.KERNEL_BACKEND]), device
        )
    if vendor not in registry.VENDORS or unit.address is None:
        cause = (
            f"it is not an {registry.vendor_titles()} GPU with a known PCI address, "
            "so no mask names it"
        )
        raise DeviceNotFoundError(cause, device=device.label)
    vendor_uuid = answer(device, DeviceInfo.VENDOR_UUID).value
    return vendor, unit.id or GpuId(unit.address, f"?{vendor_uuid}"), vendor_uuid


def visibility_in(origin: Origin, devices: Iterable[DeviceLike]) -> Visibility:
    inventory = Inventory.of(origin)
    chosen: dict[int, dict[str, str | None]] = {}
    for wanted in devices:
        vendor, name, vendor_uuid = _gpu_of(_resolve(inventory, wanted))
        if str(name) in chosen.setdefault(vendor, {}):
            raise InvalidValueError(f"{quoted(str(wanted))} names {name} a second time")
        chosen[vendor][str(name)] = vendor_uuid
    return expose(inventory.machine, chosen, inventory.env)


def visibility_env(devices: Iterable[DeviceLike] | DeviceLike) -> Visibility:
    """Return the variables to set and unset so that a child sees exactly these GPUs, in this order.

    Args:
        devices: One or several of what `get_device` takes. An empty list hides every GPU.

    Raises:
        DeviceNotFoundError: No such device is listed. The message says what hides it.
        AmbiguousDeviceError: Several devices fit, such as the partitions of one card.
        AdapterError: A driver that is needed does not work.
        InvalidValueError: A name is malformed or unknown.

    Example:
        >>> subprocess.run(["./train"], env=visibility_env(["hip:2"]).apply(os.environ))
    """
    if isinstance(devices, str | Device | PciAddress | Uuid) or not isinstance(devices, Iterable):
        devices = [devices]
    devices = list(devices)
    origins = {origin_of(device) for device in devices if isinstance(device, Device)}
    if len({origin.host for origin in origins}) > 1:
        raise InvalidValueError("the devices are on different hosts")
    return visibility_in(origins.pop() if origins else default_origin(), devices)
