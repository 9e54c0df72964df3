"""Probe one backend so that a bad driver costs only itself."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs

from ur_py.adapter.loader import create_adapter
from ur_py.device.objects import Adapter, loader_of
from ur_py.device.origin import Origin
from ur_py.process.children import Child, Ending, Nursery, Task


def _work_on(work: Callable[[Adapter], Any], name: str, only: Sequence[str] | None) -> Any:
    origin = Origin()
    origin.looks_up_physical_keys = False  # that would load other backends into this child
    adapter = origin.adapter(name)
    if only is not None:
        loader_of(adapter).adapter.use_only(only)
    return work(adapter)


def probe_backend(
    name: str, work: Callable[[Adapter], Any], timeout: float, nursery: Nursery
) -> Task[Ending]:
    """Run `work` on the backend. If that dies or stalls, try its drivers one by one.

    The first child keeps the whole timeout, so a driver that is only slow is never left out.
    """
    began = time.monotonic()
    deadline = began + timeout
    whole = nursery.start(partial(_work_on, work, name, None))

    def wait_for(children: Sequence[Child], until: float) -> Task[None]:
        while not whole.has_succeeded and time.monotonic() < until:
            pending = [child for child in children if not child.done]
            if not pending:
                return
            yield (pending if whole.done else [*pending, whole]), until

    yield from wait_for([whole], began + timeout / 3)
    rest, faults = None, []
    if not whole.has_succeeded:
        finder = nursery.start(lambda: list(create_adapter(name).drivers()))
        yield from wait_for([finder], deadline)
        drivers = [] if whole.has_succeeded else finder.result or []
        alone = {
            driver: nursery.start(partial(_work_on, work, name, [driver])) for driver in drivers
        }
        yield from wait_for(list(alone.values()), (time.monotonic() + deadline) / 2)
        good = [driver for driver, child in alone.items() if child.has_succeeded]
        faults = [f"{d} {child.trouble(timeout)}" for d, child in alone.items() if d not in good]
        if good and faults:
            rest = alone[good[0]]
            if len(good) > 1:
                rest = nursery.start(partial(_work_on, work, name, good))
        yield from wait_for([whole, rest] if rest else [whole], deadline)

    if rest and rest.has_succeeded and not whole.has_succeeded:
        return Ending(rest.result, faults=[f"left out, as {fault}" for fault in faults])
    probed = whole.ending(timeout, "its driver")
    return attrs.evolve(probed, reason="; ".join(faults)) if faults and probed.reason else probed
