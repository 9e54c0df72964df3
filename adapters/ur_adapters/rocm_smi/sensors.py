"""ROCm SMI's readings, for both its keys and its events. Events have PAPI's names and units.

A partition reads its card's sensors.
"""

from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_uint32, c_uint64
from functools import cached_property, partial
from typing import Any

from ur_adapters.rocm_smi import abi
from ur_adapters.rocm_smi.gpu import Gpu
from ur_adapters.rocm_smi.library import AmdSmi
from ur_py.adapter.sensors import Reader, Sensor, Total, Window
from ur_py.info import DeviceInfo as Key
from ur_py.info import ThrottleReason, UnsupportedInfoError

RSMI_TEMP_CURRENT = 0
RSMI_TEMP_TYPE_EDGE, RSMI_TEMP_TYPE_JUNCTION, RSMI_TEMP_TYPE_MEMORY = 0, 1, 2
RSMI_MEM_TYPE_VRAM, RSMI_MEM_TYPE_VIS_VRAM, RSMI_MEM_TYPE_GTT = 0, 1, 2
RSMI_CLK_TYPE_SYS, RSMI_CLK_TYPE_DF, RSMI_CLK_TYPE_SOC, RSMI_CLK_TYPE_MEM = 0, 1, 3, 4
# What the firmware's table holds for an activity that it does not measure.
NO_ACTIVITY = 0xFFFF
ALL_ONES = 2**64 - 1
# The groups of SMU_THROTTLER_*_BIT, in the kernel's amdgpu_smu.h.
THROTTLERS = {
    ThrottleReason.POWER_CAP: 0xFFFF,
    ThrottleReason.CURRENT_LIMIT: 0xFFFF << 16,
    ThrottleReason.THERMAL_LIMIT: 0xFFFFFF << 32,
    ThrottleReason.OTHER: 0xFF << 56,
}

TOTAL, USAGE = "rsmi_dev_memory_total_get", "rsmi_dev_memory_usage_get"
POWER_RANGE, LEVELS = "rsmi_dev_power_cap_range_get", "rsmi_dev_gpu_clk_freq_get"
FAN, METRICS = "rsmi_dev_fan_speed_get", "rsmi_dev_gpu_metrics_info_get"
# The sources of keys for which AMD SMI has a call of another shape.
AMD_SMI_SOURCES = {POWER_RANGE: "amdsmi_get_power_cap_info"}


class Subject:
    """A GPU, whose calls go to its card. A lost card fails each, whatever the library says."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.smi = gpu, gpu.smi
        self.is_amd_smi = isinstance(gpu.smi, AmdSmi)

    def call(self, function: str, *arguments: object) -> None:
        try:
            self.smi.call(function, self.gpu.card_ref, *arguments)
        finally:
            self.gpu.require_present()

    def number(self, function: str, ctype: Any, *arguments: object) -> int:
        result = ctype()
        self.call(function, *arguments, byref(result))
        return int(result.value)

    def _traffic(self) -> list[int]:
        values = [c_uint64() for _ in range(3)]
        function = "rsmi_dev_pci_throughput_get"
        self.call(function, *map(byref, values))
        return [value.value for value in values]

    @cached_property
    def traffic(self) -> Callable[[], list[int]]:
        """The kernel counts for one second in each call, so its three values share one."""
        self.gpu.require_present()
        card = self.gpu.card()
        if not card.sysroot.exists(f"{card.path}/pcie_bw"):
            raise UnsupportedInfoError("this GPU does not count its PCIe traffic")
        return Window(lambda: None, lambda *_: self._traffic(), shortest=0.05)


Opener = Callable[[Subject], Reader]


def number(function: str, ctype: Any, *arguments: int) -> Opener:
    return lambda subject: lambda: subject.number(function, ctype, *arguments)


def activity(function: str, member: int) -> Opener:
    """`member` is its place in amdsmi_engine_usage_t."""

    def read(subject: Subject) -> int:
        if not subject.is_amd_smi:
            return subject.number(function, c_uint32)
        usage = abi.roomy(c_uint32 * 3)
        subject.call("amdsmi_get_gpu_activity", usage)
        if usage[member] >= NO_ACTIVITY:
            raise UnsupportedInfoError("this GPU does not measure it")
        return int(usage[member])

    return lambda subject: lambda: read(subject)


def memory(function: str, pool: int) -> Opener:
    def open_memory(subject: Subject) -> Reader:
        if subject.gpu.is_part:
            cause = f"{subject.smi.title} may give a partition its whole card's memory"
            raise UnsupportedInfoError(cause)
        return number(function, c_uint64, pool)(subject)

    return open_memory


def free_memory(subject: Subject) -> Reader:
    read_total, read_used = (memory(each, RSMI_MEM_TYPE_VRAM)(subject) for each in (TOTAL, USAGE))

    def read() -> float:
        total, used = read_total(), read_used()
        # The driver always holds some. The library gives 0 with success where it read nothing.
        if not (total and used):
            raise UnsupportedInfoError("the driver does not say how much memory is in use")
        return total - used

    return read


def temperature(sensor: int) -> Opener:
    def open_temperature(subject: Subject) -> Reader:
        if not subject.is_amd_smi:
            return number("rsmi_dev_temp_metric_get", c_int64, sensor, RSMI_TEMP_CURRENT)(subject)
        degrees = number("amdsmi_get_temp_metric", c_int64, sensor, RSMI_TEMP_CURRENT)(subject)
        return lambda: 1000 * degrees()

    return open_temperature


def _levels(subject: Subject, domain: int) -> Any:
    levels = abi.roomy(subject.smi.layout("frequencies"))
    subject.call(LEVELS, domain, byref(levels))
    return levels


def highest_megahertz(domain: int) -> Opener:
    return lambda subject: lambda: int(max(_levels(subject, domain).frequency)) // 10**6


def clock(domain: int) -> Opener:
    def read(subject: Subject) -> int:
        levels = _levels(subject, domain)
        if levels.current >= min(levels.num_supported, len(levels.frequency)):
            raise UnsupportedInfoError("the driver marks no level as the current one")
        return int(levels.frequency[levels.current])

    return lambda subject: lambda: read(subject)


def _power_range(subject: Subject) -> tuple[int, int]:
    """The lowest and the highest power limit that can be set, in mW."""
    if subject.is_amd_smi:
        caps = abi.roomy(subject.smi.layout("power_caps"))
        subject.call(AMD_SMI_SOURCES[POWER_RANGE], abi.FIRST_SENSOR, byref(caps))
        lowest, highest = caps.min_power_cap, caps.max_power_cap
    else:
        top = c_uint64()
        lowest = subject.number(POWER_RANGE, c_uint64, abi.FIRST_SENSOR, byref(top))
        highest = top.value
    if highest in (0, ALL_ONES):  # AMD SMI succeeds if it could fill any other field
        raise UnsupportedInfoError("the card has no range of power caps")
    return lowest // 1000, highest // 1000


def power_bound(place: int) -> Opener:
    return lambda subject: lambda: _power_range(subject)[place]


def fan_percent(subject: Subject) -> int:
    speed = subject.number(FAN, c_int64, abi.FIRST_SENSOR)
    top = subject.number("rsmi_dev_fan_speed_max_get", c_uint64, abi.FIRST_SENSOR)
    return round(100 * speed / top)


def throttle_reasons(subject: Subject) -> int:
    metrics = abi.roomy(subject.smi.layout("metrics"), fill=0xFF)
    subject.call(METRICS, byref(metrics))
    bits = metrics.indep_throttle_status
    if bits == ALL_ONES:
        raise UnsupportedInfoError("this card's metrics do not say what throttles it")
    return sum(reason for reason, group in THROTTLERS.items() if bits & group)


def energy(subject: Subject) -> Reader:
    function = "rsmi_dev_energy_count_get"
    microjoules_per_tick = c_float()

    def read_ticks() -> int:
        ticks = c_uint64()
        subject.call(function, byref(ticks), byref(microjoules_per_tick), byref(c_uint64()))
        if ticks.value == ALL_ONES:
            raise UnsupportedInfoError("this GPU does not count its energy")
        return ticks.value

    total = Total(read_ticks)
    return lambda: int(total() * microjoules_per_tick.value)


def replays(subject: Subject) -> Reader:
    return Total(lambda: subject.number("rsmi_dev_pci_replay_counter_get", c_uint64))


def traffic(event: str, member: int, unit: str, description: str) -> Sensor:
    def open_traffic(subject: Subject) -> Reader:
        read = subject.traffic
        return lambda: read()[member]

    description += "; a reading takes a second"
    return Sensor(event, unit, description, open_traffic, is_slow=True)


POOLS = {
    "VRAM": (RSMI_MEM_TYPE_VRAM, "the GPU's own memory"),
    "VIS_VRAM": (RSMI_MEM_TYPE_VIS_VRAM, "the GPU's memory that the CPU can see"),
    "GTT": (RSMI_MEM_TYPE_GTT, "the host memory that the GPU can map"),
}
THERMOMETERS = {
    RSMI_TEMP_TYPE_EDGE: "at the chip's edge",
    RSMI_TEMP_TYPE_JUNCTION: "at the chip's hottest spot",
    RSMI_TEMP_TYPE_MEMORY: "of the memory",
}
CLOCKS = {
    "System": (RSMI_CLK_TYPE_SYS, "Clock of the compute units"),
    "DataFabric": (RSMI_CLK_TYPE_DF, "Clock of the data fabric"),
    "SOC": (RSMI_CLK_TYPE_SOC, "Clock of the rest of the chip"),
    "Memory": (RSMI_CLK_TYPE_MEM, "Memory clock"),
}

# fmt: off
SENSORS = (
    Sensor("busy_percent", "%", "Time in which the GPU was busy",
        activity("rsmi_dev_busy_percent_get", 0)),
    Sensor("memory_busy_percent", "%", "Time in which its memory was busy",
        activity("rsmi_dev_memory_busy_percent_get", 1)),
    *(Sensor(f"mem_total_{name}", "B", f"Size of {what}", memory(TOTAL, pool),
        key=Key.GLOBAL_MEM_SIZE if pool == RSMI_MEM_TYPE_VRAM else None, source=TOTAL)
        for name, (pool, what) in POOLS.items()),
    *(Sensor(f"mem_usage_{name}", "B", f"Use of {what}", memory(USAGE, pool))
        for name, (pool, what) in POOLS.items()),
    Sensor(None, "B", "Free memory",
        free_memory, key=Key.GLOBAL_MEM_FREE, source=f"{USAGE} taken from the total"),
    Sensor("power_average:sensor=0", "uW", "Mean power over a short time",
        number("rsmi_dev_power_ave_get", c_uint64, abi.FIRST_SENSOR)),
    Sensor("current_socket_power", "uW", "Power at this instant, from MI300 on",
        number("rsmi_dev_current_socket_power_get", c_uint64)),
    Sensor("power_cap:sensor=0", "uW", "Power limit",
        number("rsmi_dev_power_cap_get", c_uint64, abi.FIRST_SENSOR)),
    Sensor(None, "mW", "Lowest power limit that can be set",
        power_bound(0), key=Key.MIN_POWER_LIMIT, source=POWER_RANGE),
    Sensor(None, "mW", "Highest power limit that can be set",
        power_bound(1), key=Key.MAX_POWER_LIMIT, source=POWER_RANGE),
    Sensor("energy_count", "uJ", "Energy used", energy, "count"),
    *(Sensor(f"temp_current:sensor={sensor}", "mdegC", f"Temperature {where}", temperature(sensor))
        for sensor, where in THERMOMETERS.items()),
    Sensor("fan_rpms:sensor=0", "rpm", "Fan speed",
        number("rsmi_dev_fan_rpms_get", c_int64, abi.FIRST_SENSOR)),
    Sensor(None, "%", "Fan speed, against its highest",
        lambda subject: partial(fan_percent, subject), key=Key.FAN_SPEED, source=FAN),
    *(Sensor(f"gpu_clk_freq_{name}:current", "Hz", what, clock(domain))
        for name, (domain, what) in CLOCKS.items()),
    Sensor(None, "MHz", "Highest clock of the compute units",
        highest_megahertz(RSMI_CLK_TYPE_SYS), key=Key.MAX_CLOCK_FREQUENCY, source=LEVELS),
    Sensor(None, "MHz", "Highest memory clock",
        highest_megahertz(RSMI_CLK_TYPE_MEM), key=Key.MEMORY_CLOCK_RATE, source=LEVELS),
    Sensor(None, None, "What holds the clocks down",
        lambda subject: partial(throttle_reasons, subject),
        key=Key.CURRENT_CLOCK_THROTTLE_REASONS, source=METRICS),
    traffic("pci_throughput_sent", 0, "packet/s", "PCIe packets sent"),
    traffic("pci_throughput_received", 1, "packet/s", "PCIe packets received"),
    traffic("pci_max_packet_size", 2, "B", "Largest payload of a PCIe packet"),
    Sensor("pci_replay_counter", None, "PCIe packets that were sent again", replays, "count"),
)
# fmt: on


def read_once(sensor: Sensor, gpu: Gpu) -> object:
    """One reading, for a key."""
    gpu.require_present()
    return sensor.open(Subject(gpu))()
