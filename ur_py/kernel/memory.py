"""The host's memory, which is also that of a GPU that has none of its own."""

from typing import NamedTuple

from ur_py.info import UnsupportedInfoError
from ur_py.kernel.sysroot import Sysroot

MEMINFO = "/proc/meminfo"


class Pool(NamedTuple):
    """Bytes."""

    total: int
    used: int
    free: int


def host_pool(sysroot: Sysroot) -> Pool:
    """The page cache counts as free, because the kernel gives it up for an allocation."""
    lines = (line.split() for line in (sysroot.text(MEMINFO) or "").splitlines())
    sizes = {words[0]: words[1] for words in lines if len(words) == 3}
    try:
        total, free = int(sizes["MemTotal:"]) << 10, int(sizes["MemAvailable:"]) << 10
    except (KeyError, ValueError):
        raise UnsupportedInfoError(f"it uses host memory, and {MEMINFO} is unreadable") from None
    return Pool(total, total - free, free)
