"""A command gets the same signals under each wrapper as under env(1)."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from signal import SIGCONT, SIGINT, SIGKILL, SIGRTMIN, SIGTERM, SIGTSTP

import pytest

from tests.counters.machines import GPUS
from tests.process.wrappers import LISTEN, WRAPPERS, family, started, state_of
from tests.support.hosts import nvidia_host
from tests.support.run import run

each_wrapper = pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
STAT = WRAPPERS["stat"]
NAMES = "HUP INT QUIT TERM USR1 USR2 ALRM XCPU PIPE WINCH URG CONT ABRT"
SIGNALS = [*(signal.Signals[f"SIG{name}"] for name in NAMES.split()), SIGRTMIN + 2]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    root = tmp_path_factory.mktemp("nvidia")
    return nvidia_host(root, GPUS) | {"UR_PY_LOCK_DIR": root}


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def heard(wrapper, env, acts, *arguments, **options):
    """The signals that the job gets. Each act is done when it has heard of the one before."""
    with started([*wrapper, *LISTEN, *arguments], env, **options) as process:
        process.stdout.readline()
        lines = []
        for act in acts:
            act(process.pid)
            lines.append(process.stdout.readline())
        os.kill(process.pid, SIGRTMIN)
        return [*map(int, lines + process.stdout.readlines())], process.wait()


def to_each_process(pid, number):
    for member in family(pid):
        os.kill(member, number)


@each_wrapper
@pytest.mark.parametrize("send", [os.kill, os.killpg, to_each_process], ids=lambda f: f.__name__)
def test_each_signal_arrives_once(env, wrapper, send):
    acts = [lambda pid, number=number: send(pid, number) for number in SIGNALS]
    assert heard(wrapper, env, acts) == heard(["env"], env, acts) == (SIGNALS, 0)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_each_process], ids=lambda f: f.__name__)
def test_a_job_that_makes_its_own_group_gets_each_once(env, send):
    """As timeout(1) and an interactive shell do."""
    acts = [lambda pid: send(pid, SIGTERM)]

    def leading(wrapper):
        options = {"start_new_session": False, "preexec_fn": os.setpgrp}
        return heard(wrapper, env, acts, "own-group", **options)

    assert leading(STAT) == leading(["env"]) == ([SIGTERM], 0)


def test_a_signal_to_the_group_does_not_hide_the_next_to_the_process(env):
    def kill(number):
        return lambda pid: os.kill(pid, number)

    acts = [lambda pid: os.killpg(pid, SIGTERM), kill(SIGINT), kill(SIGTERM), kill(SIGTERM)]
    assert heard(STAT, env, acts) == ([SIGTERM, SIGINT, SIGTERM, SIGTERM], 0)


@pytest.mark.parametrize("word", [b"ur_py", b"sigwait"])
def test_a_signal_by_a_word_of_the_command_line_arrives_once(env, word):
    """What `pkill -f` does, kept to our own processes."""

    def act(pid):
        for member in family(pid):
            with open(f"/proc/{member}/cmdline", "rb") as file:
                if word in file.read():
                    os.kill(member, SIGTERM)

    assert heard(STAT, env, [act]) == ([SIGTERM], 0)


@each_wrapper
def test_keys_a_resize_and_a_hang_up_arrive_once(env, wrapper):
    def on_a_terminal(wrapper):
        keyboard, terminal = pty.openpty()
        acts = [lambda _, key=key: os.write(keyboard, key) for key in (b"\x03", b"\x1c", b"\x1a")]
        acts.append(lambda _: subprocess.run(["stty", "rows", "9"], stdin=terminal, check=True))
        acts.append(lambda _: os.close(keyboard))
        words = ["setsid", "--ctty", *wrapper]
        found, status = heard(words, env, acts, stdin=terminal, start_new_session=False)
        os.close(terminal)
        return sorted(found), status

    assert on_a_terminal(wrapper) == on_a_terminal(["env"])


@each_wrapper
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=lambda f: f.__name__)
def test_a_shell_sees_the_job_stop_and_go_on(env, wrapper, send):
    words = [*wrapper, "sh", "-c", "echo $$; read line; exit 7"]
    options = {"start_new_session": False, "preexec_fn": os.setpgrp, "stdin": subprocess.PIPE}
    with started(words, env, **options) as process:
        job = int(process.stdout.readline())
        send(process.pid, SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == SIGTSTP
        assert state_of(job) == "T"
        send(process.pid, SIGCONT)
        process.stdin.close()
        assert process.wait() == 7


def test_a_long_suspension_invents_no_signal(env):
    def suspend(pid):
        os.killpg(pid, signal.SIGSTOP)
        time.sleep(0.4)  # longer than any wait in the wrapper
        os.killpg(pid, SIGCONT)

    assert heard(STAT, env, [suspend]) == ([SIGCONT], 0)


@each_wrapper
def test_nothing_outlives_a_killed_wrapper(env, wrapper):
    with started([*wrapper, *LISTEN], env) as process:
        job, members = int(process.stdout.readline()), family(process.pid)
        assert job in members
        os.kill(process.pid, SIGKILL)
        until(lambda: {state_of(member) for member in members} == {"Z"})


@pytest.mark.parametrize("call", ["ur_py.take_snapshot()", "ur_py.conformance.check('cuda')"])
def test_no_probe_outlives_a_killed_caller(tmp_path, call):
    env = nvidia_host(tmp_path, GPUS, cuda_settings={"fault_init": "hang"})

    def hangs(member):
        with open(f"/proc/{member}/maps") as maps:
            return "libcuda" in maps.read()

    def some_probe_hangs():
        try:
            return any(map(hangs, family(process.pid)))
        except OSError:  # another probe has just ended
            return False

    with started([sys.executable, "-c", f"import ur_py.conformance; {call}"], env) as process:
        until(some_probe_hangs)
        members = family(process.pid)
        os.kill(process.pid, SIGKILL)
        until(lambda: {state_of(member) for member in members} == {"Z"})


@each_wrapper
def test_what_the_caller_ignored_or_blocked_stays_so_except_sigpipe(env, wrapper):
    def inherited(wrapper, ignored):
        words = ["env", "--default-signal", f"--ignore-signal={ignored}", "--block-signal=USR2"]
        return run(
            [*words, *wrapper, "grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"], env
        ).stdout

    # Python sets SIGPIPE and SIGXFSZ before any code of ours runs, so what they were is lost.
    found = inherited(wrapper, "HUP,INT,CHLD,TSTP,PIPE")
    assert found == inherited(["env"], "HUP,INT,CHLD,TSTP") != ""


# A second signal during the save would kill it.
SAVER = """
import signal, sys, time
def save(number, _):
    signal.signal(number, signal.SIG_DFL)
    print("saving", flush=True)
    signal.sigwait({signal.SIGRTMIN})
    print("saved", flush=True)
    sys.exit()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN})
signal.signal(signal.SIGINT, save), signal.signal(signal.SIGTERM, save)
print(flush=True)
while True:
    time.sleep(0.05)
"""


def test_a_checkpoint_is_saved_in_50_of_50_runs(env):
    outputs = []
    for _ in range(10):
        with ExitStack() as stack:
            words = [*STAT, sys.executable, "-S", "-c", SAVER]
            runs = [stack.enter_context(started(words, env)) for _ in range(5)]
            for number, process in enumerate(runs):
                process.stdout.readline()
                os.killpg(process.pid, (SIGINT, SIGTERM)[number % 2])
                assert process.stdout.readline() == "saving\n"
                os.kill(process.pid, SIGRTMIN)
            outputs += [(process.stdout.read(), process.wait()) for process in runs]
    assert outputs == [("saved\n", 0)] * 50
