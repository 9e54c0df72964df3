"""The Intel backends against Intel's real driver."""

import pytest

from tests.rig.intel import INTEL_DRIVERS, intel_machine
from tests.support.run import ask


@pytest.mark.parametrize("driver", INTEL_DRIVERS)
@pytest.mark.parametrize("backend", ["level_zero", "opencl"])
def test_the_card_comes_before_the_integrated_gpu(tmp_path, driver, backend):
    script = f"""
        keys = PCI_ADDRESS, DeviceInfo.DEVICE_ID, DeviceInfo.IS_INTEGRATED_GPU
        show([[query_info(device, key) for key in keys] for device in get_devices("{backend}:*")])
    """
    found = ask(script, prefix=intel_machine(tmp_path, "tgl", "a770", driver=driver))
    assert found == [["0000:28:00.0", 0x56A0, False], ["0000:00:02.0", 0x9A49, True]]
