"""The variables that show AMD's runtimes exactly some GPUs.

In the style "uuid", ROCR_VISIBLE_DEVICES does all the choosing: HSA, HIP and OpenCL then agree on
every index, and it took UUIDs before HIP did. In the style "index", HIP_VISIBLE_DEVICES does, as
frameworks read that one. It confines only HIP.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ur_adapters._amd.mask_parsers import CUDA, HIP, OPENCL, ROCR, kfd_order, refusal
from ur_py.info.errors import AdapterError, DeviceNotFoundError
from ur_py.kernel.gpus import KernelGpu
from ur_py.masks.rule import MaskStyle
from ur_py.masks.text import require_open


class AmdExposer:
    """It looks at all the GPUs once, so that each call costs only as much as it chooses."""

    def __init__(self, gpus: Sequence[KernelGpu], env: Mapping[str, str], style: MaskStyle) -> None:
        self._env = env
        self._variable = ROCR if style == "uuid" else HIP
        nodes = kfd_order(gpus)
        self._refusal = refusal(nodes)
        owners = Counter(gpu.vendor_uuid for gpu in nodes if style == "uuid")
        self._tokens = {
            gpu: (owners[gpu.vendor_uuid] == 1 and gpu.vendor_uuid) or str(number)
            for number, gpu in enumerate(nodes)
        }
        self._named: dict[str, list[KernelGpu]] = {}
        for gpu in gpus:
            for name in {gpu.id, str(gpu.address)}:
                self._named.setdefault(name, []).append(gpu)

    def __call__(
        self, chosen: Iterable[str], decided: Mapping[str, str | None]
    ) -> tuple[dict[str, str | None], list[str]]:
        wanted, warnings = self._expand(chosen)
        if wanted and self._refusal:
            raise AdapterError(self._refusal)
        values: dict[str, str | None] = dict.fromkeys((ROCR, HIP, OPENCL))
        if wanted and decided.get(CUDA, self._env.get(CUDA)) is not None:
            values[HIP] = ",".join(map(str, range(len(wanted))))  # or it would take NVIDIA's mask
        values[self._variable] = ",".join(self._tokens[gpu] for gpu in wanted)
        return values, warnings

    def _expand(self, chosen: Iterable[str]) -> tuple[list[KernelGpu], list[str]]:
        """The records behind the ids, each once. A partitioned card stands for its partitions."""
        wanted, warnings = [], []
        for name in chosen:
            if name not in self._named:
                raise DeviceNotFoundError("the kernel shows no such AMD GPU", device=name)
            named = self._named[name]
            # A container may have been granted only some of a card's partitions.
            granted = [gpu for gpu in named if gpu.access != "hidden"] or named
            if len(granted) < len(named):
                count = f"{len(granted)} of its {len(named)}"
                warnings.append(f"{name}: this process may open only {count} partitions")
            for gpu in granted:
                require_open(gpu)
                if gpu not in self._tokens:
                    cause = "no mask can show it: KFD has no node for it"
                    raise DeviceNotFoundError(cause, device=name)
            wanted += granted
        return list(dict.fromkeys(wanted)), warnings
