"""Our declarations against rocm_smi.h, and against what AMD generates from amdsmi.h."""

import ctypes
import runpy
from unittest import mock

import pytest

from tests.rig import rocm_root
from tests.support.compiler import assert_matches_header, c_values, struct_layout
from tests.support.oracles import need_path
from ur_adapters.rocm_smi import abi, sensors
from ur_adapters.rocm_smi.library import AMD_SMI_NAMES, AmdSmi, RocmSmi

THROTTLE = abi.ROCM_SMI_LAYOUTS[7].metrics.indep_throttle_status


def test_rocm_smis_header():
    ours = struct_layout("rsmi_frequencies_t", abi.Frequencies) | RocmSmi.no_answer
    ours |= {
        "RSMI_MEM_TYPE_VRAM": sensors.RSMI_MEM_TYPE_VRAM,
        "RSMI_CLK_TYPE_SYS": sensors.RSMI_CLK_TYPE_SYS,
        "RSMI_CLK_TYPE_MEM": sensors.RSMI_CLK_TYPE_MEM,
        "offsetof(rsmi_gpu_metrics_t, indep_throttle_status)": THROTTLE.offset,
        "sizeof(((rsmi_gpu_metrics_t *)0)->indep_throttle_status)": THROTTLE.size,
    }
    header, flag = ["rocm_smi/rocm_smi.h"], f"-I{rocm_root()}/include"
    assert_matches_header(header, ours, flag)
    assert max(c_values(header, ["sizeof(rsmi_gpu_metrics_t)"], flag).values()) < abi.ROOM_BYTES / 8


@pytest.fixture(scope="module", params=["6.1.2", "6.4.4", "7.0.2"])
def amd(request):
    """AMD's declarations, with no library behind them."""
    wrapper = need_path(f"amdsmi-{request.param}/amdsmi/amdsmi_wrapper.py")
    with mock.patch("ctypes.CDLL"), mock.patch.dict("os.environ", ROCM_PATH="/"):
        return runpy.run_path(str(wrapper))


def test_amd_smis_constants(amd):
    assert {name: amd[name] for name in AmdSmi.no_answer} == AmdSmi.no_answer
    for name in ("MEM_TYPE_VRAM", "CLK_TYPE_SYS", "CLK_TYPE_MEM"):
        assert amd.get(f"AMDSMI_{name}", amd.get(name)) == getattr(sensors, f"RSMI_{name}")
    assert amd["AMDSMI_INIT_AMD_GPUS"] == abi.AMDSMI_INIT_AMD_GPUS


def test_amd_smis_structs(amd):
    shared = [
        ("frequencies", abi.Frequencies, [name for name, _ in abi.Frequencies._fields_]),
        ("power_cap_info", abi.PowerCapInfo, [name for name, _ in abi.PowerCapInfo._fields_]),
        ("gpu_metrics", abi.ROCM_SMI_LAYOUTS[7].metrics, ["indep_throttle_status"]),
    ]
    for name, ours, fields in shared:
        theirs = amd[f"amdsmi_{name}_t"]
        assert ctypes.sizeof(theirs) < abi.ROOM_BYTES / 8
        for field in fields:
            mine, real = getattr(ours, field), getattr(theirs, field)
            assert (mine.offset, mine.size) == (real.offset, real.size)
    name = amd["amdsmi_asic_info_t"].market_name
    assert name.offset == 0
    assert name.size <= ctypes.sizeof(abi.Text)


def test_amd_smis_calls_take_what_we_pass(amd):
    def shape(function):
        """The size of each argument, negative for what a pointer points to."""
        return [
            -ctypes.sizeof(kind._type_) if hasattr(kind, "contents") else ctypes.sizeof(kind)
            for kind in amd[function].argtypes
        ]

    shapes = {
        "amdsmi_init": [8],
        "amdsmi_get_socket_handles": [-4, -8],
        "amdsmi_get_processor_handles": [8, -4, -8],
        "amdsmi_status_code_to_string": [4, -8],
        "amdsmi_get_gpu_bdf_id": [8, -8],
        "amdsmi_get_gpu_id": [8, -2],
        "amdsmi_get_gpu_revision": [8, -2],
        "amdsmi_get_gpu_subsystem_id": [8, -2],
        "amdsmi_get_gpu_topo_numa_affinity": [8, -4],
        "amdsmi_get_gpu_memory_total": [8, 4, -8],
        "amdsmi_get_gpu_memory_usage": [8, 4, -8],
        "amdsmi_get_gpu_fan_speed": [8, 4, -8],
        "amdsmi_get_gpu_fan_speed_max": [8, 4, -8],
        "amdsmi_get_gpu_compute_partition": [8, -1, 4],
        "amdsmi_get_gpu_memory_partition": [8, -1, 4],
        "amdsmi_get_clk_freq": [8, 4, -ctypes.sizeof(abi.Frequencies)],
        "amdsmi_get_power_cap_info": [8, 4, -64],
    }
    assert {function: shape(function) for function in shapes} == shapes
    assert set(AMD_SMI_NAMES.values()) - set(amd) <= {"amdsmi_get_gpu_busy_percent"}  # not in 6.1
