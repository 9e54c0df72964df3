"""Compare two snapshots, or name the odd nodes of a fleet.

    pdsh -w 'node[001-500]' 'urinfo --json > fleet/$(hostname).json'
    urinfo diff fleet

The exit status is 1 for a difference, and otherwise 2 if a snapshot cannot be read.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

import attrs

from ur_py.checks.fleet.compare import Fleet, Group, snapshot_files
from ur_py.cli.options import add_json
from ur_py.cli.output import complain, plain, say, say_json, table
from ur_py.cli.topo_words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "snapshots", nargs="+", metavar="SNAPSHOT", help="a saved `urinfo --json`, or a directory"
    )
    add_json(parser)


def _with_progress(files: Sequence[str]) -> Iterator[str]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield from files
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    name = progress.TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)
    )
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, name, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=len(files))
        for file in files:
            bar.update(task, description=plain(file)[-40:])
            yield file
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
    for file in _with_progress(snapshot_files(args.snapshots)):
        fleet.read(file)
    for each in fleet.unreadable:
        complain(f"error: {each['cause']}")
    found = fleet.compare()
    groups = found.groups
    count = sum(len(group.nodes) for group in groups)
    differ = any(group.differences for group in groups)
    if args.json:
        say_json("diff", {**attrs.asdict(found), "unreadable": fleet.unreadable})
    else:
        if differ:
            say(_pair_lines(*groups) if count == 2 else _fleet_lines(groups, count))
        else:
            say([f"No differences among {count} nodes: {groups[0].hosts}"])
        say(f"note: {note}" for note in found.notes)
    return 1 if differ else 2 if fleet.unreadable else 0
