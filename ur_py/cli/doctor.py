"""Say why each GPU or backend is missing, and how to fix it. A finding makes the exit status 1."""

import argparse

import attrs

from ur_py.checks.doctor import diagnose
from ur_py.cli.options import add_report_options, open_origin
from ur_py.cli.output import say, say_json
from ur_py.inventory.observed import MAP_KEYS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    diagnosis = diagnose(open_origin(args, MAP_KEYS))
    findings = diagnosis.findings
    if args.json:
        say_json("doctor", attrs.asdict(diagnosis))
    else:
        for finding in findings:
            say([f"[{finding.code}]", f"  cause: {finding.cause}", f"  fix:   {finding.fix}", ""])
        say(f"note: {note}" for note in diagnosis.notes)
        count = len(findings)
        say([f"{count} finding{'s' * (count != 1)}." if findings else "No findings."])
    return int(bool(findings))
