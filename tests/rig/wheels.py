"""Real ROCm, laid out as PyTorch's wheel and AMD's rocm-sdk-core wheel hold it.

The layouts follow PyTorch's .ci/manywheel/build_common.sh and TheRock's rocm_sdk package. Each
comes with a small `torch` that loads HIP as the real one does, and that tells what it then sees.
"""

import shutil
import subprocess

from tests.rig import rocm_libraries
from tests.support.oracles import need_program

LIBRARIES = {"libamdhip64.so": 6, "libhsa-runtime64.so": 1, "librocm_smi64.so": 1}
TORCH = """
import ctypes, os
here = os.path.dirname(__file__)
{preload}
_hip = ctypes.CDLL(os.path.join(here, "lib/libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)

def hip_version_and_gpus():
    version, count = ctypes.c_int(), ctypes.c_int()
    _hip.hipGetDeviceCount(ctypes.byref(count)), _hip.hipRuntimeGetVersion(ctypes.byref(version))
    return [version.value // 10**5, count.value]
"""


def _patchelf(library, *options):
    subprocess.run([need_program("patchelf"), *options, library], check=True)


def write_empty_library(path):
    subprocess.run([need_program("cc"), "-shared", "-xc", "/dev/null", "-o", path], check=True)


def _write_torch(site, needed, preload=""):
    deps = site / "torch/lib/libtorch_global_deps.so"
    deps.parent.mkdir(parents=True, exist_ok=True)
    write_empty_library(deps)
    _patchelf(deps, "--add-needed", needed)
    _patchelf(deps, "--force-rpath", "--set-rpath", "$ORIGIN")
    (site / "torch/__init__.py").write_text(TORCH.format(preload=preload))


def _copy(rocm, name, target, *options):
    """What it needs besides ROCm's three libraries stays where it is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(rocm_libraries(rocm) / name, target)
    _patchelf(target, *options, "--set-rpath", f"$ORIGIN:{rocm_libraries(rocm)}")


def write_torch_wheel(site, rocm):
    """Unversioned file names, which the libraries also ask each other for. Sonames are kept."""
    for name in LIBRARIES:
        _copy(rocm, name, site / "torch/lib" / name, "--force-rpath")
    hsa = "libhsa-runtime64.so"
    _patchelf(site / "torch/lib/libamdhip64.so", "--replace-needed", f"{hsa}.1", hsa)
    _write_torch(site, "libamdhip64.so")
    return site


def write_sdk_wheels(site, rocm, package="_rocm_sdk_core"):
    """Only the sonames, in a package of their own, from which `torch` preloads HIP by its path."""
    for name, major in LIBRARIES.items():
        _copy(rocm, name, site / package / "lib" / f"{name}.{major}", "--force-rpath")
    (site / package / "__init__.py").touch()
    hip = "libamdhip64.so.6"
    _write_torch(site, hip, f"ctypes.CDLL(here + '/../{package}/lib/{hip}', ctypes.RTLD_GLOBAL)")
    return site
