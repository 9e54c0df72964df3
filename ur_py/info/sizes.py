"""Sizes in bytes, as people write and read them."""

import re
from operator import index
from typing import Any

from ur_py.info.errors import InvalidValueError, quoted
from ur_py.info.values import PADDING

_PREFIXES = "kmgtp"
_SIZE = r"(?i)([0-9]{1,20})(?:\.([0-9]{1,20}))?\s*(?:([kmgtp])(ib?|b)?|b)?"
_MOST = 1 << 63


def _from_text(text: str) -> int | None:
    text = text.strip(PADDING)
    if not (match := re.fullmatch(_SIZE, f"0{text}" if text.startswith(".") else text)):
        return None
    whole, fraction, prefix, suffix = (part.lower() for part in match.groups(""))
    if prefix not in _PREFIXES or (fraction and not prefix):
        return None
    scale = (1000 if suffix == "b" else 1024) ** (_PREFIXES.index(prefix) + 1) if prefix else 1
    return int(-(-int(whole + fraction) * scale // 10 ** len(fraction)))  # rounded up


def parse_size(size: Any) -> int:
    """Bytes, from a number or from text in any case. `G` and `GiB` are 2^30, and `GB` is 10^9."""
    count = None
    if isinstance(size, str):
        count = _from_text(size)
    elif isinstance(size, float):
        count = int(-(-size // 1)) if 0 <= size < _MOST else None
    elif hasattr(type(size), "__index__") and not isinstance(size, bool):
        count = index(size)
    if count is None or not 0 <= count < _MOST:
        shown = "the number" if isinstance(size, int) and abs(size) >= _MOST else quoted(size)
        raise InvalidValueError(
            f"{shown} is not a size: give bytes, or text such as 20G, 20 GiB or 512MB, below 8 EiB"
        )
    return count


def format_size(count: int) -> str:
    """`512 MiB` or `79.6 GiB`."""
    for power, unit in ((40, "TiB"), (30, "GiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.1f} {unit}"
    return f"{count >> 20} MiB" if count >> 20 or not count else f"{count} B"
