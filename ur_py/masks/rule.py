"""What a vendor's mask rule is: pure functions from kernel facts and variables to device lists."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

import attrs

from ur_py import registry
from ur_py.kernel.gpus import KernelGpu


@attrs.frozen
class Finding:
    """Something wrong, in plain words. `code` is a stable name for its kind."""

    code: str
    cause: str
    fix: str


@attrs.frozen
class Outcome:
    """What one backend would list, as `predict` returns it. GPUs are named by GPU id.

    Attributes:
        state: "listed", "fails" if the backend would not start, or "unknown" if only its driver
            can tell.
        gpus: The GPUs in the backend's order. Empty unless the state is "listed".
        reason: Why it fails, why it cannot be known, or why the list is empty.
        kept: For each GPU that the masks keep, the variable and token that keep it.
        hidden: For each other GPU, what hides it. Both may be filled although the order is unknown.
        sub_devices: For a card, the partitions that are listed below it, in order.
        notes: Assumptions, such as where an older driver would differ.
    """

    state: Literal["listed", "fails", "unknown"]
    gpus: tuple[str, ...] = ()
    reason: str = ""
    kept: Mapping[str, str] = attrs.field(factory=dict)
    hidden: Mapping[str, str] = attrs.field(factory=dict)
    sub_devices: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)
    notes: tuple[str, ...] = ()


class MaskRule(Protocol):
    """One vendor's rule. `gpus` are that vendor's, in PCI order. It loads no driver."""

    # The backends whose outcomes `predict` returns.
    backends: tuple[str, ...]

    def predict(self, gpus: Sequence[KernelGpu], env: Mapping[str, str]) -> Mapping[str, Outcome]:
        """An outcome for each of `backends`."""

    def findings(self, gpus: Sequence[KernelGpu], env: Mapping[str, str]) -> Sequence[Finding]:
        """What is wrong with the mask variables. A mask that does as it says has no finding."""

    def expose(
        self,
        gpus: Sequence[KernelGpu],
        chosen: Mapping[str, str | None],
        env: Mapping[str, str],
        decided: Mapping[str, str | None],
    ) -> tuple[Mapping[str, str | None], Sequence[str]]:
        """Decide each of the vendor's variables (None unsets it), so that only `chosen` show.

        `chosen` maps GPU ids, in the order wanted, to the `VENDOR_UUID` that a driver gave, if
        any; it may be empty. `env` is the caller's, and `decided` is what the vendors before this
        one set. Also return warnings about what the vendor cannot do. Raise a `UrError` where no
        values would show exactly these GPUs.
        """


def rule_of(vendor: registry.Vendor) -> MaskRule:
    rule: MaskRule = registry.resolve(vendor.mask_rule)
    return rule
