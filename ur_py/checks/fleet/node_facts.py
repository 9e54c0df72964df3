"""What a snapshot says that like nodes have in common.

One cause should give one difference. So a fact is left out wherever another one explains it: a
failed backend states nothing about GPUs, and neither does a backend about those that a mask hides.
Nor is what `--select` or `--prop` left out of a snapshot missing from its node.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import attrs

from ur_py import registry
from ur_py.adapter.declared import declared_by
from ur_py.checks.census import Topic
from ur_py.device.join import Unit
from ur_py.device.units import IDENTITY_KEYS, units_of
from ur_py.info import DeviceInfo, PciAddress, UnsupportedInfoError
from ur_py.info.errors import short_list
from ur_py.info.keys import spec_of
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.machine import Machine, Section
from ur_py.kernel.wiring import CardLink
from ur_py.snapshot.replay import Record, SavedOrigin, restore_section

CARD = Topic()
_MASKS = Topic("mask")

# They name one piece of hardware, or its place in one node's lists.
_IDS = {"UUID", "VENDOR_UUID", "LUID", "NODE_MASK", "PCI_ADDRESS", "DEVICE_NODES"}
_IDS |= {"PARTITION_INDEX", "PLATFORM", "PARENT_DEVICE", "COMPONENT_DEVICES", "COMPOSITE_DEVICE"}
_SPECS = {key.name: spec_of(key) for key in DeviceInfo}
_COMPARED = {name for name, spec in _SPECS.items() if not spec.volatile and name not in _IDS}
_CARD_WIDE = {"DRIVER_VERSION", *(name for name, spec in _SPECS.items() if spec.card_wide)}
# These may be borrowed from another backend, so their absence says nothing about this one.
_BORROWED = {name for name, spec in _SPECS.items() if spec.physical} - {"NUMA_NODE"}
# Without these, devices cannot be told apart, counted or put on their cards.
_SORTING_KEYS = (DeviceInfo.TYPE.name, *(key.name for key in IDENTITY_KEYS))
_MEMORY_SIZES = {"GLOBAL_MEM_SIZE", "MAX_MEM_ALLOC_SIZE"}
# The vendors' own attributes are full of serials and addresses, so only these are compared.
_SETTINGS = sorted(
    {n for vendor in registry.VENDORS.values() for n in declared_by(vendor).settings}
)
_UUID_TOKEN = re.compile(r"(?i)(?:GPU|MIG)-[0-9a-f][0-9a-f/-]*")


@attrs.define(eq=False)
class Part:
    """The host, or one card. `causes` explain some of the facts, and are not compared."""

    facts: dict[Topic, dict[str, Hashable]] = attrs.field(factory=lambda: defaultdict(dict))
    causes: dict[tuple[Topic, str], str] = attrs.field(factory=dict)

    def state(self, topic: Topic, what: str, value: Hashable, cause: str | None = None) -> None:
        self.facts[topic][what] = value
        if cause:
            self.causes[topic, what] = cause


@attrs.frozen
class Slot:
    """What tells a card's place among those of other nodes."""

    address: PciAddress
    vendor_id: int | None
    device_id: int | None
    numa_node: int | None


def _hashable(value: Any) -> Hashable:
    return tuple(map(_hashable, value)) if type(value) is list else value


@lru_cache(maxsize=16)
def _restored(section: Section, text: str) -> Any:
    """Like nodes have equal CPUs and wiring, and writing a section is far cheaper than reading."""
    return restore_section(section, json.loads(text))


def _failures(record: Record) -> dict[str, str]:
    errors = record.get("errors", {}).items()
    unsupported = UnsupportedInfoError.code_name
    return {name: error["cause"] for name, error in errors if error["code"] != unsupported}


@lru_cache(maxsize=256)
def _unsupported(
    errors: tuple[str, ...], failures: tuple[str, ...], *, card_wide: bool
) -> Mapping[str, Hashable]:
    """Most of a device's keys are unsupported, and the same ones on all its like."""
    names = _COMPARED.intersection(errors).difference(failures, _BORROWED)
    return dict.fromkeys(sorted(n for n in names if (n in _CARD_WIDE) == card_wide), "unsupported")


class NodeFacts:
    """`host` and `cards` hold the facts.

    `listers` are the backends that list a card here, and `would_list` those that would list any.
    """

    def __init__(self, document: Record) -> None:
        self._origin = origin = SavedOrigin(document)
        self.is_narrowed = origin.is_narrowed
        self._machine = document["machine"]
        self._adapters = document["adapters"]
        self._ready = [name for name, each in self._adapters.items() if each["state"] == "ready"]
        self._is_healthy = all(
            each["state"] in ("ready", "absent") for each in self._adapters.values()
        )
        self._records = {device["label"]: device for device in document["devices"]}
        self._links: Sequence[CardLink] | None = self._section("links")
        self._keys = tuple(filter(self._holds, _SORTING_KEYS))
        self._kernel: Sequence[KernelGpu] = self._section("gpus") or ()
        masks = origin.env.keys() & registry.ALL_MASK_VARIABLES
        self._is_masked = bool(masks - {registry.SELECTOR_VARIABLE})
        machine = Machine(lambda section: self._section(section) or (), origin.host)
        self._inventory = Inventory(machine, origin.env)
        self._silent: dict[str, str] = {}  # by backend, why a device of it has no address

        on_card: dict[PciAddress | None, list[Unit]] = {gpu.address: [] for gpu in self._kernel}
        for unit in units_of(origin, self._ready).all:
            on_card.setdefault(unit.address, []).append(unit)
        unplaced = on_card.pop(None, [])
        addresses = sorted(filter(None, on_card))
        self.host = Part()
        self._state_backends()
        self._state_masks([on_card[address] for address in addresses], addresses)
        self._state_machine()
        self._state_unplaced(member.label for unit in unplaced for member in unit.members)
        self.cards = {
            self._slot(address, on_card[address]): self._card(address, on_card[address])
            for address in addresses
        }
        lists_all = self._is_healthy and not self.is_narrowed
        lists_all &= "PCI_ADDRESS" in self._keys or not self._records
        self.would_list: frozenset[str] = frozenset()
        if self._kernel:
            self.would_list = frozenset([*self._adapters, registry.KERNEL_BACKEND])
        elif lists_all and self._is_masked:
            peers = tuple(self.host.facts[_MASKS].values()), frozenset(self._ready)
            self.host.state(Topic("host", peers=peers), "visible GPUs", len(self.cards))
        elif lists_all:
            self.would_list = frozenset(self._adapters)
        self.listers = {registry.KERNEL_BACKEND} if self._kernel else set()
        members = (each for units in on_card.values() for unit in units for each in unit.members)
        self.listers |= {member.label.partition(":")[0] for member in members}

    def _holds(self, key: str) -> bool:
        return any(key in r["info"] or key in r.get("errors", ()) for r in self._records.values())

    def _section(self, name: Section) -> Any:
        data = self._machine.get(name)
        return None if data is None else _restored(name, json.dumps(data))

    def _infos(self, units: Iterable[Unit]) -> list[Record]:
        return [self._records[member.label]["info"] for unit in units for member in unit.members]

    def _state_backends(self) -> None:
        for name, record in self._adapters.items():
            topic = Topic("backend", name)
            self.host.state(topic, "state", record["state"], record.get("reason"))
            if name in self._ready:
                faults = record.get("faults", ())
                self.host.state(topic, "drivers left out", len(faults), "; ".join(faults))
            for info in (platform["info"] for platform in record.get("platforms", ())):
                if "VERSION" in info:
                    platform = Topic(f"platform {info.get('NAME', '')}".strip(), name)
                    self.host.state(platform, "VERSION", info["VERSION"])

    def _state_masks(self, cards: list[list[Unit]], addresses: list[PciAddress]) -> None:
        """A UUID in a mask is this node's own, so the GPU that it names stands for it."""

        def named(token: re.Match[str]) -> str:
            known = [(g.vendor_uuid, addresses.index(g.address), g.partition) for g in self._kernel]
            for number, units in enumerate(cards):
                for unit in units:
                    uuids = (info.get("VENDOR_UUID") for info in self._infos([unit]))
                    known += [(uuid, number, unit.partition) for uuid in uuids]
            start = token[0].lower()
            fits = {
                f"#{number}" + ("" if partition is None else f"/{partition}")
                for uuid, number, partition in known
                if uuid and uuid.lower().startswith(start)
            }
            return f"<UUID of GPU {min(fits)}>" if fits else "<unknown UUID>"

        env = self._origin.env
        for name in registry.ALL_MASK_VARIABLES:
            value = f"'{_UUID_TOKEN.sub(named, env[name], 256)}'" if name in env else "unset"
            self.host.state(_MASKS, name, value)

    def _state_machine(self) -> None:
        host = Topic("host")
        if (topology := self._section("topology")) and topology.cores:
            self.host.state(host, "cores", len(topology.cores))
            self.host.state(host, "NUMA nodes with CPUs", sum(map(bool, topology.numa_nodes)))
        if (devices := self._section("pci")) is not None:
            cards = [device for device in devices if device.kind == "network"]
            down = [card.name for card in cards if card.is_down]
            cause = f"down: {short_list(down)}" if down else None
            self.host.state(host, "network cards that are up", len(cards) - len(down), cause)

    def _state_unplaced(self, labels: Iterable[str]) -> None:
        """CPUs, and GPUs without an address. Each goes by its place in its own platform."""
        counts: Counter[tuple[str, str, str]] = Counter()
        wanted = set(labels)
        for label, record in self._records.items():
            if label not in wanted:
                continue
            backend, kind = label.partition(":")[0], record["info"].get("TYPE", "device")
            if cause := _failures(record).get("PCI_ADDRESS"):
                self._silent[backend] = f"{label} does not answer: {cause}"
            elif self.is_narrowed and backend != registry.HOST_BACKEND:
                continue  # its place is unknown
            elif "." not in label and (kind == "CPU" or not self._is_masked):
                platforms = self._adapters[backend].get("platforms") or [{"info": {}}]
                platform = platforms[record.get("platform", 0)]["info"].get("NAME", backend)
                name = f"{kind} {counts[backend, platform, kind]} of {platform}"
                name = "host" if backend == registry.HOST_BACKEND else name
                counts[backend, platform, kind] += 1
                self._state_device(self.host, record, Topic(name, backend), Topic(name, backend))
        for backend in () if self.is_narrowed else self._ready:
            own = [(kind, count) for (of, _, kind), count in counts.items() if of == backend]
            cpus = sum(n for kind, n in own if kind == "CPU")
            topic = Topic("backend", backend, peers=self._keys)
            self.host.state(topic, "CPU devices", cpus)
            if not self._is_masked:
                self.host.state(topic, "devices without an address", sum(n for _, n in own) - cpus)

    def _state_device(self, part: Part, record: Record, own: Topic, card_wide: Topic) -> None:
        info, errors, failures = record["info"], record.get("errors", {}), _failures(record)
        is_cpu = info.get("TYPE") == "CPU"
        uses_host_memory = (
            is_cpu or info.get("HOST_UNIFIED_MEMORY") or info.get("IS_INTEGRATED_GPU")
        )
        of_device, of_card = part.facts[own], part.facts[card_wide]
        of_device |= _unsupported(tuple(errors), tuple(failures), card_wide=False)
        of_card |= _unsupported(tuple(errors), tuple(failures), card_wide=True)
        for name, value in info.items():
            if name in _COMPARED:
                (of_card if name in _CARD_WIDE else of_device)[name] = _hashable(value)
        if is_cpu and own.backend != registry.HOST_BACKEND:
            of_device.pop("MAX_CLOCK_FREQUENCY", None)  # it may be the clock of the moment
        for name in sorted(_MEMORY_SIZES & of_device.keys()) if uses_host_memory else ():
            part.state(attrs.evolve(own, is_rough=True), name, of_device.pop(name))
        native = record.get("native", {})
        of_card |= {
            name: native[name] for name in _SETTINGS if type(native.get(name)) in (int, str)
        }
        failed = [
            name
            for name in failures
            if name in _SPECS
            and not _SPECS[name].volatile
            and (self._is_healthy or not _SPECS[name].physical)
        ]
        cause = f"{short_list(failed, 3)}: {failures[failed[0]]}" if failed else None
        part.state(own, "queries", "fail" if failed else "work", cause)

    def _slot(self, address: PciAddress, units: list[Unit]) -> Slot:
        for gpu in self._kernel:
            if gpu.address == address:
                return Slot(address, gpu.vendor_id, gpu.device_id, gpu.numa_node)
        infos = self._infos(units)
        keys = ("VENDOR_ID", "DEVICE_ID", "NUMA_NODE")
        return Slot(address, *(next((i[key] for i in infos if key in i), None) for key in keys))

    def _mask_may_hide(self, backend: str, gpu: str) -> bool:
        if not (self._is_masked and self._kernel):
            return self._is_masked
        outcome = self._inventory.prediction.get(backend)
        if outcome is None or outcome.state != "listed":
            return self._origin.adapters[backend].kind == "compute" or outcome is not None
        return gpu not in map(str, self._inventory.predicted_labels(backend).values())

    def _card(self, address: PciAddress, units: list[Unit]) -> Part:
        part = Part()
        part.state(CARD, "presence", "present")
        kernel = [gpu for gpu in self._kernel if gpu.address == address]
        closed = [gpu for gpu in kernel if gpu.access != "open"]
        if kernel:
            first = (closed or kernel)[0]
            share = f" for {len(closed)} partitions" if 0 < len(closed) < len(kernel) else ""
            part.state(CARD, "access", first.access + share, first.access_cause)
        if closed and len(closed) == len(kernel):
            return part
        if (links := self._links) is not None:
            # A link is gone with the card at its far end, which is a difference already.
            peers = (
                frozenset((gpu.partition, gpu.access) for gpu in self._kernel),
                len(self._kernel),
            )
            count = sum(link.count or 1 for link in links if address in (link.one, link.other))
            part.state(Topic(peers=peers), "direct links", count)

        labels: dict[str, dict[str, str]] = {_suffix(gpu.partition): {} for gpu in kernel}
        labels |= {_suffix(tile): {} for gpu in kernel for tile in gpu.sub_partitions}
        in_kernel = len(labels.keys() - {""})
        for unit in units:
            found = labels.setdefault("/?" if unit.is_slice else _suffix(unit.partition), {})
            for member in unit.members:
                found.setdefault(member.label.partition(":")[0], member.label)
        partitions = len(labels.keys() - {""})
        if kernel:
            part.state(CARD, "partitions", in_kernel)
        if (kernel or not self._is_masked) and not self.is_narrowed:
            # Only drivers list a card's slices, so the count depends on which of them were asked.
            asked = self._keys, tuple(filter(self._adapters.__contains__, registry.BACKENDS))
            part.state(Topic(peers=(in_kernel, asked)), "partitions", partitions)
        for suffix, found in sorted(labels.items()):
            is_expected = not (closed or self.is_narrowed) and bool(suffix or not partitions)
            for backend in self._ready:
                topic = Topic("", backend, suffix, (partitions, self._keys))
                if backend in found:
                    part.state(topic, "listed", "yes")
                    record = self._records[found[backend]]
                    self._state_device(part, record, topic, Topic("", backend))
                elif is_expected and not self._mask_may_hide(backend, f"{address}{suffix}"):
                    part.state(topic, "listed", "no", self._silent.get(backend))
        return part


def _suffix(partition: int | None) -> str:
    return "" if partition is None else f"/{partition}"
