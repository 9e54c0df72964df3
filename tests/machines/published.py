"""Describe a real machine for `write_machine`, from its hwloc or NCCL file in tests/data.

The CPUs, caches, NUMA nodes, PCI tree and port states are the real machine's. Drivers, UUIDs and
KFD's order (here PCI's) are invented, and an interface is up unless its RDMA port is down.
"""

import gzip
from uuid import UUID
from xml.etree import ElementTree

from tests.machines.files import cpu_numbers
from tests.support.oracles import DATA
from ur_py.info.cpulist import format_cpulist

FOLDER = DATA / "topologies"
VENDORS = {0x10DE: "nvidia", 0x1002: "amd"}
PORT_STATES = {"1": "1: DOWN", "4": "4: ACTIVE"}


def xml_of(name):
    return gzip.decompress((FOLDER / f"{name}.xml.gz").read_bytes())


def _cpulist(bitmap):
    words = [int(word or "0", 16) for word in reversed(bitmap.split(","))]
    return format_cpulist(32 * n + b for n, w in enumerate(words) for b in range(32) if w >> b & 1)


def _add(machine, function, names=(), port=None):
    """`names` are a network card's RDMA device and interface, of which one may be None."""
    if function["class"] >> 16 == 3 and function["vendor_id"] in VENDORS:
        serial = len(machine["gpus"]) + 1
        ids = {"uuid": f"GPU-{UUID(int=serial << 120)}", "unique_id": f"{serial:x}"}
        machine["gpus"].append(function | ids | {"vendor": VENDORS[function["vendor_id"]]})
    elif any(names):
        rdma, interface = names
        card = {"kind": "infiniband" if rdma else "ethernet", "name": rdma or interface}
        if rdma:
            state = "up" if port["state"] == PORT_STATES["4"] else "down"
            card |= {"interface": interface, "port": port, "operstate": state}
        machine["devices"].append(function | card)


def _network_names(device):
    rdma = interface = state = None
    layer = "Ethernet"
    for child in device.findall("object[@type='OSDev']"):
        info = {each.get("name"): each.get("value") for each in child.findall("info")}
        if "NodeGUID" in info:
            rdma, state = child.get("name"), PORT_STATES[info["Port1State"]]
        elif "Address" in info:
            interface = child.get("name")
            layer = "InfiniBand" if info["Address"].count(":") == 19 else layer
    return (rdma, interface), {"state": state, "link_layer": layer}


def _node_of(cpus, nodes):
    """On Tioga hwloc knows each GPU's L3 region, where the kernel gives only its NUMA node."""
    near = set(cpu_numbers(cpus))
    return next((number for number, own in nodes.items() if near <= set(cpu_numbers(own))), -1)


def _from_hwloc(top, machine):
    def cpulists(kind):
        found = (each.get("cpuset") for each in top.iterfind(f".//object[@type='{kind}']"))
        return list(filter(None, map(_cpulist, found)))

    nodes, taken = {}, set()
    for node in top.iterfind(".//object[@type='NUMANode']"):
        # hwloc gives a node of memory alone its neighbour's CPUs, and the kernel gives it none.
        cpus = set(cpu_numbers(_cpulist(node.get("cpuset")))) - taken
        nodes[int(node.get("os_index"))] = format_cpulist(cpus)
        taken |= cpus
    machine["numa_cpus"] = [nodes.get(number) for number in range(max(nodes) + 1)]
    machine |= {"cores": cpulists("Core"), "l3_cpus": cpulists("L3Cache")}
    if (table := top.find("distances2[@type='NUMANode']")) is not None:
        order, values = (
            [int(word) for each in table.findall(tag) for word in each.text.split()]
            for tag in ("indexes", "u64values")
        )
        places = [order.index(node) for node in sorted(nodes)]
        machine["numa_distances"] = [[values[a * len(order) + b] for b in places] for a in places]

    def walk(element, cpus, bridges):
        cpus = _cpulist(element.get("cpuset")) if element.get("cpuset") else cpus
        if address := element.get("pci_busid"):
            code, ids = element.get("pci_type").split()[:2]
            function = {
                "pci": address,
                "bridges": bridges,
                "numa": _node_of(cpus, nodes),
                "class": int(code, 16) << 8,
                "vendor_id": int(ids[1:5], 16),
                "device_id": int(ids[6:10], 16),
            }
            _add(machine, function, *_network_names(element))
            bridges = [*bridges, address]
        for child in element.findall("object"):
            walk(child, cpus, bridges)

    walk(top.find("object"), "", [])


def _from_nccl(top, machine):
    """Its switches exist in no kernel: in the VM, the devices of each share a root bus."""
    machine["numa_cpus"] = [_cpulist(cpu.get("affinity")) for cpu in top.findall("cpu")]
    for numa, cpu in enumerate(top.findall("cpu")):
        for device in cpu.iterfind("pci/pci"):
            fields = {"class": "class", "vendor_id": "vendor", "device_id": "device"}
            function = {name: int(device.get(field), 16) for name, field in fields.items()}
            names = f"efa_{len(machine['devices'])}", None
            function |= {"pci": device.get("busid"), "numa": numa}
            _add(machine, function, names, {"state": PORT_STATES["4"]})


def published_machine(name):
    top = ElementTree.fromstring(xml_of(name))
    machine = {"gpus": [], "devices": []}
    (_from_nccl if top.tag == "system" else _from_hwloc)(top, machine)
    machine["gpus"].sort(key=lambda gpu: gpu["pci"])
    return machine
