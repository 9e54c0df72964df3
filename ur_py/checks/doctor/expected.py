"""Departures from a good node.

Only what a job cannot change is compared, and only where both nodes know it. So masks, device
cgroups, serial numbers and readings make no departure.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ur_py import registry
from ur_py.checks.doctor.case import Case
from ur_py.checks.doctor.health import lanes
from ur_py.checks.doctor.survey import Card, Survey, backends_of
from ur_py.checks.fleet.gpu_places import match_places
from ur_py.checks.fleet.node_facts import Slot
from ur_py.info import AdapterError, DeviceInfo
from ur_py.info.errors import short_list

# Each is taken from the vendor's management library, or else from the kernel.
EXPECTED_KEYS = {
    DeviceInfo.DEVICE_ID: "product id",
    DeviceInfo.DRIVER_VERSION: "driver version",
    DeviceInfo.ERROR_CORRECTION_SUPPORT: "ECC",
    DeviceInfo.GLOBAL_MEM_SIZE: "memory",
}
_MEMORY_TOLERANCE = 0.01  # retired pages, and the firmware's share, vary from card to card


def _placed(survey: Survey) -> dict[Slot, Card]:
    cards = {}
    for card in survey.cards:
        if card.address and card.vendor:
            own = card.in_kernel[0] if card.in_kernel else None
            device_id = own.device_id if own else card.value(DeviceInfo.DEVICE_ID)
            node = own.numa_node if own else None
            cards[Slot(card.address, card.vendor.pci_id, device_id, node)] = card
    return dict(sorted(cards.items(), key=lambda item: item[0].address))


def _pairs(good: Survey, here: Survey) -> list[tuple[Card | None, Card | None]]:
    """The cards that stand in the same place, although the buses may be numbered otherwise."""
    sides = _placed(good), _placed(here)
    places, places_of = match_places(tuple(side) for side in sides)
    theirs, ours = (dict(zip(places_of[tuple(s)], s.values(), strict=True)) for s in sides)
    return [(theirs.get(place), ours.get(place)) for place in range(len(places))]


def _shown(key: DeviceInfo, value: Any) -> str:
    if key is DeviceInfo.DEVICE_ID:
        return f"{value:#06x}"
    if key is DeviceInfo.GLOBAL_MEM_SIZE:
        return f"{value >> 20} MiB"
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _key_departures(good: Card, card: Card) -> Iterator[tuple[str, str, str]]:
    backends = [card.vendor.manager, registry.KERNEL_BACKEND] if card.vendor else []
    for key, title in EXPECTED_KEYS.items():
        both = ((good.value(key, name), card.value(key, name)) for name in backends)
        wanted, found = next((pair for pair in both if None not in pair), (None, None))
        if key is DeviceInfo.GLOBAL_MEM_SIZE and wanted:
            is_host_memory = card.is_integrated
            if is_host_memory or abs(found - wanted) <= wanted * _MEMORY_TOLERANCE:
                continue
        if wanted != found:
            yield title, _shown(key, found), _shown(key, wanted)


def _partitions(card: Card) -> int | None:
    """As the kernel and the management library have them, which no mask changes."""
    if not card.vendor or any(gpu.access != "open" for gpu in card.in_kernel):
        return None
    manager = card.vendor.manager
    if len(card.in_kernel) > 1:
        return len(card.in_kernel)
    if manager not in card.backends:
        return None
    return max(1, sum(e.gpu.partition is not None and manager in e.backends for e in card.entries))


def _kernel_links(survey: Survey, card: Card) -> int | None:
    """The kernel shows a link only if this process may open both its ends."""
    if card.vendor and card.vendor.link_reader and card.in_kernel:
        with suppress(AdapterError):
            if all(gpu.access == "open" for gpu in survey.kernel_gpus_of(card.vendor)):
                return sum(card.address in (link.one, link.other) for link in survey.machine.links)
    return None


def _width(card: Card) -> int | None:
    """A snapshot from before health was saved has only the key."""
    found = lanes(card, "link_width")
    is_old = not card.indicators("link_width")
    return found[0] if found else card.value(DeviceInfo.PCIE_LINK_WIDTH) if is_old else None


def _check_links(case: Case, good: Survey, wanted: Card, card: Card, *, is_whole: bool) -> None:
    now, then = _width(card), _width(wanted)
    if now and then and now < then:
        cause = f"{card.name} has a PCIe link of x{now}, where the good node has x{then}"
        case.report(case.remedy(card.vendor, ["narrow_link"]), cause)
        case.narrow_cards.add(card)
    if (up := card.reading("links_up")) and (were_up := wanted.reading("links_up")):
        now, then = up.value, were_up.value
    else:
        now, then = _kernel_links(case.survey, card), _kernel_links(good, wanted)
    is_known_down = (down := card.reading("links_down")) and down.value
    # A link is gone with the card at its far end, which is a finding already.
    if is_whole and now is not None and then and now < then and not is_known_down:
        cause = f"{card.name} has {now} of the {then} links to other GPUs that the good node has"
        case.report(case.remedy(card.vendor, ["links_down"]), cause)


def _check_cards(case: Case, good: Survey) -> None:
    pairs = _pairs(good, case.survey)
    missing = [wanted for wanted, card in pairs if wanted and not card]
    # Without the kernel's list, a GPU that does not answer has no address to be matched by.
    unplaced = [card for card in case.explained_cards if card.address is None]
    for gone in missing if case.survey.kernel_gpus or len(missing) > len(unplaced) else ():
        model = next((entry.gpu.name for entry in gone.entries if entry.gpu.name), "GPU")
        cause = f"The {model} that the good node has at {gone.name} is missing"
        case.report(case.remedy(gone.vendor, ["missing"]), cause)
    departures: dict[tuple[str, str, str], list[str]] = {}
    for wanted, card in pairs:
        if card and not wanted:
            case.report(case.remedy(None, ["unexpected"]), f"The good node lacks {card.name}")
        if not (wanted and card) or card in case.explained_cards:
            continue
        _check_links(case, good, wanted, card, is_whole=not (missing or case.explained_cards))
        now, then = _partitions(card), _partitions(wanted)
        found = list(_key_departures(wanted, card))
        if now and then and now != then:  # the memory of a partition follows from that
            found = [("partitions", str(now), str(then)), *(f for f in found if f[0] != "memory")]
        for departure in found:
            departures.setdefault(departure, []).append(card.name)
    for (title, now_text, then_text), names in departures.items():
        cause = f"{short_list(names)}: {title} {now_text}, where the good node has {then_text}"
        case.report(case.remedy(None, ["unexpected"]), cause)


def check_expected(case: Case, good: Survey) -> None:
    if case.survey.kernel_error:
        case.notes.append("not checked: --expect (the kernel's files cannot be read)")
        return
    _check_cards(case, good)
    for vendor in case.survey.vendors:
        for name in backends_of(vendor):
            adapter, theirs = case.origin.adapters[name], good.origin.adapters[name]
            is_gone = adapter.state == "absent" and case.origin.holds(name)
            if is_gone and theirs.state == "ready" and name not in case.explained_backends:
                cause = f"{name} works on the good node, and is absent here: {adapter.reason}"
                case.report(case.remedy(None, ["unexpected"]), cause)
                case.explained_backends.add(name)
