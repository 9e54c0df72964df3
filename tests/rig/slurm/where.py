"""Print this task's rank, its CPUs and the addresses that real HIP lists, as a line of JSON."""

import ctypes
import json
import os

RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK", "SLURM_PROCID")


def address(hip, index):
    text = ctypes.create_string_buffer(32)
    hip.hipDeviceGetPCIBusId(text, len(text), index)
    return text.value.decode()


if __name__ == "__main__":
    rank = next(int(os.environ[name]) for name in RANKS if name in os.environ)
    cpus = sorted(os.sched_getaffinity(0))
    hip, count = ctypes.CDLL("libamdhip64.so.6"), ctypes.c_int()
    hip.hipGetDeviceCount(ctypes.byref(count))
    gpus = [address(hip, index) for index in range(count.value)]
    # One write, so that the lines of several ranks do not mix.
    os.write(1, json.dumps({"rank": rank, "cpus": cpus, "gpus": gpus}).encode() + b"\n")
