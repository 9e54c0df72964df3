"""A forked child that stays alive and does the same work each time that it is asked.

Fork only from a process that has one thread and has loaded no driver.
"""

import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

from ur_py.info import AdapterError
from ur_py.info.errors import describe
from ur_py.process.children import detach, drain, exit_status, how_it_ended, kill_with_group

_LENGTH_BYTES = 8

Message = TypeVar("Message")


class Worker(Generic[Message]):
    """Each `ask` runs `work` once in the child, and `receive` returns what it has yielded so far.

    Nothing here blocks. If `work` raises, the child ends, and `failure` says why.
    """

    def __init__(self, work: Callable[[], Iterable[Message]]) -> None:
        self.is_busy = False
        self.failure = ""
        self._is_reaped = False
        self._received, self._output = bytearray(), bytearray()
        # An inherited SIG_IGN would discard the child's exit status.
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        parent = os.getpid()
        pipes: list[int] = []
        try:
            for _ in range(3):
                pipes += os.pipe()
            self._pid = os.fork()
        except OSError as error:
            for pipe in pipes:
                os.close(pipe)
            raise AdapterError(f"cannot start a process: {error.strerror}") from error
        requests, self._requests, results, result_end, prints, print_end = pipes
        if self._pid == 0:
            _serve(work, parent, requests, result_end, print_end)
        for pipe in (requests, result_end, print_end):
            os.close(pipe)
        self.pipes = {results: self._received, prints: self._output}
        for pipe in self.pipes:
            os.set_blocking(pipe, False)

    def ask(self) -> None:
        self.is_busy = True
        with suppress(BrokenPipeError):  # `receive` will tell how it ended
            os.write(self._requests, b"?")

    def receive(self) -> list[Message]:
        status = exit_status(self._pid)  # before reading, so that its last words are not missed
        drain(self.pipes, self._output)
        messages = []
        while len(self._received) >= (end := self._end_of_message()):
            is_last, content = pickle.loads(self._received[_LENGTH_BYTES:end])
            del self._received[:end]
            if is_last:
                self.is_busy, self.failure = False, content
            else:
                messages.append(content)
        if status is not None and not self.failure:
            self.is_busy, self.failure = False, how_it_ended(status, self._output)
        return messages

    def _end_of_message(self) -> int:
        return _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES], "big")

    def kill(self) -> None:
        """Call it once. Afterwards only `has_gone` may be called."""
        kill_with_group(self._pid)
        for pipe in (self._requests, *self.pipes):
            os.close(pipe)
        self.pipes, self.is_busy = {}, False

    def has_gone(self) -> bool:
        """A killed child stays for as long as a driver holds it inside the kernel."""
        self._is_reaped = self._is_reaped or os.waitpid(self._pid, os.WNOHANG)[0] != 0
        return self._is_reaped


def wait_for(workers: Iterable[Worker[Message]], until: float, others: Iterable[int] = ()) -> bool:
    """Sleep until a worker has news, or that time. True if one of `others` is readable."""
    poll, others = select.poll(), set(others)
    seconds = until - time.monotonic()
    for worker in workers:
        # A dying child's pipes close before it has a status, and its own child may keep them open.
        seconds = min(seconds, 0.25 if worker.pipes else 0.002)
        for pipe in worker.pipes:
            poll.register(pipe, select.POLLIN)
    for descriptor in others:
        poll.register(descriptor, select.POLLIN)
    return any(descriptor in others for descriptor, _ in poll.poll(1e3 * max(0, seconds)))


def _serve(
    work: Callable[[], Iterable[object]], parent: int, requests: int, results: int, prints: int
) -> NoReturn:
    def send(content: object, is_last: bool) -> None:
        body = pickle.dumps((is_last, content), pickle.HIGHEST_PROTOCOL)
        pipe.write(len(body).to_bytes(_LENGTH_BYTES, "big") + body)
        pipe.flush()

    try:
        signal.set_wakeup_fd(-1)
        for number in range(1, signal.SIGRTMIN):
            if callable(signal.getsignal(number)):  # the parent's handlers are for its own state
                signal.signal(number, signal.SIG_DFL)
        with open(results, "wb") as pipe:
            try:
                is_wanted = detach(parent, prints)
                while is_wanted and os.read(requests, 1):
                    for message in work():
                        send(message, is_last=False)
                    send("", is_last=True)
            except Exception as error:
                send(f"failed: {describe(error)}", is_last=True)
    finally:
        os._exit(0)  # a driver's exit handlers may hang or crash too
