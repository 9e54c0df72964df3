"""The kernel's records of GPUs, corrected and completed by what a driver lists."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ur_py.info import PciAddress, Uuid
from ur_py.info.ids import GpuId
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.listed import ListedGpu
from ur_py.registry import Vendor

# It stands in where a GPU is on no PCI bus. The host bridge has it, so no GPU or network card does.
NO_ADDRESS = PciAddress(0, 0, 0, 0)
NOT_LISTED = "the driver does not list it: it may have failed to start, or be too old (see dmesg)"


class _Unplaced(KernelGpu):
    """A GPU without an address, or a slice that nothing numbers. It goes by its UUID."""

    __slots__ = ()

    @property
    def id(self) -> str:
        name = str(self.uuid or self.facts["label"])
        return name if self.address == NO_ADDRESS else f"{self.address}/{name}"


def has_gpu_id(gpu: KernelGpu) -> bool:
    return not isinstance(gpu, _Unplaced)


def name_of(gpu: KernelGpu) -> GpuId | Uuid:
    """What an adapter knows it by."""
    return gpu.uuid if gpu.uuid and not has_gpu_id(gpu) else GpuId(gpu.address, gpu.partition)


def _known_as(listed: ListedGpu, known: Mapping[str, KernelGpu]) -> KernelGpu | None:
    """Its own record, or else its card's."""
    if listed.address is not None and (listed.partition is not None or not listed.is_slice):
        own = str(GpuId(PciAddress.parse(listed.address), listed.partition))
        return known.get(own) or known.get(listed.address)
    twins = [gpu for gpu in known.values() if gpu.uuid and bytes(gpu.uuid) == listed.uuid]
    return twins[0] if len(twins) == 1 else known.get(listed.address or "")


def record_of(vendor: Vendor, listed: ListedGpu, known: Mapping[str, KernelGpu]) -> KernelGpu:
    """A listed GPU's record, with what the `known` records say of it or of its card."""
    uuid = Uuid(listed.uuid) if listed.uuid else None
    address = PciAddress.parse(listed.address) if listed.address else NO_ADDRESS
    base = _known_as(listed, known) or KernelGpu(address, vendor.pci_id)
    is_twin = uuid is not None and uuid == base.uuid
    partition = base.partition if is_twin and listed.partition is None else listed.partition
    is_unnumbered = listed.is_slice and partition is None
    is_same = partition == base.partition and not is_unnumbered
    fields: dict[str, Any] = attrs.asdict(base, recurse=False)
    if not is_same:  # a part has its card's place, but not its UUID, name or size
        fields |= {"uuid": None, "vendor_uuid": None}
        fields["facts"] = {
            name: fact for name, fact in base.facts.items() if name != "memory_total"
        }
    told = {"uuid": uuid, "vendor_uuid": listed.vendor_uuid, "name": listed.name}
    fields |= {name: value for name, value in told.items() if value is not None}
    # What is known already comes from the management library, whose sizes are the ones to report.
    facts = {"label": f"{vendor.runtime}:{listed.number}", **dict(listed.facts), **fields["facts"]}
    facts.pop("undescribed_nodes", None)
    facts |= {name: fact for name, fact in listed.facts if name.startswith("mig_")}
    fields |= {
        "partition": partition,
        "device_id": base.device_id or listed.device_id,
        "sub_partitions": base.sub_partitions or listed.parts * (not listed.is_slice),
        "facts": facts,
    }
    if listed.problem:
        is_lost = listed.address is None and uuid is None
        fields |= {"access": "lost" if is_lost else "unbound", "access_cause": listed.problem}
    elif base.access == "hidden":
        fields |= {"access": "open", "access_cause": None}
    return (_Unplaced if is_unnumbered or base.address == NO_ADDRESS else KernelGpu)(**fields)


def corrected(gpus: Sequence[KernelGpu], listed: Sequence[KernelGpu]) -> list[KernelGpu]:
    """The kernel's `gpus` as they really are, given the records of all that a driver lists.

    As the kernel's, they are in PCI order and include no slice or tile.
    """
    by_id = {gpu.id: gpu for gpu in listed}
    with_parts = {gpu.address for gpu in listed}
    # One that is listed but does not answer may be any of those that are missing.
    lost = next((gpu for gpu in listed if gpu.access == "lost" and not has_gpu_id(gpu)), None)
    found = []
    for gpu in gpus:
        facts = {name: fact for name, fact in gpu.facts.items() if name != "undescribed_nodes"}
        gpu = by_id.get(gpu.id) or attrs.evolve(gpu, facts=facts)
        is_listed = gpu.id in by_id or (gpu.partition is None and gpu.address in with_parts)
        if not is_listed and gpu.access == "open":
            cause = lost.access_cause if lost else NOT_LISTED
            gpu = attrs.evolve(gpu, access="lost" if lost else "unbound", access_cause=cause)
        found.append(gpu)
    addresses = {gpu.address for gpu in gpus}
    for gpu in listed:
        is_new = gpu.address not in addresses or gpu.address == NO_ADDRESS
        is_slice = gpu.partition is not None and str(gpu.address) in by_id
        if is_new and not is_slice and (gpu.uuid or has_gpu_id(gpu) or not gpus):
            found.append(gpu)
    return sorted(found, key=lambda gpu: (gpu.address, gpu.partition or 0))
