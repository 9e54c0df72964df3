"""What amdgpu and KFD show. The defaults are those of an MI300A.

Besides the fields that tree.py lists, a GPU may have:

chip            a product in amd_chips.py, which gives the defaults of the other fields
memory_used     bytes of VRAM in use; `gtt` and `gtt_used` are the same for GTT
kfd_memory      the size of its memory bank in KFD, by default `memory`
metrics         the fields of `gpu_metrics()` for that file, or None for no file
partition_ids   a `unique_id` for each partition's KFD node, as from Linux 6.18
apu, marketing_name, libdrm   what the rig's libdrm says of it
"""

import os
import re
import tarfile
from pathlib import Path

from tests.machines.amd_chips import CAPABILITY_WITHOUT_ECC, gpu_metrics, with_chip
from tests.machines.files import Tree, address_fields, number

KFD = "sys/devices/virtual/kfd/kfd/topology"
AMDGPU_FAMILY_AI = 141
PARTITION_MODES = {1: "SPX", 2: "DPX", 3: "TPX", 4: "QPX"}
# CRAT_IOLINK_TYPE_PCIEXPRESS and CRAT_IOLINK_TYPE_XGMI, in the kernel's kfd_crat.h.
PCIE_LINK = {"type": 2, "weight": 20, "max_bandwidth": 64000, "flags": 1}
XGMI_LINK = {"type": 11, "weight": 15, "max_bandwidth": 50000, "flags": 1}
SENSORS = {
    "name": "amdgpu",
    "power1_cap": 550_000_000,
    "power1_cap_default": 550_000_000,
    "power1_cap_min": 100_000_000,
    "power1_cap_max": 760_000_000,
    "power1_average": 120_000_000,
    "temp1_label": "edge",
    "temp1_input": 41000,
    "freq1_label": "sclk",
    "freq1_input": 500_000_000,
    "pwm1": 51,
    "pwm1_max": 255,
    "fan1_input": 1200,
}


def _write_node(tree, node, fields, memory, links):
    folder = f"{KFD}/nodes/{node}"
    is_gpu = fields["simd_count"] > 0
    counts = {"mem_banks_count": 1, "caches_count": 0, "io_links_count": len(links)}
    bank = {"heap_type": int(is_gpu), "size_in_bytes": memory, "flags": 0, "width": 8192}
    files = {
        "properties": counts | {"p2p_links_count": 0} | fields,
        "name": "ip discovery" if is_gpu else "",
        "gpu_id": 1000 * node * is_gpu,
        "mem_banks/0/properties": bank | {"mem_clk_max": 1300},
    }
    tree.write_all(folder, files)
    for name in ("caches", "p2p_links", "io_links"):
        tree.folder(f"{folder}/{name}")
    for i, (peer, link) in enumerate(links):
        ends = {"node_from": node, "node_to": peer}
        tree.write(f"{folder}/io_links/{i}/properties", link | ends)


def _gpu_fields(gpu, partition, place):
    domain, bus, device, function = address_fields(gpu["pci"])
    own_ids = gpu.get("partition_ids")
    unique_id = own_ids[partition] if own_ids else gpu.get("unique_id", "0")
    fields = dict(  # noqa: C408
        cpu_cores_count=0, simd_count=912, simd_id_base=2147487744 + 4096 * place,
        max_waves_per_simd=8, lds_size_in_kb=64, num_gws=64, wave_front_size=64,
        array_count=24, simd_arrays_per_engine=1, cu_per_simd_array=10, simd_per_cu=4,
        max_slots_scratch_cu=32, gfx_target_version=gpu.get("gfx_target_version", 90402),
        vendor_id=0x1002, device_id=number(gpu.get("device_id", 0x74A0)),
        location_id=bus << 8 | device << 3 | function | partition, domain=domain,
        drm_render_minor=128 + place, hive_id=0, num_sdma_engines=2, num_sdma_xgmi_engines=0,
        num_sdma_queues_per_engine=8, num_cp_queues=24, max_engine_clk_fcompute=2100,
        local_mem_size=0, fw_version=150, capability=CAPABILITY_WITHOUT_ECC, debug_prop=1511,
        sdma_fw_version=19, unique_id=int(unique_id, 16), num_xcc=6,
    )  # fmt: skip
    return {name: v for name, v in (fields | gpu.get("kfd", {})).items() if v is not None}


def _write_card(tree, gpu, place, minors):
    unique_id = int(gpu.get("unique_id", "0"), 16)
    files = {
        "unique_id": f"{unique_id:016x}" if unique_id else None,
        "product_name": gpu.get("model"),
        "mem_info_vram_total": gpu.get("memory", 128 << 30),
        "mem_info_vram_used": gpu.get("memory_used", (place + 1) << 20),
        "mem_info_gtt_total": gpu.get("gtt"),
        "mem_info_gtt_used": gpu.get("gtt_used", 16 << 20) if "gtt" in gpu else None,
        "gpu_metrics": gpu_metrics(**gpu["metrics"]) if gpu.get("metrics") else None,
        "gpu_busy_percent": 10 + place,
        "pp_dpm_sclk": "0: 500Mhz *\n1: 2100Mhz ",
        "pp_dpm_mclk": "0: 900Mhz *\n1: 1300Mhz ",
        **{f"hwmon/hwmon{place}/{n}": v for n, v in (SENSORS | gpu.get("hwmon", {})).items()},
    }
    if 90400 <= gpu.get("gfx_target_version", 90402) < 100000:
        files["current_compute_partition"] = PARTITION_MODES.get(len(minors), "CPX")
        files["current_memory_partition"] = "NPS1"
    card = tree.function(gpu, 0x1002, 0x74A0, 0x120000, "amdgpu", files if minors else None)
    hidden = gpu.get("hidden", ())
    for partition, minor in enumerate(minors):
        owner = f"sys/devices/platform/amdgpu_xcp.{minor - 128}" if partition else card
        in_dev = hidden is not True and partition not in (hidden or ())
        tree.drm(owner, minor, in_dev=in_dev)
        if in_dev and gpu.keys() & {"apu", "marketing_name", "libdrm"}:
            tree.write(f"dev/dri/renderD{minor}", _for_libdrm(gpu))


def _for_libdrm(gpu):
    """The rig's shim reads this line from the render node."""
    family, revision = gpu.get("libdrm", (AMDGPU_FAMILY_AI, 0))
    name = gpu.get("marketing_name", "Simulated gfx942")
    return f"{family} {revision} {int(gpu.get('apu', False))} {name}"


def _write_driver(tree):
    tree.write(f"{KFD}/generation_id", 1)
    tree.write(f"{KFD}/system_properties", {"platform_oem": 0, "platform_id": 0, "platform_rev": 0})
    tree.write("sys/module/amdgpu/initstate", "live")
    tree.write("dev/kfd", "")
    tree.folder(f"{os.path.dirname(KFD)}/proc")
    tree.link("sys/class/kfd/kfd", os.path.dirname(KFD))


def write_gpus(tree, gpus, machine):
    """One KFD node per NUMA node, then one per partition, in the order given."""
    gpus = [with_chip(gpu) for gpu in gpus]
    bound = [gpu for gpu in gpus if gpu.get("driver", "amdgpu") == "amdgpu"]
    units = [(gpu, p) for gpu in bound for p in range(gpu.get("partitions", 1))]
    first = len(tree.numa_cpus)
    links = [[] for _ in range(first + len(units))]
    nodes_of = {gpu["pci"]: [] for gpu in gpus}
    for node, (gpu, _) in enumerate(units, first):
        nodes_of[gpu["pci"]].append(node)
        near = max(gpu.get("numa", 0), 0)
        links[node].append((near, PCIE_LINK))
        links[near].append((node, PCIE_LINK))
    for one, other, *bandwidth in machine.get("xgmi", ()):
        link = XGMI_LINK | {"max_bandwidth": bandwidth[0]} if bandwidth else XGMI_LINK
        for here, there in ((one, other), (other, one)):
            for node in nodes_of[here]:
                links[node] += [(peer, link) for peer in nodes_of[there]]
    if bound:
        _write_driver(tree)
        cpu = {"cpu_cores_count": 1, "simd_count": 0, "cpu_core_id_base": 0}
        for node in range(first):
            _write_node(tree, node, cpu | {"max_engine_clk_ccompute": 3700}, 24 << 30, links[node])
    for place, (gpu, partition) in enumerate(units):
        fields = _gpu_fields(gpu, partition, place)
        memory = gpu.get("kfd_memory", gpu.get("memory", 128 << 30))
        _write_node(tree, first + place, fields, memory, links[first + place])
    for place, gpu in enumerate(gpus):
        _write_card(tree, gpu, place, [128 + node - first for node in nodes_of[gpu["pci"]]])


def add_caches(root):
    """Give each GPU node that has none two caches. Debian's HSA asserts that a GPU has some."""
    tree = Tree(root)
    for node in Path(root, KFD, "nodes").glob("*"):
        text = (node / "properties").read_text()
        first_simd = re.search(r"^simd_id_base (\d+)$", text, re.MULTILINE)
        if not first_simd or "caches_count 0\n" not in text or "simd_count 0\n" in text:
            continue
        (node / "properties").write_text(text.replace("caches_count 0", "caches_count 2"))
        for place, kibibytes in enumerate((32, 4096)):
            cache = {"processor_id_low": first_simd[1], "level": place + 1, "size": kibibytes}
            path = f"{KFD}/nodes/{node.name}/caches/{place}/properties"
            tree.write(path, cache | {"cache_line_size": 128, "type": 9})


def _properties(path):
    with open(f"{path}/properties") as file:
        return {name: int(value) for name, value in map(str.split, file)}


def write_capture(tree, capture):
    """Only the KFD topology is real. The cards and NUMA nodes are made up to agree with it."""
    with tarfile.open(capture) as archive:
        archive.extractall(f"{tree.root}/{KFD}", filter="data")
    top = f"{tree.root}/{KFD}/nodes"
    nodes = {node: _properties(f"{top}/{node}") for node in sorted(map(int, os.listdir(top)))}
    cpu_nodes = [node for node, fields in nodes.items() if not fields["simd_count"]]
    tree.numa_cpus = [f"{32 * node}-{32 * node + 31}" for node in cpu_nodes]
    cards = {}
    for node, fields in nodes.items():
        if not os.path.exists(f"{top}/{node}/gpu_id"):
            tree.write(f"{KFD}/nodes/{node}/gpu_id", 1000 * node if fields["simd_count"] else 0)
        if not fields["simd_count"]:
            continue
        place = fields["location_id"]
        address = f"{fields['domain']:04x}:{place >> 8 & 0xFF:02x}:{place >> 3 & 0x1F:02x}.0"
        if address not in cards:
            folder = f"{top}/{node}/io_links"
            peers = (_properties(f"{folder}/{name}")["node_to"] for name in os.listdir(folder))
            gpu = {name: fields[name] for name in ("device_id", "gfx_target_version")}
            gpu |= {"pci": address, "unique_id": f"{fields.get('unique_id', 0):x}"}
            cards[address] = gpu | {"numa": next(n for n in peers if n in cpu_nodes)}, []
        cards[address][1].append(fields["drm_render_minor"])
    for place, (gpu, minors) in enumerate(cards.values()):
        _write_card(tree, gpu, place, minors)
    _write_driver(tree)
