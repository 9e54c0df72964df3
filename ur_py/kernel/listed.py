"""A driver's own word on which GPUs it has, as plain data that can cross from a child."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ur_py.kernel.gpus import KernelGpu


class ListedGpu(NamedTuple):
    """A field is None where the driver has no answer."""

    number: int
    address: str | None = None
    partition: int | None = None
    # Whether it is a part of a card. It then has the card's number in a management library.
    is_slice: bool = False
    uuid: bytes | None = None
    vendor_uuid: str | None = None
    name: str | None = None
    device_id: int | None = None
    # The partitions that are listed below it, as a card's tiles are.
    parts: tuple[int, ...] = ()
    # To add to `KernelGpu.facts`, such as "architecture", "memory_total" and "integrated".
    facts: tuple[tuple[str, int | str], ...] = ()
    # Why no program can use it, although it is listed.
    problem: str = ""


class Monitor(Protocol):
    """A vendor's management library, which knows every GPU whatever the masks say."""

    def may_differ(self, gpus: Sequence[KernelGpu]) -> bool:
        """Whether one of these cards may be in a mode that the kernel's files do not show."""

    def list_gpus(self, asleep: Mapping[int, str]) -> list[ListedGpu] | None:
        """Its cards, each followed by its slices. None where the library is absent or fails.

        `asleep` has the address of each card that must not be woken, by its number.
        """
