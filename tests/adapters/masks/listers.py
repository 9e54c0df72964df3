"""Ask a vendor's real libraries what they list, with nothing of ur_py in between.

Run as a script: it reads a JSON list of [API, environment] pairs and prints a list of answers,
each a list of devices or, where the library does not start, its status. A driver reads its
variables once, so each question gets a forked child.
"""

import ctypes
import json
import multiprocessing
import os
import sys
from ctypes import byref, c_int, c_uint32, c_uint64, c_void_p

LIBRARIES = {
    "hsa": "libhsa-runtime64.so",
    "hip": "libamdhip64.so",
    "rocm_smi": "librocm_smi64.so",
    "cuda": "libcuda.so.1",
    "level_zero": "libze_loader.so.1",
}
NO_DEVICE = 100  # in both CUDA and HIP
HIP_CLOCK_RATE = 5  # hipDeviceAttributeClockRate, in kHz
# From hsa.h and hsa_ext_amd.h.
HSA_INFO_DEVICE, HSA_GPU, HSA_INFO_BDFID, HSA_INFO_DOMAIN = 17, 1, 0xA006, 0xA00F


def location(domain, place):
    """As ROCm prints it, with the partition in the function bits."""
    return f"{domain:04x}:{place >> 8 & 0xFF:02x}:{place >> 3 & 0x1F:02x}.{place & 7}"


def hsa(library):
    if status := library.hsa_init():
        return status
    found = []

    def info(agent, key):
        value = c_uint32()
        assert library.hsa_agent_get_info(c_uint64(agent), key, byref(value)) == 0
        return value.value

    @ctypes.CFUNCTYPE(c_int, c_uint64, c_void_p)
    def visit(agent, _):
        if info(agent, HSA_INFO_DEVICE) == HSA_GPU:
            found.append(location(info(agent, HSA_INFO_DOMAIN), info(agent, HSA_INFO_BDFID)))
        return 0

    assert library.hsa_iterate_agents(visit, None) == 0
    return found


def hip(library):
    """Each device's clock in MHz. HIP 6.1 prints one address for all of a card's partitions."""
    count, clock = c_int(), c_int()
    if status := library.hipGetDeviceCount(byref(count)):
        return [] if status == NO_DEVICE else status
    found = []
    for device in range(count.value):
        assert library.hipDeviceGetAttribute(byref(clock), HIP_CLOCK_RATE, device) == 0
        found.append(clock.value // 1000)
    return found


def rocm_smi(library):
    count, place = c_uint32(), c_uint64()
    if status := library.rsmi_init(c_uint64(0)) or library.rsmi_num_monitor_devices(byref(count)):
        return status
    found = []
    for index in range(count.value):
        assert library.rsmi_dev_pci_id_get(index, byref(place)) == 0
        found.append(location(place.value >> 32, place.value))
    return found


def cuda(library):
    count = c_int()
    if status := library.cuInit(0) or library.cuDeviceGetCount(byref(count)):
        return [] if status == NO_DEVICE else status
    found = []
    for ordinal in range(count.value):
        device, text = c_int(), ctypes.create_string_buffer(32)
        assert library.cuDeviceGet(byref(device), ordinal) == 0
        assert library.cuDeviceGetPCIBusId(text, len(text), device) == 0
        found.append(text.value.decode().lower())
    return found


def level_zero(library):
    """Each root device's address, followed by its UUID's last byte: 1 more than its tile."""

    def handles(function, *owner):
        count = c_uint32()
        assert function(*owner, byref(count), None) == 0
        found = (c_void_p * count.value)()
        assert function(*owner, byref(count), found) == 0
        return map(c_void_p, found)

    found = []
    for driver in () if library.zeInit(0) else handles(library.zeDriverGet):
        for device in handles(library.zeDeviceGet, driver):
            pci, properties = (c_uint32 * 16)(0x10008), (c_uint32 * 128)(3)  # each has its stype
            assert library.zeDevicePciGetPropertiesExt(device, pci) == 0
            assert library.zeDeviceGetProperties(device, properties) == 0
            found.append(["{:04x}:{:02x}:{:02x}.{}".format(*pci[4:8]), bytes(properties)[111]])
    return found


def answer(api, env):
    os.environ.update(env)
    os.dup2(2, 1)  # some libraries print
    return globals()[api](ctypes.CDLL(LIBRARIES[api]))


def main():
    questions = json.load(sys.stdin)
    pool = multiprocessing.get_context("fork").Pool(int(sys.argv[1]), maxtasksperchild=1)
    with pool:
        print(json.dumps(pool.starmap(answer, questions, chunksize=1)))


if __name__ == "__main__":
    main()
