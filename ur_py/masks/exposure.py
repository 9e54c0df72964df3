"""The variables under which a child process sees exactly the chosen GPUs."""

from collections.abc import Mapping

import attrs

from ur_py import registry
from ur_py.kernel.machine import Machine
from ur_py.masks.rule import rule_of


@attrs.frozen
class Visibility:
    """The changes to an environment under which a process sees exactly some GPUs.

    Attributes:
        set: The variables to set, with their values.
        unset: The variables to remove.
        warnings: What a vendor cannot do, such as reorder its GPUs.
    """

    set: dict[str, str]
    unset: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def apply(self, env: Mapping[str, str]) -> dict[str, str]:
        """A copy of `env` with the changes made, for `subprocess.run(..., env=)`."""
        return {name: value for name, value in env.items() if name not in self.unset} | self.set


def expose(
    machine: Machine,
    chosen: Mapping[int, Mapping[str, str | None]],
    env: Mapping[str, str],
) -> Visibility:
    """Ask each vendor's rule for the variables that show only the chosen GPUs.

    `chosen` holds GPU ids in order, by PCI vendor. Each has a driver's `VENDOR_UUID`, or None.
    """
    decided: dict[str, str | None] = {}
    warnings: list[str] = []
    for vendor in registry.VENDORS.values():
        own, wanted = machine.gpus_of(vendor), chosen.get(vendor.pci_id, {})
        if own or wanted:
            settings, cautions = rule_of(vendor).expose(own, wanted, env, decided)
            decided |= settings
            warnings += cautions
    values = {name: decided.get(name) for name in (*registry.ALL_MASK_VARIABLES, *decided)}
    return Visibility(
        {name: value for name, value in values.items() if value is not None},
        tuple(name for name, value in values.items() if value is None),
        tuple(warnings),
    )
