"""The real SMI libraries on the rig, as they are or with another version number or PCI id."""

from typing import NamedTuple

import pytest

from tests.rig import on_amd, rocm_libraries
from tests.standins.settings import settings
from tests.support.compiler import STANDINS, build_library


class Library(NamedTuple):
    title: str
    rocm: str
    file: str
    version_call: str = "rsmi_version_get"
    pci_id_call: str = "rsmi_dev_pci_id_get"

    def on(self, tree, **options):
        without = ["librocm_smi64"] if self.title == "AMD SMI" else ()
        return on_amd(tree, self.rocm, without=without, **options)

    def changed(self, gpus=(), **driver):
        """The environment in which it says `major`, and for the GPU of each function `pci_id`."""
        real = (rocm_libraries(self.rocm) / self.file).resolve()
        calls = f"-DVERSION_CALL={self.version_call}", f"-DPCI_ID_CALL={self.pci_id_call}"
        flags = *calls, f'-DREAL_LIBRARY="{real}"', "-Wl,--no-as-needed,--allow-shlib-undefined"
        front = build_library(STANDINS / "smi_changes.c", self.file, *flags, str(real))
        return {"LD_LIBRARY_PATH": str(front.parent), **settings("SMI", gpus, **driver)}


ROCM_SMI = Library("ROCm SMI", "6.3", "librocm_smi64.so")
AMD_SMI = Library(
    "AMD SMI", "7", "libamd_smi.so", "amdsmi_get_lib_version", "amdsmi_get_gpu_bdf_id"
)
each_library = pytest.mark.parametrize(
    "library",
    [
        pytest.param(ROCM_SMI, id="ROCm SMI"),
        pytest.param(ROCM_SMI._replace(rocm="7"), id="newest ROCm SMI", marks=pytest.mark.latest),
        pytest.param(AMD_SMI, id="AMD SMI", marks=pytest.mark.latest),
    ],
)
