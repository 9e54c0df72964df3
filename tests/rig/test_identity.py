"""Real HIP, HSA and ROCm SMI name each GPU as the kernel does."""

from uuid import UUID

import pytest

from tests.adapters.rocm_smi.libraries import each_library
from tests.machines.tree import write_machine
from tests.rig import ROCM_VERSIONS, on_amd
from tests.rig.survey import IDENTITY, ROCM, survey
from tests.support.oracles import need_capture, need_module

BACKENDS = (*ROCM, "linux")
# The Adastra node of ROCm/clr#106.
ADASTRA = ["eb28776e0dc5fc14", "5f2efdd4cf3cf910", "65980e71d0ff713b", "ada4590817227e95"]


@pytest.fixture(autouse=True)
def binding():
    need_module("rocm.bindings.hip")


def rows(found):
    return list(zip(*(found[key] for key in IDENTITY), strict=True))


def row(address, partition, digits):
    return (
        address,
        partition,
        digits and str(UUID(bytes=digits.encode())),
        digits and f"GPU-{digits}",
    )


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_four_mi300a_keep_their_domains(tmp_path, rocm):
    found = survey(on_amd(write_machine("mi300a-x4", tmp_path), rocm), BACKENDS)
    expected = [row(f"000{n}:02:00.0", None, digits) for n, digits in enumerate(ADASTRA)]
    assert {name: rows(found[name]) for name in BACKENDS} == dict.fromkeys(BACKENDS, expected)


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
def test_odd_ids_addresses_and_partitions(tmp_path, rocm):
    gpus = [
        {"pci": "ffffffff:ff:1f.0", "unique_id": "ffffffffffffffff"},
        {"pci": "3f8cfdd:c1:00.0", "unique_id": "000e36ddc4255115"},
        {"pci": "0001:02:00.0", "unique_id": ADASTRA[0], "partitions": 2},
        {"pci": "0000:83:00.0"},
        {"pci": "0000:43:02.0", "unique_id": ADASTRA[1]},  # two virtual functions
        {"pci": "0000:43:02.1", "unique_id": ADASTRA[2]},
    ]
    in_kfd_order = [
        row("ffffffff:ff:1f.0", None, "ffffffffffffffff"),
        row("3f8cfdd:c1:00.0", None, "000e36ddc4255115"),
        row("0001:02:00.0", 0, ADASTRA[0]),
        row("0001:02:00.0", 1, ADASTRA[0]),
        row("0000:83:00.0", None, None),
        row("0000:43:02.0", None, ADASTRA[1]),
        row("0000:43:02.1", None, ADASTRA[2]),
    ]
    in_pci_order = [in_kfd_order[n] for n in (5, 6, 4, 2, 3, 1, 0)]
    found = survey(on_amd(write_machine({"gpus": gpus}, tmp_path), rocm), BACKENDS)
    assert rows(found["hip"]) == rows(found["hsa"]) == in_kfd_order
    assert rows(found["rocm_smi"]) == rows(found["linux"]) == in_pci_order


@each_library
def test_a_partitions_own_id_is_the_same_in_every_backend(tmp_path, library):
    """From Linux 6.18, KFD's ids are not the card's, even where the card is whole."""
    gpus = [
        {"pci": "0000:02:00.0", "unique_id": "c0", "partitions": 2, "partition_ids": ADASTRA[:2]},
        {"pci": "0001:02:00.0", "unique_id": "c1", "partition_ids": ADASTRA[2:]},
    ]
    found = survey(library.on(write_machine({"gpus": gpus}, tmp_path)), BACKENDS)
    places = [("0000:02:00.0", 0), ("0000:02:00.0", 1), ("0001:02:00.0", None)]
    expected = [row(*place, digits) for place, digits in zip(places, ADASTRA, strict=False)]
    assert {name: rows(found[name]) for name in BACKENDS} == dict.fromkeys(BACKENDS, expected)


def test_masks_stack_and_physical_keys_follow_the_gpu(tmp_path):
    env = {"ROCR_VISIBLE_DEVICES": "3,1,2", "HIP_VISIBLE_DEVICES": "2,0"}
    keys = ("PCI_ADDRESS", "NUMA_NODE", "GLOBAL_MEM_FREE", "DEVICE_ID")
    found = survey(on_amd(write_machine("mi300a-x4", tmp_path)), keys=keys, env=env)
    for backend, cards in {"hip": [2, 3], "hsa": [3, 1, 2], "rocm_smi": [0, 1, 2, 3]}.items():
        assert found[backend]["PCI_ADDRESS"] == [f"000{card}:02:00.0" for card in cards]
        assert found[backend]["NUMA_NODE"] == cards
        assert found[backend]["GLOBAL_MEM_FREE"] == [2**37 - (card + 1 << 20) for card in cards]
        assert set(found[backend]["DEVICE_ID"]) == {0x74A0}


@pytest.mark.capture
def test_a_captured_machine_of_32_partitions(tmp_path):
    found = survey(on_amd(write_machine(need_capture("mi308x8-partitioned"), tmp_path)), BACKENDS)
    kernel = rows(found["linux"])
    assert [partition for _, partition, *_ in kernel] == [0, 1, 2, 3] * 8
    assert sorted(rows(found["hip"])) == sorted(rows(found["hsa"])) == kernel
    assert rows(found["rocm_smi"]) == kernel


@pytest.mark.capture
def test_rocm_smi_has_its_own_order_on_the_captured_mi210s(tmp_path):
    found = survey(on_amd(write_machine(need_capture("mi210x8"), tmp_path)), ["rocm_smi"])
    buses = [address[5:7] for address in found["rocm_smi"]["PCI_ADDRESS"]]
    assert buses == ["03", "26", "43", "63", "83", "a3", "c3", "e3"]
