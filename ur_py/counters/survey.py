"""List each component's events in a child of its own. For a process that is safe to fork."""

import warnings
from functools import partial
from typing import Any

import attrs

from ur_py.adapter import loader
from ur_py.adapter.counters import Event
from ur_py.counters.components import Source
from ur_py.counters.listing import events_of
from ur_py.info import DeviceNotFoundError, UrError
from ur_py.process.children import one_child, run_jobs


@attrs.frozen
class Surveyed:
    """`state` is as an adapter's. Where the GPU asked for is not one of its own, it is absent."""

    state: str
    reason: str | None
    events: list[Event]


def _list(source: Source, device: str | None, trace: Any) -> tuple[str, str | None, list[Any]]:
    loader.trace = trace
    warnings.simplefilter("ignore")
    source.start()
    if source.reason:
        return str(source.state), source.reason, []
    try:
        return "ready", None, [attrs.astuple(event) for event in events_of(source, device)]
    except UrError as error:
        return "absent" if isinstance(error, DeviceNotFoundError) else "failed", str(error), []


def survey(
    sources: list[Source], device: str | None, timeout: float, trace: Any = None
) -> dict[str, Surveyed]:
    works = {source.name: partial(_list, source, device, trace) for source in sources}
    endings = run_jobs(
        {name: one_child(work, timeout, "its driver") for name, work in works.items()}
    )
    found = {}
    for name in works:
        ending = endings[name]
        state, reason, events = ending.result or (ending.state, ending.reason, [])
        found[name] = Surveyed(state, reason, [Event(*fields) for fields in events])
    return found
