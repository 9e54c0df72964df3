"""The GPUs that the inherited masks and permissions leave for ranks to share out."""

import re
from collections.abc import Mapping
from itertools import takewhile

from ur_py import registry
from ur_py.info import AdapterError, DeviceNotFoundError, UrError
from ur_py.info.ids import GpuId
from ur_py.inventory.inventory import GpuList, Inventory
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import rule_of
from ur_py.registry import Vendor


class Visible:
    """One vendor's GPUs in its runtime's order, or else the tokens of a mask that is unresolved."""

    def __init__(self, vendor: Vendor, runtime: str) -> None:
        self.runtime = runtime
        self.variable = vendor.mask_variables[0]
        self.gpus: list[KernelGpu] = []
        self.tokens: list[str] = []
        # Why the tokens are unresolved, or why there is no GPU.
        self.reason = ""
        self.fails = False
        # Whether the process also sees GPUs that ranks do not get.
        self.sees_others = False
        # Whether the runtime's device N is known to be `gpus[N]`.
        self.is_numbered = False
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self.gpus) or len(self.tokens)

    @property
    def is_discrete(self) -> bool:
        return bool(self.tokens) or not all(gpu.is_integrated for gpu in self.gpus)


def _usable(inventory: Inventory, listed: GpuList) -> list[KernelGpu]:
    """A lost GPU keeps its index, but is of no use."""
    records = (inventory.kernel_records[gpu] for gpu in listed.members if isinstance(gpu, GpuId))
    return [record for record in records if record.access == "open"]


def _tokens(inventory: Inventory, vendor: Vendor) -> list[str]:
    """The mask's tokens, up to the first that surely names no GPU or is of another kind."""
    variable, env = vendor.mask_variables[0], inventory.env
    tokens = env[variable].split(",") if variable in env else []

    def may_count(token: str) -> bool:
        alone = Inventory(inventory.machine, {**env, variable: token}).predicted(vendor.runtime)
        same_kind = token[:1].isalpha() == tokens[0][:1].isalpha()
        return same_kind and (alone.state == "unknown" or bool(alone.members))

    return list(dict.fromkeys(takewhile(may_count, tokens)))


def _despite_doubt(found: Visible, inventory: Inventory, vendor: Vendor, listed: GpuList) -> None:
    """The order may be unknown although the set is not, and a mask of UUIDs needs no order."""
    refusals, own = [], inventory.machine.gpus_of(vendor)
    for gpu in _usable(inventory, listed):
        try:
            rule_of(vendor).expose(own, {gpu.id: None}, inventory.env, {})
            found.gpus.append(gpu)
        except UrError as error:
            refusals.append(f"{error}, in {found.variable}")
    tokens = _tokens(inventory, vendor)
    if len(tokens) > len(found.gpus):
        found.gpus, found.tokens = [], tokens
    elif refusals:
        found.reason, found.sees_others = refusals[0], True
        found.warnings += [f"no rank gets {refusal}" for refusal in refusals]


def visible_of_vendor(inventory: Inventory, vendor: Vendor) -> Visible:
    listed = inventory.predicted(vendor.runtime)
    found = Visible(vendor, vendor.runtime)
    found.reason = listed.reason or "every GPU that it lists is lost"
    found.fails = listed.state == "fails"
    if listed.state == "unknown":
        _despite_doubt(found, inventory, vendor, listed)
    else:
        found.gpus = _usable(inventory, listed)
        found.sees_others = len(found.gpus) < len(listed.members)
    if found.is_discrete and any(gpu.is_integrated for gpu in found.gpus):
        found.gpus = [gpu for gpu in found.gpus if not gpu.is_integrated]
        found.sees_others = True
    in_order = listed.members[: len(found.gpus)] if listed.state == "listed" else ()
    found.is_numbered = [gpu.id for gpu in found.gpus] == list(map(str, in_order))
    return found


def _without_kernel_files(env: Mapping[str, str]) -> Visible:
    """WSL2 and some sandboxes have GPUs and a mask, and no trace of them in sysfs."""
    for vendor in registry.VENDORS.values():
        found = Visible(vendor, "")
        tokens = env.get(found.variable, "").split(",")
        named = takewhile(re.compile(r"(?a)[\d.]+|(GPU|MIG)-\S+").fullmatch, tokens)
        found.tokens = list(dict.fromkeys(named))
        if found:
            found.reason = f"the kernel shows no GPU for {found.variable} to name"
            return found
    raise DeviceNotFoundError("no GPU for the ranks: the kernel shows none")


def visible_gpus(inventory: Inventory) -> Visible:
    """Those of the vendor with the most discrete GPUs. An integrated one counts only alone."""
    if not inventory.machine.gpus:
        return _without_kernel_files(inventory.env)
    offers = [visible_of_vendor(inventory, vendor) for vendor in inventory.machine.vendors]
    best = max(offers, key=lambda offer: (offer.is_discrete, len(offer)), default=None)
    failed = [offer for offer in offers if offer.fails]
    if failed and not (best and best.is_discrete):
        raise AdapterError(f"no GPU for the ranks: {failed[0].runtime} fails: {failed[0].reason}")
    if not best:
        reasons = "; ".join(f"{offer.runtime}: {offer.reason}" for offer in offers)
        raise DeviceNotFoundError(f"no GPU for the ranks: {reasons or 'no known vendor has one'}")
    for other in offers:
        if other is not best and other:
            best.sees_others = True
        if other is not best and other.is_discrete:
            best.warnings.append(
                f"ranks get only {best.runtime}'s GPUs: for {other.runtime}'s, hide these with "
                f"{best.variable}=-1"
            )
    best.warnings += [f"{offer.runtime} fails: {offer.reason}" for offer in failed]
    if best.tokens:
        best.reason = f"the kernel's files cannot resolve {best.variable}: {best.reason}"
    return best
