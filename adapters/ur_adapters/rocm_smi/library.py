"""ROCm SMI and AMD SMI behind one way of calling. AMD SMI wraps the former, call for call."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar

from ur_adapters._amd.rocm import open_rocm, why_not_working
from ur_adapters.rocm_smi import abi
from ur_py.adapter import AbsentError
from ur_py.adapter.library import symbol
from ur_py.info import AdapterError, UnsupportedInfoError
from ur_py.info.coerce import to_text

# The calls whose arguments are the same in both libraries.
AMD_SMI_NAMES = {
    "rsmi_status_string": "amdsmi_status_code_to_string",
    "rsmi_dev_pci_id_get": "amdsmi_get_gpu_bdf_id",
    "rsmi_dev_id_get": "amdsmi_get_gpu_id",
    "rsmi_dev_revision_get": "amdsmi_get_gpu_revision",
    "rsmi_dev_subsystem_id_get": "amdsmi_get_gpu_subsystem_id",
    "rsmi_dev_memory_total_get": "amdsmi_get_gpu_memory_total",
    "rsmi_dev_memory_usage_get": "amdsmi_get_gpu_memory_usage",
    "rsmi_dev_gpu_clk_freq_get": "amdsmi_get_clk_freq",
    "rsmi_dev_fan_speed_get": "amdsmi_get_gpu_fan_speed",
    "rsmi_dev_fan_speed_max_get": "amdsmi_get_gpu_fan_speed_max",
    "rsmi_dev_gpu_metrics_info_get": "amdsmi_get_gpu_metrics_info",
    "rsmi_dev_compute_partition_get": "amdsmi_get_gpu_compute_partition",
    "rsmi_dev_memory_partition_get": "amdsmi_get_gpu_memory_partition",
    "rsmi_topo_numa_affinity_get": "amdsmi_get_gpu_topo_numa_affinity",
    "rsmi_dev_energy_count_get": "amdsmi_get_energy_count",
    "rsmi_dev_fan_rpms_get": "amdsmi_get_gpu_fan_rpms",
    "rsmi_dev_pci_replay_counter_get": "amdsmi_get_gpu_pci_replay_counter",
    "rsmi_dev_pci_throughput_get": "amdsmi_get_gpu_pci_throughput",
}


class Smi:
    """Callers name a function as ROCm SMI does, or as AMD SMI does where only it has one."""

    title: ClassVar[str]
    file_names: ClassVar[tuple[str, ...]]
    # The statuses that mean "no answer for this device". Any other is a failure.
    no_answer: ClassVar[dict[str, int]]
    # It came with the release that began to list every partition under its own address.
    partition_function: ClassVar[str]

    def __init__(self) -> None:
        self.library = open_rocm(self.file_names)

    def start(self) -> list[Any]:
        """What names each GPU in a call, in the library's order. It is never shut down."""
        raise NotImplementedError

    def name_of(self, function: str) -> str:
        return function

    def call(self, function: str, *arguments: object) -> None:
        name = self.name_of(function)
        if status := symbol(self.library, name)(*arguments):
            error = UnsupportedInfoError if status in self.no_answer.values() else AdapterError
            raise error(f"{name} gave {self._describe(status)}")

    def number(self, function: str, ctype: Any, *arguments: object) -> int:
        result = ctype()
        self.call(function, *arguments, byref(result))
        return int(result.value)

    def text(self, function: str, *arguments: object) -> str:
        buffer = abi.Text()
        self.call(function, *arguments, buffer, c_size_t(len(buffer)))
        return to_text(buffer.value)

    def _initialise(self, function: str, flags: int) -> None:
        try:
            self.call(function, c_uint64(flags))
        except (AdapterError, UnsupportedInfoError) as error:
            raise why_not_working(error.cause) from None

    def _describe(self, status: int) -> str:
        text = c_char_p()
        if describe := getattr(self.library, self.name_of("rsmi_status_string"), None):
            describe(status, byref(text))
        return to_text(text.value or b"").partition(":")[0] or f"status {status}"


class RocmSmi(Smi):
    title = "ROCm SMI"
    # The major version follows ROCm's in AMD's builds, and is 1 in the distributions'.
    file_names = ("librocm_smi64.so", *(f"librocm_smi64.so.{major}" for major in (1, 7, 6, 5)))
    no_answer = {
        "RSMI_STATUS_NOT_SUPPORTED": 2,
        "RSMI_STATUS_PERMISSION": 4,
        "RSMI_STATUS_NOT_YET_IMPLEMENTED": 9,
        "RSMI_STATUS_NO_DATA": 14,
    }
    partition_function = "rsmi_dev_partition_id_get"

    def start(self) -> list[Any]:
        self._initialise("rsmi_init", 0)
        return [c_uint32(i) for i in range(self.number("rsmi_num_monitor_devices", c_uint32))]


class AmdSmi(Smi):
    title = "AMD SMI"
    # The major version was once the year of the release.
    file_names = ("libamd_smi.so", *(f"libamd_smi.so.{major}" for major in (27, 26, 25, 24, 23)))
    no_answer = {
        "AMDSMI_STATUS_NOT_SUPPORTED": 2,
        "AMDSMI_STATUS_NOT_YET_IMPLEMENTED": 3,
        "AMDSMI_STATUS_NO_PERM": 10,
        "AMDSMI_STATUS_NO_DATA": 40,
    }
    partition_function = "amdsmi_get_gpu_kfd_info"

    def name_of(self, function: str) -> str:
        if function.startswith("amdsmi_"):
            return function
        if function not in AMD_SMI_NAMES:
            raise UnsupportedInfoError(f"AMD SMI has no call like {function}")
        return AMD_SMI_NAMES[function]

    def start(self) -> list[Any]:
        self._initialise("amdsmi_init", abi.AMDSMI_INIT_AMD_GPUS)
        sockets = self._handles("amdsmi_get_socket_handles")
        return [gpu for at in sockets for gpu in self._handles("amdsmi_get_processor_handles", at)]

    def _handles(self, function: str, *arguments: object) -> list[ctypes.c_void_p]:
        count = c_uint32()
        self.call(function, *arguments, byref(count), None)
        handles = (c_void_p * count.value)()
        if count.value:
            self.call(function, *arguments, byref(count), handles)
        return [c_void_p(handle) for handle in handles[: count.value]]


def open_smi() -> Smi:
    try:
        return RocmSmi()
    except AdapterError as error:
        try:
            return AmdSmi()
        except AbsentError:
            raise error from None
