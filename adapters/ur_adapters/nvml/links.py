"""A card's NVLinks, which the kernel's files do not show."""

from collections import Counter
from contextlib import suppress

from ur_adapters.nvml.driver import INVALID_ARGUMENT, CallError, Gpu
from ur_adapters.nvml.table import address_of
from ur_py.info import PciAddress, UnsupportedInfoError, UrError
from ur_py.kernel.wiring import CardLink

NVLINK_DEVICE_TYPE_SWITCH = 2
MAX_LINKS = 128  # the driver's own limit ends the walk sooner: it is 18 in driver 580


def _active_links(card: Gpu) -> list[int]:
    active = []
    for link in range(MAX_LINKS):
        try:
            if card.ask("nvmlDeviceGetNvLinkState", link):
                active.append(link)
        except UnsupportedInfoError:
            continue  # a card may lack a link below one that it has
        except CallError as error:
            if error.result != INVALID_ARGUMENT:
                raise
            break
    return active


def far_ends(card: Gpu) -> tuple[list[PciAddress], int]:
    """The card at the end of each link to one, and the count of links to switches.

    A link whose far end NVML can neither name nor class is in neither answer.
    """
    peers, to_switches = [], 0
    for link in _active_links(card):
        far_end = None
        with suppress(UrError):
            far_end = card.ask("nvmlDeviceGetNvLinkRemoteDeviceType", link)
        if far_end == NVLINK_DEVICE_TYPE_SWITCH:
            to_switches += 1
            continue
        with suppress(UrError):  # outside this machine, the address is all ones
            peers.append(address_of(card.ask("nvmlDeviceGetNvLinkRemotePciInfo", link)))
    return peers, to_switches


def links_of(card: Gpu) -> list[CardLink]:
    peers, to_switches = far_ends(card)
    counts: Counter[PciAddress | None] = Counter(peers)
    if to_switches:
        counts[None] = to_switches
    own = address_of(card.ask("nvmlDeviceGetPciInfo")) if counts else None
    return [CardLink("nvlink", own, other, count) for other, count in counts.items() if own]
