"""Where CUDA has allocated an address. Asking starts no driver and makes no context."""

import ctypes
import os
from typing import Literal

from ur_adapters._nvidia.runtime import LIBRARY
from ur_py.adapter.library import loaded_library

# CUpointer_attribute and CUmemorytype
MEMORY_TYPE, DEVICE_ORDINAL = 2, 9
HOST_MEMORY = 1


def locate(address: int) -> int | Literal["host"] | None:
    """The ordinal of its GPU, "host" for pinned memory, or None if CUDA does not know it."""
    if (path := loaded_library(LIBRARY)) is None:
        return None
    ask = ctypes.CDLL(path, os.RTLD_NOLOAD).cuPointerGetAttribute
    kind, ordinal = ctypes.c_uint(), ctypes.c_int()
    for result, attribute in ((kind, MEMORY_TYPE), (ordinal, DEVICE_ORDINAL)):
        if ask(ctypes.byref(result), attribute, ctypes.c_uint64(address)):
            return None
    return "host" if kind.value == HOST_MEMORY else ordinal.value
