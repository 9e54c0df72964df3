"""The record of a GPU itself, apart from any one API."""

from collections.abc import Mapping

import attrs

from ur_py.info import PciAddress, Uuid


@attrs.frozen(kw_only=True, repr=False)
class Gpu:
    """A card, or a partition, MIG slice or tile of one. A field is None where it is unknown.

    It holds no handle. Two are equal if they have the same id on the same host.

    Attributes:
        id: The GPU id of `urinfo map`. A GPU that has none goes by its UUID, or else by a label.
        pci_address: The address of its card.
        partition: Its number on that card. None for a whole card.
        uuid: The same 16 bytes in every backend.
        vendor_uuid: The UUID as the vendor's tools and masks spell it.
        vendor: "nvidia", "amd" or "intel".
        name: The product's name.
        architecture: What a compiler targets, such as "sm_90" or "gfx942".
        capability: (major, minor), as `torch.cuda.get_device_capability` gives it. None on Intel.
        memory_total: Bytes, as the vendor's monitoring tool reports them. For a partition it is
            its share, and for an integrated GPU the pool that it draws from.
        integrated: Whether it is part of the CPU's package and uses the host's memory.
        numa_node: The NUMA node that it is attached to.
        cpus: The CPUs near it, ascending.
        backend: The runtime that programs compute on it through, such as "cuda".
        indices: Its index in each backend that was known to list it, at the time of listing.
    """

    id: str
    _host: str
    pci_address: PciAddress | None = attrs.field(default=None, eq=False)
    partition: int | None = attrs.field(default=None, eq=False)
    uuid: Uuid | None = attrs.field(default=None, eq=False)
    vendor_uuid: str | None = attrs.field(default=None, eq=False)
    vendor: str | None = attrs.field(default=None, eq=False)
    name: str | None = attrs.field(default=None, eq=False)
    architecture: str | None = attrs.field(default=None, eq=False)
    capability: tuple[int, int] | None = attrs.field(default=None, eq=False)
    memory_total: int | None = attrs.field(default=None, eq=False)
    integrated: bool | None = attrs.field(default=None, eq=False)
    numa_node: int | None = attrs.field(default=None, eq=False)
    cpus: tuple[int, ...] | None = attrs.field(default=None, eq=False)
    backend: str | None = attrs.field(default=None, eq=False)
    indices: Mapping[str, int] = attrs.field(factory=dict, eq=False)

    @property
    def index(self) -> int | None:
        """Its ordinal in its runtime. None if it is hidden from the runtime."""
        return self.indices.get(self.backend or "")

    @property
    def label(self) -> str | None:
        """`cuda:0`, for example. None if it is hidden from the runtime."""
        return None if self.index is None else f"{self.backend}:{self.index}"

    def __repr__(self) -> str:
        size = None if self.memory_total is None else f"{self.memory_total / 2**30:.3g} GiB"
        facts = ", ".join(filter(None, (self.name, size, self.id)))
        return f"<Gpu {self.label or 'hidden'}: {facts}>"
