"""What a measurement keeps of its samples. It does not grow with the time measured."""

from typing import NamedTuple

MOST_WATTS = 5_000.0  # of any one card
# A working counter advances several times a second.
DEAD_AFTER_SECONDS = 5.0


class Mean:
    """A mean over time. Each sample stands for the time since the one before it."""

    def __init__(self, began: float) -> None:
        self._time = began
        self._sum = self._seconds = 0.0
        self._latest: float | None = None

    def add(self, time: float, value: float | None) -> None:
        if value is not None:
            self._sum += value * (time - self._time)
            self._seconds += time - self._time
            self._latest = value
        self._time = time

    @property
    def value(self) -> float | None:
        return round(self._sum / self._seconds, 6) if self._seconds > 0 else self._latest


class _Count(NamedTuple):
    """A reading of the counter, and the joules that had been counted up to it."""

    joules: float
    time: float
    counted: float | None

    def most_until(self, time: float) -> float:
        return MOST_WATTS * max(1.0, time - self.time)

    def leads_to(self, time: float, joules: float) -> bool:
        return 0 <= joules - self.joules <= self.most_until(time)


class Energy:
    """One sensor's joules: its counter's growth, and its power where the counter leaves a gap."""

    def __init__(self, began: float) -> None:
        # The last reading of the counter and, if it was a jump, the one before it.
        self._count: _Count | None = None
        self._before_jump: _Count | None = None
        self._has_moved = False
        # The power integrated since the last reading, and the last sample of power with its time.
        self._integrated: float | None = None
        self._watts: float | None = None
        self._time = self._began = began
        self._all_integrated = 0.0

    def add_power(self, time: float, watts: float) -> None:
        mean = watts if self._watts is None else (self._watts + watts) / 2
        joules = mean * max(0.0, time - self._time)
        self._integrated = (self._integrated or 0.0) + joules
        self._all_integrated += joules
        self._watts, self._time = watts, time

    def skip_to(self, time: float) -> None:
        """The GPU was asleep until now, and so did not draw the power that was last read."""
        self._watts, self._time = None, time

    def add_counter(self, time: float, joules: float, wraps_at: float | None) -> None:
        step, last, earlier = self._integrated, self._count, self._before_jump
        if last and earlier and earlier.leads_to(time, joules) and not last.leads_to(time, joules):
            last = earlier  # the counter is back, so the reading between was a stray one
        if last:
            most = last.most_until(time)
            if joules >= last.joules:
                step = joules - last.joules
                if step > 1000 * most:
                    return  # a stray sample
            elif wraps_at and last.joules <= wraps_at and joules + wraps_at - last.joules <= most:
                step = joules + wraps_at - last.joules
            elif joules <= min(most, last.joules / 2):  # the driver has started again from 0
                step = joules
            elif last.joules - joules <= most:
                return  # an estimate was corrected; wait until it is reached again
            self._has_moved |= joules != last.joules
            self._before_jump = None if last.leads_to(time, joules) else last
        counted = last.counted if last else None
        self._count = _Count(joules, time, counted if step is None else (counted or 0.0) + step)
        self._integrated, self._time = None, time

    @property
    def is_stuck(self) -> bool:
        seconds = self._count.time - self._began if self._count else 0
        return not self._has_moved and seconds >= DEAD_AFTER_SECONDS

    @property
    def value(self) -> float | None:
        count = self._count
        if self.is_stuck:
            return round(self._all_integrated, 6) or None
        parts = [part for part in (count and count.counted, self._integrated) if part is not None]
        return round(sum(parts), 6) if parts else None
