"""What `urinfo top` and `urinfo export` know of a machine at one moment."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ur_py.inventory.gpu import Gpu

if TYPE_CHECKING:
    from ur_py.inventory.processes import GpuProcess
    from ur_py.inventory.status import GpuStatus


def card_of(gpu: Gpu) -> str:
    """The GPU id of its card."""
    return str(gpu.pci_address or gpu.id)


class GpuSample(NamedTuple):
    gpu: Gpu
    status: "GpuStatus"
    # None where they cannot be listed.
    processes: "list[GpuProcess] | None" = None
    uncorrected_errors: int | None = None
    # Why its index in the runtime is unknown. Without this, a GPU that has none is hidden.
    doubt: str = ""
    # Why it, or its driver, does not answer.
    problem: str = ""
    is_asleep: bool = False
    # Why it is closed to this process on purpose, as in a container. That is no problem.
    withheld: str = ""
    # Its card's index in the vendor's tool, where that tool does not number the partitions.
    card_index: int | None = None

    @classmethod
    def unread(cls, gpu: Gpu, listing: "Listing", cause: str) -> "GpuSample":
        """A GPU that gave no reading at all."""
        from ur_py.inventory.status import FIELDS, GpuStatus

        withheld = listing.withheld.get(gpu.id) or listing.withheld.get(card_of(gpu), "")
        return cls(
            gpu,
            GpuStatus(missing=dict.fromkeys(FIELDS, withheld or cause)),
            doubt=listing.doubt,
            problem="" if withheld else cause,
            withheld=withheld,
            card_index=listing.card_indices.get(card_of(gpu)),
        )

    @property
    def card(self) -> str:
        return card_of(self.gpu)


class Sample(NamedTuple):
    host: str
    gpus: list[GpuSample]
    # What is wrong with whole drivers.
    problems: list[str]
    warnings: list[str]

    def all_problems(self) -> list[str]:
        """Those of drivers, then those that only single GPUs have."""
        own = (each for each in self.gpus if each.problem and each.problem not in self.problems)
        return [*self.problems, *(f"{each.gpu.id}: {each.problem}" for each in own)]


class Wanted(NamedTuple):
    """The readings that cost more than all others together, and that not every caller shows."""

    energy: bool = False
    errors: bool = False


class Listing(NamedTuple):
    """One vendor's GPUs."""

    gpus: list[Gpu]
    doubt: str
    warnings: Sequence[str] = ()
    card_indices: Mapping[str, int] = {}
    # By GPU id, why a container, a job or a virtual machine keeps it from this process.
    withheld: Mapping[str, str] = {}


class VendorSample(NamedTuple):
    gpus: list[GpuSample]
    # Only a new process can list the GPUs anew, and it is time to.
    is_outdated: bool
