"""What a measurement keeps of its samples. It does not grow with the time measured."""

MOST_WATTS = 5_000.0  # of any one card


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


class Energy:
    """One sensor's joules: its counter's growth, and its power where the counter leaves a gap."""

    def __init__(self, began: float) -> None:
        self._counted: float | None = None
        # The last good reading of the counter, and its time.
        self._counter: tuple[float, float] | None = None
        # The power integrated since then, and the last sample of power with its time.
        self._integrated: float | None = None
        self._watts: float | None = None
        self._time = began

    def add_power(self, time: float, watts: float) -> None:
        mean = watts if self._watts is None else (self._watts + watts) / 2
        self._integrated = (self._integrated or 0.0) + mean * max(0.0, time - self._time)
        self._watts, self._time = watts, time

    def skip_to(self, time: float) -> None:
        """The GPU was asleep until now, and so did not draw the power that was last read."""
        self._watts, self._time = None, time

    def add_counter(self, time: float, joules: float, wraps_at: float | None) -> None:
        step = self._integrated
        if self._counter:
            last, last_time = self._counter
            most = MOST_WATTS * max(1.0, time - last_time)
            if joules >= last:
                step = joules - last
                if step > 1000 * most:
                    return  # a stray sample
            elif wraps_at and last <= wraps_at and joules + wraps_at - last <= most:
                step = joules + wraps_at - last
            elif joules <= min(most, last / 2):  # the driver has started again from 0
                step = joules
            elif last - joules <= most:
                return  # an estimate was corrected; wait until it is reached again
        if step is not None:
            self._counted = (self._counted or 0.0) + step
        self._counter, self._integrated, self._time = (joules, time), None, time

    @property
    def value(self) -> float | None:
        parts = [part for part in (self._counted, self._integrated) if part is not None]
        return round(sum(parts), 6) if parts else None
