"""Where an option such as `-o FILE` sends a command's output."""

import argparse
import os
from contextlib import suppress
from typing import NamedTuple

from ur_py.cli.options import snapshot_path
from ur_py.files import check_writable, is_stream, own_descriptor, write_file
from ur_py.info import InvalidValueError

STANDARD_STREAM = "-"


def _is_same_file(path: str, source: str) -> bool:
    with suppress(OSError, ValueError):
        read = os.fstat(0) if source == STANDARD_STREAM else os.stat(source)
        return os.path.samestat(read, os.stat(path))
    return False


class JobPlace(NamedTuple):
    """Each is None unless a launcher's variables say it."""

    rank: int | None = None
    run: str | None = None  # this start of the ranks, such as the Slurm step "1234.0"
    size: int | None = None

    @property
    def job(self) -> str | None:
        """Slurm's job, which may have many runs, or else the run."""
        return os.environ.get("SLURM_JOB_ID", "").strip() or self.run


def job_place() -> JobPlace:
    from ur_py.placement.launchers import job_rank

    with suppress(InvalidValueError):  # such as a LOCAL_RANK that a script has set by hand
        if found := job_rank(os.environ):
            return JobPlace(found.rank, found.job or None, found.size)
    return JobPlace()


class Destination:
    """A file or stream that the user named. Make it before the work, so that a bad one is refused.

    `-` is stdout. Rank N above 0 of a job gets FILE.N. The snapshot that `args` names is never
    overwritten, and neither are the other `inputs`.
    """

    def __init__(self, path: str, args: argparse.Namespace, *inputs: str) -> None:
        self.is_stdout = path == STANDARD_STREAM or own_descriptor(path) == 1
        self.path = path
        if path == STANDARD_STREAM:
            return
        if not is_stream(path):
            if os.path.basename(path) and not os.path.isdir(path) and (rank := job_place().rank):
                self.path = f"{path}.{rank}"
            for source in filter(None, (snapshot_path(args), *inputs)):
                if any(_is_same_file(each, source) for each in (path, self.path)):
                    raise InvalidValueError(f"cannot write {path!a}: it is this command's input")
        check_writable(self.path)

    def write(self, text: str) -> None:
        if self.is_stdout:
            print(text, end="")
        else:
            write_file(self.path, text)
