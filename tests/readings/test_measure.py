"""`measure_gpus`."""

import pytest

from tests.machines.amd_chips import gpu_metrics
from tests.readings.hosts import GIB, kernel_host, on
from tests.support.hosts import nvidia_gpus, nvidia_host
from tests.support.oracles import PROJECT
from ur_py.monitor.tallies import Energy, Mean

# Returns once a whole sample has been taken.
SAMPLED = """
def sampled(run):
    for _ in range(2):
        seconds = run.seconds
        while run.seconds == seconds:
            time.sleep(0.001)
"""


def metrics(joules, version="1.5"):
    return gpu_metrics(version, energy=int(joules * 2**16))


def test_a_sensor_that_several_gpus_share_counts_once(tmp_path):
    cards = {"chip": "mi300x", "partitions": 8}, {"chip": "mi250x"}, {"chip": "mi250x-second-die"}
    script = f"""
        with measure_gpus(interval=0.01) as run, measure_gpus(gpus[-1]) as second_die:
            put(card(gpus[0]) + "/gpu_metrics", {metrics(1100)!r})
            put(card(gpus[8]) + "/gpu_metrics", {metrics(1030, "1.3")!r})
        assert pickle.loads(pickle.dumps(run)) == run and run.seconds > 0
        assert [use.gpu for use in run.gpus] == gpus
        show([run.energy_j, second_die.energy_j, plain(run.gpus)])
    """
    total, second_die, uses = on(kernel_host(tmp_path, *cards), script)
    assert (total, second_die) == (130, 30)
    assert [use["energy_j"] for use in uses] == [100] * 8 + [30] * 2
    assert [use["shared"]["energy_j"][5:7] for use in uses] == ["10"] * 8 + ["20"] * 2


def test_a_32_bit_counter_wraps(tmp_path):
    script = f"""{SAMPLED}
with measure_gpus(interval=0.001) as run:
    for table in {[metrics(joules, "1.3") for joules in (65_530, 20, 50)]!r}:
        put(card(gpus[0]) + "/gpu_metrics", table)
        sampled(run)
show(run.energy_j)
"""
    env = kernel_host(tmp_path, {"chip": "rx6800", "metrics": {"energy": 65_500 << 16}})
    assert on(env, script) == 36 + 50


def test_a_failed_sample_costs_only_itself_and_so_does_an_exception(tmp_path):
    script = f"""{SAMPLED}
try:
    with measure_gpus(interval=0.001) as run:
        tell(0, free_memory={10 * GIB})
        sampled(run)
        tell(0, lost=1, free_memory={70 * GIB})
        sampled(run)
        tell(0, lost=0, energy=5_250_000)
        raise KeyError
except KeyError:
    show([run.energy_j, plain(run.gpus)])
"""
    card = {"memory": 80 * GIB, "free_memory": 79 * GIB}
    total, (first, second) = on(nvidia_host(tmp_path, nvidia_gpus(card, card)), script)
    assert (total, first["peak_memory"], first["mean_utilization"]) == (250, 70 * GIB, 87)
    assert first["lost_samples"] > 0 == second["lost_samples"] and not first["missing"]


def test_power_stands_in_for_a_counter_and_without_either_there_is_no_total(tmp_path):
    script = """
        with measure_gpus(gpus[:1], interval=0.01) as one, measure_gpus() as both:
            time.sleep(0.05)
        show([one.energy_j / one.seconds, both.energy_j, plain(both.gpus)])
    """
    cards = nvidia_gpus({"error_energy": 3}, {"error_energy": 3, "error_power": 3})
    watts, total, (first, second) = on(nvidia_host(tmp_path, cards), script)
    assert (watts, total) == (pytest.approx(70, rel=1e-4), None)
    assert first["energy_j"] > 0 and list(second["missing"]) == ["energy_j"]


def test_bad_arguments_and_a_fork_inside_the_block(tmp_path):
    script = """
        bad = [{"gpus": "cuda:0"}, {"gpus": [0]}, {"interval": 0}, {"interval": float("nan")}]
        errors = [attempt(measure_gpus, **each)["message"] for each in bad]
        with measure_gpus(interval=0.001):
            child = os.fork()
        if not child:
            os._exit(gpus[0].status().utilization)
        show([errors, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])])
    """
    errors, from_child = on(nvidia_host(tmp_path, nvidia_gpus({})), script)
    tokens = ["'cuda:0'", "not 0", "interval 0", "interval nan"]
    assert all(token in error for token, error in zip(tokens, errors, strict=True))
    assert from_child == 87


def test_a_snapshot_cannot_be_measured():
    env = {"UR_PY_SNAPSHOT": PROJECT / "examples/machines/real-h200.json"}
    assert "UR_PY_SNAPSHOT" in on(env, "show(attempt(measure_gpus))")["message"]


@pytest.mark.parametrize(
    ("counter", "joules"),
    [
        ([1e6, 1e6 + 90, 1e6 + 200], 200),
        ([None, 1e6, 1e6 + 90, None], 100 + 90 + 100),  # power fills in at both ends
        ([1e6, None, None, 1e6 + 250], 250),
        ([1e6, 1e6 + 90, 30, 140], 90 + 140),  # the driver started again
        ([1e6, 1e6 + 90, 1e6 + 80, 1e6 + 300], 300),  # an estimate was corrected
        ([1e6, 1e12, 1e6 + 200], 200),  # a stray sample
        ([1e6, 2e6, 1e6 + 200, 1e6 + 290], 290),
        ([1e6, 7, 1e6 + 200, 1e6 + 290], 290),
        ([1e6, 1e3 * 900, 1e6 + 200], 200),
        ([1e6] * 8, 700),  # the counter is dead
    ],
)
def test_a_counters_samples_a_second_apart_at_100_watts(counter, joules):
    energy = Energy(0)
    for second, reading in enumerate(counter):
        energy.add_power(second, 100)
        if reading is not None:
            energy.add_counter(second, reading, None)
    assert energy.value == joules


def test_a_dead_counter_without_power_is_not_0_joules():
    energy = Energy(0)
    for second in range(8):
        energy.add_counter(second, 1e6, None)
    assert energy.value is None


def test_a_mean_is_over_time_and_leaves_out_what_was_not_read():
    mean = Mean(0)
    for second, value in ((1, 100), (4, 20), (9, None)):
        mean.add(second, value)
    assert mean.value == 40
