"""Find ROCm's libraries, and say why one of them does not start or lists nothing."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress

from ur_py.adapter import AbsentError
from ur_py.adapter.library import open_library
from ur_py.info import AdapterError
from ur_py.info.errors import quoted
from ur_py.kernel.sysroot import Sysroot

DEFAULT_ROOT = "/opt/rocm"
ENTRY_NODES = ("/dev/kfd", "/dev/dxg")  # under WSL2, ROCm goes through the second


def open_rocm(names: Sequence[str]) -> ctypes.CDLL:
    """One that the process has already; else from the loader's path, ROCM_PATH or /opt/rocm.

    `names` are a library's file names. A runtime-only install lacks the unversioned one.
    """
    # PyTorch brings its own ROCm, and a second runtime beside it would clash over /dev/kfd.
    for name in names:
        with suppress(OSError):
            return ctypes.CDLL(name, os.RTLD_NOLOAD)
    roots = dict.fromkeys(filter(None, (os.environ.get("ROCM_PATH"), DEFAULT_ROOT)))
    paths = (os.path.join(root, "lib", name) for root in roots for name in names)
    try:
        return open_library([*names, *filter(os.path.exists, paths)])
    except AbsentError:
        places = f"on the loader's path or in {' or '.join(map(quoted, roots))}"
        fix = "install ROCm, or set ROCM_PATH"
        raise AbsentError(f"no library: {names[0]} is not {places}: {fix}") from None


def kernel_obstacle() -> AdapterError | None:
    from ur_adapters._amd.kernel import why_rocm_cannot_start

    return why_rocm_cannot_start(Sysroot.from_environment())


def require_entry_node() -> None:
    """Spare a machine without the kernel driver the start of a runtime."""
    sysroot = Sysroot.from_environment()
    if not any(map(sysroot.exists, ENTRY_NODES)) and (obstacle := kernel_obstacle()):
        raise obstacle


def why_not_working(failure: str) -> AdapterError:
    """ROCm's statuses name no cause, so prefer one that the kernel's files show."""
    return kernel_obstacle() or AdapterError(failure)


def why_no_devices(library: str, mask: str | None = None) -> str:
    """The reason for an empty list. Raise where neither a mask nor a hidden node explains it."""
    obstacle = kernel_obstacle()
    if isinstance(obstacle, AbsentError):
        raise obstacle
    if obstacle:
        return obstacle.cause
    if mask is not None and mask in os.environ:
        return f"{mask}={quoted(os.environ[mask])} hides every GPU"
    raise AdapterError(f"{library} lists none of the kernel's AMD GPUs: it may be too old for them")
