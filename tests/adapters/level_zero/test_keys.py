"""What is answered when the driver or the loader knows less, or says something useless."""

from tests.standins.level_zero import GIB, TWO_CARDS, environment
from tests.support.run import ask

ANSWERS = """
show([
    {
        key.name: [found.value, found.source] if not found.error else type(found.error).__name__
        for key, found in query_all(device).items()
    }
    for device in get_devices("level_zero:*")
])
"""
UNSUPPORTED = "UnsupportedInfoError"
CARD = {"address": "0000:29:00.0", "uuid": TWO_CARDS[0]["uuid"]}
UNSUPPORTED_FEATURE = 0x78000003


def lost_keys(full, lesser):
    assert "AdapterError" not in lesser.values()
    return {key for key in full if full[key] != UNSUPPORTED and lesser[key] == UNSUPPORTED}


def test_an_old_loader_or_driver_costs_only_the_keys_that_it_lacks():
    legacy = {"ZES_ENABLE_SYSMAN": "1"}
    (full,) = ask(ANSWERS, environment([CARD]))
    (old_loader,) = ask(ANSWERS, environment([CARD], "1.8") | legacy)
    (old_driver,) = ask(ANSWERS, environment([CARD], old=True) | legacy)
    widths = {key for key in full if "VECTOR_WIDTH" in key}
    assert lost_keys(full, old_loader) == widths
    assert lost_keys(full, old_driver) == widths | {
        *(key for key in full if "XE_" in key or "IMAGE_LINEAR" in key),
        *("IP_VERSION", "VERSION", "ARCHITECTURE", "MAX_LANES_PER_HW_THREAD"),
        *("GLOBAL_MEM_CACHELINE_SIZE", "MAX_MEMORY_BANDWIDTH", "IMAGE_PITCH_ALIGN_EXP"),
        "BLOCK_ARRAY_2D_CAPABILITIES_EXP",
    }
    assert full["ARCHITECTURE"][0] == "pvc"
    assert (
        full["PROFILING_TIMER_RESOLUTION"][0] == old_driver["PROFILING_TIMER_RESOLUTION"][0] == 80
    )
    assert old_driver["DRIVER_VERSION"] == ["1.3.33276", "zeDriverGetProperties: driverVersion"]
    assert old_driver["GLOBAL_MEM_SIZE"] == [60 * GIB, "zeDeviceGetMemoryProperties: totalSize"]
    assert old_driver["GPU_EU_COUNT"][1].startswith("inferred")


def test_what_a_driver_leaves_out_or_makes_up_is_no_answer():
    cards = [
        CARD,
        {"uuid": bytes(16)},  # it returns success, and fills in no address
        {"address": "0000:3a:00.0", "uuid": b"a" * 16, "result_pci": UNSUPPORTED_FEATURE},
        {"address": "0000:4b:00.0", "uuid": b"b" * 16, "bus_width": 64, "ip_version": 99 << 22},
        {"address": "0000:5c:00.0", "uuid": b"c" * 16, "module_flags": 0, "max_groups": 2**32 - 1},
    ]
    full, blank, no_pci, unknown, plain = ask(ANSWERS, environment(cards))
    assert {blank[key] for key in ("PCI_ADDRESS", "UUID", "VENDOR_UUID")} == {UNSUPPORTED}
    assert lost_keys(full, no_pci) == {"PCI_ADDRESS"}
    assert lost_keys(full, unknown) == {"MEMORY_BUS_WIDTH", "ARCHITECTURE"}
    assert full["LUID"] == full["NODE_MASK"] == UNSUPPORTED
    assert plain["NATIVE_VECTOR_WIDTH_DOUBLE"][0] == plain["PREFERRED_VECTOR_WIDTH_HALF"][0] == 0
    assert plain["MAX_WORK_GROUPS"][0] == 2**64 - 1


def test_before_23_05_a_uuid_that_ends_in_1_is_a_tile_only_on_a_card_of_two():
    """Those drivers run the Data Center Max only on Intel's own i915, which the rig lacks."""
    ends_in_1 = TWO_CARDS[0]["uuid"][:15] + b"\1"
    cards = [TWO_CARDS[0], {"address": "0000:3a:00.0", "uuid": ends_in_1, "device_id": 0x0BDA}]
    env = environment(cards, version=0x01030000 + 24595) | {"ZE_AFFINITY_MASK": "0,2"}
    tile, max_1100 = ask(ANSWERS, env)
    assert (tile["PARTITION_INDEX"][0], max_1100["PARTITION_INDEX"]) == (0, UNSUPPORTED)


def test_a_count_of_eus_that_is_multiplied_by_the_slices_is_not_used():
    (found,) = ask(ANSWERS, environment([CARD | {"eus": 4 * 480}]))
    assert found["GPU_EU_COUNT"][0] == found["MAX_COMPUTE_UNITS"][0] == 480
    assert found["GPU_EU_COUNT"][1].startswith("inferred")


def test_native_info_has_the_headers_names_and_leaves_out_what_is_unfilled():
    script = 'show(native_info(get_device("level_zero:0")))'
    new, old = (ask(script, environment([CARD], old=old)) for old in (False, True))
    assert {
        "name": "Stand-in Data Center GPU Max",
        "uuid": CARD["uuid"].hex(),
        "ipVersion": 0x030F0007,
        "pci.address.bus": 0x29,
        "compute.maxTotalGroupSize": 1024,
        "compute.subGroupSizes": [32, 16],
        "memory[0].physicalSize": 64 * GIB,
        "queueGroup[1].numQueues": 1,
    }.items() <= new.items()
    assert {"ipVersion", "memory[0].physicalSize", "cache[0].cacheLineSize"} <= new.keys() - old
    assert old.items() <= new.items()
