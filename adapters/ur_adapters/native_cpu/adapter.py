"""One platform with one device, on every machine."""

from collections.abc import Mapping

from ur_adapters.native_cpu import table
from ur_adapters.native_cpu.host import Host
from ur_py.adapter import BaseAdapter, Listing
from ur_py.kernel.sysroot import Sysroot

# Lines of cpuinfo that change by the moment, or describe only the first CPU's place.
NOT_OF_THE_MODEL = (
    "processor",
    "cpu MHz",
    "clock",
    "physical id",
    "core id",
    "apicid",
    "initial apicid",
)


class NativeCpuAdapter(BaseAdapter[Host]):
    kind = "compute"
    device_table = table.DEVICE_TABLE
    platform_table = table.PLATFORM_TABLE

    def start(self) -> Listing[Host]:
        return Listing([(None, [Host(Sysroot.from_environment())])])

    def native_info(self, handle: Host) -> Mapping[str, object]:
        lines = handle.cpuinfo().items()
        return {name: value for name, value in lines if name not in NOT_OF_THE_MODEL}
