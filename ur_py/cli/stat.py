"""Run a command, and report what its GPUs did: totals, and the range and mean of gauges.

urinfo stat -e nvml:::total_energy_consumption -e nvml:::gpu_utilization -- ./program
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import attrs

from ur_py.cli.destination import STANDARD_STREAM, Destination
from ur_py.cli.output import complain, csv_text, json_text, plain, table
from ur_py.counters.components import refuse_snapshot
from ur_py.counters.measurement import Measurement, Summary
from ur_py.files import write_to_descriptor
from ur_py.info import InvalidValueError, UrError
from ur_py.info.errors import quoted
from ur_py.process.command import Command, die_by
from ur_py.process.replace import OWN_FAILURE, inherited_environment, status_for

FAILURE_STATUS = OWN_FAILURE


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


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}".rstrip("0").rstrip(".")


def _losses(result: Summary) -> str:
    return f"{result.lost} of {result.lost + result.samples} samples were lost"


def _as_text(command: Sequence[str], seconds: float, results: list[Summary]) -> str:
    rows = [
        (r.event, r.device, r.gpu, *map(_number, (r.total, r.min, r.mean, r.max)), r.unit)
        for r in results
    ]
    lines = [
        f"GPU counters for {' '.join(command)}, over {seconds:.3f} s:",
        *table([("EVENT", "DEVICE", "GPU", "TOTAL", "MIN", "MEAN", "MAX", "UNIT"), *rows]),
        *(f"{r.event} on {r.device}: {_losses(r)}" for r in results if r.lost),
    ]
    return "".join(f"{plain(line)}\n" for line in lines)


def _as_csv(seconds: float, results: list[Summary]) -> str:
    columns = [name for name in attrs.fields_dict(Summary) if name not in ("lost", "why_lost")]
    rows = [[*(getattr(r, name) for name in columns), seconds, r.lost] for r in results]
    return csv_text([[*columns, "seconds", "lost"], *rows])


def _writer(args: argparse.Namespace, program: str) -> Callable[[str], None]:
    """What writes the report. A file that cannot be written is refused now, not hours later."""
    if args.output is None:
        return partial(_write_stream, 2)
    executable = [program] if os.sep in program and os.access(program, os.X_OK) else []
    destination = Destination(args.output, args, STANDARD_STREAM, *executable)
    if destination.is_stdout:
        return partial(_write_stream, os.dup(1))  # descriptor 1 is about to be redirected
    return destination.write


def _write_stream(descriptor: int, report: str) -> None:
    write_to_descriptor(descriptor, report.encode())


def _deliver(report: str, write: Callable[[str], None]) -> bool:
    """A report that cannot be saved goes to stderr, so that the run is not lost."""
    try:
        write(report)
    except (UrError, OSError) as error:
        complain(f"error: {error}")
        with suppress(OSError):
            _write_stream(2, report)
        return False
    return True


def run(args: argparse.Namespace) -> int:
    refuse_snapshot(args.snapshot)
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not (words and words[0]):
        raise InvalidValueError("no command to measure: write `urinfo stat -e EVENT -- COMMAND`")
    events = [event.strip() for joined in args.event for event in joined.split(",")]
    measurement = Measurement(events, args.device or (), args.interval)
    write = _writer(args, words[0])

    with Command(words, inherited_environment()) as command:
        os.dup2(2, 1)  # a driver's prints stay out of the command's output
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
    is_whole = _deliver(report, write)
    for result in results:
        if result.error:
            complain(f"error: {result.error}")
            is_whole = False
        elif result.lost:
            complain(f"warning: {_losses(result)}: {result.why_lost}")
    if status < 0:
        die_by(-status)
    return status or (0 if is_whole else FAILURE_STATUS)
