"""The variables that show AMD's runtimes exactly some GPUs.

ROCR_VISIBLE_DEVICES does all the choosing: HSA, HIP and OpenCL then agree on every index, and it
took UUIDs before HIP did.
"""

from collections import Counter
from collections.abc import Iterable, Sequence, Set

from ur_adapters._amd.mask_parsers import HIP, OPENCL, ROCR, kfd_order, refusal
from ur_py.info.errors import AdapterError, DeviceNotFoundError
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.text import require_open


def expose(
    gpus: Sequence[KernelGpu], chosen: Iterable[str], cuda_mask_set: bool
) -> tuple[dict[str, str | None], list[str]]:
    values: dict[str, str | None] = dict.fromkeys((ROCR, HIP, OPENCL))
    nodes = kfd_order(gpus)
    numbers = {gpu: number for number, gpu in enumerate(nodes)}
    wanted, warnings = _expand(gpus, chosen, numbers.keys())
    if wanted and (cause := refusal(nodes)):
        raise AdapterError(cause)
    if gpus:
        owners = Counter(gpu.vendor_uuid for gpu in nodes)
        unique = {uuid for uuid, count in owners.items() if count == 1}
        values[ROCR] = ",".join(
            gpu.vendor_uuid if gpu.vendor_uuid and gpu.vendor_uuid in unique else str(numbers[gpu])
            for gpu in wanted
        )
    if wanted and cuda_mask_set:  # HIP would take NVIDIA's mask for its own
        values[HIP] = ",".join(map(str, range(len(wanted))))
    return values, warnings


def _expand(
    gpus: Sequence[KernelGpu], chosen: Iterable[str], counted: Set[KernelGpu]
) -> tuple[list[KernelGpu], list[str]]:
    """The records behind the ids, each once. A partitioned card stands for its partitions."""
    named: dict[str, list[KernelGpu]] = {}
    for gpu in gpus:
        for name in {gpu.id, str(gpu.address)}:
            named.setdefault(name, []).append(gpu)
    wanted, warnings = [], []
    for name in chosen:
        if name not in named:
            raise DeviceNotFoundError("the kernel shows no such AMD GPU", device=name)
        # A container may have been granted only some of a card's partitions.
        granted = [gpu for gpu in named[name] if gpu.access != "hidden"] or named[name]
        if len(granted) < len(named[name]):
            count = f"{len(granted)} of its {len(named[name])}"
            warnings.append(f"{name}: this process may open only {count} partitions")
        for gpu in granted:
            require_open(gpu)
            if gpu not in counted:
                raise DeviceNotFoundError(
                    "no mask can show it: KFD has no node for it", device=name
                )
        wanted += granted
    return list(dict.fromkeys(wanted)), warnings
