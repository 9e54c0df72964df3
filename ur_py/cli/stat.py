"""Run a command, and report what its GPUs did: totals, and the range and mean of gauges.

urinfo stat -e nvml:::total_energy_consumption -e nvml:::gpu_utilization -- ./program
"""

import argparse
import csv
import io
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import attrs

from ur_py.cli.output import complain, json_text, plain, table
from ur_py.counters.components import refuse_snapshot
from ur_py.counters.measurement import Measurement, Summary
from ur_py.files import write_atomically
from ur_py.info import InvalidValueError, UrError
from ur_py.info.errors import quoted
from ur_py.process.command import Command, die_by
from ur_py.process.replace import (
    OWN_FAILURE,
    inherited_environment,
    replace,
    status_for,
)

FAILURE_STATUS = OWN_FAILURE
FORMULA_STARTS = ("=", "+", "-", "@")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-e",
        "--event",
        action="append",
        required=True,
        help="as `urinfo events` lists it; repeat it, or join several with commas",
    )
    add("--device", action="append", help="watch this GPU, not the command's; may be repeated")
    add("--interval", type=float, default=0.1, metavar="SECONDS", help="between samples (0.1)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="report as JSON")
    formats.add_argument("--csv", action="store_true", help="report as CSV")
    add("-o", "--output", metavar="FILE", help="write the report here (- is stdout), not on stderr")
    add("--from", dest="snapshot", help=argparse.SUPPRESS)
    add("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def _own_stream(path: str) -> int | None:
    """Replacing the file behind /dev/stdout would throw the command's output away."""
    if path == "-":
        return 1
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _check_writable(path: str) -> None:
    """Before the command runs, which may take hours."""
    if _own_stream(path):
        return
    why = None
    if not os.path.basename(path) or os.path.isdir(path):
        why = "it is not a file"
    elif os.path.exists(path) and not os.access(path, os.W_OK):
        why = "Permission denied"
    elif os.path.isfile(path) or not os.path.exists(path):
        try:
            with suppress(FileNotFoundError):
                os.stat(path)
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
        except OSError as error:
            why = error.strerror
    if why:
        raise InvalidValueError(f"cannot write {quoted(path)}: {why}")


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}".rstrip("0").rstrip(".")


def _as_text(command: Sequence[str], seconds: float, results: list[Summary]) -> str:
    rows = [
        (r.event, r.device, r.gpu, *map(_number, (r.total, r.min, r.mean, r.max)), r.unit)
        for r in results
    ]
    lines = [
        f"GPU counters for {' '.join(command)}, over {seconds:.3f} s:",
        *table([("EVENT", "DEVICE", "GPU", "TOTAL", "MIN", "MEAN", "MAX", "UNIT"), *rows]),
    ]
    return "".join(f"{plain(line)}\n" for line in lines)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(FORMULA_STARTS) + plain(value)


def _as_csv(seconds: float, results: list[Summary]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*attrs.fields_dict(Summary), "seconds"])
    writer.writerows([*map(_cell, attrs.astuple(result)), seconds] for result in results)
    return text.getvalue()


def _destination(path: str | None) -> str | int:
    """A path or a descriptor. From here on, a driver's prints stay out of the command's output."""
    stream = 2 if path is None else _own_stream(path)
    destination = os.dup(stream) if stream else str(path)
    os.dup2(2, 1)
    return destination


def _deliver(report: str, destination: str | int) -> bool:
    """A report that cannot be saved goes to stderr, so that the run is not lost."""
    try:
        if isinstance(destination, str):
            write_atomically(destination, report)
        else:
            with open(destination, "w", closefd=False) as stream:
                stream.write(report)
    except (UrError, OSError) as error:
        with suppress(OSError):
            complain(f"error: {error}")
            if isinstance(destination, str):
                _deliver(report, 2)
        return False
    return True


def run(args: argparse.Namespace) -> int:
    refuse_snapshot(args.snapshot)
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not (words and words[0]):
        raise InvalidValueError("no command to measure: write `urinfo stat -e EVENT -- COMMAND`")
    events = [event.strip() for joined in args.event for event in joined.split(",")]
    measurement = Measurement(events, args.device or (), args.interval)
    if args.output is not None:
        _check_writable(args.output)

    command = Command(partial(replace, words, inherited_environment()))
    destination = _destination(args.output)
    command.prepare(measurement.start)
    began = time.monotonic()
    try:
        status = command.run()
    except OSError as error:
        complain(f"error: cannot run {quoted(words[0])}: {error.strerror}")
        return status_for(error)
    seconds = time.monotonic() - began
    results = command.finish(measurement.stop)

    if args.json:
        fields = {
            "command": words,
            "status": status if status >= 0 else 128 - status,
            "signal": -status if status < 0 else None,
            "seconds": seconds,
            "interval": args.interval,
            "results": [attrs.asdict(result) for result in results],
        }
        report = json_text("stat", fields) + "\n"
    else:
        report = _as_csv(seconds, results) if args.csv else _as_text(words, seconds, results)
    is_whole = _deliver(report, destination)
    for failure in dict.fromkeys(filter(None, (result.error for result in results))):
        complain(f"error: {failure}")
        is_whole = False
    if status < 0:
        die_by(-status)
    return status or (0 if is_whole else FAILURE_STATUS)
