"""A process that prints each visible GPU's name, UUID and memory."""

import pytest

from tests.benchmarks.harness import PAIRS, process_ratio, python
from tests.support.oracles import has_nvidia_gpu, need_module

OURS = """
import ur_py
for gpu in ur_py.get_gpus():
    print(gpu.name, gpu.vendor_uuid, gpu.memory_total)
"""
WITH_NVITOP = """
from nvitop import Device
for gpu in Device.cuda.all():
    print(gpu.name(), gpu.uuid(), gpu.memory_total())
"""
# It ignores the mask, so it does less than the other two.
WITH_NVML = """
import pynvml
pynvml.nvmlInit()
for index in range(pynvml.nvmlDeviceGetCount()):
    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
    memory = pynvml.nvmlDeviceGetMemoryInfo(gpu)
    print(pynvml.nvmlDeviceGetName(gpu), pynvml.nvmlDeviceGetUUID(gpu), memory.total)
"""


def listing_on_a_real_gpu():
    if not has_nvidia_gpu():
        pytest.skip("needs a real NVIDIA GPU")
    work = "get_gpus: name, UUID and memory / "
    yield from process_ratio(work + "bare nvidia-ml-py", python(OURS), python(WITH_NVML), 1.6)
    need_module("nvitop")
    peer, pairs = python(WITH_NVITOP), PAIRS // 3 + 1
    yield from process_ratio(work + "nvitop", python(OURS), peer, 0.35, pairs=pairs)


def cases():
    return [listing_on_a_real_gpu]
