from hypothesis import given
from hypothesis import strategies as st

from ur_py import PciAddress, Uuid
from ur_py.device.join import Identity, join

A, B = PciAddress(0, 2, 0, 0), PciAddress(1, 2, 0, 0)
U, V, W = (Uuid(bytes([n] * 16)) for n in (1, 2, 3))


def device(label, *facts, **more):
    return Identity(label, label.partition(":")[0], *facts, **more)


def groups(*devices):
    return sorted(sorted(member.label for member in unit.members) for unit in join(devices))


def refusals(*devices):
    return {unit.members[0].label: unit.candidates for unit in join(devices) if unit.refusal}


def test_devices_join_by_address_or_uuid_and_never_by_index():
    found = groups(
        device("a:0", A, U), device("a:1", B, V), device("b:0", B), device("c:1", None, U)
    )
    assert found == [["a:0", "c:1"], ["a:1", "b:0"]]


def test_unknown_never_equals_unknown():
    assert groups(device("a:0"), device("a:1"), device("b:0")) == [["a:0"], ["a:1"], ["b:0"]]


def test_partitions_that_share_their_cards_uuid_stay_apart():
    parts = [device(f"{backend}:{n}", A, U, n) for backend in "ab" for n in (0, 1)]
    assert groups(*parts, device("c:0", A, U)) == [["a:0", "b:0"], ["a:1", "b:1"], ["c:0"]]


def test_a_uuid_that_fits_several_gpus_is_refused_with_the_candidates():
    devices = device("a:0", A, U, 0), device("a:1", A, U, 1), device("b:0", None, U)
    assert refusals(*devices) == {"b:0": ("0000:02:00.0/0", "0000:02:00.0/1")}


def test_two_cards_with_one_uuid_are_told_apart_by_address():
    devices = [device(f"{b}:{n}", address, U) for b in "ab" for n, address in enumerate((A, B))]
    assert groups(*devices) == [["a:0", "b:0"], ["a:1", "b:1"]]


def test_a_slice_finds_its_number_by_uuid_and_is_never_taken_for_its_card():
    listed = device("nvml:0", A, U), device("nvml:0.1", A, V, 1)
    slices = device("cuda:0", A, V, is_slice=True), device("cuda:1", A, W, is_slice=True)
    assert groups(*listed, *slices) == [["cuda:0", "nvml:0.1"], ["cuda:1"], ["nvml:0"]]


def test_one_address_for_two_devices_of_a_platform_is_refused():
    both = ("b:0", "b:1")
    assert refusals(device("a:0", A), device("b:0", A), device("b:1", A)) == dict.fromkeys(
        both, both
    )


def test_a_dropped_domain_is_caught_by_the_uuid():
    kernel = device("linux:0", A, U, from_kernel=True), device("linux:1", B, V, from_kernel=True)
    assert refusals(*kernel, device("liar:0", A, V)) == {"liar:0": ("0001:02:00.0",)}


facts = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from([None, A, B]),
    st.sampled_from([None, U, V, W]),
    st.sampled_from([None, None, 0, 1]),
    st.booleans(),
)
machines = st.lists(facts, max_size=9).map(
    lambda rows: [device(f"{backend}:{n}", *rest) for n, (backend, *rest) in enumerate(rows)]
)


@given(machines)
def test_each_device_is_in_one_unit_and_no_platform_is_in_a_unit_twice(devices):
    units = join(devices)
    assert sorted(m.label for unit in units for m in unit.members) == sorted(
        d.label for d in devices
    )
    for unit in units:
        assert len({member.platform for member in unit.members}) == len(unit.members)
        assert len({member.address for member in unit.members} - {None}) <= 1
        assert len({member.partition for member in unit.members} - {None}) <= 1


@given(machines, st.randoms())
def test_the_order_of_adapters_changes_nothing(devices, random):
    shuffled = random.sample(devices, len(devices))
    assert groups(*shuffled) == groups(*devices) and refusals(*shuffled) == refusals(*devices)
