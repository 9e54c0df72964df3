"""A system backend's sensors. Its keys and its counter events are both made from one table."""

import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from ur_py.adapter.protocol import Handle, Row, Sourced
from ur_py.info import AdapterWarning, DeviceInfo, UnsupportedInfoError

Kind = Literal["count", "gauge"]
# A gauge's reader gives its value. A count's gives a total that never falls, from any origin.
Reader = Callable[[], float]
Snapshot = TypeVar("Snapshot")
Result = TypeVar("Result")

# The least and the most that a working sensor reads, in the key's unit. Outside lie a dead sensor's
# 0 and the sentinels: all ones in 16, 32 or 64 bits, whatever unit they were then scaled to.
POSSIBLE = {
    DeviceInfo.UTILIZATION: (0, 100),
    DeviceInfo.GLOBAL_MEM_USED: (0, 1 << 46),
    DeviceInfo.GLOBAL_MEM_FREE: (0, 1 << 46),
    DeviceInfo.POWER_USAGE: (1, 4_000_000),
    DeviceInfo.CURRENT_POWER_LIMIT: (1, 4_000_000),
    DeviceInfo.ENERGY: (1, 10**16),
    DeviceInfo.TEMPERATURE: (1, 200),
    DeviceInfo.CURRENT_CLOCK_FREQUENCY: (0, 20_000),
}


class Sensor(NamedTuple):
    """One reading of a GPU. It is a counter event, a key, or both."""

    # Its name as an event, without the `component:::`. None if it is only a key.
    event: str | None
    unit: str | None
    description: str
    # Takes the backend's subject (a GPU, and what its readers share), and returns a reader.
    open: Callable[[Any], Reader]
    kind: Kind = "gauge"
    # The key that it answers, in the same unit, and the vendor's call to name as the source.
    key: DeviceInfo | None = None
    source: str = ""
    # Whether a partition, slice or tile reads its whole card's value.
    is_card_wide: bool = True
    # A reading takes long, and `open` has already shown that the GPU has it.
    is_slow: bool = False


def possible(key: DeviceInfo, value: float) -> float:
    """The value, unless no working sensor could give it: that is an `UnsupportedInfoError`."""
    if key in POSSIBLE and not POSSIBLE[key][0] <= value <= POSSIBLE[key][1]:
        raise UnsupportedInfoError(f"the sensor reads {value:g}, which means that it has no value")
    return value


def key_rows(
    sensors: Iterable[Sensor], read_once: Callable[[Sensor, Handle], Any]
) -> dict[DeviceInfo, Row[Handle]]:
    """A row for each sensor that answers a key. `read_once` opens it on a device and reads it."""

    def row(key: DeviceInfo, sensor: Sensor) -> Row[Handle]:
        def read(handle: Handle) -> object:
            value = read_once(sensor, handle)
            if key not in POSSIBLE:
                return value
            if isinstance(value, Sourced):
                return Sourced(round(possible(key, cast(float, value.value))), value.source)
            return round(possible(key, value))

        return Row(sensor.source, read)

    return {sensor.key: row(sensor.key, sensor) for sensor in sensors if sensor.key is not None}


class Total:
    """A reader over a hardware counter of `bits` bits: all that it has counted since now."""

    def __init__(self, read: Callable[[], int], bits: int = 64) -> None:
        self._read = read
        self._modulus = 1 << bits
        self._last = read()
        self._total = 0

    def __call__(self) -> int:
        now = self._read()
        step = now - self._last
        if step < 0:
            if -step > self._modulus // 2:
                step += self._modulus
            elif now < self._last // 2:
                # The driver was reset, or the hardware's counter is narrower than the API's.
                lost = f"a counter fell from {self._last} to {now}: its total misses that interval"
                warnings.warn(lost, AdapterWarning, 2)
                step = now
            else:
                return self._total  # an estimate was corrected; wait until it is reached again
        self._last = now
        self._total += step
        return self._total


class Window(Generic[Snapshot, Result]):
    """A rate: `compare(earlier, later)` over the time since the last reading.

    A shorter span than `shortest` seconds would be noise. So the first reading waits for it, and
    one that comes sooner after another repeats it.
    """

    def __init__(
        self,
        take: Callable[[], Snapshot],
        compare: Callable[[Snapshot, Snapshot], Result],
        shortest: float,
    ) -> None:
        self._take, self._compare, self._shortest = take, compare, shortest
        self._earlier = take()
        self._due = time.monotonic() + shortest
        self._result: Result | None = None

    def __call__(self) -> Result:
        wait = self._due - time.monotonic()
        if wait > 0:
            if self._result is not None:
                return self._result
            time.sleep(wait)
        later = self._take()
        self._result = self._compare(self._earlier, later)
        self._earlier, self._due = later, time.monotonic() + self._shortest
        return self._result
