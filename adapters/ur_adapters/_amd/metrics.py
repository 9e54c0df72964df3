"""amdgpu's binary `gpu_metrics` file, the only place that has energy and throttling.

Its layouts are in the kernel's kgd_pp_interface.h. A field that a chip lacks is all ones.
"""

import struct

from ur_py.adapter.kernel_meter import unreadable
from ur_py.info import ThrottleReason, UnsupportedInfoError
from ur_py.kernel.pci import PciFunction

FILE = "gpu_metrics"
MILLIJOULES_PER_TICK = 1000 / 2**16
# By version of the table, the offsets of `energy_accumulator` and `indep_throttle_status`.
ENERGY_AT = {
    (1, 1): 24, (1, 2): 24, (1, 3): 24, (1, 4): 24, (1, 5): 88, (1, 6): 16, (1, 7): 24, (1, 8): 24,
}  # fmt: skip
THROTTLE_AT = {(1, 3): 112, (2, 2): 120, (2, 3): 120, (2, 4): 120}
# The groups of SMU_THROTTLER_*_BIT, in the kernel's amdgpu_smu.h.
THROTTLERS = {
    ThrottleReason.POWER_CAP: 0xFFFF,
    ThrottleReason.CURRENT_LIMIT: 0xFFFF << 16,
    ThrottleReason.THERMAL_LIMIT: 0xFFFFFF << 32,
    ThrottleReason.OTHER: 0xFF << 56,
}
TEMP_HOTSPOT_BIT = 1 << 36
_UNSET = (2**32 - 1, 2**64 - 1)


def field(card: PciFunction, offsets: dict[tuple[int, int], int], what: str) -> int:
    try:
        with open(f"{card.sysroot.prefix}{card.path}/{FILE}", "rb", buffering=0) as file:
            table = file.read(4096)
    except OSError as error:
        raise unreadable(FILE, error) from None
    try:
        _, major, minor = struct.unpack_from("<HBB", table)
        if (major, minor) not in offsets:
            raise UnsupportedInfoError(f"version {major}.{minor} of {FILE} has no known {what}")
        value: int = struct.unpack_from("<Q", table, offsets[major, minor])[0]
    except struct.error:
        raise UnsupportedInfoError(f"{FILE} is cut off") from None
    if value in _UNSET:
        raise UnsupportedInfoError(f"this GPU's firmware leaves the {what} of {FILE} unset")
    return value


def millijoules(card: PciFunction) -> float:
    return field(card, ENERGY_AT, "energy counter") * MILLIJOULES_PER_TICK


def throttle_bits(card: PciFunction) -> int:
    return field(card, THROTTLE_AT, "throttle status")


def throttle_reasons(bits: int, gfx_target_version: int | None) -> int:
    """The `ThrottleReason` flags for the firmware's bits."""
    # RDNA 3 and 4 set the hot spot's bit on a cool and idle card (ROCm/rocm-systems#11781).
    if (gfx_target_version or 0) // 10000 in (11, 12):
        bits &= ~TEMP_HOTSPOT_BIT
    return sum(reason for reason, group in THROTTLERS.items() if bits & group)
