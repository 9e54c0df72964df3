"""Real ROCm on a simulated kernel.

A command runs in a private mount namespace whose /sys and /dev are a generated tree, and a
preloaded shim plays the kernel's side of /dev/kfd. That proves ABI, order and mask logic. It
proves no hardware value and runs no GPU code. The CPUs remain the host's.
"""

import errno
import functools
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.machines.amd import add_caches
from tests.support.compiler import BUILD, build_library
from tests.support.oracles import need_path, need_program

HERE = Path(__file__).parent
# "7" is whichever release Debian's moving suites hold. Tests that name it are marked `latest`.
ROCM_7 = pytest.param("7", marks=pytest.mark.latest)
ROCM_VERSIONS = ("6.1", "6.3", ROCM_7)
KFD_NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"
UNSHARE = ("unshare", "--user", "--map-root-user", "--mount")


def rocm_root(version="6.3"):
    if version == "7":
        return need_path("latest/rocm-7/packages").parent
    return need_path(f"rocm-{version}/lib/libamdhip64.so").parents[1]


def rocm_libraries(version="6.3"):
    return rocm_root(version) / ("usr/lib/x86_64-linux-gnu" if version == "7" else "lib")


def rocm_includes(version="6.3"):
    """The compiler's flags for its headers."""
    root = rocm_root(version)
    return (f"-I{root}/include", f"-idirafter{root}/usr/include")


def _libraries_without(version, prefixes):
    """A folder of links to its libraries, less those whose names start with one of `prefixes`."""
    folder = BUILD / f"rocm-{version}-without-{'-'.join(prefixes)}"
    folder.mkdir(parents=True, exist_ok=True)
    for library in rocm_libraries(version).glob("*.so*"):
        if not library.name.startswith(prefixes):
            with suppress(FileExistsError):
                (folder / library.name).symlink_to(library)
    return folder


def on_amd(tree, rocm="6.3", *, denied=(), hidden=(), without=()):
    """The `prefix` that runs a command on the machine of `tree`. `rocm=None` has no ROCm.

    The command runs as root, whom file modes do not stop. So the nodes in `denied` give EACCES, as
    they do outside the render group. Those in `hidden` give EPERM, as they do under a device
    cgroup, and so do the KFD files of a hidden render node. Both hold paths such as "/dev/kfd".
    `without` leaves libraries out: with ["librocm_smi64"], ROCm 7 has AMD SMI alone.
    """
    libraries = rocm_libraries(rocm) if rocm else ""
    if without:
        libraries = _libraries_without(rocm, tuple(without))
    if reason := _why_no_namespaces():
        pytest.skip(f"needs user namespaces: {reason}")
    shim = build_library(HERE / "kfd_shim.c", "libkfd_shim.so", f"-I{HERE / 'include'}")
    tree = Path(tree).resolve()
    _make_mount_points(tree)
    if rocm == "7":
        add_caches(tree)
    refused = dict.fromkeys(denied, errno.EACCES)
    refused |= dict.fromkeys([*hidden, *_kfd_files(tree, hidden)], errno.EPERM)
    refusals = "RIG_REFUSALS=" + "".join(f"{path}={code};" for path, code in refused.items())
    enter = ("sh", HERE / "enter.sh", tree, shim, libraries)
    return tuple(map(str, (*UNSHARE, "env", refusals, *enter)))


@functools.cache
def _why_no_namespaces():
    need_program("unshare")
    trial = [*UNSHARE, need_program("mount"), "-n", "--rbind", "/dev", "/sys"]
    done = subprocess.run(trial, capture_output=True, text=True)
    return (done.stderr.strip() or "unshare failed") if done.returncode else None


def _make_mount_points(tree):
    for folder in ("dev/shm", "sys/devices/system/cpu"):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    for name in ("null", "zero", "random", "urandom"):
        (tree / "dev" / name).touch()


def _kfd_files(tree, hidden):
    """The ends of the paths that KFD refuses to read while these render nodes are hidden."""
    for properties in (tree / KFD_NODES).glob("*/properties") if hidden else ():
        fields = dict(line.split() for line in properties.read_text().splitlines())
        if f"/dev/dri/renderD{fields.get('drm_render_minor')}" in hidden:
            for name in ("gpu_id", "name", "properties"):
                yield f"/nodes/{properties.parent.name}/{name}"
