"""Read how this rank was started: its number, and what the launcher has already given it."""

import os
from typing import NamedTuple

from ur_py.placement.launchers import gpus_per_task, local_rank
from ur_py.process.affinity import job_cpuset


class Launch(NamedTuple):
    rank: int
    ranks: int
    launcher: str | None
    # The variables or options that gave the rank and the count of ranks.
    source: str
    # Where the launcher has chosen this task's GPUs, what `gpus_per_task` says of that.
    gpus_per_task: tuple[str, bool] | None
    affinity: frozenset[int]
    cpuset: frozenset[int]


def read_launch(rank: int | None, ranks: int | None) -> Launch:
    """`rank` and `ranks` are the user's, and take the place of the launcher's."""
    rank, ranks, found, source = local_rank(os.environ, rank, ranks)
    launcher = found.name if found else None
    affinity = frozenset(os.sched_getaffinity(0))
    declared = gpus_per_task(launcher, os.environ)
    return Launch(rank, ranks, launcher, source, declared, affinity, job_cpuset())
