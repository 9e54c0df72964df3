"""Run a command as if nothing stood between it and its caller."""

import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from ur_py.info import AdapterError

FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
}
_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_SI_KERNEL = 0x80  # asm-generic/siginfo.h
_POLL_SECONDS = 0.005
_REPORT_SECONDS = 10

Result = TypeVar("Result")


class Command:
    """Forked at once and held back, so that nothing that drivers do to this process reaches it.

    `replace` becomes the command, or raises OSError. Make it while there is only one thread:
    later threads must inherit the blocked signals.
    """

    def __init__(self, replace: Callable[[], object]) -> None:
        (held, self._go), (self._failure, failed) = os.pipe(), os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED, signal.SIGCHLD})
        try:
            self._pid = os.fork()
        except OSError as error:
            raise AdapterError(f"cannot start a process: {error.strerror}") from error
        if self._pid == 0:
            try:
                os.close(self._go)
                if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    signal.signal(signal.SIGINT, signal.SIG_DFL)
                if os.read(held, 1):  # if the parent gives up, the pipe just closes
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    replace()
            except OSError as error:
                os.write(failed, str(error.errno).encode())
            finally:
                os._exit(1)
        os.close(held)
        os.close(failed)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the status would be lost

    def prepare(self, work: Callable[[], Result], patience: float = 0) -> Result:
        """Do work that may hang in a driver. After `patience` seconds, a signal still ends us."""
        results: list[Result] = []
        errors: list[BaseException] = []

        def run() -> None:
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)

        fatal = {number for number in FORWARDED if signal.getsignal(number) != signal.SIG_IGN}
        worker = threading.Thread(target=run, daemon=True)
        worker.start()
        worker.join(patience)
        while worker.is_alive():
            worker.join(_POLL_SECONDS)
            if received := signal.sigtimedwait(fatal, 0):
                die_by(received.si_signo)
        if errors:
            raise errors[0]
        return results[0]

    def finish(self, work: Callable[[], Result]) -> Result:
        """The signal that ended the command may still be pending here, or be sent again."""
        return self.prepare(work, _REPORT_SECONDS)

    def run(self) -> int:
        """Its exit status, or minus the signal that killed it. OSError if it cannot start."""
        with suppress(BrokenPipeError):
            os.write(self._go, b"!")
        if failure := os.read(self._failure, 16):  # a successful exec closes the pipe
            os.waitpid(self._pid, 0)
            raise OSError(int(failure), os.strerror(int(failure)))
        while not (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            # With a timeout, in case a driver's thread has unblocked SIGCHLD and takes it.
            received = signal.sigtimedwait({*FORWARDED, signal.SIGCHLD}, 0.25)
            if received and self._is_news(received):
                with suppress(PermissionError):
                    os.kill(self._pid, received.si_signo)
        return os.waitstatus_to_exitcode(ended[1])

    def _is_news(self, received: signal.struct_siginfo) -> bool:
        """A key's signal goes to the whole foreground group, so the command has it already."""
        is_key = received.si_code == _SI_KERNEL and received.si_signo in _FROM_TERMINAL
        return received.si_signo in FORWARDED and not is_key and received.si_pid != self._pid


def die_by(number: int) -> NoReturn:
    """A shell stops its loop or script only if the signal itself ended its child."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's core is the one to keep
    with suppress(OSError, ValueError):  # SIGKILL has no disposition
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    os._exit(128 + number)
