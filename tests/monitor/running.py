"""`urinfo top` in a terminal emulator, and `urinfo export` on a free port of loopback."""

import fcntl
import http.client
import os
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

from tests.process.wrappers import DEFAULT_SIGNALS
from tests.support.oracles import need_module
from tests.support.run import child_environment

PATIENCE = 90  # only a failing test waits this long
URINFO = [sys.executable, "-m", "ur_py"]


def eventually(look):
    """The first true result."""
    give_up = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return found


def children_of(pid):
    """Zombies included."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(path.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(path.parent.name))
        except OSError:
            pass
    return sorted(found)


def family_of(pid):
    return [pid, *(each for child in children_of(pid) for each in family_of(child))]


@contextmanager
def started(command, env=None, prefix=(), **options):
    words = [str(word) for word in (*prefix, *command)]
    with subprocess.Popen(words, env=child_environment(env), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """A pseudo-terminal whose output pyte interprets."""

    def __init__(self, columns, rows):
        need_module("pyte")
        import pyte

        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.written = b""
        self.process = None
        self.resize(columns, rows)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def text(self, quiet=0.02):
        """The screen, once nothing has been written for `quiet` seconds."""
        while select.select([self.master], [], [], quiet)[0]:
            chunk = os.read(self.master, 1 << 16)
            self.written += chunk
            self._stream.feed(chunk)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def showing(self, *wanted, without=None):
        """The screen, as soon as it has all of these texts."""

        def look():
            text = self.text()
            is_clear = without is None or without not in text
            return is_clear and all(each in text for each in wanted) and text

        try:
            return eventually(look)
        except AssertionError:
            raise AssertionError(f"{wanted} is not in:\n{self.text()}") from None

    def exit_status(self):
        eventually(lambda: self.text() and self.process.poll() is not None)
        self.text()
        return self.process.returncode


@contextmanager
def in_terminal(command, env=None, *, prefix=(), columns=80, rows=24):
    terminal = Terminal(columns, rows)
    terminal.modes_before = termios.tcgetattr(terminal.slave)
    env = {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": None} | (env or {})
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
    prefix = (*DEFAULT_SIGNALS, "setsid", "--ctty", *prefix)
    try:
        with started(command, env, prefix, **streams) as terminal.process:
            yield terminal
    finally:
        os.close(terminal.master)
        os.close(terminal.slave)


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()


def parse(text):
    """By metric, less `ur_gpu_`: the labels and value of each sample."""
    from prometheus_client.parser import text_string_to_metric_families

    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            name = sample.name.removeprefix("ur_gpu_")
            found.setdefault(name, []).append((sample.labels, sample.value))
    return found


def by_gpu(text, name):
    return {labels["gpu"]: value for labels, value in parse(text).get(name, ())}


@contextmanager
def exporter(env, *options, prefix=()):
    """Yields the process, with `port` and `scrape()`."""
    need_module("prometheus_client")
    command = [*URINFO, "export", "--listen", "0", "--timeout", PATIENCE, *options]
    with started(command, env, prefix, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        assert line.startswith("urinfo: serving http://127.0.0.1:"), line
        process.port = int(line.rpartition(":")[2].partition("/")[0])
        process.scrape = lambda: get(process.port, "/metrics")
        yield process
