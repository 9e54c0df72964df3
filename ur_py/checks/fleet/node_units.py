"""The join of a snapshot's devices, made once for all nodes on which it must come out the same.

The join asks only whether two addresses or two UUIDs are equal. So nodes whose devices agree in
the same pattern have the same units, whatever those values are.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ur_py.device.units import IDENTITY_KEYS, units_of
from ur_py.info import PciAddress, Uuid
from ur_py.snapshot.replay import Record, SavedOrigin

_KEPT_PATTERNS = 64
_KEY_NAMES = [key.name for key in IDENTITY_KEYS]
_ZERO_ADDRESS, _ZERO_UUID = PciAddress(0, 0, 0, 0), Uuid(bytes(16))  # these stand for "none"

_parse_address = lru_cache(maxsize=256)(PciAddress.parse)
_parse_uuid = lru_cache(maxsize=256)(Uuid.parse)


class NodeUnit(NamedTuple):
    """A card, a partition or a lone device, and the labels of the devices that are it."""

    address: PciAddress | None
    partition: int | None
    is_slice: bool
    labels: tuple[str, ...]


# For each pattern: the addresses of the first node that had it, and that node's units.
_joins: dict[Hashable, tuple[list[PciAddress], list[NodeUnit]]] = {}


def _pattern(devices: Sequence[Record]) -> tuple[Hashable, list[PciAddress]]:
    """All that the join reads, with each address and UUID numbered. And the addresses, in order."""
    addresses, uuids = {_ZERO_ADDRESS: 0}, {_ZERO_UUID: 0}
    rows = []
    for device in devices:
        info, errors = device["info"], device.get("errors", {})
        address, uuid = info.get("PCI_ADDRESS"), info.get("UUID")
        origins = device["kinds"] if "kinds" in device else device.get("sources", {})
        row = (
            device["label"],
            device.get("platform"),
            bool(device.get("is_slice")),
            address and addresses.setdefault(_parse_address(address), len(addresses)),
            uuid and uuids.setdefault(_parse_uuid(uuid), len(uuids)),
            info.get("PARTITION_INDEX"),
            "PARTITION_INDEX" in errors and errors["PARTITION_INDEX"]["code"],
            "kinds" in device,
            *map(origins.get, _KEY_NAMES),
        )
        rows.append(row)
    return tuple(rows), list(addresses)


def joined_units(document: Record, ready: Sequence[str]) -> list[NodeUnit]:
    return [
        NodeUnit(unit.address, unit.partition, unit.is_slice, tuple(m.label for m in unit.members))
        for unit in units_of(SavedOrigin(document), ready).all
    ]


def node_units(document: Record, ready: Sequence[str]) -> list[NodeUnit]:
    """What `joined_units` gives."""
    rows, addresses = _pattern(document["devices"])
    pattern = rows, tuple(ready)
    if (known := _joins.get(pattern)) is None:
        if len(_joins) >= _KEPT_PATTERNS:
            _joins.clear()
        known = _joins[pattern] = addresses, joined_units(document, ready)
    ours: dict[PciAddress | None, PciAddress] = dict(zip(known[0], addresses, strict=True))
    return [NodeUnit(ours.get(unit.address), *unit[1:]) for unit in known[1]]
