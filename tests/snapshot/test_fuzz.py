"""Damage each field of real snapshots, and give the result to every command that takes one.

UR_PY_TEST_EXAMPLES sets how many damaged files are tried of each snapshot.
"""

import functools
import json
import os
import random
import re
import traceback
import warnings
from collections import defaultdict

import pytest

from tests.support.oracles import DATA, PROJECT
from ur_py import InvalidValueError, load_snapshot
from ur_py.cli import COMMANDS, main

EXAMPLES = int(os.environ.get("UR_PY_TEST_EXAMPLES", 12))
SNAPSHOTS = [DATA / "snapshots/format-1.json", *sorted(PROJECT.glob("examples/machines/*.json"))]
LIVE_ONLY = {"exec", "stat", "ranks", "events", "pick"}
LINES = [
    "--from BAD -v",
    "--from BAD --json --anonymize",
    "map --from BAD",
    "map --from BAD --predict --json",
    "translate --from BAD GPU linux",
    "doctor --from BAD",
    "doctor --from GOOD --expect BAD --json",
    "env --from BAD GPU",
    "conform --from BAD",
    "metadata --from BAD",
    "topo --from BAD",
    "topo --from BAD --svg -",
    "plan --from BAD --ranks 2",
    "diff GOOD BAD GOOD",
]
# Keys that code acts on. Any other is only passed on, so one of them stands for all.
KEYS = """TYPE NAME UUID VENDOR_UUID VENDOR_ID DEVICE_ID PCI_ADDRESS PARTITION_INDEX NUMA_NODE
    CPU_AFFINITY DEVICE_NODES GLOBAL_MEM_SIZE GLOBAL_MEM_FREE ARCHITECTURE PARENT_DEVICE PLATFORM
    VERSION DRIVER_VERSION PCIE_LINK_WIDTH IS_INTEGRATED_GPU MAX_WORK_ITEM_SIZES"""
JUNK = [None, True, -1, 0, 2**70, 1.5, "", "x", [], [[]], [None], {}, {"a": None}]
SAME_TYPE = {
    str: ["", " ", "0", "9999", "\x1b[2J\n", "\ud800", "0000:00:00.0", "hip:0", "0-4095"],
    int: [0, 1, 7, -1, 2**31, 2**63],
}


@functools.cache
def fields_of(path):
    """For each kind of field, where the snapshot has one."""
    fields = defaultdict(list)

    def walk(data, place):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            is_other = place[-1:] in (("info",), ("errors",), ("sources",), ("kinds",), ("native",))
            name = "*" if is_other and key not in KEYS.split() else key
            kind = re.sub(r"\d+|(?<=adapters', ')\w+", "", str((*place[:3], name)))
            fields[kind].append((*place, key))
            if isinstance(value, dict | list) and not (is_other and name == "*"):
                walk(value, (*place, key))

    walk(json.loads(path.read_text()), ())
    return list(fields.values())


def damaged(path, chance):
    document = json.loads(path.read_text())
    like = chance.choice(fields_of(path))
    *way, last = chance.choice(like)
    owner = functools.reduce(lambda data, key: data[key], way, document)
    value = owner[last]
    anothers = functools.reduce(lambda data, key: data[key], chance.choice(like), document)
    twice = [value * 2, value[1:], []] if isinstance(value, list) else []
    new = chance.choice(
        chance.choice([JUNK, *[[anothers, *twice, *SAME_TYPE.get(type(value), [])]] * 3])
    )
    if chance.random() < 0.15:
        del owner[last]
        return document, f"{[*way, last]} deleted"
    owner[last] = new
    return document, f"{[*way, last]} = {new!a:.100}"


def test_every_command_is_covered():
    assert {line.split()[0] for line in LINES} | LIVE_ONLY >= COMMANDS.keys()


@pytest.mark.parametrize("path", SNAPSHOTS, ids=lambda path: path.stem)
def test_no_damage_gives_a_traceback(path, tmp_path, capsys):
    chance, bad = random.Random(path.name), tmp_path / "bad.json"
    gpu = load_snapshot(path).get_devices("*:gpu")[0].label
    words = {"BAD": str(bad), "GOOD": str(path), "GPU": gpu}
    faults, opened = {}, 0
    while opened < EXAMPLES:
        document, damage = damaged(path, chance)
        bad.write_text(json.dumps(document))
        try:
            load_snapshot(bad)
        except InvalidValueError:
            continue
        opened += 1
        for line in LINES:
            try:
                with warnings.catch_warnings(record=True):
                    assert main([words.get(word, word) for word in line.split()]) in (0, 1, 2)
                out, err = capsys.readouterr()
                assert "\x1b" not in out + err and "unrecognized arguments" not in err, err
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                faults.setdefault(
                    f"{frame.filename}:{frame.lineno}", f"{error!r:.200}: {line}: {damage}"
                )
    assert not faults, "\n".join(f"{where}: {what}" for where, what in faults.items())


def test_a_core_without_a_cpu_is_a_clear_error(tmp_path):
    document = json.loads(SNAPSHOTS[0].read_text())
    document["machine"]["topology"]["cores"][1] = ""
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(InvalidValueError, match="topology: a core has no CPU"):
        load_snapshot(tmp_path / "bad.json")
