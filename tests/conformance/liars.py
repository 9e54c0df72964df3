"""An honest adapter for the two GPUs of MACHINE, and others that each tell one lie."""

import ctypes
import itertools
import os
import signal
import time

from ur_py import DeviceInfo as Key
from ur_py import DeviceType, PlatformInfo
from ur_py.adapter import AbsentError, BaseAdapter, Listing, Row, constant

ADDRESSES = ("0000:c1:00.0", "0001:c1:00.0")
UUIDS = (bytes(range(1, 17)), bytes(range(101, 117)))
MACHINE = {
    "gpus": [
        {"vendor": "nvidia", "pci": address, "uuid": uuid, "numa": 0}
        for address, uuid in zip(ADDRESSES, UUIDS, strict=True)
    ],
    "devices": [{"kind": "bmc", "pci": "0000:03:00.0"}],
}
MEMORY = 150754820096
TRUTH = {
    "TYPE": DeviceType.GPU,
    "NAME": "Acme \N{GREEK CAPITAL LETTER OMEGA}",
    "VENDOR_ID": 0x10DE,
    "DEVICE_ID": 0x2335,
    "PCI_ADDRESS": ADDRESSES.__getitem__,
    "UUID": UUIDS.__getitem__,
    "ARCHITECTURE": "sm_90",
    "NUMA_NODE": 0,
    "GLOBAL_MEM_SIZE": MEMORY,
    "GLOBAL_MEM_FREE": lambda _, left=itertools.count(1000): next(left),  # noqa: B008
    "NUM_COMPUTE_UNITS": 132,
    "ERROR_CORRECTION_SUPPORT": True,
    "IS_INTEGRATED_GPU": False,
    "MAX_CLOCK_FREQUENCY": 1980,
    "MAX_POWER_LIMIT": 700_000,
    "MAX_WORK_GROUP_SIZE": 1024,
}
EXPECTED = {}  # by class, the (check, key) of each of its failures
libc = ctypes.CDLL(None)


def table(**answers):
    """None leaves a key out."""
    return {
        Key[name]: Row(f"acmeGet({name})", value if callable(value) else lambda _, v=value: v)
        for name, value in (TRUTH | answers).items()
        if value is not None
    }


class Honest(BaseAdapter):
    device_table = table()
    platform_table = {PlatformInfo.NAME: constant("Acme", "its name")}

    def start(self):
        return Listing([(None, [0, 1])])


def liar(name, expected, members=(), **answers):
    members = {"device_table": table(**answers), "__module__": __name__, **dict(members)}
    globals()[name] = adapter = type(name, (Honest,), members)
    EXPECTED[adapter] = {tuple(each.split(" ", 1)) for each in expected.split(", ") if each}


def after(action):
    """A name whose query has a side effect."""
    return lambda _: (action(), "Acme")[1]


def raising(error):
    def call(*_):
        raise error

    return call


def drifting(*values):
    turns = itertools.chain(values[:-1], itertools.repeat(values[-1]))
    return lambda _: next(turns)


def with_part(handle):
    return {"sub_devices": lambda self, parent: [handle] if parent == 0 else []}


liar("Fails", "start", {"start": raising(RuntimeError("no firmware"))})
liar("Crashes", "start", {"start": lambda self: os.kill(os.getpid(), signal.SIGSEGV)})
liar("NotHere", "start", {"start": raising(AbsentError("no library"))})
liar("LosesDriver", "start", {"start": lambda self: Listing([(0, [0, 1])], faults=["b.so died"])})
liar("BadParts", "methods sub_devices", {"sub_devices": raising(KeyError(3))})
liar("BadNative", "methods native_info", {"native_info": raising(OSError("gone"))})
liar("BadState", "methods process_state", {"process_state": raising(OSError("gone"))})

liar("TextForNumber", "type MAX_CLOCK_FREQUENCY", MAX_CLOCK_FREQUENCY="1980")
liar("SignedBus", "type PCI_ADDRESS", PCI_ADDRESS="0000:-3f:00.0")
liar("ShortUuid", "type UUID", UUID=b"12345678")
liar("Nameless", "required NAME", NAME=None)
liar("EmptyName", "required NAME", NAME="")
liar("NamelessPlatform", "required NAME", {"platform_table": {}})
liar("Kilohertz", "range MAX_CLOCK_FREQUENCY", MAX_CLOCK_FREQUENCY=1_980_000)
liar("Gigahertz", "range MAX_CLOCK_FREQUENCY", MAX_CLOCK_FREQUENCY=2)
liar("Mebibytes", "range GLOBAL_MEM_SIZE, agreement GLOBAL_MEM_SIZE", GLOBAL_MEM_SIZE=MEMORY >> 20)
liar("Watts", "range MAX_POWER_LIMIT", MAX_POWER_LIMIT=1400)
liar("Microwatts", "range MAX_POWER_LIMIT", MAX_POWER_LIMIT=700_000_000)
liar("BytesForBits", "range MEM_BASE_ADDR_ALIGN", MEM_BASE_ADDR_ALIGN=128)
liar("Revolutions", "range FAN_SPEED", FAN_SPEED=1800)
liar("Millidegrees", "range TEMPERATURE", TEMPERATURE=41_000)
liar("EmptyExtent", "range MAX_WORK_ITEM_SIZES", MAX_WORK_ITEM_SIZES=[1024, 0, 64])
liar("AnyType", "range TYPE, agreement TYPE", TYPE=DeviceType.ALL)
liar("Escapes", "text NAME", NAME="Acme\x1b[2J")
liar("Garbage", "text NAME", NAME=b"Acme \xff\xfe")
liar("Placeholder", "text DRIVER_VERSION", DRIVER_VERSION="N/A")
liar("Drifts", "stable MAX_CLOCK_FREQUENCY", MAX_CLOCK_FREQUENCY=drifting(1980, 1980, 1400))
liar("Forgets", "stable DRIVER_VERSION", DRIVER_VERSION=drifting("1", "1", ""))
liar(
    "DriftingPlatform",
    "stable NAME",
    {"platform_table": {PlatformInfo.NAME: Row("acmePlatform", drifting("a", "b"))}},
)

liar("TooMuchFree", "relation GLOBAL_MEM_FREE", GLOBAL_MEM_FREE=MEMORY + 1)
liar("TooMuchUsed", "relation GLOBAL_MEM_USED", GLOBAL_MEM_USED=MEMORY + 1)
liar("SwappedLimits", "relation MIN_POWER_LIMIT", MIN_POWER_LIMIT=700_001)
liar("WideWarps", "relation SUB_GROUP_SIZES_INTEL", SUB_GROUP_SIZES_INTEL=[32, 2048])
liar(
    "FlatSizes", "relation MAX_WORK_ITEM_SIZES", MAX_WORK_ITEM_SIZES=[8], MAX_WORK_ITEM_DIMENSIONS=3
)
liar("NoPixels", "relation IMAGE_SUPPORT", IMAGE_SUPPORT=True, IMAGE2D_MAX_WIDTH=0)
liar(
    "BigSlice",
    "relation GLOBAL_MEM_SIZE",
    with_part(-2),  # which has the first GPU's address
    UUID=lambda handle: UUIDS[handle] if handle >= 0 else b"a slice's own id",
    GLOBAL_MEM_SIZE=lambda handle: MEMORY + (handle < 0),
)

liar("OneUuid", "distinct UUID, agreement PCI_ADDRESS, agreement UUID", UUID=UUIDS[0])
liar("OneUuidAlone", "distinct UUID", UUID=b"the same sixteen", PCI_ADDRESS=None)
liar("DroppedDomain", "distinct PCI_ADDRESS, agreement PCI_ADDRESS", PCI_ADDRESS="c1:00.0")
liar("DroppedDomainAlone", "distinct PCI_ADDRESS", PCI_ADDRESS="c1:00.0", UUID=None)
liar("OneNumber", "distinct", {"number": lambda self, handle: 0})
liar(
    "PartitionsWithOneUuid",  # which only AMD declares
    "distinct UUID",
    PCI_ADDRESS=ADDRESSES[0],
    UUID=UUIDS[0],
    PARTITION_INDEX=lambda handle: handle,
)
liar("ReversedUuid", "agreement UUID", UUID=lambda handle: UUIDS[handle][::-1])
liar("Kibibytes", "agreement GLOBAL_MEM_SIZE", GLOBAL_MEM_SIZE=MEMORY >> 10)
liar("SlotIgnored", "agreement PCIE_GENERATION", PCIE_GENERATION=5)
liar("OtherNode", "agreement NUMA_NODE", NUMA_NODE=1)
liar("CountsPairs", "agreement NUM_COMPUTE_UNITS", NUM_COMPUTE_UNITS=66)
liar("NeverEcc", "agreement ERROR_CORRECTION_SUPPORT", ERROR_CORRECTION_SUPPORT=False)
liar("CallsItAnApu", "agreement IS_INTEGRATED_GPU", IS_INTEGRATED_GPU=True)
liar(
    "OtherPool",  # its size may be its own affair, but it would borrow another pool's free memory
    "agreement GLOBAL_MEM_FREE",
    {"differences": {Key.GLOBAL_MEM_SIZE: "Acme also counts host memory"}},
    GLOBAL_MEM_SIZE=24 * MEMORY,
    GLOBAL_MEM_FREE=None,
)
liar("SlotForProduct", "agreement DEVICE_ID, kernel DEVICE_ID", DEVICE_ID=6)
liar(
    "ExcusedVendor",
    "agreement VENDOR_ID, kernel VENDOR_ID",
    {"differences": {Key.VENDOR_ID: "no excuse counts for this key"}},
    VENDOR_ID=0x1002,
)
liar(
    "MaskedBus",
    "kernel PCI_ADDRESS, agreement PCI_ADDRESS",
    PCI_ADDRESS=lambda handle: f"{handle}:41:00.0",
)
liar(
    "NamesTheBmc",
    "kernel VENDOR_ID, kernel DEVICE_ID",
    {"start": lambda self: Listing([(None, [0])])},
    PCI_ADDRESS="0000:03:00.0",
    UUID=None,
)

liar("SetsVariable", "unchanged ACME", NAME=after(lambda: os.environ.update(ACME="1")))
liar("SetsInC", "unchanged ACME", NAME=after(lambda: libc.setenv(b"ACME", b"1", 1)))
liar("Unsets", "unchanged PATH", NAME=after(lambda: libc.unsetenv(b"PATH")))
liar("Wanders", "unchanged the working directory", NAME=after(lambda: os.chdir("/proc")))
liar("Handles", "unchanged SIGUSR1", NAME=after(lambda: signal.signal(signal.SIGUSR1, print)))
liar("KeepsContext", "unchanged", {"process_state": lambda self, gpu: {"acmeContexts": gpu}})
if len(os.sched_getaffinity(0)) > 1:
    first = [min(os.sched_getaffinity(0))]
    liar("Pins", "unchanged the CPU affinity", NAME=after(lambda: os.sched_setaffinity(0, first)))

# These do not fail, and are reported.
liar("ZeroClock", "", MAX_CLOCK_FREQUENCY=0)
liar("NativeHandler", "", NAME=after(lambda: libc.signal(signal.SIGUSR1, libc.getpid)))
liar(
    "OwnScheme",
    "",
    {"differences": {Key.UUID: "Acme hashes the serial"}},
    UUID=lambda handle: bytes([7 + handle] * 16),
)


class Hangs(Honest):
    def start(self):
        time.sleep(600)
