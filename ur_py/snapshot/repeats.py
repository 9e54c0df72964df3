"""Parse many snapshots, and what they repeat only once.

Four fifths of a snapshot are each device's errors and sources, which like nodes have letter for
letter. Where an object's text has been seen before, the object is used again, and with it all that
has been worked out from it.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeVar

_KEPT_TEXTS = 16  # for each field of each backend
_KEPT_CHARACTERS = 16 << 20
_MEMBER = re.compile(r'[ \t\r\n]*"([a-z_]+)"[ \t\r\n]*:[ \t\r\n]*')
_PUNCTUATION = re.compile(r"[ \t\r\n]*([,\]}])[ \t\r\n]*")
_BLANK = re.compile(r"[ \t\r\n]*")

Result = TypeVar("Result")
_raw_decode = json.JSONDecoder().raw_decode


class Repeated(dict[str, Any]):
    """An object that several documents may hold. Nothing changes it."""

    __slots__ = ("results",)
    results: dict[object, Any]


def once(function: Callable[[Any], Result], data: Any) -> Result:
    """`function(data)`, which for a repeated object is called only the first time."""
    if type(data) is not Repeated:
        return function(data)
    if function not in data.results:
        data.results[function] = function(data)
    result: Result = data.results[function]
    return result


class _UnusualError(Exception):
    """The text is not laid out as a snapshot is. `json` parses it, or says what is wrong."""


def _after(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if not (match := pattern.match(text, at)):
        raise _UnusualError
    return match


class RepeatDecoder:
    """`decode` gives what json's `raw_decode` does, in objects that must not be changed."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], deque[tuple[str, Repeated]]] = defaultdict(
            lambda: deque(maxlen=_KEPT_TEXTS)
        )
        self._room = _KEPT_CHARACTERS

    def _object(self, text: str, at: int, field: tuple[str, str]) -> tuple[Repeated, int]:
        for known, repeated in self._seen[field]:
            if text.startswith(known, at):
                return repeated, at + len(known)
        value, end = _raw_decode(text, at)
        repeated = Repeated(value)
        repeated.results = {}
        if self._room < 0:
            self._seen.clear()
            self._room = _KEPT_CHARACTERS
        seen = self._seen[field]
        self._room -= end - at - (len(seen[-1][0]) if len(seen) == _KEPT_TEXTS else 0)
        seen.appendleft((text[at:end], repeated))
        return repeated, end

    def _devices(self, text: str, at: int) -> tuple[list[Any], int]:
        devices, at = [], _after(_BLANK, text, at + 1).end()
        while True:
            device, at = self._record(text, at, is_document=False)
            devices.append(device)
            mark = _after(_PUNCTUATION, text, at)
            if mark[1] == "]":
                return devices, mark.end(1)
            if mark[1] != ",":
                raise _UnusualError
            at = mark.end()

    def _record(self, text: str, at: int, *, is_document: bool) -> tuple[dict[str, Any], int]:
        """A document or a device, field by field."""
        if not text.startswith("{", at):
            raise _UnusualError
        record: dict[str, Any] = {}
        backend, at = "", at + 1
        while True:
            member = _after(_MEMBER, text, at)
            name, at = member[1], member.end()
            if text.startswith("{", at):
                record[name], at = self._object(text, at, (backend, name))
            elif is_document and name == "devices" and text.startswith("[", at):
                record[name], at = self._devices(text, at)
            else:
                record[name], at = _raw_decode(text, at)
                if name == "label":
                    backend = str(record[name]).partition(":")[0]
            mark = _after(_PUNCTUATION, text, at)
            if mark[1] == "}":
                return record, mark.end(1)
            if mark[1] != ",":
                raise _UnusualError
            at = mark.end()

    def decode(self, text: str, at: int) -> tuple[Any, int]:
        try:
            return self._record(text, at, is_document=True)
        except _UnusualError:
            return _raw_decode(text, at)
