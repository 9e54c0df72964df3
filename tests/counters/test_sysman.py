"""The sysman component, on the stand-in driver behind the real loader."""

import pytest

from tests.counters.machines import PRELUDE
from tests.standins import level_zero
from tests.standins.level_zero import GIB, TWO_CARDS
from tests.support.run import ask

FIRST = {"busy_0": 20, "busy_1": 60, "temperature_1": 55, "clock_1": 1100, "watts": 300}
CARDS = [TWO_CARDS[0] | FIRST | {"watts_1": 140, "sent": 0}, TWO_CARDS[1]]


@pytest.fixture(scope="module")
def found():
    script = """
def read(*names, **options):
    return list(once([f"sysman:::{name}" for name in names], **options).values())
GAUGES = "gpu_utilization", "temperature", "gpu_clock", "unallocated_memory", "power"
found = {"tile": read(*GAUGES), "card": read(*GAUGES, device="0000:29:00.0")}
found["hidden"] = warned(read, "total_memory:device=0")
found["card of the tile"] = warned(read, "allocated_memory:device=1")
found["uncounted"] = attempt(read, "pcie_tx_bytes", device="sysman:0")
tell(1, "ZE", energy=2**64 - 3)
with EventSet(["sysman:::energy"], device="0001:c1:00.0") as energy:
    with EventSet(["sysman:::pcie_tx_bytes", "sysman:::pcie_rx_bytes"]) as link:
        tell(1, "ZE", energy=4), tell(0, "ZE", sent=500, received=70)
        found["counts"] = [*energy.read().values(), *link.read().values()]
    tell(1, "ZE", lost=1)
    found["lost"] = attempt(energy.read)
show(found)
"""
    return ask(PRELUDE + script, level_zero.environment(CARDS) | {"ZE_AFFINITY_MASK": "1"})


def test_the_default_is_the_programs_tile(found):
    assert found["tile"] == pytest.approx([60, 55, 1100, 11 * GIB, 140_000], rel=1e-4)


def test_a_card_combines_its_tiles(found):
    assert found["card"] == pytest.approx([40, 55, 1000, 21 * GIB, 300_000], rel=1e-4)


def test_a_number_is_sysmans_own(found):
    assert found["card of the tile"] == [[107 * GIB]]
    assert "hidden from level_zero: level_zero:0 is :device=1" in found["hidden"][1]


def test_counts_and_failures(found):
    assert found["counts"] == [7, 500, 70]
    assert found["uncounted"]["error"] == "UnsupportedInfoError"
    assert "DEVICE_LOST" in found["lost"]["message"]
