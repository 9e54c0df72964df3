"""What a vendor's folder tells the conformance suite and `urinfo diff` about its GPUs."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from ur_py import registry
from ur_py.info import DeviceInfo


@attrs.frozen
class Smaller:
    """`backends` may report less than another backend does, down to the share `least` of it."""

    key: DeviceInfo
    backends: tuple[str, ...]
    least: float
    why: str
    only_integrated: bool = False


@attrs.frozen
class Overridden:
    """A variable makes `backends` give `value_in(env)` for the key. That is None if it is unset."""

    key: DeviceInfo
    backends: tuple[str, ...]
    value_in: Callable[[Mapping[str, str]], object]
    why: str


@attrs.frozen(eq=False)
class Declared:
    smaller: Sequence[Smaller] = ()
    # Why the partitions of one card may have one UUID, if they may.
    shared_uuid: str = ""
    # The names in `native_info` whose values are equal on like nodes, for `urinfo diff` to compare.
    settings: Sequence[str] = ()
    overridden: Sequence[Overridden] = ()


def declared_by(vendor: registry.Vendor | None) -> Declared:
    table: Declared = (
        registry.resolve(vendor.declared) if vendor and vendor.declared else Declared()
    )
    return table
