"""Run functions side by side in forked children that may crash, hang or print.

Fork only from a process that has one thread and has loaded no driver.
"""

import contextlib
import marshal
import os
import select
import signal
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import attrs

from ur_py.info import AdapterError
from ur_py.info.errors import describe
from ur_py.process.lifetime import die_with, dump_no_core, require_fork

_LENGTH_BYTES = 8
_KEPT_OUTPUT = 400
_POLL_SECONDS = 0.05  # a child's pipes stay open after its death if its own child holds them
_REAP_SECONDS = 1.0  # time for a driver to let go; a child that the kernel holds is left behind


@attrs.frozen(eq=False)
class Ending:
    """What a child's work returned, or else `state` and `reason` say why it did not."""

    result: Any = None
    state: str = "ready"  # as an adapter's
    reason: str = ""
    faults: Sequence[str] = ()  # the drivers that had to be left out


class Child:
    """One function in one process group. Once `done`, it has a `result` or a `failure`."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.done = False
        self.result: Any = None
        self.failure = ""
        self._reaped = False
        self._message, self._output = bytearray(), bytearray()
        (results, result_end), (prints, print_end) = os.pipe(), os.pipe()
        self.pipes = {results: self._message, prints: self._output}
        parent = os.getpid()
        self._pid = os.fork()
        if self._pid == 0:
            os.close(results)  # where descriptors are short, the work needs these
            os.close(prints)
            _run_child(work, parent, result_end, print_end)
        os.close(result_end)
        os.close(print_end)
        for pipe in self.pipes:
            os.set_blocking(pipe, False)

    def update(self) -> None:
        status = exit_status(self._pid)  # before reading, so that its last words are not missed
        drain(self.pipes, self._output)
        length, body = self._message[:_LENGTH_BYTES], len(self._message) - _LENGTH_BYTES
        if body > 0 and body >= int.from_bytes(length, "big"):
            self.result, self.failure = marshal.loads(self._message[_LENGTH_BYTES:])
        elif status is None:
            return
        else:
            self.failure = how_it_ended(status, self._output)
        self.done = True

    @property
    def has_succeeded(self) -> bool:
        return self.done and not self.failure

    def trouble(self, timeout: float) -> str:
        """What went wrong, for a child that has not succeeded within `timeout` seconds."""
        return self.failure or f"gave no answer within {timeout:g} s"

    def ending(self, timeout: float, what: str) -> Ending:
        """How it ended. `what` is the subject of the sentence that says why it did not succeed."""
        if self.has_succeeded:
            return Ending(self.result)
        return Ending(
            None, "failed" if self.done else "timed_out", f"{what} {self.trouble(timeout)}"
        )

    def kill(self) -> None:
        kill_with_group(self._pid)
        while self.pipes:
            os.close(self.pipes.popitem()[0])

    def reap(self) -> bool:
        self._reaped = self._reaped or os.waitpid(self._pid, os.WNOHANG)[0] != 0
        return self._reaped


def drain(pipes: dict[int, bytearray], output: bytearray) -> None:
    """Add what each pipe holds to its buffer, and drop those that have ended.

    Of `output`, the buffer of the child's prints, only the end is kept.
    """
    for pipe, buffer in list(pipes.items()):
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):  # bounded, as a driver may print without end
                if not (chunk := os.read(pipe, 1 << 16)):
                    os.close(pipe)
                    del pipes[pipe]
                    break
                buffer += chunk
    del output[:-_KEPT_OUTPUT]


def exit_status(child: int) -> int | None:
    """None while it runs. It stays unreaped, so that its id cannot pass to another process."""
    ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ended is None:
        return None
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status


def kill_with_group(child: int) -> None:
    for send in (os.kill, os.killpg):  # it may not have formed its group yet
        with contextlib.suppress(ProcessLookupError, PermissionError):
            send(child, signal.SIGKILL)


def how_it_ended(status: int, output: bytes | bytearray) -> str:
    """For a child that gave no answer. `status` is its exit status, or minus its signal."""
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited ({status})"
    said = " ".join(output[-_KEPT_OUTPUT:].decode(errors="replace").split())
    return how + (f" after printing: {said}" if said else "")


def detach(parent: int, prints: int) -> bool:
    """Set a new child up to load a driver. False if its parent has gone already.

    It gets its own process group, dies with the parent, dumps no core, reads nothing from stdin,
    and prints to the descriptor `prints`.
    """
    os.setpgid(0, 0)
    if not die_with(parent):
        return False
    dump_no_core()
    os.dup2(prints, 1)
    os.dup2(prints, 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return True


def _run_child(work: Callable[[], Any], parent: int, results: int, prints: int) -> NoReturn:
    try:
        try:
            if not detach(parent, prints):
                os._exit(0)
            message = marshal.dumps((work(), ""))
        except Exception as error:
            message = marshal.dumps((None, describe(error)))
        with open(results, "wb") as pipe:
            pipe.write(len(message).to_bytes(_LENGTH_BYTES, "big") + message)
    finally:
        os._exit(0)  # a driver's exit handlers may hang or crash too


Name = TypeVar("Name")
Result = TypeVar("Result")
# A task yields children and a time. It goes on when one of them is done, or at that time.
Task = Generator[tuple[Sequence[Child], float], None, Result]


class Nursery:
    """Starts children, and leaves none running when its `with` block ends."""

    def __init__(self) -> None:
        self._children: list[Child] = []

    def __enter__(self) -> "Nursery":
        # An inherited SIG_IGN would discard the children's exit statuses.
        self._was_ignored = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        if self._was_ignored:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.kill()
        give_up = time.monotonic() + _REAP_SECONDS
        while not all(child.reap() for child in self._children) and time.monotonic() < give_up:
            time.sleep(0.0005)
        if self._was_ignored:  # a command that we become inherits it
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    def start(self, work: Callable[[], Any]) -> Child:
        self._children.append(Child(work))
        return self._children[-1]

    def run(self, tasks: Mapping[Name, Task[Result]]) -> dict[Name, Result]:
        results: dict[Name, Result] = {}
        waits: dict[Name, tuple[Sequence[Child], float]] = dict.fromkeys(tasks, ((), 0))
        while True:
            for name in list(waits):
                try:
                    while _is_over(*waits[name]):
                        waits[name] = next(tasks[name])
                except StopIteration as end:
                    results[name] = end.value
                    del waits[name]
            if not waits:
                return results
            self._wait(min(until for _, until in waits.values()) - time.monotonic())

    def _wait(self, seconds: float) -> None:
        running = [child for child in self._children if not child.done]
        poll = select.poll()
        for child in running:
            for pipe in child.pipes:
                poll.register(pipe, select.POLLIN)
        is_dying = any(not child.pipes for child in running)
        poll.poll(1e3 * max(0, min(seconds, 0.001 if is_dying else _POLL_SECONDS)))
        for child in running:
            child.update()


def _is_over(children: Sequence[Child], until: float) -> bool:
    return any(child.done for child in children) or time.monotonic() >= until


# A job starts children in the nursery that it is given, and says how they ended.
Job = Callable[[Nursery], Task[Ending]]


def _wait_for_one(
    work: Callable[[], Any], timeout: float, what: str, grace: float, nursery: Nursery
) -> Task[Ending]:
    child = nursery.start(work)
    yield [child], time.monotonic() + timeout + grace
    return child.ending(timeout, what)


def one_child(work: Callable[[], Any], timeout: float, what: str, grace: float = 0) -> Job:
    """The job that runs `work` in a child. `work` returns what `marshal` can write.

    `what` names it in a failure's message. `grace` is extra time, for work that has the same
    timeout inside it and should get to say so.
    """
    return partial(_wait_for_one, work, timeout, what, grace)


def run_jobs(jobs: Mapping[Name, Job]) -> dict[Name, Ending]:
    """Run jobs side by side. No child is left running when it returns or raises."""
    require_fork()
    try:
        with Nursery() as nursery:
            return nursery.run({name: job(nursery) for name, job in jobs.items()})
    except OSError as error:
        raise AdapterError(f"cannot start a probe: {error}") from error
