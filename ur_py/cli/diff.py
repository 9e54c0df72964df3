"""Compare two snapshots, or name the odd nodes of a fleet.

    pdsh -w 'node[001-500]' 'urinfo --json > fleet/$(hostname).json'
    urinfo diff fleet
    srun --label urinfo --json | gzip > fleet.json.gz
    urinfo diff fleet.json.gz

The exit status is 1 for a difference, and otherwise 2 if a snapshot cannot be read.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

import attrs

from ur_py.checks.fleet.compare import Fleet, Group
from ur_py.checks.fleet.sources import snapshot_files
from ur_py.cli.options import add_json
from ur_py.cli.output import complain, plain, say, say_json, table
from ur_py.cli.topo_words import counted

FAILURE_STATUS = 2  # 1 says that there is a difference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "snapshots",
        nargs="+",
        metavar="SNAPSHOT",
        help="a file of one or more `urinfo --json`, gzip'ed or not; a directory; or - for stdin",
    )
    add_json(parser)


def _read_with_progress(fleet: Fleet, files: Sequence[str]) -> None:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    name = progress.TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)
    )
    nodes = progress.TextColumn("{task.fields[nodes]} nodes")
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    console = Console(stderr=True)
    with progress.Progress(*columns, nodes, name, console=console, transient=True) as bar:
        task = bar.add_task("", total=len(files), nodes=0)
        for file in files:
            bar.update(task, description=plain(file)[-40:])
            fleet.read(file, lambda: bar.update(task, nodes=len(fleet)))
            bar.advance(task)


def _pair_lines(one: Group, other: Group) -> Iterator[str]:
    for ours, theirs in zip(one.differences, other.differences, strict=True):
        also = "" if ours.gpus == theirs.gpus else f" (on {other.hosts}: {', '.join(theirs.gpus)})"
        yield ours.subject + also
        sides = table([[f"{one.hosts}:", ours.side], [f"{other.hosts}:", theirs.side]])
        yield from (f"  {side}" for side in sides)
    yield f"{counted(len(one.differences), 'difference')}."


def _fleet_lines(groups: list[Group], count: int) -> Iterator[str]:
    for group in groups:
        verdict = ", odd" if group.odd else "" if group.differences else ", the norm"
        yield f"{group.hosts} ({counted(len(group.nodes), 'node')}{verdict})"
        yield from (f"  {difference}" for difference in group.differences)
    odd = sum(len(group.nodes) for group in groups if group.odd)
    yield f"{counted(odd, 'odd node')} of {count}." if odd else "They differ, and have no norm."


def run(args: argparse.Namespace) -> int:
    fleet = Fleet()
    files, passed_over = snapshot_files(args.snapshots)
    if sys.stderr and sys.stderr.isatty():
        _read_with_progress(fleet, files)
    else:
        for file in files:
            fleet.read(file)
    skipped = passed_over + fleet.skipped
    for note in skipped:
        complain(f"warning: {note}")
    for each in fleet.unreadable:
        complain(f"error: {each['cause']}")
    found = fleet.compare()
    groups = found.groups
    count = sum(len(group.nodes) for group in groups)
    differ = any(group.differences for group in groups)
    if args.json:
        say_json(
            "diff", {**attrs.asdict(found), "unreadable": fleet.unreadable, "skipped": skipped}
        )
    else:
        if differ:
            say(_pair_lines(*groups) if count == 2 else _fleet_lines(groups, count))
        else:
            say([f"No differences among {count} nodes: {groups[0].hosts}"])
        say(f"note: {note}" for note in found.notes)
    return 1 if differ else 2 if fleet.unreadable else 0
