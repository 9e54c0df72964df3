"""Every command prints what is recorded. record.py says how to correct or extend a record."""

import pytest

from tests.released import golden
from tests.released.hosts import HOSTS


@pytest.mark.parametrize("name", HOSTS)
def test_output_is_as_released(name, tmp_path):
    expected = golden.read_transcript(name)
    assert set(expected) == set(HOSTS[name].commands), "record the new cases: see record.py"
    report = []
    for command, result in golden.run_commands(name, HOSTS[name], tmp_path).items():
        if lines := golden.differences(expected[command], golden.as_block(name, command, result)):
            report += ["", f"$ {command}", *(line[:400] for line in lines[:30])]
    if report:
        pytest.fail("\n".join(report), pytrace=False)


@pytest.mark.parametrize(
    ("found", "is_compatible"),
    [
        ('{"new": 0, "gpus": [{"index": {"hip": 1}, "new": 0}]}\n[exit 0]\n', True),
        ('{"gpus": [{"index": {"hip": 1}}]}\n[exit 1]\n', False),
        ('{"gpus": [{"index": {"hip": 1}}]}\n[stderr]\nwarning\n[exit 0]\n', False),
        ('{"gpus": [{"index": {"hip": true}}]}\n[exit 0]\n', False),
        ('{"gpus": [{"index": {"hip": 1, "hsa": 1}}]}\n[exit 0]\n', False),
        ('{"gpus": [{"index": {"hip": 1}}, {}]}\n[exit 0]\n', False),
        ('{"gpus": [{}]}\n[exit 0]\n', False),
        ("[exit 0]\n", False),
    ],
)
def test_json_may_only_gain_fields(found, is_compatible):
    released = '{"gpus": [{"index": {"hip": 1}}]}\n[exit 0]\n'
    assert (not golden.differences(released, found)) == is_compatible
