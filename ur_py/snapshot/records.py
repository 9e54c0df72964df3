"""The kernel's facts as JSON holds them, and back. A record's annotations drive both ways."""

from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs

from ur_py import registry
from ur_py.info import PciAddress, Uuid
from ur_py.info.cpulist import CpuSet, format_cpulist, parse_cpulist
from ur_py.info.errors import quoted
from ur_py.kernel.machine import READERS, Section
from ur_py.snapshot.codec import expect


@cache
def _fields(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {field.name: hints[field.name] for field in attrs.fields(record)}


def section_type(section: Section) -> Any:
    """What the reader of a section of the machine returns."""
    return get_type_hints(registry.resolve(READERS[section]))["return"]


def _choices(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) in (Union, UnionType) else [hint]


def to_json(hint: Any, value: Any) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, PciAddress | Uuid):
        return str(value)
    hint = next(choice for choice in _choices(hint) if choice is not NoneType)
    if hint == CpuSet:
        return format_cpulist(value)
    if attrs.has(hint):
        return {name: to_json(of, getattr(value, name)) for name, of in _fields(hint).items()}
    if isinstance(value, Mapping):
        return {name: to_json(get_args(hint)[1], item) for name, item in value.items()}
    return [to_json(get_args(hint)[0], item) for item in value]


def from_json(hint: Any, data: Any) -> Any:
    """Raise ValueError for data of another shape. Unknown fields are ignored."""
    choices = _choices(hint)
    if type(data) in choices:
        return data
    hint = next(choice for choice in choices if choice is not NoneType)
    if hint == CpuSet:
        return parse_cpulist(expect(data, str))
    if hint in (PciAddress, Uuid):
        return hint.parse(expect(data, str))
    if attrs.has(hint):
        return _record(hint, expect(data, dict))
    container, arguments = get_origin(hint), get_args(hint)
    if container is Literal:
        if data not in arguments:
            raise ValueError(f"{quoted(data)} is none of {', '.join(arguments)}")
        return data
    if container in (Mapping, dict):
        return {name: from_json(arguments[1], item) for name, item in expect(data, dict).items()}
    if container is not None:
        return tuple(from_json(arguments[0], item) for item in expect(data, list))
    return expect(data, hint)


def _record(record: Any, data: dict[str, Any]) -> Any:
    values = {}
    for field in attrs.fields(record):
        if field.name in data:
            try:
                values[field.name] = from_json(_fields(record)[field.name], data[field.name])
            except ValueError as error:
                raise ValueError(f"{field.name}: {error}") from None
        elif field.default is attrs.NOTHING:
            raise ValueError(f"{field.name} is missing")
    return record(**values)
