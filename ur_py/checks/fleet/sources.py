"""The files that `diff`'s arguments stand for."""

import os
from collections.abc import Sequence

from ur_py.checks.host_ranges import in_host_order
from ur_py.info import InvalidValueError
from ur_py.info.errors import short_list
from ur_py.snapshot.file import STDIN

_ENDINGS = (".json", ".json.gz")


def source_of(file: str) -> str | int:
    return STDIN if file == "-" else file


def _directory(path: str) -> tuple[list[str], list[str]]:
    try:
        with os.scandir(path) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError as error:
        raise InvalidValueError(f"cannot list {path!a}: {error.strerror}") from None
    files, folders, others = [], [], []
    for name in in_host_order(entries):
        entry = entries[name]
        # A pipe could keep us waiting for ever. A broken link is a snapshot that cannot be read.
        is_file = os.path.isfile(entry) or not os.path.exists(entry)
        if is_file and name.lower().endswith(_ENDINGS) and not name.startswith("."):
            files.append(entry.path)
        elif os.path.isdir(entry):
            folders.append(ascii(name))
        else:
            others.append(ascii(name))
    kinds = (("subfolders", folders), ("what is no .json or .json.gz file", others))
    notes = [f"skipped {kind} in {path!a}: {short_list(names)}" for kind, names in kinds if names]
    if not files:
        cause = f"the directory {path!a} holds no .json file"
        raise InvalidValueError("; ".join([cause, *notes]))
    return files, notes


def snapshot_files(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files, and notes on what was skipped. A directory stands for the JSON files in it."""
    if paths.count("-") > 1:
        raise InvalidValueError("stdin can be read only once: give - once")
    files, notes = [], []
    for path in paths:
        found, skipped = _directory(path) if path != "-" and os.path.isdir(path) else ([path], [])
        files += found
        notes += skipped
    return files, notes
