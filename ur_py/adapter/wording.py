"""Tell the kind of an answer or an error from its words.

This is the only place that does. It serves outside adapters, which have no other way to say, and
snapshots that were saved without kinds. The patterns fit what those hold, so they must not follow
later changes to our messages.
"""

import re
from collections.abc import Iterable

from ur_py.info.errors import CauseKind
from ur_py.info.sources import AnswerKind

_LONGEST = 1000  # of a message that is searched; a snapshot may hold any text
_BORROWED = (
    r"(through )?[\w-]+:[\d.]+: |it may be [\w-]+:[\d.]+, which does not answer: "
    r"|(linux|nvml|hsa|rocm_smi|sysman) (failed|timed out): "
)
_EMPTY_ANSWER = r"the driver reports (.+?), which means (unknown|none)"
# A pattern, its kind, and a template for the detail. The first that fits counts.
_CAUSES: tuple[tuple[str, CauseKind, str], ...] = (
    (r"\bcu\w+ failed with error (80[34])\b", "driver_mismatch", r"CUresult \1"),
    ("different driver versions|version differs", "driver_mismatch", ""),
    (r"\bcu\w+ failed with error 800\b", "no_permission", "CUresult 800"),
    (r"\bnvml\w+ failed with error 4\b", "no_permission", "nvmlReturn_t 4"),
    ("no permission", "no_permission", ""),
    (r"\bnvml\w+ failed with error 15\b", "lost", "nvmlReturn_t 15"),
    (r"\bcu\w+ failed with error (\d+)", "vendor_error", r"CUresult \1"),
    (r"\bnvml\w+ failed with error (\d+)", "vendor_error", r"nvmlReturn_t \1"),
    ("ZE_RESULT_ERROR_DEVICE_LOST", "vendor_error", "ze_result_t 0x70000001"),
    ("ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET", "vendor_error", "ze_result_t 0x70000006"),
    ("HSA_STATUS_ERROR_OUT_OF_RESOURCES", "vendor_error", "hsa_status_t 0x1008"),
    ("hsa_init failed|hipGetDeviceCount failed", "vendor_error", ""),
)
_START_CAUSES: tuple[tuple[str, CauseKind, str], ...] = (
    (r"CUDA_DEVICE_ORDER is .*, not FASTEST_FIRST", "bad_mask", "CUDA_DEVICE_ORDER"),
    (r"^(\S+) does not load: .*(file too short|invalid ELF header)", "broken_file", r"\1"),
    (r"^(\S+) does not load: ", "bad_dependency", r"\1"),
    (r"no library: ([^\s,]+)", "no_library", r"\1"),
    ("the nvidia kernel module does not drive it", "no_module", "nvidia"),
    ("the driver gives this process none of the machine's GPUs", "withheld", ""),
    ("may be too old|needs ROCm 6|HIP accepts none|supports this GPU and kernel", "too_old", ""),
    (r"^its driver (crashed|exited) \(", "crashed", ""),
    *_CAUSES,
)


def _first_fit(
    causes: Iterable[tuple[str, CauseKind, str]], text: str
) -> tuple[CauseKind | None, str]:
    for pattern, kind, detail in causes:
        if match := re.search(pattern, text[:_LONGEST]):
            return kind, match.expand(detail)
    return None, ""


def kind_of_source(source: str, *, is_physical: bool) -> AnswerKind:
    if source.startswith("inferred: "):
        return "inferred"
    if source.startswith("constant: "):
        return "constant"
    return "borrowed" if is_physical and re.match(_BORROWED, source) else "read"


def kind_of_key_error(cause: str, *, is_physical: bool) -> tuple[CauseKind | None, str]:
    if is_physical and re.match(_BORROWED, cause):
        return "borrowed", ""
    if cause == "the snapshot does not hold it":
        return "not_saved", ""
    if said := re.match(_EMPTY_ANSWER, cause):
        return "empty_answer", said[1]
    return _first_fit(_CAUSES, cause)


def kind_of_start_error(reason: str, masks: Iterable[str]) -> tuple[CauseKind | None, str]:
    """`masks` are the names of the mask variables that were set."""
    if "pip install" in reason:
        return "no_binding", reason[reason.index("pip install") :]
    if blamed := [name for name in masks if f"{name}=" in reason]:
        return "bad_mask", " and ".join(blamed)
    return _first_fit(_START_CAUSES, reason)
