"""The one handler of what ends a command: a line that names the cause, and an exit status."""

import errno
import os
import sys
from contextlib import suppress

from ur_py.cli.output import complain
from ur_py.info.errors import InvalidValueError, UrError

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE

_HINTS = {
    errno.EMFILE: " (see `ulimit -n`)",
    errno.EAGAIN: " (see `ulimit -u`)",
    errno.ENOMEM: " (see `ulimit -v`)",
    errno.EBADF: " (is stdout closed?)",
}
_NO_THREAD = "can't start new thread"  # Python gives this error no type of its own


def _cause(error: BaseException) -> str | None:
    """None for a fault in our own code, whose traceback is wanted."""
    if isinstance(error, UrError):
        return str(error)
    if isinstance(error, Warning):
        return f"{error} (warnings are errors here: see PYTHONWARNINGS)"
    if isinstance(error, MemoryError):
        return "out of memory (see `ulimit -v`)"
    if isinstance(error, OSError):
        return f"{error}{_HINTS.get(error.errno or 0, '')}"
    if isinstance(error, ImportError):  # also a library that finds no memory or descriptor
        return f"cannot import {error.name or 'a module'}: {error}"
    if isinstance(error, RuntimeError) and str(error) == _NO_THREAD:
        return "cannot start a thread (see `ulimit -u` and `ulimit -v`)"
    return None


def _flush_or_drop_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # the interpreter would flush, and fail, again as it exits
        os.close(1)
        os.open(os.devnull, os.O_WRONLY)


def report(error: BaseException, command: object) -> int:
    """Say what went wrong in the module `command`, and return the status. A bug is raised again."""
    if output := getattr(command, "FAILURE_OUTPUT", None):
        with suppress(OSError):
            print(output)
    _flush_or_drop_output()
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        return PIPE_CLOSED
    if (cause := _cause(error)) is None:
        raise error
    complain(f"error: {cause}")
    origin = error.__context__ if isinstance(error, Warning) else error
    return getattr(command, "FAILURE_STATUS", 2 if isinstance(origin, InvalidValueError) else 1)
