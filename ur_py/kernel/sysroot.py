"""The kernel's files, under `/` or under `UR_PY_SYSROOT`."""

import os

from ur_py.info import InvalidValueError
from ur_py.info.errors import quoted

MAX_FILE_BYTES = 1 << 22  # /proc/cpuinfo, the largest file read, has about 2 KB per CPU


class Sysroot:
    """Paths are given as the machine itself would spell them: `/sys/bus/pci/devices`."""

    __slots__ = ("prefix",)

    def __init__(self, root: str = "/") -> None:
        self.prefix = os.path.abspath(root).rstrip("/")

    @classmethod
    def from_environment(cls) -> "Sysroot":
        root = os.environ.get("UR_PY_SYSROOT") or "/"
        if not os.path.isdir(root):
            raise InvalidValueError(f"UR_PY_SYSROOT names {quoted(root)}, which is no directory")
        return cls(root)

    def read(self, path: str) -> str:
        """The file's text, stripped. Raise OSError, for callers to whom the errno matters."""
        # open() costs three times as much, and a prediction reads hundreds of files.
        descriptor = os.open(self.prefix + path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = b""
            while chunk := os.read(descriptor, 1 << 16):
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise OSError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes")
        finally:
            os.close(descriptor)
        return data.decode(errors="replace").strip()

    def text(self, path: str) -> str | None:
        """The file's text, or None where it is unreadable or empty."""
        try:
            return self.read(path) or None
        except OSError:
            return None

    def number(self, path: str, base: int = 10) -> int | None:
        """The file's number, or None where it is unreadable or holds something else."""
        try:
            return int(self.read(path), base)
        except (OSError, ValueError):
            return None

    def names(self, path: str) -> list[str]:
        """The entries of a folder, sorted; none where it is unreadable."""
        try:
            return sorted(os.listdir(self.prefix + path))
        except OSError:
            return []

    def link(self, path: str) -> str | None:
        """Where a symbolic link points, as it is written."""
        try:
            return os.readlink(self.prefix + path)
        except OSError:
            return None

    def exists(self, path: str) -> bool:
        return os.path.exists(self.prefix + path)
