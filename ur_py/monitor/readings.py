"""One reading of the GPUs of a listing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ur_py.info import UrError
from ur_py.inventory.processes import list_processes
from ur_py.inventory.status import FIELDS, read_sample
from ur_py.monitor.samples import GpuSample, Listing, Wanted, card_of

if TYPE_CHECKING:
    from ur_py.device.origin import Origin


def _count_errors(samples: Sequence[GpuSample], saved: "Origin | None") -> list[GpuSample]:
    from ur_py.inventory.health import uncorrected_errors

    awake = (each for each in samples if not (each.problem or each.withheld or each.is_asleep))
    by_card = {each.card: each.gpu for each in awake}
    counts = {card: uncorrected_errors(gpu, saved) for card, gpu in by_card.items()}
    return [each._replace(uncorrected_errors=counts.get(each.card)) for each in samples]


def read_listed(listing: Listing, wanted: Wanted, saved: "Origin | None" = None) -> list[GpuSample]:
    fields = [name for name in FIELDS if wanted.energy or name != "energy_j"]
    readings = read_sample(listing.gpus, saved, fields)
    lists = list_processes(listing.gpus, saved)
    samples = [
        GpuSample.unread(gpu, listing, reading.failure.cause)
        if reading.failure
        else GpuSample(
            gpu,
            reading.status,
            None if saved or isinstance(processes, UrError) else processes,
            doubt=listing.doubt,
            is_asleep=reading.is_asleep,
            card_index=listing.card_indices.get(card_of(gpu)),
        )
        for gpu, reading, processes in zip(listing.gpus, readings, lists, strict=True)
    ]
    return _count_errors(samples, saved) if wanted.errors else samples
