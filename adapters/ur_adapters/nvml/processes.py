"""Who uses an NVIDIA GPU: NVML's three lists as one, with pids that mean something here."""

import ctypes
import struct
import time
from functools import cache
from typing import Any

from ur_adapters.nvml.driver import (
    INSUFFICIENT_SIZE,
    INVALID_ARGUMENT,
    NO_ANSWER,
    NOT_FOUND,
    Gpu,
    call_error,
    library,
)
from ur_py.adapter.meter import Use
from ur_py.kernel.processes import ProcessTable

# Each list, and whether its processes compute.
LISTS = {"Compute": True, "MPSCompute": True, "Graphics": False}
# nvmlProcessInfo_t: pid, memory, GPU instance, compute instance. Some of the 535 drivers wrote
# one more field under the same function names.
PROCESS, LONGER_PROCESS = struct.Struct("=I4xQII"), struct.Struct("=I4xQII8x")
# nvmlProcessUtilizationSample_t: pid, time, and the first of four percentages.
SAMPLE = struct.Struct("=I4xQI12x")
PID_LIMIT = 1 << 22  # the kernel's PID_MAX_LIMIT
MOST_MEMORY = 1 << 46  # unknown memory is all ones
RECENT_MICROSECONDS = 1_000_000
# From these versions on, NVIDIA's open module gives a container its own pids in that answer.
TRANSLATES_LISTS, TRANSLATES_MEMORY, TRANSLATES_SAMPLES = (535, 113), (565, 57), (570, 86)
VERSION_FILE = "/proc/driver/nvidia/version"


def _fill(call: Any, record_size: int) -> tuple[int, int, memoryview]:
    """Call with more and more room. Return NVML's code, the count of records and their bytes."""
    room = 128
    for _ in range(4):
        count, records = ctypes.c_uint(room), ctypes.create_string_buffer(room * record_size)
        code = call(ctypes.byref(count), records)
        if code != INSUFFICIENT_SIZE:
            break
        room = min(2 * max(room, count.value), 1 << 16)
    return code, min(count.value, room), memoryview(records).cast("B")


def _listed(gpu: Gpu, kind: str) -> list[tuple[int, ...]]:
    names = (f"nvmlDeviceGet{kind}RunningProcesses_{version}" for version in ("v3", "v2"))
    name = next((name for name in names if hasattr(library(), name)), None)
    if name is None:
        return []
    function, handle = getattr(library(), name), gpu.handle()
    code, count, data = _fill(lambda *out: function(handle, *out), LONGER_PROCESS.size)
    # A MIG slice has no list of graphics.
    if code in NO_ANSWER or (code == INVALID_ARGUMENT and gpu.parent):
        return []
    if code:
        raise call_error(name, gpu.driver.binding.NVMLError(code))
    layouts = [
        list(each.iter_unpack(data[: count * each.size])) for each in (PROCESS, LONGER_PROCESS)
    ]
    fitting = (records for records in layouts if all(0 < r[0] <= PID_LIMIT for r in records))
    return next(fitting, layouts[0])


def _percentages(gpu: Gpu) -> dict[int, int] | None:
    """By pid, for the processes that worked in the last second. None if NVML cannot tell."""
    function, handle = getattr(library(), "nvmlDeviceGetProcessUtilization", None), gpu.handle()
    if function is None or gpu.parent:
        return None
    since = ctypes.c_ulonglong(time.time_ns() // 1000 - RECENT_MICROSECONDS)
    code, count, data = _fill(lambda n, out: function(handle, out, n, since), SAMPLE.size)
    if code:
        return {} if code == NOT_FOUND else None
    samples = sorted(SAMPLE.iter_unpack(data[: count * SAMPLE.size]), key=lambda each: each[1])
    return {pid: percent for pid, _, percent in samples}


@cache
def _version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(".") if part.isdecimal())


def _has_gpu_open(table: ProcessTable, pid: int) -> bool:
    folder = table.folder_of(pid)
    files = table.open_files(folder).values() if folder else ()
    return any(file and file.startswith(("/dev/nvidia", "/dev/dxg")) for file in files)


def uses(gpu: Gpu, table: ProcessTable) -> list[Use]:
    # By process, its memory in each MIG instance. One process may be in several lists.
    sizes: dict[tuple[int, int], dict[tuple[int, ...], int]] = {}
    computing = set()
    for kind, computes in LISTS.items():
        for place, (pid, memory, *instance) in enumerate(_listed(gpu, kind)):
            process = pid, 0 if pid else place  # pid 0 is any process that the driver hides
            own = sizes.setdefault(process, {})
            if memory < MOST_MEMORY:
                own[tuple(instance)] = max(memory, own.get(tuple(instance), 0))
            if computes:
                computing.add(process)
    if not sizes:
        return []
    is_host = table.has_host_pids
    version = () if is_host else _version(gpu.driver.call("nvmlSystemGetDriverVersion"))
    is_translated = is_host or (
        version >= TRANSLATES_LISTS and "Open Kernel" in (table.sysroot.text(VERSION_FILE) or "")
    )
    percentages = _percentages(gpu) if is_host or version >= TRANSLATES_SAMPLES else None
    found = []
    for process, own in sizes.items():
        pid, total = process[0], sum(own.values()) if own else None
        # A host's pid may be a stranger's here. One that has the driver open is no stranger.
        is_ours = pid and (is_translated or _has_gpu_open(table, pid))
        if total == 0 and not is_host and version < TRANSLATES_MEMORY:
            total = None
        percent = percentages.get(pid, 0) if percentages is not None and pid else None
        percent = None if percent is None or percent > 100 else percent
        found.append(Use(pid if is_ours else None, total, percent, process in computing))
    return found
