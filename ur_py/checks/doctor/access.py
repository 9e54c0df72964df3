"""What keeps this process from a GPU: the kernel, or a variable."""

from collections.abc import Sequence

from ur_py import registry
from ur_py.adapter.advice import advice_of
from ur_py.checks.doctor.case import Case
from ur_py.checks.doctor.survey import backends_of
from ur_py.info.errors import short_list
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import rule_of

# By `KernelGpu.access`. A lost GPU is reported with the devices that do not answer.
_CAUSES = {"denied": "no_permission", "hidden": "hidden", "unbound": "no_driver"}


def _is_passed_through(gpu: KernelGpu) -> bool:
    """VFIO has variants for some cards, such as nvgrace_gpu_vfio_pci."""
    driver = gpu.driver or ""
    return "vfio" in driver or driver in ("pci-stub", "pciback")


def _ids(gpus: Sequence[KernelGpu]) -> str:
    return short_list([gpu.id for gpu in gpus])


def _check_vendor(case: Case, vendor: registry.Vendor) -> None:
    gpus = case.survey.kernel_gpus_of(vendor)
    cards = case.survey.cards_of(vendor)
    has_open = any(card.is_open for card in cards)
    # A privileged container is given GPUs that its kernel files do not describe.
    in_use = {str(e.id) for card in cards for e in card.entries if vendor.runtime in e.backends}
    if gpus and not has_open:
        case.explained_backends.update(backends_of(vendor))
    if passed := [gpu for gpu in gpus if _is_passed_through(gpu)]:
        case.notes.append(f"kept for virtual machines by {passed[0].driver}: {_ids(passed)}")
    alike: dict[tuple[str, str | None], list[KernelGpu]] = {}
    for gpu in gpus:
        if gpu.access in _CAUSES and not _is_passed_through(gpu) and gpu.id not in in_use:
            alike.setdefault((gpu.access, gpu.driver), []).append(gpu)
    for (access, driver), affected in alike.items():
        why = affected[0].access_cause
        if access == "hidden" and has_open:  # a job is granted only some of a node's GPUs
            count = f"{len(affected)} of the {len(gpus)} {vendor.title} GPUs"
            first = "the first: " * (len(affected) > 1)
            case.notes.append(f"this process lacks {count}: {_ids(affected)} ({first}{why})")
            continue
        by_driver = f"driver {driver}" if access == "unbound" else None
        remedy = case.remedy(vendor, [by_driver, _CAUSES[access]])
        cause = f"{_ids(affected)} cannot be used: {why}"
        if remedy.code == "no-partitions" and has_open:  # it may be between two sets of them
            case.notes.append(cause)
        else:
            case.report(remedy, cause)
            _explain_predicted_failures(case, vendor)


def _explain_predicted_failures(case: Case, vendor: registry.Vendor) -> None:
    predicted = case.survey.inventory.prediction
    case.explained_backends.update(
        name for name in rule_of(vendor).backends if predicted[name].state == "fails"
    )


def check_access(case: Case) -> None:
    # A snapshot may lack health for its age alone. Here, the files hang on a GPU that is wedged.
    health_error = case.survey.health_error if case.origin.is_live else None
    if error := case.survey.kernel_error or health_error:
        case.report(case.remedy(None, ["kernel_unreadable"]), str(error))
    for vendor in case.survey.vendors:
        _check_vendor(case, vendor)


def check_variables(case: Case) -> None:
    """The masks, and the other variables that change what a runtime lists."""
    env = case.origin.env
    for vendor in case.survey.vendors:
        gpus = case.survey.kernel_gpus_of(vendor)
        if gpus and (found := rule_of(vendor).findings(gpus, env)):
            case.findings += found
            _explain_predicted_failures(case, vendor)
        if check := advice_of(vendor).check_variables:
            findings, notes, stopped = check(gpus, env)
            case.findings += findings
            case.notes += notes
            case.explained_backends.update(stopped)
