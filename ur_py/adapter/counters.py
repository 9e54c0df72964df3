"""What a counter component is: the events of one backend's GPUs, and a way to read them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, Generic

import attrs

from ur_py.adapter.protocol import Handle
from ur_py.adapter.sensors import Kind, Reader, Sensor
from ur_py.info import AdapterError, PciAddress, UnsupportedInfoError, UrError
from ur_py.info.errors import describe


@attrs.frozen
class Event:
    """What `list_events` says of an event: its name, description, unit and kind.

    A "count" accumulates from the start of its set. A "gauge" is a level, such as a temperature.
    """

    name: str
    description: str
    unit: str | None
    kind: Kind


class Session:
    """Events being read on one GPU, with a reader for each. The core calls it under a lock."""

    readers: Sequence[Reader] = ()
    # Where one call fetches all the values, this makes it. It comes before the readers.
    collect: Callable[[], None] | None = None

    def reset(self) -> None:
        """Begin anew what gauges average over. The core itself takes counts back to zero."""

    def close(self) -> None:
        """Free the hardware. Readers keep what was last collected."""


class Component(Generic[Handle]):
    """Importing and constructing one loads no driver. Its names lack the `component:::`."""

    # The backend whose handles it is given.
    backend: ClassVar[str]
    # Whether it counts only the work of the process that reads it.
    in_process: ClassVar[bool] = False
    # What owns a GPU's counters, where one set at a time can use them.
    exclusive: ClassVar[str | None] = None
    # Why it cannot be read from a sampling thread, if it cannot.
    why_not_sampled: ClassVar[str | None] = None
    # All its names, where they are known without a driver.
    names: ClassVar[Sequence[str] | None] = None

    def start(self) -> None:
        """Load what must come before the backend. `AbsentError` or `AdapterError` disables it."""

    def attach(self, handles: Sequence[Handle]) -> None:
        """The same for what must come after. `handles` are the backend's, and there is one."""

    def number(self, handle: Handle, index: int) -> int:
        """The GPU's number in `:device=N`, given its index in the backend."""
        return index

    def events(self, handle: Handle) -> Iterable[Event]:
        """The events that this GPU has."""
        raise NotImplementedError

    def find(self, handle: Handle, name: str) -> Event | None:
        """The event in its one proper spelling. Raise where only other GPUs have it."""
        raise NotImplementedError

    def is_card_wide(self, name: str) -> bool:
        """Whether a partition, slice or tile reads its whole card's value. `name` is lower case."""
        return False

    def other_card(self, handle: Handle, name: str) -> PciAddress | None:
        """The address whose sensor an event reads, if another GPU's. `name` is lower case."""
        return None

    def check(self, handle: Handle, events: Sequence[Event]) -> None:
        """Raise `UnsupportedInfoError` where the GPU cannot count all these at once."""

    def open(self, handle: Handle, events: Sequence[Event]) -> Session:
        """Start counting. A failure leaves the hardware free."""
        raise NotImplementedError

    def explain(self, error: Exception) -> UrError:
        """A vendor's exception as ours, so that readers can be the vendor's bare calls."""
        return AdapterError(describe(error))


class PolledComponent(Component[Handle]):
    """A table of sensors, which any number of sets and processes can read at once."""

    sensors: ClassVar[Sequence[Sensor]]
    # Those of the sensors that are events, by name.
    table: ClassVar[Mapping[str, Sensor]]

    def __init_subclass__(cls) -> None:
        cls.table = {sensor.event: sensor for sensor in cls.sensors if sensor.event}
        cls.names = list(cls.table)

    def subject(self, handle: Handle, cleanup: ExitStack) -> Any:
        """What the sensors of one session share."""
        return handle

    def is_card_wide(self, name: str) -> bool:
        return any(s.is_card_wide for event, s in self.table.items() if event.lower() == name)

    def _try(self, subject: object, name: str) -> Event:
        sensor = self.table[name]
        try:
            read = sensor.open(subject)
            if not sensor.is_slow:
                read()
        except UrError:
            raise
        except Exception as error:
            raise self.explain(error) from error
        return Event(name, sensor.description, sensor.unit, sensor.kind)

    def events(self, handle: Handle) -> Iterator[Event]:
        failures, found = [], False
        with ExitStack() as cleanup:
            subject = self.subject(handle, cleanup)
            for name in self.table:
                try:
                    yield self._try(subject, name)
                    found = True
                except UnsupportedInfoError:
                    pass
                except AdapterError as error:
                    failures.append(error)
        if failures and not found:
            raise failures[0]

    def find(self, handle: Handle, name: str) -> Event | None:
        for known in self.table:
            if known.lower() == name.lower():
                with ExitStack() as cleanup:
                    return self._try(self.subject(handle, cleanup), known)
        return None

    def open(self, handle: Handle, events: Sequence[Event]) -> Session:
        with ExitStack() as cleanup:
            subject = self.subject(handle, cleanup)
            readers = [self.table[event.name].open(subject) for event in events]
            return _PolledSession(readers, cleanup.pop_all())


class _PolledSession(Session):
    def __init__(self, readers: Sequence[Reader], cleanup: ExitStack) -> None:
        self.readers = readers
        self._cleanup = cleanup

    def close(self) -> None:
        self._cleanup.close()
