"""The direct links between GPUs. Snapshots store this record field by field."""

from typing import Literal

import attrs

from ur_py import registry
from ur_py.info import PciAddress
from ur_py.kernel.sysroot import Sysroot


@attrs.frozen
class CardLink:
    """The direct links between two cards, or from one card to switches."""

    kind: Literal["xgmi", "nvlink", "xelink"]
    one: PciAddress
    other: PciAddress | None
    count: int | None = None
    megabytes_per_second: int | None = None


def read_links(sysroot: Sysroot) -> tuple[CardLink, ...]:
    links = []
    for vendor in registry.VENDORS.values():
        if vendor.link_reader and vendor.kernel_folder and sysroot.exists(vendor.kernel_folder):
            links += registry.resolve(vendor.link_reader)(sysroot)
    return tuple(links)
