"""Keep a fork from cutting through another thread's first call.

That call imports our modules and the vendors' bindings. An import holds a lock, which the child
would inherit without the thread that releases it. So a fork waits until no thread imports on our
behalf. It looks at the threads' stacks, so that an import anywhere in our code is covered.
"""

import _imp
import os
import sys
import time
from _thread import RLock, get_ident
from types import FrameType

_PACKAGES = ("ur_py", "ur_adapters")
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib")
_PATIENCE_SECONDS = 20  # the import may itself be waiting for the thread that forks
_POLL_SECONDS = 0.001

_holders: set[int] = set()  # the threads that hold the import lock across their fork


def _is_ours(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _PACKAGES


def _activity(frame: FrameType | None) -> str | None:
    """What a thread does for us: "importing", "running", or None."""
    is_importing = False
    found = None
    while frame:
        module = frame.f_globals.get("__name__")
        if module in _IMPORT_SYSTEM:
            is_importing = True
            module = frame.f_locals.get("name")
        if _is_ours(module):
            if is_importing:
                return "importing"
            found = "running"
        frame = frame.f_back
    return found


def _activities() -> set[str | None]:
    frames = sys._current_frames()  # noqa: SLF001
    del frames[get_ident()]
    return set(map(_activity, frames.values()))


def _pause() -> None:
    """logging may have taken its lock for this fork, and the import may need it for a logger."""
    lock = getattr(sys.modules.get("logging"), "_lock", None)
    if lock and lock._is_owned():  # noqa: SLF001
        lock.release()
        time.sleep(_POLL_SECONDS)
        lock.acquire()
    else:
        time.sleep(_POLL_SECONDS)


def _before_fork() -> None:
    if not any(_activities()):
        return
    give_up = time.monotonic() + _PATIENCE_SECONDS
    _imp.acquire_lock()  # while we hold it, no import can begin
    while "importing" in _activities() and time.monotonic() < give_up:
        _imp.release_lock()
        _pause()
        _imp.acquire_lock()
    _holders.add(get_ident())


def _after_fork() -> None:
    if get_ident() in _holders:
        _holders.remove(get_ident())
        _imp.release_lock()


def _renew_property_locks() -> None:
    """Before Python 3.12, a `cached_property` holds a lock while it computes."""
    from functools import cached_property

    for name, module in list(sys.modules.items()):
        for owner in list(vars(module).values()) if module and _is_ours(name) else ():
            for member in vars(owner).values() if isinstance(owner, type) else ():
                if isinstance(member, cached_property):
                    vars(member)["lock"] = RLock()


def _in_child() -> None:
    if get_ident() in _holders and sys.version_info < (3, 12):
        _renew_property_locks()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
