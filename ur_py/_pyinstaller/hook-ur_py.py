"""ur_py imports its modules and the vendors' bindings by name, which PyInstaller cannot follow."""

from importlib import import_module

_hooks = import_module("PyInstaller.utils.hooks")

# A binding that is not installed is left out.
_BINDINGS = ("pynvml", "cuda.bindings", "cuda.pathfinder", "rocm.bindings", "pyopencl")

hiddenimports = [
    module
    for package in ("ur_py", "ur_adapters", *_BINDINGS)
    for module in _hooks.collect_submodules(package, lambda name: "._pyinstaller" not in name)
]
