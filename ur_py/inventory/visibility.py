"""`predict` and `visibility_env`."""

import os
from collections.abc import Iterable, Mapping, Sequence

import attrs

from ur_py import registry
from ur_py.device.lookup import DeviceLike
from ur_py.device.objects import Device, origin_of
from ur_py.device.origin import default_origin
from ur_py.info import InvalidValueError
from ur_py.info.errors import quoted, short_list
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.names import find_record
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.exposure import Visibility, check_mask_style
from ur_py.masks.rule import MaskStyle, Outcome, checked_environment, predict_outcomes
from ur_py.masks.text import setting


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
    env = os.environ if env is None else checked_environment(env)
    return predict_outcomes(default_origin().machine(), env, every_vendor=True)


def _allocation_warnings(inventory: Inventory, gpus: Sequence[KernelGpu]) -> list[str]:
    """The inherited masks are often what a scheduler has granted."""
    warnings = []
    for vendor in inventory.vendors:
        own = [gpu for gpu in gpus if gpu.vendor_id == vendor.pci_id]
        if not own or not any(name in inventory.env for name in registry.ALL_MASK_VARIABLES):
            continue
        found = inventory.find(vendor) if inventory.outcome(vendor).state != "fails" else None
        if found is None or found.state != "listed":
            continue
        shown = {gpu.id for gpu in found.gpus} | {str(gpu.address) for gpu in found.gpus}
        shown |= {tile.id for tiles in found.tiles.values() for tile in tiles}
        if outside := [gpu.id for gpu in own if gpu.id not in shown]:
            names = (name for name in registry.ALL_MASK_VARIABLES if name in inventory.env)
            masks = " ".join(setting(name, inventory.env[name]) for name in names)
            warnings.append(
                f"{short_list(outside)}: hidden by the inherited {masks}, "
                "so it may be outside this job's allocation"
            )
    return warnings


def visibility_in(
    inventory: Inventory, devices: Iterable[DeviceLike], mask_style: MaskStyle
) -> tuple[Visibility, list[KernelGpu]]:
    """The variables that show only these devices, and the devices' records."""
    chosen: dict[str, KernelGpu] = {}
    for wanted in devices:
        gpu = find_record(inventory, wanted)
        if gpu.id in chosen:
            raise InvalidValueError(f"{quoted(str(wanted))} names {gpu.id} a second time")
        chosen[gpu.id] = gpu
    gpus = list(chosen.values())
    masks = inventory.expose(gpus, mask_style)
    warnings = (*masks.warnings, *_allocation_warnings(inventory, gpus))
    return attrs.evolve(masks, warnings=warnings), gpus


def as_list(devices: Iterable[DeviceLike] | DeviceLike) -> list[DeviceLike]:
    is_one = isinstance(devices, str) or not isinstance(devices, Iterable)
    return [devices] if is_one else list(devices)  # type: ignore[list-item, arg-type]


def visibility_env(
    devices: Iterable[DeviceLike] | DeviceLike, *, mask_style: str = "uuid"
) -> Visibility:
    """Return the variables to set and unset so that a child sees exactly these GPUs, in this order.

    It starts no runtime in this process, so the variables can also be applied to it.

    Args:
        devices: One or several of what `get_device` takes. An empty list hides every GPU.
        mask_style: "uuid", or "index" for the plain numbers that Ray, vLLM and others parse.
            On AMD, "index" confines HIP, but not a program that uses HSA or OpenCL directly.

    Raises:
        DeviceNotFoundError: No such device is listed. The message says what hides it.
        AmbiguousDeviceError: Several devices fit, such as the partitions of one card.
        AdapterError: A driver that is needed does not work.
        InvalidValueError: A name or the style is malformed or unknown.

    Example:
        >>> subprocess.run(["./train"], env=visibility_env(["hip:2"]).apply(os.environ))
    """
    style, devices = check_mask_style(mask_style), as_list(devices)
    origins = {origin_of(device) for device in devices if isinstance(device, Device)}
    if len({origin.host for origin in origins}) > 1:
        raise InvalidValueError("the devices are on different hosts")
    origin = origins.pop() if origins else default_origin()
    inventory = Inventory.of_this_process(origin, loads_monitor=True)
    return visibility_in(inventory, devices, style)[0]
