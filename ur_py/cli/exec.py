"""Give this rank its GPUs and cores, and become COMMAND. No driver is loaded.

    srun urinfo exec -- ./program
    mpirun --bind-to none -n 8 urinfo exec -- ./program

`auto` keeps what the launcher has already chosen for this rank, and otherwise splits.
"""

import argparse
import os

from ur_py.cli.output import complain, say, say_json
from ur_py.cli.rank_rows import add_share_options, row_json, row_lines
from ur_py.info import InvalidValueError
from ur_py.info.errors import quoted
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.machine import Machine
from ur_py.placement.binding import MODES, Binding, Options
from ur_py.placement.cpus import stated_cpus
from ur_py.placement.launch import read_launch
from ur_py.placement.plan import Node, check_count
from ur_py.process.affinity import bind
from ur_py.process.replace import NOT_FOUND, OWN_FAILURE, inherited_environment, replace, status_for

FAILURE_STATUS = OWN_FAILURE


def _mode(text: str) -> str:
    return text.strip().lower()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rank", type=int, metavar="N", help="the local rank (the launcher's)")
    parser.add_argument("--ranks", type=int, metavar="N", help="ranks on the node (the launcher's)")
    for name, what in (("--gpus", "the visible GPUs"), ("--cores", "the CPU affinity")):
        parser.add_argument(name, type=_mode, choices=MODES, default="auto", help=f"{what} (auto)")
    add_share_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="print the row and why, and stop")
    parser.add_argument("--json", action="store_true", help="with --dry-run, print JSON")
    parser.add_argument("--from", dest="snapshot", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def _decide(args: argparse.Namespace) -> Binding:
    if args.gpus == "keep" and args.gpus_per_rank is not None:
        raise InvalidValueError("--gpus keep and --gpus-per-rank contradict each other")
    if args.cores == "keep" and args.cpus is not None:
        raise InvalidValueError("--cores keep and --cpus contradict each other")
    launch = read_launch(args.rank, args.ranks)
    size = 1 if args.gpus_per_rank is None else args.gpus_per_rank
    check_count("the count of ranks", launch.ranks)
    check_count("the count of GPUs for a rank", size)
    machine = Machine()
    cpus = None if args.cpus is None else stated_cpus(args.cpus, machine.topology)
    is_simulated = args.dry_run and not machine.runs_this_process
    options = Options(args.gpus, args.cores, size, cpus, args.dry_run, is_simulated)
    return Binding(Node(Inventory(machine, os.environ)), launch, options)


def _report(binding: Binding, as_json: bool) -> None:
    row = binding.row_with_network_card()
    if as_json:
        say_json("exec", {**row_json(row), "ranks": binding.ranks, "why": binding.why})
    else:
        reasons = (f"{what}: {why}" for what, why in binding.why.items())
        say([*row_lines([row], list(os.environ)), *reasons])


def run(args: argparse.Namespace) -> int:
    if args.snapshot is not None or os.environ.get("UR_PY_SNAPSHOT"):
        raise InvalidValueError("exec binds on this machine: drop --from and UR_PY_SNAPSHOT")
    if args.json and not args.dry_run:
        raise InvalidValueError("--json needs --dry-run")
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.dry_run and not (command and command[0]):
        complain("error: no command to run: write `urinfo exec -- COMMAND`")
        return NOT_FOUND
    binding = _decide(args)
    for warning in binding.row.warnings:
        complain(f"warning: {warning}")
    if args.dry_run:
        _report(binding, args.json)
        return 0
    bind(binding.row.cpus)
    try:
        replace(command, binding.row.env.apply(inherited_environment()))
    except OSError as error:
        complain(f"error: cannot run {quoted(command[0])}: {error.strerror}")
        return status_for(error)
