"""Show where each rank of an MPI job runs, and find what is misplaced. It needs mpi4py.

    srun urinfo exec -- urinfo ranks

Start it as you start your program. Rank 0 prints, and a finding makes its exit status 1.
"""

import argparse
import os
from collections.abc import Iterator, Sequence

import attrs

from ur_py.checks.ranks.gather import gather_views
from ur_py.checks.ranks.job import JobFinding, JobReport, judge_job
from ur_py.checks.ranks.probe import RankView
from ur_py.cli.options import add_json, add_probing, tracer
from ur_py.cli.output import say, say_json, table
from ur_py.cli.topo_words import counted
from ur_py.info import InvalidValueError
from ur_py.info.cpulist import format_cpulist
from ur_py.info.errors import short_list
from ur_py.snapshot import DEFAULT_TIMEOUT

_WIDEST_HOSTS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_probing(parser)


def _numbers(ranks: Sequence[int]) -> str:
    spans = format_cpulist(ranks).split(",")
    return ",".join(spans if len(spans) <= 4 else [*spans[:2], "...", spans[-1]])


def _gpus(view: RankView) -> str:
    if not view.gpus:
        return "?" if view.gpus is None else "-"
    return short_list([gpu + "*" * view.predicted for gpu in view.gpus]).replace(", ", ",")


def _finding(finding: JobFinding) -> str:
    ranks = f"rank{'s' * (len(finding.ranks) > 1)} {_numbers(finding.ranks)}"
    return f"[{finding.code}] {finding.hosts}, {ranks}: {finding.cause}"


def _lines(views: Sequence[RankView], report: JobReport) -> Iterator[str]:
    rows: list[list[object]] = [["HOST", "RANK", "CPUS", "GPUS"]]
    legend = []
    for block in report.blocks:
        hosts = block.hosts
        if len(hosts) > _WIDEST_HOSTS and block.nodes[1:]:
            hosts = f"{block.nodes[0]} +{len(block.nodes) - 1}"
            legend.append(f"{hosts} is {block.hosts}")
        if not block.same_addresses:
            legend.append(f"{hosts}: PCI addresses differ; those of {block.nodes[0]} are shown")
        for ranks in zip(*block.ranks, strict=True):
            view = views[ranks[0]]
            rows.append([hosts, _numbers(ranks), view.cpus, _gpus(view)])
    yield from (*table(rows), *legend, "")
    yield from map(_finding, report.findings)
    yield from (f"note: {_finding(note)}" for note in report.notes)
    nodes = counted(sum(len(block.nodes) for block in report.blocks), "node")
    verdict = counted(len(report.findings), "finding") if report.findings else "no findings"
    yield f"{counted(len(views), 'rank')} on {nodes}: {verdict}."


def _row(rank: int, view: RankView) -> dict[str, object]:
    fields = {name: getattr(view, name) for name in ("host", "cpus", "gpus", "predicted")}
    return {"rank": rank, **fields, "problem": view.problem or None}


def run(args: argparse.Namespace) -> int:
    if os.environ.get("UR_PY_SNAPSHOT"):
        raise InvalidValueError("ranks looks at a running job: unset UR_PY_SNAPSHOT")
    views = gather_views(args.timeout or DEFAULT_TIMEOUT, tracer() if args.trace else None)
    if views is None:
        return 0  # a launcher may end rank 0 in mid-sentence if another rank fails first
    report = judge_job(views)
    if args.json:
        rows = [_row(rank, view) for rank, view in enumerate(views)]
        say_json("ranks", {"ranks": rows, **attrs.asdict(report)})
    else:
        say(_lines(views, report))
    return int(bool(report.findings))
