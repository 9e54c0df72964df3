"""`use_gpus`, the one call that sets variables."""

import os
import warnings
from collections.abc import Iterable

from ur_py import registry
from ur_py.device.lookup import DeviceLike
from ur_py.device.objects import Device, origin_of
from ur_py.info import AdapterError, AdapterWarning, InvalidValueError
from ur_py.inventory.gpu import Gpu
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.listing import list_gpus
from ur_py.inventory.visibility import as_list, visibility_in
from ur_py.masks.exposure import check_mask_style


def use_gpus(gpus: Iterable[DeviceLike] | DeviceLike, *, mask_style: str = "index") -> list[Gpu]:
    """Set this process's mask variables to show only these GPUs, and return them renumbered.

    Call it before a framework starts the runtime. Children inherit the variables.

    Args:
        gpus: One or several `Gpu`, labels, GPU ids or UUIDs, in the order wanted. An empty list
            hides every GPU.
        mask_style: "index" or "uuid", as for `visibility_env`.

    Raises:
        AdapterError: Their runtime has already started here, and has read its masks for good.
        DeviceNotFoundError: There is no such GPU, or no mask can show it.
        InvalidValueError: A name or the style is malformed, or the GPUs are a snapshot's.

    Example:
        >>> [gpu.label for gpu in use_gpus(get_gpus()[2:])]
        ['cuda:0', 'cuda:1']
    """
    style, wanted = check_mask_style(mask_style), as_list(gpus)
    saved = (not origin_of(each).is_live for each in wanted if isinstance(each, Device))
    if os.environ.get("UR_PY_SNAPSHOT") or any(saved):
        raise InvalidValueError("use_gpus sets this machine's masks, so it cannot use a snapshot")
    before = Inventory.of_this_process(loads_monitor=True)
    masks, records = visibility_in(before, wanted, style)
    vendors = [v for v in before.vendors if any(gpu.vendor_id == v.pci_id for gpu in records)]
    for vendor in vendors or before.vendors:
        if registry.resolve(vendor.runtime_state)().has_read_masks():
            raise AdapterError(
                f"{vendor.runtime} has already started in this process, and would ignore a new "
                "mask: call use_gpus before anything counts or uses GPUs"
            )
    after = Inventory(before.machine, masks.apply(before.env), loads_monitor=True)
    renumbered = list_gpus(after, vendors, include_hidden=False)
    for warning in masks.warnings:
        warnings.warn(warning, AdapterWarning, 2)
    for name in masks.unset:
        os.environ.pop(name, None)
    os.environ.update(masks.set)
    return renumbered
