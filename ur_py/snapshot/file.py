"""Read a snapshot file. It is data from anywhere, so its shape is checked."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ur_py.adapter.loader import AdapterState
from ur_py.info import DeviceInfo, InvalidValueError, PlatformInfo
from ur_py.info.errors import quoted
from ur_py.info.keys import spec_of
from ur_py.kernel.machine import READERS
from ur_py.snapshot.codec import decode, expect
from ur_py.snapshot.document import FORMAT
from ur_py.snapshot.replay import Record, restore_health, restore_section

MAX_BYTES = 256 << 20  # 63 partitions in five backends take about 9 MB
MAX_NESTING = 32  # the format itself nests 7 deep

_BACKEND = r"[a-z0-9_][a-z0-9_-]{0,63}"
_LABEL = rf"({_BACKEND}):(?:0|[1-9][0-9]{{0,8}})(?:\.(?:0|[1-9][0-9]{{0,8}})){{0,2}}"
_INTEGER_BITS = {"uint32": 32, "uint64": 64}
_VALUE_TYPES = {
    family: {key.name: spec_of(key).type for key in family} for family in (DeviceInfo, PlatformInfo)
}


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _field(record: Record, name: str, json_type: type, default: Any = None) -> Any:
    if name not in record and default is None:
        raise ValueError(f"{name} is missing")
    with _within(name):
        return expect(record.get(name, default), json_type)


def _check_texts(record: Record, name: str, default: Any = None) -> None:
    found = _field(record, name, list if default == [] else dict, default)
    with _within(name):
        for text in found.values() if isinstance(found, dict) else found:
            expect(text, str)


def _check_cause_kind(record: Record, kind: str, detail: str) -> None:
    if record.get(kind) is not None:
        _field(record, kind, str)
    _field(record, detail, str, "")


def _check_answers(record: Record, family: Any) -> None:
    types = _VALUE_TYPES[family]
    for name, value in _field(record, "info", dict).items():
        try:
            if name in types:
                decode(types[name], value)
            if types.get(name) in _INTEGER_BITS and value >> _INTEGER_BITS[types[name]]:
                raise ValueError(f"{quoted(value)} is out of range")
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    _check_texts(record, "sources", {})
    _check_texts(record, "kinds", {})
    for name, error_record in _field(record, "errors", dict, {}).items():
        match error_record:
            case {"code": str(), "cause": str()}:
                if "kind" in error_record:
                    _check_cause_kind(error_record, "kind", "detail")
            case _:
                raise ValueError(f"the error of {quoted(name)} needs a code and a cause")


def _check_adapter(name: str, record: Record) -> None:
    if not re.fullmatch(_BACKEND, name):
        raise ValueError("this is no backend's name")
    if _field(expect(record, dict), "state", str) not in list(AdapterState):
        raise ValueError(f"the state {quoted(record['state'])} is unknown")
    if record.get("reason") is not None:
        _field(record, "reason", str)
    if _field(record, "kind", str, "compute") not in ("compute", "system"):
        raise ValueError(f"the kind {quoted(record['kind'])} is unknown")
    _check_texts(record, "faults", [])
    _check_cause_kind(record, "cause_kind", "cause_detail")
    for platform in _field(record, "platforms", list, []):
        _check_answers(expect(platform, dict), PlatformInfo)


def _check_devices(devices: list[Record], adapters: Record) -> None:
    labels: set[str] = set()
    for place, device in enumerate(devices):
        with _within(f"devices[{place}]"):
            label = _field(expect(device, dict), "label", str)
            match = re.fullmatch(_LABEL, label)
            if not match or adapters.get(match[1], {}).get("state") != "ready":
                raise ValueError(f"{quoted(label)} is not a label of a ready adapter")
            if label in labels or ("." in label and label.rpartition(".")[0] not in labels):
                raise ValueError(f"{label} is listed twice, or without its parent")
            labels.add(label)
            platforms = len(adapters[match[1]].get("platforms", ())) or 1
            if not 0 <= _field(device, "platform", int, 0) < platforms:
                raise ValueError(f"{label} is on a platform that is not listed")
            _field(device, "native", dict, {})
            _field(device, "native_error", str, "")
            _check_answers(device, DeviceInfo)
            if links := _field(device, "links", list, []):
                with _within("links"):
                    restore_section("links", links)
            if health := _field(device, "health", list, []):
                with _within("health"):
                    restore_health(health)


def _check_shape(document: Record) -> None:
    _field(document, "host", str)
    _check_texts(document, "env")
    machine = _field(document, "machine", dict)
    _check_texts(machine, "errors", {})
    for section in READERS:
        if machine.get(section) is not None:
            with _within(f"machine: {section}"):
                restore_section(section, machine[section])
    for name, record in _field(document, "adapters", dict).items():
        with _within(f"adapter {quoted(name)}"):
            _check_adapter(name, record)
    _check_devices(_field(document, "devices", list), document["adapters"])


def _nests_too_deep(document: Any) -> bool:
    level: list[Any] = [[document]]
    for _ in range(MAX_NESTING + 1):
        inside = (item.values() if type(item) is dict else item for item in level)
        level = [child for items in inside for child in items if type(child) in (dict, list)]
    return bool(level)


def _parse(data: bytes) -> Record:
    if not data.strip():
        raise ValueError("it is empty")
    too_deep = ValueError(f"it nests deeper than the limit of {MAX_NESTING} levels")
    try:
        document = json.loads(data)  # which recognises a byte order mark, UTF-16 and UTF-32
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"it is truncated, or is not JSON ({error})") from None
    if _nests_too_deep(document):
        raise too_deep
    kind = document.get("kind") if isinstance(document, dict) else None
    if kind != "snapshot":
        found = f" but a {quoted(kind)} report" if isinstance(kind, str) else ""
        raise ValueError(f"it is not a snapshot{found}; `urinfo --json` saves one")
    version = _field(document, "format", int)
    if version > FORMAT:
        raise ValueError(f"its format {version} is newer than {FORMAT}; upgrade ur_py to read it")
    if version < 1:
        raise ValueError(f"there is no format {version}")
    _check_shape(document)
    return dict(document)


def read_document(path: str | os.PathLike[str]) -> Record:
    try:
        with open(os.fspath(path), "rb") as file:
            is_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if is_large else file.read(MAX_BYTES + 1)
        if is_large or len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        return _parse(data)
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InvalidValueError(f"cannot read the snapshot {str(path)!a}: {cause}") from None
