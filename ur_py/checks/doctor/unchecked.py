"""The health checks that could not run, in one line for the whole machine."""

from ur_py.checks.doctor.case import Case
from ur_py.checks.doctor.survey import Card, names_of
from ur_py.device.health import EVERY_CHECK
from ur_py.info.errors import short_list

_TITLES = {
    "uncorrected_errors": "uncorrected errors",
    "failed_repairs": "failed repairs",
    "pending_repairs": "pending repairs",
    "recovery_advice": "recovery advice",
    "hardware_slowdown": "slowdown",
    "links_down": "GPU links",
    "link_width": "PCIe width",
    "fatal_pcie_errors": "PCIe errors",
}
_OF_A_SLOT = ("link_width", "fatal_pcie_errors")  # an integrated GPU has none


def _is_checked(card: Card, check: str) -> bool:
    if card.reading(check) or (card.is_integrated and check in _OF_A_SLOT):
        return True
    return check == "hardware_slowdown" and card.throttle is not None


def _why_unread(case: Case, card: Card, check: str) -> str:
    if found := card.indicators(check) or card.indicators(EVERY_CHECK):
        return min(found, key=lambda each: not each.has_failed).evidence
    if not (card.kernel_health or card.library_health) and case.survey.health_error:
        return case.survey.health_error.cause
    if card.vendor and not card.vendor.kernel_health:
        manager = card.vendor.manager
        if manager not in card.backends:
            return f"{manager} does not list it"
    return "not reported"


def note_unchecked(case: Case) -> None:
    usable = (card for card in case.survey.cards if card.vendor and card.is_open)
    cards = [card for card in usable if card not in case.explained_cards]
    gaps: dict[tuple[str, str], list[Card]] = {}
    for check, title in _TITLES.items():
        for card in cards:
            if not _is_checked(card, check):
                gaps.setdefault((title, _why_unread(case, card, check)), []).append(card)
    titles: dict[tuple[str, tuple[Card, ...]], list[str]] = {}
    for (title, why), some in gaps.items():
        titles.setdefault((why, tuple(some)), []).append(title)
    parts = []
    for (why, those), names in titles.items():
        where = f" on {short_list(names_of(those))}" * (len(those) < len(cards))
        parts.append(f"{', '.join(names)}{where} ({why})")
    if parts:
        case.notes.append(f"not checked: {'; '.join(parts)}")
