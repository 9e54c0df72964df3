"""The direct links between GPUs, from the kernel and from the adapters."""

import attrs

from ur_py.device.objects import roots
from ur_py.device.query import links_of
from ur_py.info import AdapterError, InvalidValueError
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.wiring import CardLink


def card_links(inventory: Inventory) -> list[CardLink]:
    """Each link once, although an adapter reports it from both ends. It starts every backend."""
    reported = {}
    for adapter in list(inventory.origin.adapters.values()):
        for device in roots(adapter):
            try:
                links = links_of(device)
            except AdapterError as error:
                if isinstance(error.__cause__, InvalidValueError):  # a damaged snapshot
                    raise error.__cause__ from None
                continue  # the GPU's entry says what is wrong with it
            for link in links:
                if link.other and link.other < link.one:
                    link = attrs.evolve(link, one=link.other, other=link.one)
                reported[link.kind, link.one, link.other] = link
    return [*inventory.machine.links, *reported.values()]
