"""Bind this process's memory to NUMA nodes. The policy survives `exec`."""

import ctypes
import errno
import os
from collections.abc import Sequence

from ur_py.info import AdapterError
from ur_py.info.cpulist import format_cpulist

# The C library has no set_mempolicy, and libnuma may be absent. These are from the kernel's
# tables of system calls.
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261, "ppc64": 261}
_MPOL_PREFERRED, _MPOL_BIND, _MPOL_PREFERRED_MANY = 1, 2, 5  # linux/mempolicy.h
_WORD_BITS = 8 * ctypes.sizeof(ctypes.c_ulong)


def bind_memory(nodes: Sequence[int], *, strict: bool) -> None:
    """Raise AdapterError if the kernel refuses. Unless `strict`, other nodes are a reserve."""
    failure = f"cannot bind memory to NUMA node{'s' * (len(nodes) > 1)} {format_cpulist(nodes)}"
    processor = os.uname().machine
    if processor not in _SET_MEMPOLICY:
        raise AdapterError(f"{failure}: the system call's number on {processor} is not known")
    mode = _MPOL_BIND if strict else _MPOL_PREFERRED_MANY if len(nodes) > 1 else _MPOL_PREFERRED
    mask = (ctypes.c_ulong * (max(nodes) // _WORD_BITS + 1))()
    for node in nodes:
        mask[node // _WORD_BITS] |= 1 << node % _WORD_BITS
    bits = len(mask) * _WORD_BITS + 1  # the kernel ignores the last
    call = ctypes.CDLL(None, use_errno=True).syscall
    number = ctypes.c_long(_SET_MEMPOLICY[processor])
    if call(number, ctypes.c_long(mode), mask, ctypes.c_ulong(bits)) != 0:
        code = ctypes.get_errno()
        hint = ""
        if code == errno.EINVAL:
            hint = "; the job's cpuset must allow a node of these that has memory"
            hint += ", and preferring several needs Linux 5.15" * (mode == _MPOL_PREFERRED_MANY)
        elif code == errno.EPERM:
            hint = "; a container may need CAP_SYS_NICE"
        raise AdapterError(f"{failure}: {os.strerror(code)}{hint}")
