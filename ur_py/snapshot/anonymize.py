"""Replace what identifies a machine, and keep all that a bug report needs."""

import hashlib
import os
import re
from typing import Any

from ur_py.info import Uuid
from ur_py.snapshot.replay import Record

_PRIVATE_NAME = re.compile(r"(?i)uuid|guid|luid|serial|unique|hive|board_?(id|number)|ppid")
_FREE_TEXT = ("reason", "cause", "faults", "cause_detail", "detail", "evidence", "env")
_UUID_TEXT = re.compile(
    r"(?i)((?:GPU|MIG)-)([0-9a-f][0-9a-f-]*)(?![g-z])"
    r"|(?<![0-9a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{16})"
    r"(?![0-9a-f])"
)


class _Anonymizer:
    def __init__(self, document: Record) -> None:
        self._secret = os.urandom(32)
        self.host = f"host-{self._hash(document['host']).hex()[:8]}"
        self._host_pattern = re.compile(rf"(?<![\w-]){re.escape(document['host'])}(?![\w-])")
        uuids = [device["info"].get("UUID") for device in document["devices"]]
        uuids += [gpu.get("uuid") for gpu in document["machine"].get("gpus") or ()]
        self._spellings: dict[str, str] = {}
        for text in set(filter(None, uuids)):
            self._learn(bytes(Uuid.parse(text)))

    def _hash(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._secret).digest()

    def _scramble(self, text: str) -> str:
        """Each hex digit depends only on those before it, so a mask's prefix still matches."""
        state, out = self._hash(""), []
        for char in text.lower():
            if char in "0123456789abcdef":
                out.append(f"{(int(char, 16) + state[0]) % 16:x}")
                state = self._hash(state.hex() + char)
            else:
                out.append(char)
        return "".join(out) if text == text.lower() else "".join(out).upper()

    def _learn(self, real: bytes) -> None:
        if re.fullmatch(rb"[0-9a-f]{16}", real):  # the digits of an id, as text
            fake = self._scramble(real.decode()).encode()
            self._spellings[real.decode()] = fake.decode()
        else:
            fake = bytes.fromhex(self._scramble(real.hex()))
        for old, new in ((real[::-1], fake[::-1]), (real, fake)):  # some tools print it reversed
            self._spellings |= {old.hex(): new.hex(), str(Uuid(old)): str(Uuid(new))}

    def _replace(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1] + self._scramble(match[2])
        found = match[0].lower()
        return self._spellings.get(found) or (self._scramble(found) if "-" in found else match[0])

    def _private(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._private(item) for item in value]
        if type(value) is int and value:
            return int(self._scramble(f"{value:016x}"), 16)
        if not isinstance(value, str) or not value:
            return value
        replaced = _UUID_TEXT.sub(self._replace, value)
        return replaced if replaced != value else self._hash(value).hex()[:16]

    def walk(self, data: Any, name: str = "") -> Any:
        if isinstance(data, list):
            return [self.walk(item, name) for item in data]
        if isinstance(data, dict):
            return {
                key: self._private(value)
                if name in ("native", "info", "facts") and _PRIVATE_NAME.search(key)
                else self.walk(value, name if name == "env" else key)
                for key, value in data.items()
            }
        if not isinstance(data, str):
            return data
        if name in _FREE_TEXT:
            data = re.sub(r"/home/[^/\s]+", "~", self._host_pattern.sub(self.host, data))
        return _UUID_TEXT.sub(self._replace, data)


def anonymize(document: Record) -> Record:
    """One value gets one pseudonym throughout. The key is random and is not kept."""
    anonymizer = _Anonymizer(document)
    return {**anonymizer.walk(document), "host": anonymizer.host}
