"""Start ranks on this host under a real Open MPI or MPICH."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import tempfile

from tests.support.oracles import PROJECT, need_program
from tests.support.run import child_environment, merge

MPIS = ("openmpi", "mpich")
FLAGS = {
    # Shared memory carries the messages, and the launcher talks over the loopback interface.
    "openmpi": "--allow-run-as-root --oversubscribe --mca plm isolated --mca pml ob1 "
    "--mca btl self,vader --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo",
    "mpich": "-launcher fork -hosts localhost -iface lo",
}
_BINDING = {"openmpi": "--bind-to", "mpich": "-bind-to"}
_LAUNCHER_VARIABLE = re.compile(r"(SLURM|OMPI|PALS|FLUX|PMIX?|MPI|LOCAL|TORCHELASTIC)_")


def no_launcher():
    """An `env` that drops the variables of any job that the tests themselves run in."""
    return dict.fromkeys(filter(_LAUNCHER_VARIABLE.match, os.environ))


@functools.cache
def mpi4py_environment(mpi):
    """Make mpi4py's wheel load this MPI. With the wrong one, each rank is a job of one."""
    env = {"MPI4PY_MPIABI": mpi}
    if mpi == "mpich":  # mpi4py opens libmpi.so.12, and Debian names it libmpich.so.12
        cache = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
        library = re.search(r"=> (\S+/libmpich\.so\.12)$", cache, re.M)[1]
        folder = PROJECT / "build/tests/mpich"
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (folder / "libmpi.so.12").symlink_to(library)
        env |= {"LD_LIBRARY_PATH": str(folder), "UCX_TLS": "self,posix"}
    return env


def mpirun(mpi, ranks, command, env=None, *, prefix=(), bind="none", timeout=120):
    """Run `command` as `ranks` ranks. The launcher runs inside `prefix`, such as the AMD rig's.

    `bind` is the launcher's own binding: "none", "core" or "hwthread". Ranks' lines may
    interleave, so each rank should write its line in one piece.
    """
    launcher = [need_program(f"mpirun.{mpi}"), *FLAGS[mpi].split(), _BINDING[mpi], bind]
    words = [str(word) for word in (*prefix, *launcher, "-n", ranks, *command)]
    # Open MPI names its folder after the user id, which is 0 for everyone on the rig.
    with tempfile.TemporaryDirectory() as folder:
        env = merge(no_launcher(), mpi4py_environment(mpi), {"TMPDIR": folder}, env or {})
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(words, env=child_environment(env), text=True, **pipes) as job:
            try:
                output = job.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                job.send_signal(signal.SIGTERM)  # unlike SIGKILL, it lets mpirun end its ranks
                with contextlib.suppress(subprocess.TimeoutExpired):
                    job.wait(10)
                job.kill()
                raise
    return subprocess.CompletedProcess(words, job.returncode, *output)
