"""Print shell lines under which a program sees exactly these GPUs, in this order.

eval "$(urinfo env hip:2 hip:0)" && ./program
"""

import argparse
import shlex

from ur_py.cli.options import add_report_options, open_origin
from ur_py.cli.output import complain, say, say_json
from ur_py.inventory.visibility import VISIBILITY_KEYS, visibility_in

FAILURE_OUTPUT = "false"  # eval of nothing would succeed, and the job would run on the wrong GPUs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("devices", nargs="+", metavar="DEVICE", help="a label, GPU id or UUID")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    found = visibility_in(open_origin(args, VISIBILITY_KEYS), args.devices)
    for warning in found.warnings:
        complain(f"warning: {warning}")
    if args.json:
        say_json("env", {"set": found.set, "unset": found.unset, "warnings": found.warnings})
    else:
        # The semicolons keep it right where an unquoted $(...) joins the lines.
        say(f"unset {name};" for name in found.unset)
        say(f"export {name}={shlex.quote(value)};" for name, value in found.set.items())
    return 0
