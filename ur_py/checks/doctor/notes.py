"""What is absent or hidden without being a fault, in as few lines as will say it."""

from ur_py import registry
from ur_py.checks.doctor.case import Case
from ur_py.device.objects import Adapter, faults_of
from ur_py.info.errors import short_list

_STATE_WORDS = {"ready": "lists no device", "absent": "is absent"}


def _hidden_by_masks(case: Case) -> dict[tuple[str, tuple[str, ...]], list[str]]:
    """The backends that lack the same GPUs for the same cause. The kernel's causes are left out."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for card in case.survey.cards:
        closed = {gpu.id for gpu in card.in_kernel if gpu.access != "open"}
        for entry in card.entries if card.is_open and card not in case.explained_cards else ():
            for backend, why in entry.hidden.items():
                if entry.id_or_address not in closed:
                    by_cause.setdefault((backend, why), []).append(str(entry.id_or_address))
    backends: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (backend, why), names in by_cause.items():
        backends.setdefault((why, tuple(names)), []).append(backend)
    return backends


def _absent_note(adapters: list[Adapter]) -> str:
    """The backends that have nothing to do here. `urinfo -v` has each one's reason."""
    vendors = {a.name: vendor for a in adapters if (vendor := registry.vendor_of(a.name))}
    parts = [f"{a.name} ({a.reason})" for a in adapters if a.name not in vendors]
    if vendors:
        *others, last = dict.fromkeys(vendor.title for vendor in vendors.values())
        titles = f"{', '.join(others)} or {last}" if others else last
        parts.insert(0, f"{', '.join(vendors)} (no {titles} GPU)")
    return f"not in use: {'; '.join(parts)}"


def _may_have_unseen_gpus(case: Case, vendor: registry.Vendor) -> bool:
    """Under WSL2 or on a Jetson, only a library can tell whose GPU is there."""
    survey = case.survey
    if survey.kernel_error:
        return True
    return not survey.cards and bool({*vendor.indirect_nodes} & {*survey.machine.indirect_nodes})


def note_what_is_left_out(case: Case) -> None:
    origin, hidden = case.origin, _hidden_by_masks(case)
    noted = {name for backends in hidden.values() for name in backends} | case.explained_backends
    present, unused = case.survey.vendors, []
    if unsaved := [name for name in origin.adapters if not origin.holds(name)]:
        case.notes.append(f"the snapshot does not hold {', '.join(unsaved)}")
    for name, adapter in origin.adapters.items():
        is_idle = adapter.state in _STATE_WORDS and adapter.reason and not faults_of(adapter)
        if not is_idle or name in noted or name in unsaved:
            continue
        vendor = registry.vendor_of(name)
        if vendor and (vendor in present or _may_have_unseen_gpus(case, vendor)):
            case.notes.append(f"{name} {_STATE_WORDS[adapter.state]}: {adapter.reason}")
        else:
            unused.append(adapter)
    if unused:
        case.notes.append(_absent_note(unused))
    for (why, names), backends in hidden.items():
        verb = "do" if len(backends) > 1 else "does"
        case.notes.append(f"{' and '.join(backends)} {verb} not list {short_list(names)}: {why}")
