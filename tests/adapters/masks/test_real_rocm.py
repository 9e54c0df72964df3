"""Real ROCm on a simulated kernel judges the AMD rule, from the kernel's files to the variables."""

import json
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.adapters.masks.gpus import applied
from tests.adapters.masks.strategies import EXAMPLES, amd_environments, amd_machines
from tests.machines.tree import write_machine
from tests.rig import KFD_NODES, ROCM_VERSIONS, on_amd
from tests.support.oracles import need_capture
from tests.support.run import ask, run

LISTERS = Path(__file__).with_name("listers.py")
FIRST_CLOCK = 1000
ENVIRONMENTS_A_MACHINE = 12 if EXAMPLES else 4


def units(machine):
    """Each KFD node's address as ROCm prints it, with its fate."""
    return [
        (f"{gpu['pci'][:-1]}{partition}", fate)
        for gpu in machine["gpus"]
        for partition, fate in enumerate(gpu.get("fates", ()))
    ]


def as_rocm_prints(gpu_id):
    return gpu_id.replace(".0/", ".")


@contextmanager
def booted(machine, rocm):
    """The rig's prefix. Each node gets a clock of its own, by which HIP's lister names it."""
    with tempfile.TemporaryDirectory() as folder:
        tree = write_machine(machine, Path(folder))
        refused = {"cgroup": [], "denied": []}
        for place, (_, fate) in enumerate(units(machine)):
            file = tree / KFD_NODES / f"{len(machine['numa_cpus']) + place}/properties"
            clock = f"max_engine_clk_fcompute {FIRST_CLOCK + place}"
            file.write_text(re.sub(r"max_engine_clk_fcompute \d+", clock, file.read_text()))
            refused.get(fate, []).append(f"/dev/dri/renderD{128 + place}")
        yield on_amd(tree, rocm, hidden=refused["cgroup"], denied=refused["denied"])


def really_listed(machine, prefix, questions):
    """For each [API, environment], the addresses, or None where the library does not start."""
    command = [sys.executable, "-I", "-S", LISTERS, 1]
    done = run(command, prefix=prefix, input=json.dumps(questions))
    assert done.returncode == 0, done.stderr
    by_clock = {FIRST_CLOCK + place: name for place, (name, _) in enumerate(units(machine))}
    return [
        [by_clock.get(device, device) for device in found] if isinstance(found, list) else None
        for found in json.loads(done.stdout)
    ]


def several(strategy):
    count = ENVIRONMENTS_A_MACHINE
    return st.lists(strategy, min_size=count, max_size=count, unique_by=repr)


def has_empty_token(env):
    tokens = env.get("ROCR_VISIBLE_DEVICES", "").removesuffix(",").split(",")
    return bool(env.get("ROCR_VISIBLE_DEVICES")) and not all(token.strip() for token in tokens)


def card(bus, unique_id, *fates):
    hidden = [partition for partition, fate in enumerate(fates) if fate == "missing"]
    gpu = {"pci": f"0000:{bus:02x}:00.0", "unique_id": unique_id, "partitions": len(fates)}
    return gpu | {"fates": list(fates), "hidden": hidden}


# Every kind of node at once, so that a short run does not depend on its luck.
MOTLEY = {
    "numa_cpus": ["0-1"],
    "gpus": [
        card(0xC1, "f43096f78d390147", "open", "cgroup", "open"),
        card(0x03, "0", "open"),
        card(0x43, "f4ab000000000001", "missing"),
        card(0x83, "0cee36ddc4255115", "open"),
    ],
}
QUIRKS = [
    {"ROCR_VISIBLE_DEVICES": "3,-" + "9" * 20},
    {"ROCR_VISIBLE_DEVICES": "3,GPU-f430,0"},
    {"HIP_VISIBLE_DEVICES": '""', "CUDA_VISIBLE_DEVICES": ' "GPU-XX,GPU-f4,1" '},
]


@st.composite
def machines_with_masks(draw):
    machine = draw(amd_machines())
    return machine, draw(several(amd_environments(machine)))


@pytest.mark.parametrize("rocm", ROCM_VERSIONS[1:])
@settings(max_examples=EXAMPLES or 4)
@given(machines_with_masks())
@example((MOTLEY, QUIRKS))
def test_prediction_equals_what_rocm_lists(rocm, case):
    machine, envs = case
    if rocm == "7":  # Debian's build aborts on an empty token, and takes the lister with it
        envs = [env for env in envs if not has_empty_token(env)] or [{}]
    questions = [[api, env] for env in envs for api in ("hsa", "hip")] + [["rocm_smi", envs[0]]]
    script = f"""
        found = [ur_py.predict(env)[api] for api, env in {questions!r}]
        show([(outcome.state, outcome.gpus) for outcome in found])
    """
    with booted(machine, rocm) as prefix:
        predicted, listed = ask(script, prefix=prefix), really_listed(machine, prefix, questions)
    for (api, env), (state, gpus), real in zip(questions, predicted, listed, strict=True):
        assert list(map(as_rocm_prints, gpus)) == (real or []), (api, env)
        if api == "hsa":  # HIP reports HSA's failure as "no device"
            assert state == ("fails" if real is None else "listed"), env


UNLIKE = {
    "numa_cpus": ["0-1"],
    "gpus": [
        card(0xC1, "f43096f78d390147", "open") | {"chip": "rx7900xtx"},
        card(0x03, "0", "open") | {"chip": "rx6800"},
        card(0x83, "0cee36ddc4255115", "open", "open"),
    ],
}
BY_UUID = [{"HIP_VISIBLE_DEVICES": "GPU-f43096f78d390147,0"}, {"HIP_VISIBLE_DEVICES": "3,1,2"}, {}]


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
@settings(max_examples=EXAMPLES // 2 or 2)
@given(machines_with_masks())
@example((UNLIKE, BY_UUID))
def test_get_gpus_equals_what_hip_lists_and_hip_obeys_use_gpus(rocm, case):
    machine, envs = case
    envs = [env for env in envs if not has_empty_token(env)]
    script = f"""
        import os, sys
        def ids(env):
            return [gpu.id for gpu in ur_py.get_gpus(env=env)]
        found = [attempt(ids, env) for env in {envs!r}]
        used = attempt(lambda: [gpu.id for gpu in ur_py.use_gpus(ur_py.get_gpus()[::-2])])
        masks = {{name: text for name, text in os.environ.items() if "VISIBLE" in name}}
        show([found, used, masks, "libamdhip64" in open("/proc/self/maps").read()])
    """
    with booted(machine, rocm) as prefix:
        found, used, masks, has_hip = ask(script, prefix=prefix)
        listed = really_listed(machine, prefix, [["hip", env] for env in (*envs, masks)])
    assert not has_hip
    assert masks.keys() <= {"HIP_VISIBLE_DEVICES"}
    for env, ids, real in zip((*envs, masks), (*found, used), listed, strict=True):
        # Where ROCm fails, we raise and HIP says "no device".
        assert ([] if "error" in ids else list(map(as_rocm_prints, ids))) == real, env


def usable(machine):
    """The GPU ids that can be chosen. One refused node stops all of ROCm."""
    if any(fate == "denied" for _, fate in units(machine)):
        return []
    return [
        gpu["pci"] + (f"/{partition}" if gpu["partitions"] > 1 else "")
        for gpu in machine["gpus"]
        for partition, fate in enumerate(gpu["fates"])
        if fate == "open"
    ]


@st.composite
def machines_with_choices(draw):
    machine = draw(amd_machines().filter(usable))
    choices = st.lists(st.sampled_from(usable(machine)), unique=True)
    trials = draw(several(st.tuples(choices, amd_environments(machine))))
    return (with_nvidia(machine) if draw(st.booleans()) else machine), trials


def with_nvidia(machine):
    """NVIDIA's rule then sets CUDA_VISIBLE_DEVICES, which HIP reads too."""
    return machine | {"gpus": [*machine["gpus"], {"vendor": "nvidia", "pci": "0002:01:00.0"}]}


@pytest.mark.parametrize("rocm", ROCM_VERSIONS)
@settings(max_examples=EXAMPLES // 2 or 3)
@given(machines_with_choices())
@example((with_nvidia(MOTLEY), [(["0000:83:00.0", "0000:c1:00.0/2", "0000:03:00.0"], QUIRKS[2])]))
def test_hip_lists_exactly_the_choice(rocm, case):
    machine, trials = case
    script = f"""
        import os
        values = []
        for choice, inherited in {trials!r}:
            os.environ.update(inherited)
            found = ur_py.visibility_env(choice)
            values.append(found.set | dict.fromkeys(found.unset))
            for name in inherited:
                del os.environ[name]
        show(values)
    """
    with booted(machine, rocm) as prefix:
        values = ask(script, prefix=prefix)
        envs = [applied(env, decided) for (_, env), decided in zip(trials, values, strict=True)]
        listed = really_listed(machine, prefix, [["hip", env] for env in envs])
    assert listed == [list(map(as_rocm_prints, choice)) for choice, _ in trials], envs


@pytest.mark.capture
def test_kfd_order_is_not_pci_order_on_the_mi210_capture(tmp_path):
    tree = write_machine(need_capture("mi210x8"), tmp_path)
    script = """
        found = ur_py.predict({})
        show(found["rocm_smi"].gpus.index(found["hip"].gpus[0]))
    """
    assert ask(script, {"UR_PY_SYSROOT": tree}) == 3
