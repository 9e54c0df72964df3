"""The structs and constants of rocm_smi.h and amdsmi.h, where the two agree.

Both grow their structs at the end from one release to the next. So each struct here is the start
that they share, and `roomy` gives it the space that a newer library may fill.
"""

from ctypes import Structure, c_bool, c_char, c_uint8, c_uint32, c_uint64
from typing import Any

ROOM_BYTES = 1 << 16  # the metrics struct, the largest, has under 5 KB in ROCm 7.0

FIRST_SENSOR = 0
AMDSMI_INIT_AMD_GPUS = 2


def roomy(structure: Any, fill: int = 0) -> Any:
    return structure.from_buffer(bytearray([fill]) * ROOM_BYTES)


class Frequencies(Structure):
    """In Hz. ROCm 5 lacks the first field, which only makes `frequency` miss the lowest level."""

    _fields_ = [
        ("has_deep_sleep", c_bool),
        ("num_supported", c_uint32),
        ("current", c_uint32),
        ("frequency", c_uint64 * 33),
    ]


class Metrics(Structure):
    """A field that the card's version of the table lacks is all ones."""

    _fields_ = [("earlier_fields", c_uint8 * 112), ("indep_throttle_status", c_uint64)]


class PowerCapInfo(Structure):
    """AMD SMI's, in microwatts."""

    _fields_ = [
        ("power_cap", c_uint64),
        ("default_power_cap", c_uint64),
        ("dpm_cap", c_uint64),
        ("min_power_cap", c_uint64),
        ("max_power_cap", c_uint64),
    ]


# Also the start of amdsmi_asic_info_t: its market_name has had 64 and 256 bytes.
Text = c_char * 256
