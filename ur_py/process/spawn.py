"""Run a function in a fresh interpreter, which can fork although the caller cannot."""

import marshal
import os
import signal
import subprocess
import sys
from typing import Any, NoReturn

from ur_py import info, registry
from ur_py.info import AdapterError, UrError
from ur_py.process.lifetime import die_with, require_fork

_START_SECONDS = 20  # an interpreter can start slowly on a parallel file system
# It imports only built-in modules until it has our path, so the working directory shadows none.
# It does not wait for the end of stdin, which a fork of the caller may keep open.
_BOOTSTRAP = (
    "import marshal, sys; request = marshal.load(sys.stdin.buffer);"
    "sys.path[:] = request[0]; from ur_py.process.spawn import serve; serve(*request[1:])"
)
# In a frozen program, sys.executable is that program. Our run-time hook for PyInstaller sets this
# attribute of sys to the argument that makes it serve, before any of the program's code runs.
_FROZEN_ARGUMENT = "_ur_py_child_argument"
_MARK = b"\0ur_py\0"  # whatever a site's start-up files print comes before it


def serve(location: str, arguments: list[Any]) -> NoReturn:
    die_with(os.getppid())
    os.write(1, b"\n")  # this fails if the caller was killed before that
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the children are cleaned up
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    reply: tuple[Any, str | None, str | None]
    try:
        reply = (registry.resolve(location)(*arguments), None, None)
    except UrError as error:
        reply = (None, type(error).__name__, str(error))
    sys.stdout.flush()
    with open(1, "wb", closefd=False) as pipe:
        pipe.write(_MARK + marshal.dumps(reply))
    os._exit(0)


def serve_frozen() -> NoReturn:
    serve(*marshal.load(sys.stdin.buffer)[1:])


def _interpreter() -> list[str]:
    if not getattr(sys, "frozen", False):
        return [sys.executable, "-c", _BOOTSTRAP]
    if argument := getattr(sys, _FROZEN_ARGUMENT, None):
        return [sys.executable, argument]
    raise AdapterError(
        "cannot start a probe: this frozen program has no Python to run it in. "
        "Build it with PyInstaller, which finds ur_py's hook for that"
    )


def _start() -> "subprocess.Popen[bytes]":
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            _interpreter(),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ,  # not the C environment, which a driver here may have spoiled
            start_new_session=True,  # a signal to the caller's group is the caller's to handle
        )
    except (OSError, TypeError) as error:
        raise AdapterError(f"cannot start {sys.executable!a} to probe in: {error}") from error


def call_in_fresh_process(location: str, arguments: list[Any], seconds: float) -> Any:
    """Call `module:function` with plain data. It is expected to need at most `seconds`."""
    require_fork()
    request = marshal.dumps(([str(folder) for folder in sys.path], location, arguments))
    with _start() as process:
        try:
            output, complaints = process.communicate(request, seconds + _START_SECONDS)
        except BaseException as error:
            process.terminate()
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
            if isinstance(error, subprocess.TimeoutExpired):
                raise AdapterError("the probing process ran past its deadline") from None
            raise
    try:
        result, error_name, cause = marshal.loads(output.partition(_MARK)[2])
    except EOFError:
        last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise AdapterError(
            f"the probing process died ({process.returncode}): {last_words}"
        ) from None
    if error_name:
        raise getattr(info, error_name, AdapterError)(cause)
    return result
