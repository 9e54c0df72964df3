"""Every way to write a user's file treats it alike."""

import os
import shlex
import shutil
import stat
import sys
import threading

import pytest

from tests.counters.machines import GPUS, POWER
from tests.process.wrappers import URINFO
from tests.support.hosts import nvidia_host
from tests.support.oracles import DATA, need_program
from tests.support.run import run
from ur_py import InvalidValueError
from ur_py.files import check_writable, write_file

REAL = DATA / "snapshots/format-1.json"
SAVE = f"import sys, ur_py; ur_py.load_snapshot({str(REAL)!r}).save(sys.argv[1])"
# Each takes the file's name in place of FILE, and writes something that holds the given text.
WRITERS = {
    "topo": ([*URINFO, "topo", "--from", REAL, "--svg", "FILE"], "<svg"),
    "conform": ([*URINFO, "conform", "nvml", "--from", REAL, "--junit", "FILE"], "<testsuites"),
    "export": ([*URINFO, "export", "--from", REAL, "-o", "FILE"], "ur_gpu_up"),
    "stat": ([*URINFO, "stat", "-e", POWER, "--csv", "-o", "FILE", "true"], "event,device"),
    "save": ([sys.executable, "-c", SAVE, "FILE"], '"snapshot"'),
}
COMMANDS = [name for name in WRITERS if name != "save"]
AS_NOBODY = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return nvidia_host(tmp_path_factory.mktemp("nvidia"), GPUS)


def line(writer, path):
    return shlex.join(str(path if word == "FILE" else word) for word in WRITERS[writer][0])


@pytest.mark.parametrize("writer", WRITERS)
def test_a_log_is_appended_to(env, tmp_path, writer):
    (log := tmp_path / "job.log").write_text("earlier\n")
    script = f"(echo start; {line(writer, '/dev/stdout')}; echo end) >> job.log"
    assert run(["sh", "-c", script], env, cwd=tmp_path).stderr == ""
    text = log.read_text()
    assert text.startswith("earlier\nstart\n") and text.endswith("\nend\n")
    assert WRITERS[writer][1] in text


@pytest.mark.parametrize("writer", COMMANDS)
def test_a_dash_is_stdout_and_each_rank_gets_its_own_file(env, tmp_path, writer):
    second = env | {"OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_RANK": "3"}
    script = f"{line(writer, '-')}; {line(writer, 'out')} >/dev/null"
    done = run(["sh", "-c", script], second, cwd=tmp_path)
    assert WRITERS[writer][1] in done.stdout and os.listdir(tmp_path) == ["out.3"]


@pytest.mark.parametrize(
    "script",
    [
        "topo --from node.json --svg ./node.json",
        "topo --from - --svg link < node.json",
        "export --from node.json -o link",
        "conform --from link --junit node.json",
        f"stat -e {POWER} -o node.json cat < node.json",
        f"stat -e {POWER} -o node.json ./link",
        f"stat -e {POWER} -o node.json cat link",
        f"stat -e {POWER} -o node.json true --config=node.json",
    ],
)
def test_a_command_refuses_to_overwrite_its_input(env, tmp_path, script):
    shutil.copyfile(REAL, tmp_path / "node.json").chmod(0o755)
    (tmp_path / "link").symlink_to("node.json")
    done = run(["sh", "-c", f"{shlex.join(URINFO)} {script}"], env, cwd=tmp_path)
    assert done.returncode in (2, 125) and "this command's input" in done.stderr
    assert (tmp_path / "node.json").read_bytes() == REAL.read_bytes()


def test_a_bind_mounted_file_is_written(tmp_path):
    (tmp_path / "host").write_text("old " * 100_000)
    (tmp_path / "inside").touch()
    script = f"mount --bind host inside && {line('save', 'inside')}"
    done = run([need_program("unshare"), "-rm", "sh", "-c", script], cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "host").read_text().endswith("]\n}\n")
    assert sorted(os.listdir(tmp_path)) == ["host", "inside"]


def test_a_full_disk_leaves_the_old_text_also_where_the_file_cannot_be_replaced(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "inside").touch()
    script = f"""
        mount -t tmpfs -o size=16k none disk; echo old > disk/file; mount --bind disk/file inside
        {line("save", "disk/file")}; {line("save", "inside")}; cat inside; ls -A disk"""
    done = run([need_program("unshare"), "-rm", "sh", "-c", script], cwd=tmp_path)
    assert done.stdout == "old\nfile\n" and done.stderr.count("No space left") >= 2


def test_a_file_in_a_closed_folder_is_written(tmp_path):
    (tmp_path / "file").write_text("old")
    tmp_path.chmod(0o555)
    done = run([*AS_NOBODY, "sh", "-c", f"! touch other && {line('save', 'file')}"], cwd=tmp_path)
    assert done.returncode == 0 and '"snapshot"' in (tmp_path / "file").read_text()


@pytest.mark.parametrize("attempt", [check_writable, lambda path: write_file(path, "new")])
def test_what_cannot_be_written_is_refused_and_left_alone(tmp_path, attempt):
    (tmp_path / "kept").write_text("old")
    (tmp_path / "kept").chmod(0o444)
    (tmp_path / "loop").symlink_to("loop")
    causes = {
        "kept": "Permission denied",
        ".": "Is a directory",
        "new/": "No such file",
        "no/folder": "No such file",
        "loop": "symbolic links",
        "a\0b": "null",
    }
    for name, cause in causes.items():
        with pytest.raises(InvalidValueError, match=cause):
            attempt(f"{tmp_path}/{name}")
    assert (tmp_path / "kept").read_text() == "old" and len(os.listdir(tmp_path)) == 2


def test_a_file_is_replaced_whole_and_keeps_its_mode_and_links(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    with open(tmp_path / "file") as reader:
        write_file(tmp_path / "link", "new")
        assert reader.read() == "old"
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o640


def test_a_descriptor_and_a_named_pipe_are_written_to(tmp_path):
    with open(tmp_path / "log", "w") as log:
        print("first", file=log, flush=True)
        write_file(f"/dev/fd/{log.fileno()}", "second\n")
        print("third", file=log)
    assert (tmp_path / "log").read_text() == "first\nsecond\nthird\n"
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    writer = threading.Thread(target=write_file, args=(pipe, "text" * 100_000))
    writer.start()
    assert pipe.read_text() == "text" * 100_000 and pipe.is_fifo()
    writer.join()
