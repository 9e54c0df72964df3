"""Print the index that another backend gives the same GPU."""

import argparse

from ur_py.cli.options import add_report_options, open_origin
from ur_py.cli.output import say, say_json
from ur_py.device.lookup import SEARCH_KEYS
from ur_py.device.translation import translate_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="a label (hip:0), a GPU id or a UUID")
    parser.add_argument("backend", metavar="BACKEND", help="such as hsa, nvml or rocm_smi")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    found = translate_in(open_origin(args, SEARCH_KEYS), args.device, args.backend)
    if args.json:
        say_json(
            "translate", {"label": found.label, "backend": found.backend, "index": found.index}
        )
    else:
        say([found.label.partition(":")[2]])
    return 0
