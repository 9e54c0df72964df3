"""What it means for CPUs to be near a GPU."""

import os
from collections.abc import Iterable, Set
from typing import TYPE_CHECKING

from ur_py.info import DeviceInfo
from ur_py.inventory.inventory import Inventory
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.topology import Topology
from ur_py.placement.cpus import stated_cpus
from ur_py.placement.visible import visible_gpus

if TYPE_CHECKING:
    from ur_py.device.lookup import DeviceLike


def near_cpus(gpus: Iterable[KernelGpu], topology: Topology) -> frozenset[int]:
    """Empty where it is unknown. For `numa_node` -1 the kernel just lists all CPUs."""
    known = (gpu for gpu in gpus if gpu.numa_node is not None)
    return frozenset().union(*(gpu.cpus or topology.cpus_of(gpu.numa_node) for gpu in known))


def is_near(cpus: Iterable[int], near: Set[int]) -> bool | None:
    return near >= set(cpus) if near else None


def is_near_gpu(
    device: "DeviceLike | None" = None, *, cpus: str | Iterable[int] | None = None
) -> bool | None:
    """Return whether the calling thread can run only on CPUs near a GPU. None means unknown.

    Args:
        device: What `get_device` takes. Without it, all GPUs that the masks leave are meant, and no
            driver is loaded; if the answer differs among them, it is None.
        cpus: A CPU list to judge in place of the thread's affinity.

    Raises:
        DeviceNotFoundError: There is no such GPU, or none is visible.
        InvalidValueError: `cpus` does not fit the machine.
    """
    from ur_py.device.lookup import get_device
    from ur_py.device.objects import origin_of
    from ur_py.device.origin import default_origin
    from ur_py.device.query import answer

    if device is None:
        machine = default_origin().machine()
        gpus = visible_gpus(Inventory(machine, os.environ)).gpus
        near_sets = [near_cpus([gpu], machine.topology) for gpu in gpus]
    else:
        gpu = get_device(device)
        machine = origin_of(gpu).machine()
        is_known = answer(gpu, DeviceInfo.NUMA_NODE).value is not None
        near_sets = [frozenset((is_known and answer(gpu, DeviceInfo.CPU_AFFINITY).value) or ())]
    if cpus is None and not machine.runs_this_process:
        return None
    own = os.sched_getaffinity(0) if cpus is None else stated_cpus(cpus, machine.topology)
    verdicts = {is_near(own, near) for near in near_sets}
    return verdicts.pop() if len(verdicts) == 1 else None
