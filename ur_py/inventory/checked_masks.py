"""Masks for a machine whose kernel files are in doubt: each is sure, or the driver confirms it."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress

import attrs

from ur_py import registry
from ur_py.info import AdapterError, DeviceNotFoundError, UrError
from ur_py.info.errors import short_list
from ur_py.inventory.drivers import by_id, question
from ur_py.inventory.inventory import Inventory, unconfirmed
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.exposure import Exposer, Visibility
from ur_py.masks.rule import MaskStyle, doubt_of, rule_of
from ur_py.masks.text import setting
from ur_py.registry import Vendor

Share = Sequence[KernelGpu]


def _of_vendor(share: Share, vendor: Vendor) -> list[KernelGpu]:
    return [gpu for gpu in share if gpu.vendor_id == vendor.pci_id]


class _Attempt:
    """The masks that follow from one set of records."""

    def __init__(
        self, inventory: Inventory, records: Mapping[Vendor, Share], style: MaskStyle
    ) -> None:
        self._inventory = inventory
        self._records = records
        self.expose = Exposer(records, inventory.env, style)

    def doubts(self, share: Share, masks: Visibility) -> dict[Vendor, str]:
        """For each vendor, why its runtime may not list this share under these masks."""
        env, found = masks.apply(self._inventory.env), {}
        for vendor, records in self._records.items():
            if not (own := _of_vendor(share, vendor)):
                continue
            if (node := self._inventory.machine.indirect_node(vendor)) in vendor.indirect_nodes:
                found[vendor] = f"only the runtime knows which GPUs it has behind {node}"
            elif [gpu.vendor_uuid for gpu in own] != [env.get(vendor.mask_variables[0], "")]:
                # One GPU that goes by its own UUID, such as a MIG slice, cannot be another.
                found[vendor] = doubt_of(rule_of(vendor).predict(records, env)[vendor.runtime])
        return {vendor: doubt for vendor, doubt in found.items() if doubt}


def _confirmed(
    inventory: Inventory, share: Share, masks: Visibility, vendor: Vendor, doubt: str
) -> Visibility:
    """The masks with the driver's verdict: as they are, with a warning, or an error."""
    listed = inventory.drivers.runtime_list(vendor, masks.apply(inventory.env))
    if listed is None:
        return attrs.evolve(masks, warnings=masks.warnings or (unconfirmed(vendor, doubt),))
    wanted = [gpu.id for gpu in _of_vendor(share, vendor)]
    gpus = inventory.drivers.found_from(vendor, listed).gpus
    # A card stands for its partitions, or for its only MIG slice.
    shown = list(dict.fromkeys(gpu.id if gpu.id in wanted else str(gpu.address) for gpu in gpus))
    if shown == wanted:
        return attrs.evolve(masks, warnings=())
    names = short_list([gpu.id for gpu in gpus])
    if sorted(shown) == sorted(wanted) and not vendor.can_reorder:
        warning = f"{vendor.runtime} cannot reorder its devices: it will list {names}"
        return attrs.evolve(masks, warnings=(warning,))
    used = (setting(name, masks.set[name]) for name in vendor.mask_variables if name in masks.set)
    cause = f"no mask can show it: under {' '.join(used)}, {vendor.runtime} lists {names}"
    raise DeviceNotFoundError(cause, device=short_list(wanted))


def _vendors_to_hide(inventory: Inventory, named: Set[Vendor]) -> list[Vendor]:
    """WSL2's node may lead to any vendor's GPUs, so there each runtime says whether it has some."""
    others = [vendor for vendor in inventory.vendors if vendor not in named]
    unsure = [
        vendor
        for vendor in others
        if not (inventory.machine.gpus_of(vendor) or inventory.env.keys() & vendor.mask_variables)
    ]
    inventory.prefetch(unsure)
    for vendor in unsure:
        with suppress(AdapterError):
            if not inventory.find(vendor).gpus:
                others.remove(vendor)
    return others


def expose_checked(
    inventory: Inventory, shares: Sequence[Share], style: MaskStyle
) -> list[Visibility]:
    """First try with what is known already. That is enough where UUIDs name every GPU."""
    drivers, chosen = inventory.drivers, by_id(gpu for share in shares for gpu in share)
    named = {registry.VENDORS[gpu.vendor_id] for gpu in chosen.values()}
    others = _vendors_to_hide(inventory, named)
    vendors = [v for v in registry.VENDORS.values() if v in named or v in others]
    records = {vendor: drivers.records(vendor) for vendor in vendors}
    for vendor in named:
        if drivers.monitored(vendor) is None:  # the runtime may have told more of those chosen
            records[vendor] = [chosen.get(gpu.id, gpu) for gpu in records[vendor]]
    try:
        attempt = _Attempt(inventory, records, style)
        masks = [attempt.expose(share) for share in shares]
        if not any(map(attempt.doubts, shares, masks)):
            return masks
    except UrError:
        if not any(inventory.has_doubt(vendor) for vendor in named):
            raise
    records |= {vendor: drivers.all_records(vendor) for vendor in named}
    attempt = _Attempt(inventory, records, style)
    masks = [attempt.expose(share) for share in shares]
    doubts = list(map(attempt.doubts, shares, masks))
    drivers.ask(
        question(vendor, own.apply(inventory.env))
        for own, doubtful in zip(masks, doubts, strict=True)
        for vendor in doubtful
    )
    for place, share in enumerate(shares):
        for vendor, doubt in doubts[place].items():
            masks[place] = _confirmed(inventory, share, masks[place], vendor, doubt)
    return masks
