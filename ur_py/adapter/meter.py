"""What a meter is: a vendor's way to read one GPU's sensors and processes, in the caller."""

import time
from _thread import RLock
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from ur_py.adapter.sensors import Reader, Sensor, possible
from ur_py.info import (
    AdapterError,
    DeviceInfo,
    DeviceNotFoundError,
    PciAddress,
    UnsupportedInfoError,
    UrError,
    Uuid,
)
from ur_py.info.errors import describe, with_kind
from ur_py.kernel.pci import PciFunction
from ur_py.kernel.sysroot import Sysroot

if TYPE_CHECKING:
    from ur_py.kernel.processes import ProcessTable

# A rate is the mean since the last reading, unless that is longer ago than this.
FRESH_SECONDS = 10.0

Result = TypeVar("Result")


class Identity(Protocol):
    """What a meter needs of a `Gpu`."""

    @property
    def pci_address(self) -> PciAddress | None: ...
    @property
    def partition(self) -> int | None: ...
    @property
    def uuid(self) -> Uuid | None: ...
    @property
    def indices(self) -> Mapping[str, int]: ...


class Use(NamedTuple):
    """One process on one GPU. `pid` is in the caller's namespace, or None."""

    pid: int | None
    memory: int | None
    utilization: float | None
    is_compute: bool


class Batch:
    """One reading of several GPUs. What they all need from the kernel is read once."""

    def __init__(self) -> None:
        self._results: dict[object, Any] = {}

    @cached_property
    def sysroot(self) -> Sysroot:
        return Sysroot.from_environment()

    def once(self, read: Callable[..., Result], *arguments: object) -> Result:
        """What `read` gave when it was first asked for, with the arguments of that time."""
        if read not in self._results:
            self._results[read] = read(*arguments)
        result: Result = self._results[read]
        return result

    @cached_property
    def processes(self) -> "ProcessTable":
        from ur_py.kernel.processes import ProcessTable

        return ProcessTable(self.sysroot)


def require_awake(card: PciFunction) -> None:
    """Raise for a GPU that runtime power management has suspended. Asking does not wake it."""
    if card.is_asleep():
        raise with_kind(UnsupportedInfoError("it is asleep, and a reading would wake it"), "asleep")


def require_same(wanted: Uuid | None, found: Uuid | None) -> None:
    if wanted and found and wanted != found:
        raise DeviceNotFoundError(f"it was replaced: its UUID is {wanted}, but {found} is there")


class Meter:
    """One GPU, kept between readings. It belongs to the process that made it."""

    # Its sensors' `open` is given `subject`.
    sensors: ClassVar[Sequence[Sensor]] = ()
    # Whether a partition is cut off from all other GPUs, as a MIG slice is.
    isolates_partitions: ClassVar[bool] = False
    # The backend that knows its direct links, if the kernel does not, and whether that backend's
    # library must stay out of the caller.
    link_backend: str | None = None
    links_need_child: ClassVar[bool] = False
    # The joules at which its energy counter may wrap to 0.
    energy_range: ClassVar[float | None] = None
    # The keys whose reading does not wake a sleeping GPU.
    read_while_asleep: ClassVar[Sequence[DeviceInfo]] = ()

    def __init__(self, subject: object) -> None:
        self.subject = subject
        self.lock = RLock()
        # Until this `time.monotonic`, its card is known to be kept from sleeping.
        self.awake_until = 0.0
        self._sensors = {sensor.key: sensor for sensor in self.sensors}
        self._readers: dict[DeviceInfo, tuple[Reader, float]] = {}

    @classmethod
    def find(cls, gpu: Identity, batch: Batch) -> "Meter":
        """Raise `DeviceNotFoundError` if it is not here, or `AdapterError` if its driver fails."""
        raise NotImplementedError

    def is_current(self) -> bool:
        """Whether it still stands for the GPU that was found. If not, that is looked for again."""
        raise NotImplementedError

    def shared_with(self, key: DeviceInfo) -> PciAddress | None:
        """The card whose sensor gives this reading, if that covers other GPUs too."""
        return None

    def uses(self, batch: Batch) -> list[Use]:
        """Its processes, each once."""
        raise NotImplementedError

    def explain(self, sensor: Sensor, error: Exception) -> UrError:
        """A vendor's exception as ours."""
        return AdapterError(f"{sensor.source}: {describe(error)}")

    def sensor(self, key: DeviceInfo) -> Sensor:
        if key not in self._sensors:
            raise UnsupportedInfoError("its driver has no such sensor")
        return self._sensors[key]

    def _reader(self, key: DeviceInfo) -> Reader:
        now = time.monotonic()
        reader, last_used = self._readers.get(key, (None, now))
        if reader is None or now - last_used > FRESH_SECONDS:
            sensor = self.sensor(key)
            try:
                reader = sensor.open(self.subject)
            except UrError:
                raise
            except Exception as error:
                raise self.explain(sensor, error) from error
        self._readers[key] = reader, now
        return reader

    def prepare(self, key: DeviceInfo) -> None:
        """Open the key's sensor. One that needs two samples takes its first."""
        if time.monotonic() - self._readers.get(key, (None, -inf))[1] > FRESH_SECONDS:
            with self.lock, suppress(UrError):  # reading it will say what is wrong
                self._reader(key)

    def read(self, key: DeviceInfo) -> float:
        """The reading in the key's unit, or a `UrError` that says why there is none."""
        with self.lock:
            reader = self._reader(key)
            try:
                value = reader()
            except Exception as error:
                del self._readers[key]  # its file or handle may be another by now
                if isinstance(error, UrError):
                    raise
                raise self.explain(self._sensors[key], error) from error
        return possible(key, value)
