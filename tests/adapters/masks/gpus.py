"""Kernel records for the mask rules, and the measured cases."""

import json

from tests.support.oracles import DATA
from ur_py.info import PciAddress, Uuid
from ur_py.kernel.gpus import KernelGpu


def cases(name):
    return [json.loads(line) for line in (DATA / f"masks/{name}.jsonl").read_text().splitlines()]


def address(bus):
    return PciAddress(bus >> 8, bus & 0xFF, 0, 0)


def amd(bus, node, unique_id=None, **fields):
    text = unique_id and f"GPU-{unique_id:016x}"
    facts = {} if node is None else {"kfd_node": node, "memory_banks": 1}
    uuid = text and Uuid.parse(text)
    return KernelGpu(address(bus), 0x1002, uuid=uuid, vendor_uuid=text, facts=facts, **fields)


def amd_cards(count):
    """Cards whose KFD order is their PCI order."""
    return [amd(n + 1, n + 1, (n + 1) << 56 | 0xABC) for n in range(count)]


def nvidia(bus, text=None, device_id=0x2335, facts=None, **fields):
    text = text or f"GPU-{bus:02x}46e7d0-f05c-df09-8d9e-0c44b6ec4cd8"
    fields = {"uuid": Uuid.parse(text), "vendor_uuid": text, "facts": facts or {}} | fields
    return KernelGpu(address(bus), 0x10DE, device_id=device_id, **fields)


def intel(bus, tiles=0, integrated=False, **fields):
    """With tiles, a Data Center GPU Max 1550; without, an Arc A770."""
    fields = {
        "device_id": 0x0BD5 if tiles else 0x56A0,
        "facts": {"integrated": int(integrated)},
    } | fields
    return KernelGpu(address(bus), 0x8086, sub_partitions=tuple(range(tiles)), **fields)


def ids(gpus, *positions):
    return tuple(gpus[position].id for position in positions)


def applied(env, decided):
    return {name: value for name, value in {**env, **decided}.items() if value is not None}


def expose(rule, gpus, chosen, env, decided, style="uuid"):
    return rule.exposer(gpus, env, style)(chosen, decided)


def codes(rule, gpus, env):
    return [finding.code for finding in rule.findings(gpus, env)]
