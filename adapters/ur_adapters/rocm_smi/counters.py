"""The `rocm_smi` component. Its events are in the table of sensors."""

from contextlib import ExitStack

from ur_adapters.rocm_smi.gpu import Gpu
from ur_adapters.rocm_smi.sensors import SENSORS, Subject
from ur_py.adapter.counters import PolledComponent


class RocmSmiComponent(PolledComponent[Gpu]):
    backend = "rocm_smi"
    sensors = SENSORS

    def subject(self, handle: Gpu, cleanup: ExitStack) -> Subject:
        return Subject(handle)
