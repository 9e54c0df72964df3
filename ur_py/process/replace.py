"""Replace this process with a command, as env(1) would."""

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

OWN_FAILURE, CANNOT_RUN, NOT_FOUND = 125, 126, 127  # as env(1) has them


def inherited_environment() -> dict[str, str]:
    """Without the LC_CTYPE that Python sets for itself in the C locale (PEP 538)."""
    env = dict(os.environ)
    if "LC_CTYPE" in env:
        with suppress(OSError), open("/proc/self/environ", "rb") as file:
            at_start = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
            if b"LC_CTYPE" in at_start:
                env["LC_CTYPE"] = os.fsdecode(at_start[b"LC_CTYPE"])
            else:
                del env["LC_CTYPE"]
    return env


def replace(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Raise OSError where the command cannot start."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would only note one that comes now
    # Python ignores these as it starts, and keeps no record of whether the caller did.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *command], env)  # a script without #!


def status_for(error: OSError) -> int:
    """The exit status for a command that `replace` could not start."""
    return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
