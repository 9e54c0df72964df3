"""What CUDA and NVML would list. NVML counts the cards in PCI order, and reads no mask."""

from collections.abc import Mapping, Sequence

from ur_adapters._nvidia.mask_parser import (
    MASK,
    ORDER,
    PCI_ORDER,
    bad_order,
    by_uuid,
    driver_order,
    in_mig_mode,
    read_mask,
)
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import Finding, Outcome
from ur_py.masks.text import UNMASKED, Reading, access_cause, without_gpus


class NvidiaRule:
    backends = ("cuda", "nvml")

    def predict(self, gpus: Sequence[KernelGpu], env: Mapping[str, str]) -> Mapping[str, Outcome]:
        cards = driver_order(gpus)
        counted = set(cards)
        hidden = {gpu.id: access_cause(gpu) for gpu in gpus if gpu not in counted}
        if not cards:
            return dict.fromkeys(self.backends, without_gpus(gpus, hidden, "NVIDIA"))
        kept = {card.id: "NVML reads no mask" for card in cards}
        nvml = Outcome("listed", tuple(kept), kept=kept, hidden=hidden)
        return {"cuda": _cuda(cards, hidden, env), "nvml": nvml}

    def findings(self, gpus: Sequence[KernelGpu], env: Mapping[str, str]) -> Sequence[Finding]:
        cards = driver_order(gpus)
        if not cards:
            return []
        found = []
        if cause := bad_order(env):
            fix = f"Set {ORDER}={PCI_ORDER}, in capitals, or unset it."
            found.append(Finding("bad-device-order", cause, fix))
        if reading := read_mask(cards, env):
            found += reading.findings(
                f"In {MASK}, name each GPU once, all by number or all by UUID (as `nvidia-smi -L` "
                "prints them), with only a comma between them."
            )
        return found

    def expose(
        self,
        gpus: Sequence[KernelGpu],
        chosen: Mapping[str, str | None],
        env: Mapping[str, str],
        decided: Mapping[str, str | None],
    ) -> tuple[Mapping[str, str | None], Sequence[str]]:
        from ur_adapters._nvidia.mask_exposure import expose

        return expose(gpus, chosen)


def _cuda(cards: Sequence[KernelGpu], hidden: dict[str, str], env: Mapping[str, str]) -> Outcome:
    ids = [card.id for card in cards]
    reading = read_mask(cards, env)
    if failure := bad_order(env) or (reading.failure if reading else ""):
        return Outcome("fails", reason=failure, hidden=hidden | dict.fromkeys(ids, failure))
    doubt = _doubt(cards, reading, env)
    if reading is None:
        kept = dict.fromkeys(ids, UNMASKED)
    elif doubt and not by_uuid(reading):
        # Which card a number means is not known, but a list of them all keeps each.
        everyone = len(reading.picks) >= len(cards) and not any(map(in_mig_mode, cards))
        kept = dict.fromkeys(ids if everyone else (), f"kept by {reading.setting}")
    else:
        kept = {ids[position]: f"kept by {by}" for position, by in reading.keepers().items()}
        if not reading.doubt:
            hiding = reading.hiding()
            hidden = hidden | {gpu: hiding for gpu in ids if gpu not in kept}
    if doubt:
        return Outcome("unknown", reason=doubt, kept=kept, hidden=hidden)
    reason = f"every GPU is {reading.hiding()}" if reading and not kept else ""
    return Outcome("listed", tuple(kept), reason, kept, hidden)


def _doubt(cards: Sequence[KernelGpu], reading: Reading | None, env: Mapping[str, str]) -> str:
    """Why only the driver knows the list, if that is so."""
    if reading and (reading.doubt or not reading.picks):
        return reading.doubt
    named = reading is not None and by_uuid(reading)
    for card in [cards[position] for position in reading.picks] if reading and named else cards:
        if in_mig_mode(card):
            return f"{card.id} has MIG slices, and only the driver knows which of them CUDA lists"
        if card.access == "lost":
            return f"{card.id} is lost, and only the driver knows whether CUDA starts and counts it"
    if named or env.get(ORDER) == PCI_ORDER or _alike(cards):
        return ""
    return (
        "the cards are not all of one model, and only the driver knows which it takes for the "
        f"fastest: set {ORDER}={PCI_ORDER}, or name them by UUID"
    )


def _alike(cards: Sequence[KernelGpu]) -> bool:
    """Fastest first leaves cards of one model in PCI order."""
    models = {card.device_id or card.name or card.id for card in cards}
    return len(models) == 1


RULE = NvidiaRule()
