"""What a vendor's folder tells `urinfo doctor`: the fix for each cause."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from ur_py import registry
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.machine import Machine
from ur_py.masks.rule import Finding

Environment = Mapping[str, str]


class Remedy(NamedTuple):
    """One row of a table of fixes.

    `cause` is a vendor's error code such as "CUresult 802", a `CauseKind` or its detail, a health
    `Check`, or one of the causes in the doctor's general table. `code` is the finding's.
    """

    cause: str
    code: str
    # `{detail}` stands for the detail of the cause.
    fix: str
    only_if: Callable[[Machine, Environment], bool] | None = None


class VariableFindings(NamedTuple):
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    # The backends that cannot start because of these findings.
    stopped: Iterable[str] = ()


@attrs.frozen(eq=False)
class Advice:
    # The first row that fits is taken. For any other cause the doctor has a general one.
    remedies: Sequence[Remedy] = ()
    # Judges the vendor's `other_variables`, given its GPUs.
    check_variables: Callable[[Sequence[KernelGpu], Environment], VariableFindings] | None = None


def advice_of(vendor: registry.Vendor | None) -> Advice:
    advice: Advice = registry.resolve(vendor.advice) if vendor and vendor.advice else Advice()
    return advice
