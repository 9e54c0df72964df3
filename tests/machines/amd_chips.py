"""AMD's products, as the fields that they add to a GPU's description, and their `gpu_metrics`.

Counts and sizes are AMD's published ones. Which sensors a chip has follows amdgpu_pm.c.
"""

import struct

GIB = 1 << 30
HSA_CAP_MEM_EDCSUPPORTED = 0x00100000
CAPABILITY_WITHOUT_ECC = 0x2C07A280

# By version of the table in kgd_pp_interface.h: its size, and each field's offset and format.
METRICS_LAYOUTS = {
    "1.1": (96, {"activity": (16, "H"), "energy": (24, "Q")}),
    "1.2": (104, {"activity": (16, "H"), "energy": (24, "Q")}),
    "1.3": (120, {"activity": (16, "H"), "memory_activity": (18, "H"), "energy": (24, "Q"),
                  "mean_watts": (22, "H"), "millivolts": (104, "3H"), "throttle": (112, "Q")}),
    "1.4": (288, {"activity": (12, "H"), "memory_activity": (14, "H"), "energy": (24, "Q"),
                  "watts_now": (10, "H")}),
    "1.5": (360, {"activity": (12, "H"), "memory_activity": (14, "H"), "energy": (88, "Q"),
                  "watts_now": (10, "H")}),
    "1.6": (1664, {"activity": (12, "H"), "energy": (16, "Q")}),
    "1.7": (2208, {"activity": (12, "H"), "energy": (24, "Q"), "ports": (264, "8H")}),
    "1.8": (3872, {"activity": (12, "H"), "energy": (24, "Q"), "ports": (264, "8H")}),
    "2.2": (128, {"activity": (28, "H"), "throttle": (120, "Q")}),
    "2.3": (152, {"activity": (28, "H"), "throttle": (120, "Q")}),
    "2.4": (168, {"activity": (28, "H"), "throttle": (120, "Q")}),
    "3.0": (264, {"activity": (42, "H")}),
}  # fmt: skip
# The voltages lie just before the throttle bits, so a reader with a wrong offset sees reasons.
METRICS_DEFAULTS = {"activity": 37, "millivolts": (900, 850, 1200), "throttle": 0}
# Version 1.9 lists attributes, in any order. Each field's amdgpu_metrics_attr_id and format:
METRICS_ATTRIBUTES = {"activity": (4, "H"), "ports": (31, "H"), "energy": (7, "Q")}


def _listed_metrics(fields):
    records = []
    for name, (attribute, form) in METRICS_ATTRIBUTES.items():
        if (value := fields.get(name)) is not None:
            values = value if isinstance(value, tuple) else (value,)
            code = "BbHhIiQq".index(form) << 20 | attribute << 10 | len(values)
            records.append(struct.pack(f"<Q{len(values)}{form}", code, *values))
    body = b"".join(records)
    return struct.pack("<HBBi", 8 + len(body), 1, 9, len(records)) + body


def gpu_metrics(version, **fields):
    """The file's bytes. Other fields are all ones, as the kernel leaves those that it lacks.

    `energy` is in ticks of 2^-16 J. A version that has no layout here gets only its header.
    """
    if version == "1.9":
        return _listed_metrics(METRICS_DEFAULTS | fields)
    size, layout = METRICS_LAYOUTS.get(version, (4096, {}))
    table = bytearray(b"\xff" * size)
    struct.pack_into("<HBB", table, 0, size, *map(int, version.split(".")))
    for name, value in (METRICS_DEFAULTS | fields).items():
        if name in layout and value is not None:
            offset, form = layout[name]
            values = value if isinstance(value, tuple) else (value,)
            struct.pack_into(f"<{form}", table, offset, *values)
    return bytes(table)


def _rdna(compute_units, arrays):
    return {
        "simd_count": 2 * compute_units, "simd_per_cu": 2, "array_count": arrays,
        "simd_arrays_per_engine": 2, "cu_per_simd_array": compute_units // arrays,
        "wave_front_size": 32, "max_waves_per_simd": 16, "num_xcc": 1,
    }  # fmt: skip


_WITH_ECC = {"capability": CAPABILITY_WITHOUT_ECC | HSA_CAP_MEM_EDCSUPPORTED}
_HOT_SPOTS = {
    "temp2_label": "junction", "temp2_input": 47000, "temp3_label": "mem", "temp3_input": 44000,
}  # fmt: skip
_CLOCKS = {"freq2_label": "mclk", "freq2_input": 900_000_000}
_NO_FAN = dict.fromkeys(("pwm1", "pwm1_max", "fan1_input"))
_CAPS = ("power1_cap", "power1_cap_default", "power1_cap_min", "power1_cap_max")
_RADEON = {"class": 0x030000, "hwmon": _HOT_SPOTS | _CLOCKS, "metrics": {"version": "1.3"}}
_MI250X = {
    "device_id": 0x7408, "gfx_target_version": 90010, "class": 0x038000, "memory": 64 * GIB,
    "marketing_name": "AMD Instinct MI250X",
    "kfd": _WITH_ECC | {"simd_count": 440, "array_count": 8, "cu_per_simd_array": 14, "num_xcc": 1},
}  # fmt: skip

# `libdrm` is the family and external revision that libdrm gives, from amdgpu_drm.h.
CHIPS = {
    "mi250x": _MI250X | {
        "hwmon": _HOT_SPOTS | _CLOCKS | _NO_FAN,
        "metrics": {"version": "1.3", "energy": 1000 << 16},
    },
    # The first die reports the whole card (aldebaran_ppt.c).
    "mi250x-second-die": _MI250X | {
        "hwmon": _HOT_SPOTS | _CLOCKS | _NO_FAN | dict.fromkeys(_CAPS, 0)
        | {"power1_average": None},
        "metrics": {"version": "1.3", "energy": 0, "mean_watts": 0},
    },
    "mi300x": {
        "device_id": 0x74A1, "memory": 192 * GIB, "marketing_name": "AMD Instinct MI300X",
        "kfd": _WITH_ECC | {"simd_count": 1216, "array_count": 32, "num_xcc": 8},
        "hwmon": _HOT_SPOTS | _CLOCKS | _NO_FAN
        | {"power1_input": 140_000_000, "power1_label": "PPT"}
        | dict.fromkeys(("power1_average", "temp1_label", "temp1_input")),
        "metrics": {"version": "1.5", "energy": 1000 << 16},
    },
    "rx6800": _RADEON | {
        "device_id": 0x73BF, "gfx_target_version": 100300, "memory": 16 * GIB,
        "marketing_name": "AMD Radeon RX 6800", "kfd": _rdna(60, 6), "libdrm": (143, 0x28),
    },
    "rx7900xtx": _RADEON | {
        "device_id": 0x744C, "gfx_target_version": 110000, "memory": 24 * GIB,
        "marketing_name": "Radeon RX 7900 XTX", "kfd": _rdna(96, 12), "libdrm": (145, 0x01),
    },
    "rx9070xt": _RADEON | {
        "device_id": 0x7550, "gfx_target_version": 120001, "memory": 16 * GIB,
        "marketing_name": "AMD Radeon RX 9070 XT", "kfd": _rdna(64, 8), "libdrm": (152, 0x50),
    },
    # Its VRAM is the firmware's carve-out. KFD offers the larger GTT instead.
    "strix-halo": {
        "device_id": 0x1586, "gfx_target_version": 110501, "class": 0x038000, "unique_id": "0",
        "apu": True, "memory": 4 * GIB, "gtt": 96 * GIB, "kfd_memory": 96 * GIB,
        "marketing_name": "Radeon 8060S Graphics", "kfd": _rdna(40, 4), "libdrm": (150, 0xC0),
        "hwmon": _NO_FAN | dict.fromkeys(_CAPS)
        | {"power1_label": "PPT", "power1_input": 9_000_000, "power1_average": 9_000_000},
        "metrics": {"version": "3.0"},
    },
}  # fmt: skip


def with_chip(gpu):
    """A GPU's description over the fields of its `chip`."""
    chip = CHIPS[gpu["chip"]] if "chip" in gpu else {}
    nested = ("kfd", "hwmon", "metrics")
    return (
        chip
        | gpu
        | {name: chip[name] | gpu[name] for name in nested if gpu.get(name) and name in chip}
    )
