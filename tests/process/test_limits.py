"""An exhausted limit, a closed stream or a warning made an error gives one line and a status."""

import shlex
import sys

import pytest

from tests.counters.machines import GPUS, POWER
from tests.process.wrappers import URINFO
from tests.support.hosts import nvidia_host
from tests.support.oracles import DATA
from tests.support.run import run, urinfo

REAL = DATA / "snapshots/format-1.json"
# The limit is set once Python has started, as a site's start-up files may need more than it allows.
LIMITED = """
import os, resource, threading
from ur_py.cli import run
def limit(name, most):
    resource.setrlimit(getattr(resource, name), (most, most))
def size():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
def refuse_forks():
    import ctypes
    if os.getuid() == 0:  # root is exempt. The effective user stays, so files still open
        os.setresuid(65534, 0, 0)
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0
    limit("RLIMIT_NPROC", 1)
{}
run()
"""
STAT = f"stat -e {POWER} -- echo ran"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return nvidia_host(tmp_path_factory.mktemp("nvidia"), GPUS)


def assert_one_line(done, status, cause, printed=""):
    assert (done.returncode, done.stdout) == (status, printed), done.stderr
    assert done.stderr.count("\n") == 1 and cause in done.stderr


@pytest.mark.parametrize(
    ("limit", "command", "status", "cause"),
    [
        ("limit('RLIMIT_NOFILE', 4)", "map", 1, "Too many open files"),
        ("limit('RLIMIT_NOFILE', 4)", STAT, 125, "Too many open files"),
        ("limit('RLIMIT_NOFILE', 3)", f"diff {REAL} {REAL}", 2, "Too many open files"),
        ("limit('RLIMIT_NOFILE', 3)", "exec --rank 0 --ranks 1 true", 125, "Too many open files"),
        ("refuse_forks()", "map", 1, "temporarily unavailable"),
        ("refuse_forks()", STAT, 125, "temporarily unavailable"),
        ("threading.stack_size(8 << 30); limit('RLIMIT_AS', 4 << 30)", STAT, 125, "a thread"),
        ("import ur_py.cli.diff; limit('RLIMIT_AS', size())", f"diff {REAL} {REAL}", 2, "memory"),
    ],
)
def test_an_exhausted_limit(env, limit, command, status, cause):
    done = run([sys.executable, "-c", LIMITED.format(limit), *command.split()], env)
    assert_one_line(done, status, cause)


def test_a_warning_made_an_error(env):
    strict = env | {"PYTHONWARNINGS": "error"}
    done = urinfo("--from", REAL, env=strict | {"ONEAPI_DEVICE_SELECTOR": "cdua:*"})
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("urinfo: error: ONEAPI_DEVICE_SELECTOR")
    hidden = strict | {"CUDA_VISIBLE_DEVICES": "1"}
    done = urinfo("stat", "-e", f"{POWER}:device=0", "echo", "ran", env=hidden)
    assert_one_line(done, 125, "hidden from cuda")


@pytest.mark.parametrize(
    ("command", "status"), [(f"map --from {REAL}", 1), (f"diff {REAL} {REAL}", 2), ("--help", 1)]
)
@pytest.mark.parametrize(("stream", "cause"), [(">&-", "closed"), (">/dev/full", "No space")])
def test_output_that_is_lost_is_an_error(command, status, stream, cause):
    assert_one_line(run(["sh", "-c", f"{shlex.join(URINFO)} {command} {stream}"]), status, cause)


@pytest.mark.parametrize("stream", ["2>&-", "2>/dev/full"])
def test_a_lost_message_keeps_its_status(stream):
    assert run(["sh", "-c", f"{shlex.join(URINFO)} map --from nowhere {stream}"]).returncode == 2
