"""Show each GPU or partition with its index in every backend, and why a backend lacks it."""

import argparse
from collections.abc import Iterator
from typing import Any

from ur_py import registry
from ur_py.cli.options import add_report_options, open_origin, report_failures, saved_origin
from ur_py.cli.output import complain, say, say_json_rows, table
from ur_py.info.errors import short_list
from ur_py.inventory.entries import Entry, fold_hidden, predicted_entries
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.machine import Machine
from ur_py.masks.rule import Outcome, doubt_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--predict",
        action="store_true",
        help="from the kernel's files and the caller's masks, without loading a driver",
    )
    add_report_options(parser)


def _cell(entry: Entry, backend: str, state: str | None) -> str | None:
    labels = entry.labels.items()
    marks = [
        each.number + "*" * (how == "inferred") for each, how in labels if each.backend == backend
    ]
    if not marks and backend in entry.hidden:
        return "hidden"
    vendor = registry.vendor_of(backend)
    if state == "unknown" and vendor and vendor.pci_id == entry.vendor_id:
        return "?"
    return ",".join(marks) or None


def _lines(entries: list[Entry], backends: dict[str, Any]) -> Iterator[str]:
    states = {name: backend["state"] for name, backend in backends.items()}
    used = {name for entry in entries for name in (*entry.backends, *entry.hidden)}
    used |= {name for name in registry.BACKENDS if states.get(name) == "unknown"}
    columns = [name for name in dict.fromkeys([*registry.KERNEL_FIRST, *states]) if name in used]
    cells = [
        [
            entry.id_or_address,
            *(_cell(entry, name, states.get(name)) for name in columns),
            entry.gpu.numa_node,
            entry.gpu.vendor_uuid or _text(entry.gpu.uuid),
            ",".join(node.removeprefix("/dev/") for node in entry.device_nodes or ()) or None,
        ]
        for entry in entries
    ]
    yield from table([["GPU", *columns, "NUMA", "UUID", "/dev"], *cells])
    notes = fold_hidden(entries)
    problems: dict[str, list[str]] = {}
    for entry in entries:
        if entry.problem:
            problems.setdefault(entry.problem, []).append(str(entry.id or next(iter(entry.labels))))
    notes += [f"{short_list(names)}: {problem}" for problem, names in problems.items()]
    if any("inferred" in entry.labels.values() for entry in entries):
        notes.append("* inferred, not reported by the driver")
    yield from ["", *notes] if notes else ()


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _row(entry: Entry) -> dict[str, Any]:
    gpu = entry.gpu
    return {
        "id": _text(entry.id),
        "pci_address": _text(gpu.pci_address),
        "partition": gpu.partition,
        "uuid": _text(gpu.uuid),
        "vendor_uuid": gpu.vendor_uuid,
        "vendor_id": entry.vendor_id,
        "name": gpu.name,
        "numa_node": gpu.numa_node,
        "device_nodes": entry.device_nodes,
        "labels": list(map(str, entry.labels)),
        "index": gpu.indices,
        "links": {str(label): how for label, how in entry.labels.items()},
        "hidden": entry.hidden,
        "problem": entry.problem,
    }


def _print(args: argparse.Namespace, env: Any, backends: Any, entries: list[Entry]) -> None:
    if args.json:
        masks = {name: value for name, value in env.items() if name in registry.ALL_MASK_VARIABLES}
        fields = {"predicted": args.predict, "env": masks, "backends": backends}
        say_json_rows("map", fields, "gpus", [_row(entry) for entry in entries])
    elif entries:
        say(_lines(entries, backends))
    else:
        complain("no GPU found; `urinfo doctor` says why")


def _notes(outcome: Outcome) -> tuple[str, ...]:
    doubt = doubt_of(outcome)
    is_new = doubt and outcome.state != "unknown" and doubt not in outcome.notes
    return (*outcome.notes, f"in doubt: {doubt}") if is_new else outcome.notes


def _predicted(args: argparse.Namespace) -> int:
    saved = saved_origin(args)
    inventory = Inventory(saved.machine() if saved else Machine(), registry.mask_environment())
    found = inventory.prediction
    backends = {
        name: {
            "state": each.state,
            "reason": each.reason or None,
            "gpus": each.gpus if each.state == "listed" else None,
            "kept": dict(each.kept),
            "notes": _notes(each),
        }
        for name, each in found.items()
    }
    _print(args, inventory.env, backends, predicted_entries(inventory))
    if not args.json:
        for name, each in found.items():
            if each.state != "listed":
                verdict = "would fail" if each.state == "fails" else "is unknown"
                complain(f"{name} {verdict}: {each.reason}")
        for note in dict.fromkeys(note for each in found.values() for note in _notes(each)):
            complain(f"note: {note}")
    return 0


def run(args: argparse.Namespace) -> int:
    if args.predict:
        return _predicted(args)
    from ur_py.inventory.observed import MAP_KEYS, observed_entries

    origin = open_origin(args, MAP_KEYS)
    entries = observed_entries(Inventory.of(origin))
    backends = {n: {"state": a.state, "reason": a.reason} for n, a in origin.adapters.items()}
    _print(args, origin.env, backends, entries)
    return report_failures(origin)
