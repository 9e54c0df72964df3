import sys

from tests.support.oracles import PROJECT, need_module
from tests.support.run import run

PROGRAM = """
from typing_extensions import assert_type
import ur_py
from ur_py import PCI_ADDRESS, UUID, DeviceInfo, PlatformInfo, query_info

gpu = ur_py.get_device("cuda:0")
assert_type(query_info(gpu, PCI_ADDRESS), ur_py.PciAddress)
assert_type(query_info(gpu, UUID), ur_py.Uuid)
assert_type(query_info(gpu, DeviceInfo.NUMA_NODE), int)
assert_type(query_info(gpu, DeviceInfo.ATOMIC_64), bool)
assert_type(query_info(gpu, DeviceInfo.CPU_AFFINITY), tuple[int, ...])
assert_type(query_info(gpu, DeviceInfo.HALF_FP_CONFIG), ur_py.FpCapability)
assert_type(query_info(gpu, DeviceInfo.PARENT_DEVICE), ur_py.Device)
assert_type(query_info(gpu.platform, PlatformInfo.NAME), str)
assert_type(ur_py.take_snapshot().get_devices(), list[ur_py.Device])
query_info(gpu, PlatformInfo.NAME)  # type: ignore[call-overload]
"""


def test_mypy_infers_each_result(tmp_path):
    need_module("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    config = PROJECT / "pyproject.toml"
    command = [sys.executable, "-m", "mypy", "--config-file", config, tmp_path / "program.py"]
    done = run(command, {"MYPYPATH": PROJECT}, cwd=PROJECT, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
