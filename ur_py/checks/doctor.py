"""Why a GPU or a backend is missing, and what to do about it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from ur_py import registry
from ur_py.checks.prediction import compare_with_drivers
from ur_py.device.objects import Adapter, failure_of, family, faults_of, roots
from ur_py.device.origin import Origin
from ur_py.device.query import answer
from ur_py.device.selector import Selector
from ur_py.device.units import units_of
from ur_py.info import AdapterError, DeviceInfo, InvalidValueError
from ur_py.info.errors import kind_of, short_list
from ur_py.inventory.entries import fold_hidden
from ur_py.inventory.inventory import Inventory
from ur_py.inventory.observed import observed_entries
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import Finding, rule_of
from ur_py.masks.text import setting

_REPORT = "please report it with the output of `urinfo --json --anonymize`"
_RESET = (
    "Look for the cause in `dmesg`, then reset the GPU or reboot; if it recurs, drain the node."
)
_STATE_WORDS = {
    "ready": "lists no device",
    "absent": "is absent",
    "failed": "failed",
    "timed_out": "timed out",
}
_ACCESS_FINDINGS = {
    "denied": (
        "no-permission",
        "Join the group that owns that file (`ls -l` shows it; usually render or video) and log "
        "in again. In a container, add that group.",
    ),
    "hidden": (
        "no-device-node",
        "Ask the scheduler for GPUs (such as `--gpus`), or pass the device nodes to the container.",
    ),
    "unbound": (
        "no-kernel-driver",
        "Install and load the vendor's kernel driver; `dmesg` says why it did not bind.",
    ),
    "lost": ("lost-gpu", _RESET),
}


@attrs.frozen
class Diagnosis:
    """`notes` explain what is missing on purpose: absent vendors, and GPUs that a mask hides."""

    findings: list[Finding]
    notes: list[str]


def _access_findings(gpus: Sequence[KernelGpu]) -> Iterator[Finding]:
    """For one vendor. Being granted only some of a node's GPUs is no fault."""
    by_access: dict[str, list[KernelGpu]] = defaultdict(list)
    for gpu in gpus:
        by_access[gpu.access].append(gpu)
    for access, (code, fix) in _ACCESS_FINDINGS.items():
        affected = by_access[access]
        if affected and not (access == "hidden" and by_access["open"]):
            names = short_list([gpu.id for gpu in affected])
            yield Finding(code, f"{names} cannot be used: {affected[0].access_cause}.", fix)


def _failure_finding(adapter: Adapter) -> Finding:
    failure = failure_of(adapter)
    cause, (kind, detail) = f"{failure}.", kind_of(failure)
    if adapter.state == "timed_out":
        return Finding("timed-out", cause, f"Try a longer --timeout. If it still hangs: {_RESET}")
    if kind == "no_binding":
        return Finding("no-binding", cause, f"Run: {detail}")
    if kind == "driver_mismatch":
        fix = "Reboot or reload the kernel module. In a container, use the host's driver libraries."
        return Finding("driver-mismatch", cause, fix)
    if kind == "bad_mask":
        return Finding("mask-fails-start", cause, f"Correct or unset {detail}.")
    fix = "`urinfo --trace` shows how far it gets. Repair or reinstall the vendor's driver."
    return Finding("adapter-failed", cause, fix)


def _vendor_findings(inventory: Inventory, explained: set[str]) -> Iterator[Finding]:
    """It adds to `explained` the backends whose failure follows from one of its findings."""
    origin = inventory.origin
    for vendor in inventory.machine.vendors:
        rule, gpus = rule_of(vendor), inventory.machine.gpus_of(vendor)
        found = [*_access_findings(gpus), *rule.findings(gpus, origin.env)]
        yield from found
        usable = [gpu.id for gpu in gpus if gpu.access == "open"]
        if found:
            predicted = inventory.prediction
            explained |= {n for n in rule.backends if predicted[n].state == "fails" or not usable}
        runtime = origin.adapters[vendor.runtime]
        if usable and runtime.state == "absent" and origin.holds(runtime.name):
            yield Finding(
                "no-library",
                f"The kernel drives {short_list(usable)}, but {runtime.name} is absent: "
                f"{runtime.reason}.",
                "Install the vendor's user-space runtime or load its module, so that its library "
                "is on the loader's path.",
            )


def _device_findings(origin: Origin) -> Iterator[Finding]:
    units = units_of(origin, origin.adapters)
    for device, unit in units.unit_of.items():
        if unit.refusal:
            cause = f"{device.label} cannot be tied to one GPU, as {unit.refusal}"
            yield Finding(
                "ambiguous-identity",
                f"{cause}: {short_list(unit.candidates)}.",
                f"Update that driver. If it stays, {_REPORT}.",
            )
        errors = [answer(device, key).error for key in (DeviceInfo.UUID, DeviceInfo.PCI_ADDRESS)]
        failures = [error for error in errors if isinstance(error, AdapterError)]
        if failures and all(errors):
            why = failures[0].cause
            is_denied = kind_of(failures[0])[0] == "no_permission"
            code, fix = _ACCESS_FINDINGS["denied" if is_denied else "lost"]
            yield Finding(code, f"{device.label} does not answer: {why}.", fix)


def _prediction_findings(origin: Origin) -> Iterator[Finding]:
    for each in compare_with_drivers(origin):
        if not each.agrees:
            expected = "a failure" if each.predicted is None else short_list(each.predicted)
            notes = "".join(f" Note: {note}." for note in each.notes)
            yield Finding(
                "prediction-contradicted",
                f"{each.backend} lists {short_list(each.listed)}, but the kernel's files and the "
                f"masks predict {expected}.{notes}",
                "Trust `urinfo map` here, not `map --predict`, `plan` or `exec`. Try the masks "
                f"that `urinfo env` prints; if it stays, {_REPORT}.",
            )


def _check_selector(origin: Origin) -> Diagnosis:
    variable = registry.SELECTOR_VARIABLE
    text, notes = origin.env.get(variable, ""), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            selector = Selector(origin, text, from_variable=True)
        except InvalidValueError as error:
            causes = [str(error)]
        else:
            causes = [str(warning.message) for warning in caught]
            listed = (d for name in registry.WILDCARD for d in roots(origin.adapters[name]))
            if dropped := [d.label for d in listed if not any(map(selector.accepts, family(d)))]:
                notes.append(f"{setting(variable, text)} leaves out {short_list(dropped)}")
    fix = f"Correct or unset {variable}."
    return Diagnosis([Finding("bad-selector", cause, fix) for cause in causes], notes)


def diagnose(origin: Origin) -> Diagnosis:
    inventory = Inventory.of(origin)
    entries = observed_entries(inventory)
    explained: set[str] = set()
    try:
        findings = [*_vendor_findings(inventory, explained), *_prediction_findings(origin)]
    except AdapterError as error:
        findings = [Finding("kernel-unreadable", f"{error}.", _RESET)]
    selector = _check_selector(origin)
    findings += [*selector.findings, *_device_findings(origin)]
    notes = []
    for adapter in origin.adapters.values():
        if failure_of(adapter) and adapter.name not in explained:
            findings.append(_failure_finding(adapter))
        elif adapter.reason and not faults_of(adapter):
            notes.append(f"{adapter.name} {_STATE_WORDS[adapter.state]}: {adapter.reason}")
        for fault in faults_of(adapter):
            if explained:  # a vendor's OpenCL fails together with its runtime
                notes.append(f"{adapter.name}, perhaps for a cause above: {fault}")
            else:
                fix = "Reinstall that driver, or remove the file that registers it."
                findings.append(Finding("bad-driver", f"{adapter.name}: {fault}.", fix))
    return Diagnosis(findings, notes + fold_hidden(entries) + selector.notes)
