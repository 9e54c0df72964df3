"""The GPUs that the inherited masks and permissions leave for ranks to share out."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from ur_py import registry
from ur_py.info import AdapterError, DeviceNotFoundError, UrError
from ur_py.inventory.inventory import Inventory, unconfirmed, without_masks
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import doubt_of, rule_of
from ur_py.registry import Vendor


class Visible:
    """One vendor's GPUs in its runtime's order, or else the tokens of a mask that is unresolved."""

    def __init__(self, vendor: Vendor, runtime: str) -> None:
        self.vendor = vendor
        self.runtime = runtime
        self.variable = vendor.mask_variables[0]
        self.gpus: list[KernelGpu] = []
        self.tokens: list[str] = []
        # By a card's id, the tiles that its runtime lists below it.
        self.tiles: Mapping[str, Sequence[KernelGpu]] = {}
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

    def as_tiles(self) -> "Visible":
        """The same with each card's tiles in place of the card, for when ranks outnumber cards."""
        if not self.tiles:
            return self
        return self._with([tile for gpu in self.gpus for tile in self.tiles.get(gpu.id, [gpu])])

    def best(self, count: int) -> "Visible":
        """Without the lesser models, such as a display card, where the others are `count` or more.

        Models go by their memory, and then by the runtime's order, which is CUDA's fastest first.
        """
        models: dict[object, list[KernelGpu]] = {}
        for gpu in self.gpus:
            models.setdefault(gpu.device_id, []).append(gpu)
        if len(models) < 2 or count >= len(self.gpus):
            return self

        def drawbacks(gpus: list[KernelGpu]) -> tuple[int, bool]:
            memory = gpus[0].fact_number("memory_total")  # known only where a driver was asked
            return -memory, not memory and len(gpus) < count

        kept: set[KernelGpu] = set()
        for gpus in sorted(models.values(), key=drawbacks):
            kept.update(gpus if len(kept) < count else ())
        return self._with([gpu for gpu in self.gpus if gpu in kept])

    def _with(self, gpus: list[KernelGpu]) -> "Visible":
        other = Visible(self.vendor, self.runtime)
        vars(other).update(vars(self), gpus=gpus, tiles={})
        other.is_numbered &= gpus == self.gpus[: len(gpus)]
        other.sees_others |= len(gpus) < len(self.gpus)
        return other


def _tokens(inventory: Inventory, vendor: Vendor) -> list[str]:
    """The mask's tokens, up to the first that surely names no GPU or is of another kind."""
    variable, env = vendor.mask_variables[0], inventory.env
    tokens = env[variable].split(",") if variable in env else []

    def may_count(token: str) -> bool:
        alone = Inventory(inventory.machine, {**env, variable: token}).predicted(vendor.runtime)
        same_kind = token[:1].isalpha() == tokens[0][:1].isalpha()
        return same_kind and (alone.state == "unknown" or bool(alone.members))

    return list(dict.fromkeys(takewhile(may_count, tokens)))


def _despite_doubt(found: Visible, inventory: Inventory, vendor: Vendor) -> None:
    """The order may be unknown although the set is not, and a mask of UUIDs needs no order."""
    expose = rule_of(vendor).exposer(inventory.machine.gpus_of(vendor), inventory.env, "uuid")
    refusals, usable = [], []
    for gpu in found.gpus:
        try:
            expose({gpu.id: gpu.vendor_uuid}, {})
            usable.append(gpu)
        except UrError as error:
            refusals.append(f"{error}, in {found.variable}")
    tokens, found.gpus = _tokens(inventory, vendor), usable
    if len(tokens) > len(found.gpus):
        found.gpus, found.tokens = [], tokens
    elif refusals:
        found.reason, found.sees_others = refusals[0], True
        found.warnings += [f"no rank gets {refusal}" for refusal in refusals]


def _drop_refused(found: Visible, inventory: Inventory, known: Mapping[str, KernelGpu]) -> None:
    """Leave out, with the reason, the cards that only the management library knows to be no use."""
    trusted = (gpu.id for gpu in inventory.machine.gpus_of(found.vendor) if gpu.access == "open")
    causes = {name: known[name].access_cause for name in trusted if known[name].access != "open"}
    refusals = [f"{name}: {cause}" for name, cause in causes.items()]
    found.warnings += [f"no rank gets {refusal}" for refusal in refusals]
    found.gpus = [gpu for gpu in found.gpus if gpu.id not in causes]
    if refusals and not found.gpus:
        found.reason = refusals[0]


def _add_slices(found: Visible, mask: str | None, known: Mapping[str, KernelGpu]) -> None:
    """Before driver R570 a process sees only one MIG slice, but each rank can have its own."""
    by_uuid = {gpu.vendor_uuid: gpu for gpu in known.values()}
    tokens = by_uuid if mask is None else takewhile(by_uuid.__contains__, mask.split(","))
    listed = {gpu.id for gpu in found.gpus}
    others = [by_uuid[token] for token in tokens if by_uuid[token].id not in listed]
    if slices := [gpu for gpu in others if gpu.partition is not None]:
        found.gpus, found.sees_others = [*found.gpus, *slices], True


def visible_of_vendor(inventory: Inventory, vendor: Vendor) -> Visible:
    listed = inventory.find(vendor)
    found = Visible(vendor, vendor.runtime)
    found.reason = listed.reason or "every GPU that it lists is lost"
    found.fails = listed.state == "fails"
    # A lost GPU keeps its index, but is of no use.
    found.gpus, found.tiles = [gpu for gpu in listed.gpus if gpu.access == "open"], listed.tiles
    if listed.state == "unknown":
        _despite_doubt(found, inventory, vendor)
    else:
        if vendor.monitor and (inventory.checks_modes or not listed.is_predicted):
            known = inventory.drivers.known(vendor)
            _drop_refused(found, inventory, known)
            if found.gpus:
                _add_slices(found, inventory.env.get(found.variable), known)
        found.sees_others |= len(found.gpus) < len(listed.gpus)
    if listed.doubt and found.gpus:
        found.warnings.append(unconfirmed(vendor, listed.doubt))
    if found.is_discrete and any(gpu.is_integrated for gpu in found.gpus):
        found.gpus = [gpu for gpu in found.gpus if not gpu.is_integrated]
        found.sees_others = True
    numbers = [listed.numbers.get(gpu.id) for gpu in found.gpus]
    found.is_numbered = numbers == list(range(len(numbers)))
    if vendor.grant_check and len(found.gpus) > 1 and without_masks(inventory.env):
        gpus = inventory.machine.gpus_of(vendor)
        if not listed.is_predicted:
            gpus = inventory.drivers.records(vendor)
        if finding := registry.resolve(vendor.grant_check)(gpus, inventory.env):
            found.warnings.append(finding.cause)
    return found


def _offers(inventory: Inventory) -> list[Visible]:
    """Each vendor's GPUs. No driver is asked about an integrated GPU that no rank would get."""
    minor = [
        vendor
        for vendor in inventory.machine.vendors
        if all(gpu.is_integrated for gpu in inventory.machine.gpus_of(vendor))
    ]
    major = [vendor for vendor in inventory.vendors if vendor not in minor]
    inventory.prefetch(major)
    offers = {vendor: visible_of_vendor(inventory, vendor) for vendor in major}
    has_discrete = any(offer.is_discrete for offer in offers.values())
    for vendor in minor:
        if has_discrete and doubt_of(outcome := inventory.outcome(vendor)):
            offers[vendor] = Visible(vendor, vendor.runtime)
            offers[vendor].gpus = [inventory.records_by_id[name] for name in outcome.gpus]
        else:
            offers[vendor] = visible_of_vendor(inventory, vendor)
    return [offers[vendor] for vendor in inventory.vendors]


def _without_kernel_files(inventory: Inventory) -> Visible:
    """A sandbox may have GPUs and a mask, no trace of them in sysfs, and no runtime to ask yet."""
    env = inventory.env
    for vendor in registry.VENDORS.values():
        found = Visible(vendor, "")
        tokens = env.get(found.variable, "").split(",")
        named = takewhile(re.compile(r"(?a)[\d.]+|(GPU|MIG)-\S+").fullmatch, tokens)
        found.tokens = list(dict.fromkeys(named))
        if found:
            found.reason = f"the kernel shows no GPU for {found.variable} to name"
            return found
    if nodes := inventory.machine.indirect_nodes:
        raise AdapterError(f"no GPU for the ranks: no runtime is here to list those of {nodes[0]}")
    raise DeviceNotFoundError("no GPU for the ranks: the kernel shows none")


def visible_gpus(inventory: Inventory) -> Visible:
    """Those of the vendor with the most discrete GPUs. An integrated one counts only alone."""
    offers = _offers(inventory)
    if not inventory.machine.gpus and not any(offer.gpus for offer in offers):
        asked = [offer for offer in offers if not inventory.find(offer.vendor).is_predicted]
        if not asked:
            return _without_kernel_files(inventory)
        offers = asked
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
