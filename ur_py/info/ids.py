"""The two ways to name a device: by its place on the machine, or by its number in a backend."""

import re
from typing import NamedTuple

from ur_py.info.errors import InvalidValueError, quoted
from ur_py.info.values import PciAddress


class GpuId(NamedTuple):
    """A GPU's place: `0001:02:00.0` for a card, and `0001:02:00.0/3` for its partition 3.

    Public calls and JSON give it as that text.
    """

    address: PciAddress
    # A number, except for a MIG slice that no backend numbers: its UUID's text stands in.
    partition: int | str | None = None

    @classmethod
    def parse(cls, text: str) -> "GpuId":
        """Read what `str` wrote."""
        address, slash, partition = text.partition("/")
        if slash and not partition:
            raise InvalidValueError(f"{quoted(text)} is not a GPU id such as 0000:c1:00.0/1")
        is_number = re.fullmatch("[0-9]{1,9}", partition)
        return cls(PciAddress.parse(address), int(partition) if is_number else partition or None)

    @property
    def card(self) -> "GpuId":
        return GpuId(self.address)

    def __str__(self) -> str:
        return str(self.address) if self.partition is None else f"{self.address}/{self.partition}"


class Label(NamedTuple):
    """A device's number in one backend: `hip:0`, or `level_zero:0.1` for a sub-device."""

    backend: str
    path: tuple[int, ...]

    @property
    def number(self) -> str:
        """What follows the colon."""
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        return f"{self.backend}:{self.number}"
