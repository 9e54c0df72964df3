"""Where AMD's APIs differ about one GPU, and what like nodes have in common."""

from ur_py.adapter.declared import Declared, Smaller
from ur_py.info import DeviceInfo

DECLARED = Declared(
    smaller=[
        Smaller(
            DeviceInfo.GLOBAL_MEM_SIZE,
            ("hip", "opencl"),
            0.9,
            "the runtimes count the memory that KFD offers, and ROCm SMI all of the card's",
        ),
        Smaller(
            DeviceInfo.GLOBAL_MEM_SIZE,
            ("hip", "opencl", "rocm_smi"),
            0,
            "on an APU, ROCm SMI counts the firmware's carve-out, and the runtimes host memory",
            only_integrated=True,
        ),
    ],
    shared_uuid="KFD gives each partition its card's unique_id; PARTITION_INDEX tells them apart",
    settings=("vbios_version", "memory_partition"),
)
