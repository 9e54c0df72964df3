from tests.monitor.hosts import amd_partitions, nvidia_server
from tests.support.run import ask

SAMPLER = """
import os, time
from ur_py.monitor import reader
from ur_py.monitor.sampler import Sampler
from ur_py.monitor.samples import Wanted
def ids(sample):
    return [each.gpu.id for each in sample.gpus if not each.problem]
"""


def test_a_card_that_is_divided_anew_is_listed_anew(tmp_path):
    amd_partitions(tmp_path / "after", 3)
    script = f"""
reader._RECHECK_SECONDS = 0
with Sampler(60, Wanted()) as sampler:
    before = ids(sampler.sample(60))
    os.rename({str(tmp_path / "node")!r}, {str(tmp_path / "before")!r})
    os.rename({str(tmp_path / "after")!r}, {str(tmp_path / "node")!r})
    while len(after := ids(sampler.sample(60))) != 3:
        time.sleep(0.01)
show([before, after])
"""
    before, after = ask(SAMPLER + script, amd_partitions(tmp_path / "node", 2))
    assert after == [*before, "0000:05:00.0/2"]


def test_an_answer_that_came_late_is_not_taken_for_a_later_request(tmp_path):
    script = f"""
with Sampler(60, Wanted()) as sampler:
    first = ids(sampler.sample(60))
    open({str(tmp_path / "hang")!r}, "w").close()
    during = ids(sampler.sample(0.05))
    later = time.monotonic()
    os.unlink({str(tmp_path / "hang")!r})
    sampler.wait(60)
    show([first, during, ids(sampler.latest(later)), ids(sampler.sample(60))])
"""
    env = nvidia_server(tmp_path, {"hang_while": tmp_path / "hang"})
    assert ask(SAMPLER + script, env) == [["0000:17:00.0"], [], [], ["0000:17:00.0"]]
