"""Ask Intel's real driver what it lists, with nothing of ur_py in between.

Run as a script: it reads a JSON list of environments and prints a list of answers. An answer is the
GPU ids of Level Zero's root devices, or "fails". Each question gets a forked child.
"""

import ctypes
import json
import os
import signal
import struct
import sys
from ctypes import byref, c_uint32, c_void_p

PCI_PROPERTIES, DEVICE_PROPERTIES = 0x10008, 0x3  # structure types, from ze_api.h
ADDRESS_AT, PRODUCT_AT, LAST_UUID_BYTE_AT = 16, 24, 111
MAX_1550 = 0x0BD5
SECONDS = 100


def handles(function, *owner):
    count = c_uint32()
    assert function(*owner, byref(count), None) == 0
    found = (c_void_p * count.value)()
    assert function(*owner, byref(count), found) == 0
    return [c_void_p(handle) for handle in found]


def filled(function, device, structure_type):
    buffer = ctypes.create_string_buffer(struct.pack("I", structure_type), 1024)
    assert function(device, buffer) == 0
    return buffer.raw


def gpu_id(loader, device):
    pci = filled(loader.zeDevicePciGetPropertiesExt, device, PCI_PROPERTIES)
    address = "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack_from("4I", pci, ADDRESS_AT))
    about = filled(loader.zeDeviceGetProperties, device, DEVICE_PROPERTIES)
    has_tiles = struct.unpack_from("I", about, PRODUCT_AT) == (MAX_1550,)
    tile = about[LAST_UUID_BYTE_AT] - 1
    return f"{address}/{tile}" if has_tiles and tile >= 0 else address


def listed():
    loader = ctypes.CDLL("libze_loader.so.1")
    if loader.zeInit(0):
        return []
    drivers = handles(loader.zeDriverGet)
    return [gpu_id(loader, each) for one in drivers for each in handles(loader.zeDeviceGet, one)]


def answer(env):
    reading, writing = os.pipe()
    if not os.fork():
        os.environ.update(env)
        os.dup2(2, 1)  # the driver prints before it aborts
        signal.alarm(SECONDS)
        os.write(writing, json.dumps(listed()).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    return "fails" if os.WIFSIGNALED(os.wait()[1]) else json.loads(text)


if __name__ == "__main__":
    print(json.dumps([answer(env) for env in json.load(sys.stdin)]))
