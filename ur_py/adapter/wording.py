"""Tell the kind of an answer or an error from its words.

This is the only place that does. It serves outside adapters, which have no other way to say, and
snapshots that were saved without kinds. The patterns fit what those hold, so they must not follow
later changes to our messages.
"""

import re
from collections.abc import Iterable

from ur_py.info.errors import CauseKind
from ur_py.info.sources import AnswerKind

_BORROWED = (
    r"(through )?[\w-]+:[\d.]+: |it may be [\w-]+:[\d.]+, which does not answer: "
    r"|(linux|nvml|hsa|rocm_smi|sysman) (failed|timed out): "
)
_EMPTY_ANSWER = r"the driver reports (.+?), which means (unknown|none)"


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
    return "no_permission" if "no permission" in cause else None, ""


def kind_of_start_error(reason: str, masks: Iterable[str]) -> tuple[CauseKind | None, str]:
    """`masks` are the names of the mask variables that were set."""
    if "pip install" in reason:
        return "no_binding", reason[reason.index("pip install") :]
    if re.search("different driver versions|version differs", reason):
        return "driver_mismatch", ""
    if blamed := [name for name in masks if f"{name}=" in reason]:
        return "bad_mask", " and ".join(blamed)
    return None, ""
