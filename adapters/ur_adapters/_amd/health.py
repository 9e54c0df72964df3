"""A card's health from amdgpu's RAS files (amdgpu_ras.c).

`xgmi_error` is never opened: reading it clears it.
"""

import re
from functools import partial

from ur_py.info import AdapterError, UnsupportedInfoError
from ur_py.info.errors import quoted
from ur_py.kernel.health import HealthTable
from ur_py.kernel.pci import PciFunction

BAD_PAGES = "ras/gpu_vram_bad_pages"
_NO_RAS = "amdgpu shows no RAS files for it"


def _read(card: PciFunction, name: str) -> str:
    try:
        return card.sysroot.read(f"{card.path}/{name}")
    except FileNotFoundError:
        raise UnsupportedInfoError(_NO_RAS) from None
    except OSError as error:  # amdgpu refuses while it resets the card
        raise AdapterError(f"{name} cannot be read: {error.strerror or error}") from None


def _errors(kind: str, card: PciFunction) -> tuple[int, str]:
    """The sum over the blocks of the chip. Each has a file with lines such as `ue: 0`."""
    names = card.sysroot.names(f"{card.path}/ras")
    counts, failures = {}, []
    for name in (f"ras/{name}" for name in names if name.endswith("_err_count")):
        try:
            text = _read(card, name)
            lines = dict(re.findall(r"(?am)^(\w+): (\d{1,20})$", text))
            if "ue" not in lines:
                raise AdapterError(f"{name} says {quoted(text)}")
        except AdapterError as error:
            failures.append(error)
            continue
        if kind in lines:
            counts[name] = int(lines[kind])
    if found := [f"{kind}: {count} in {name}" for name, count in counts.items() if count]:
        return sum(counts.values()), ", ".join(found)
    if failures:  # so it is not known to be 0
        raise failures[0]
    if not counts:
        raise UnsupportedInfoError(_NO_RAS)
    return 0, f"{kind} in ras/*_err_count"


def _bad_pages(flag: str, meaning: str, card: PciFunction) -> tuple[int, str]:
    """A line is `page : size : flag`. R, for reserved, is a repair that is done."""
    count = sum(line.endswith(f": {flag}") for line in _read(card, BAD_PAGES).splitlines())
    return count, f"{BAD_PAGES} has {count} marked {flag}, {meaning}"


HEALTH: HealthTable[PciFunction] = {
    "uncorrected_errors": partial(_errors, "ue"),
    "deferred_errors": partial(_errors, "de"),
    "failed_repairs": partial(_bad_pages, "F", "which could not be reserved"),
    "pending_repairs": partial(_bad_pages, "P", "still to be reserved"),
}
