"""Programs and pickles made for release 0.1.0 still work. record.py says how to pin additions."""

import json
import pickle

import attrs
import pytest

from tests.released import api, golden
from tests.support.run import ask

PICKLES = json.loads(api.PICKLES.read_text())
BACKENDS = [
    *("cuda", "hip", "level_zero", "opencl", "native_cpu"),
    *("linux", "nvml", "hsa", "rocm_smi", "sysman"),
]


def test_names_signatures_and_flags_are_as_released():
    assert api.breaks(json.loads(api.DESCRIPTION.read_text()), api.describe()) == []


def contents(value):
    """All that it holds, also where equality is identity or leaves a field out."""
    if isinstance(value, Exception):
        names = ("args", "cause", "device", "key", "candidates", *vars(value))
        return str(value), {name: getattr(value, name, None) for name in names}
    return attrs.asdict(value) if attrs.has(type(value)) else value


@pytest.mark.parametrize("name", PICKLES)
def test_a_released_pickle_loads(name):
    loaded, fresh = pickle.loads(bytes.fromhex(PICKLES[name])), api.samples()[name]
    assert type(loaded) is type(fresh)
    assert contents(loaded) == contents(fresh)
    assert loaded == fresh or type(fresh).__eq__ is object.__eq__


def test_backends_keep_their_order():
    names = ask("show([each.name for each in get_adapters()])")
    assert [name for name in names if name in BACKENDS] == BACKENDS


def test_gpu_ids_are_plain_text(tmp_path):
    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(json.dumps(golden.released_snapshots()["three-vendors/node.json"]))
    script = """
        masks = {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": "0"}
        outcomes = ur_py.predict(masks | {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}).values()
        ids = {
            field: [gpu for each in outcomes for gpu in getattr(each, field)]
            for field in ("gpus", "kept", "hidden", "sub_devices")
        }
        ids["parts"] = [gpu for each in outcomes for gpu in sum(each.sub_devices.values(), ())]
        ids["plan"] = [gpu for rank in ur_py.plan_ranks(2) for gpu in rank.gpus]
        show({where: sorted({type(gpu).__name__ for gpu in ids[where]}) for where in ids})
    """
    types = ask(script, {"UR_PY_SNAPSHOT": snapshot})
    assert types == {where: ["str"] for where in types}


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b=1, *, new=None: None, True),
        (lambda a, b=1, *, new: None, False),
        (lambda a, b=1, new=None: None, False),
        (lambda a, b=2: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, renamed=1: None, False),
    ],
)
def test_a_function_may_only_gain_optional_keywords(function, is_compatible):
    released, current = ({"f": api._parameters(each)} for each in (lambda a, b=1: None, function))
    assert (not api.breaks(released, current)) == is_compatible
