"""Write kernel files: the parts that every vendor's GPU has."""

import os
import struct
from functools import cache

from ur_py.info.cpulist import format_cpulist

LINK_SPEEDS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}
BRIDGE_CLASS = 0x060400


def number(value):
    """JSON has no hex, so ids may be text such as "0x74a0"."""
    return int(value, 16) if isinstance(value, str) else value


def address_fields(address):
    return tuple(int(part, 16) for part in address.replace(".", ":").split(":"))


def cpu_numbers(cpulist):
    spans = [part.split("-") for part in cpulist.split(",") if part]
    return [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]


@cache
def cpumap(cpulist):
    mask = sum(1 << n for n in cpu_numbers(cpulist))
    shifts = reversed(range(0, mask.bit_length() or 1, 32))
    return ",".join(f"{mask >> shift & 0xFFFFFFFF:08x}" for shift in shifts)


def link_files(link):
    speed = f"{LINK_SPEEDS[link.get('generation', 4)]} GT/s PCIe"
    return {
        "max_link_speed": speed,
        "current_link_speed": "2.5 GT/s PCIe" if link.get("idle") else speed,
        "max_link_width": link.get("max_width", 16),
        "current_link_width": link.get("width", 16),
    }


class Tree:
    """Paths are relative to the root. pathlib would take three times as long."""

    def __init__(self, root, numa_cpus=()):
        self.root = str(root)
        self.numa_cpus = numa_cpus
        self.functions = {}
        self.render_minors = set()
        self._folders = set()

    def all_cpus(self):
        """Ascending, as the kernel prints a list and hwloc needs it."""
        return format_cpulist(cpu_numbers(",".join(filter(None, self.numa_cpus))))

    def folder(self, path):
        if path not in self._folders:
            os.makedirs(f"{self.root}/{path}", exist_ok=True)
            self._folders.add(path)

    def write(self, path, value):
        """A dict becomes `name value` lines, and None writes nothing."""
        if value is None:
            return
        if isinstance(value, dict):
            value = "\n".join(f"{name} {field}" for name, field in value.items())
        self.folder(os.path.dirname(path))
        with open(f"{self.root}/{path}", "wb", buffering=0) as file:
            file.write(value if isinstance(value, bytes) else f"{value}\n".encode())

    def write_all(self, folder, files):
        for name, value in files.items():
            self.write(f"{folder}/{name}", value)

    def link(self, path, target):
        self.folder(os.path.dirname(path))
        os.symlink(
            os.path.relpath(f"/{target}", f"/{os.path.dirname(path)}"), f"{self.root}/{path}"
        )

    def function(self, entry, vendor, device, pci_class, driver, files=None):
        """Write a PCI function below its bridges, and return its folder."""
        address, numa = entry["pci"], entry.get("numa", 0)
        bridges = [{"pci": b} if isinstance(b, str) else b for b in entry.get("bridges", ())]
        chain = [*(bridge["pci"] for bridge in bridges), address]
        if bridges:
            above = {"numa": numa, "link": entry.get("link", {}), "bridges": bridges[:-1]}
            self._bridge(above | bridges[-1], address)
        folder = "/".join([f"sys/devices/pci{chain[0][:-5]}", *chain])
        device = number(entry.get("device_id", device))
        pci_class = number(entry.get("class", pci_class))
        driver = entry.get("driver", driver)
        cpus = self.numa_cpus[numa] if numa >= 0 else self.all_cpus()
        header = struct.pack("<HH4xI2xB", vendor, device, pci_class << 8, pci_class == BRIDGE_CLASS)
        common = {
            "vendor": f"{vendor:#06x}",
            "device": f"{device:#06x}",
            "class": f"{pci_class:#08x}",
            "revision": "0x00",
            "subsystem_vendor": f"{vendor:#06x}",
            "subsystem_device": f"{device:#06x}",
            "numa_node": numa,
            "local_cpulist": cpus,
            "local_cpus": cpumap(cpus),
            "uevent": f"DRIVER={driver}\n" * bool(driver) + f"PCI_SLOT_NAME={address}",
            "config": b"\xff" * 64 if entry.get("lost") else header.ljust(64, b"\0"),
        }
        link = entry.get("link", {})
        common |= {} if link is None else link_files(link)
        self.write_all(folder, common | (files or {}) | entry.get("files", {}))
        self.link(f"sys/bus/pci/devices/{address}", folder)
        if driver:
            self.link(f"sys/bus/pci/drivers/{driver}/{address}", folder)
            self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        self.functions[address] = folder
        return folder

    def _bridge(self, bridge, child):
        if bridge["pci"] not in self.functions:
            vendor = number(bridge.get("vendor_id", 0x1000))
            self.function(bridge, vendor, 0xC030, BRIDGE_CLASS, "pcieport")
        # hwloc builds its tree from the range of buses in each bridge's header.
        bus = address_fields(child)[1]
        for above in self.functions[bridge["pci"]].split("/")[3:]:
            with open(f"{self.root}/{self.functions[above]}/config", "r+b") as config:
                first, last = config.read()[0x19:0x1B]
                config.seek(0x18)
                config.write(
                    bytes([address_fields(above)[1], min(first or bus, bus), max(last, bus)])
                )

    def drm(self, owner, minor=None, *, in_dev=True):
        """Write a card and a render node, and return the card's folder."""
        minor = minor or max(self.render_minors, default=127) + 1
        self.render_minors.add(minor)
        for name in (f"card{minor - 128}", f"renderD{minor}"):
            self.link(f"{owner}/drm/{name}/device", owner)
            self.link(f"sys/class/drm/{name}", f"{owner}/drm/{name}")
            self.write(f"dev/dri/{name}", "" if in_dev else None)
        return f"{owner}/drm/card{minor - 128}"
