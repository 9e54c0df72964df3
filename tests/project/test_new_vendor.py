"""A fourth vendor needs its own folder and one record in the registry, and nothing else."""

import json
import shutil

import pytest

from tests.machines.files import Tree
from tests.machines.tree import write_machine
from tests.support.oracles import PROJECT
from tests.support.run import urinfo

RECORD = """
    Vendor(
        name="acme",
        title="Acme",
        pci_id=0x1ACE,
        backends=(BackendRecord("acme", "compute", "ur_adapters._acme:AcmeAdapter"),),
        mask_variables=("ACME_VISIBLE_DEVICES",),
        mask_rule="ur_adapters._acme:RULE",
        gpu_reader="ur_adapters._acme:find_gpus",
        kernel_drivers=("acme",),
    ),
"""
FOLDER = """
import os

from ur_py.adapter import AbsentError, BaseAdapter, Listing, Row
from ur_py.info import DeviceInfo, PciAddress
from ur_py.kernel.gpus import GpuFiles
from ur_py.masks.rule import Outcome

MASK = "ACME_VISIBLE_DEVICES"


class AcmeCard(GpuFiles):
    vendor_id, vendor, compute_drivers, sources = 0x1ACE, "Acme", ("acme",), {}


def find_gpus(sysroot, functions):
    return [AcmeCard(function, PciAddress.parse(function.name)) for function in functions]


def shown(names, env):
    return [names[int(token)] for token in env[MASK].split(",")] if MASK in env else names


class Rule:
    backends = ("acme",)

    def predict(self, gpus, env):
        names = shown([gpu.id for gpu in gpus], env)
        hidden = {gpu.id: f"hidden by {MASK}" for gpu in gpus if gpu.id not in names}
        return {"acme": Outcome("listed", tuple(names), hidden=hidden)}

    def findings(self, gpus, env):
        return []

    def exposer(self, gpus, env, style):
        numbers = {gpu.id: str(number) for number, gpu in enumerate(gpus)}
        return lambda chosen, decided: ({MASK: ",".join(map(numbers.get, chosen))}, [])


RULE = Rule()


class AcmeAdapter(BaseAdapter):
    device_table = {DeviceInfo.PCI_ADDRESS: Row("acmeGetAddress", str)}

    def start(self):
        if "ACME_CARDS" not in os.environ:
            raise AbsentError("no library: libacme.so not found")
        return Listing([(None, shown(os.environ["ACME_CARDS"].split(), os.environ))])
"""
CARDS = ["0000:21:00.0", "0000:a1:00.0"]


@pytest.fixture(scope="module")
def acme(tmp_path_factory):
    """Runs `urinfo --json` from a copy of the source that knows Acme, on two of its cards."""
    folder = tmp_path_factory.mktemp("acme")
    for package in (PROJECT / "ur_py", PROJECT / "adapters/ur_adapters"):
        shutil.copytree(package, folder / package.name)
    (folder / "ur_adapters/_acme").mkdir()
    (folder / "ur_adapters/_acme/__init__.py").write_text(FOLDER)
    registry = folder / "ur_py/registry.py"
    registry.write_text(registry.read_text().replace("_VENDORS = (", f"_VENDORS = ({RECORD}", 1))
    write_machine({"numa_cpus": ["0-15", "16-31"]}, folder / "root")
    for node, address in enumerate(CARDS):
        entry = {"pci": address, "numa": node}
        Tree(folder / "root", ["0-15", "16-31"]).function(entry, 0x1ACE, 1, 0x030200, "acme")

    def run(*args, **variables):
        env = {"UR_PY_SYSROOT": folder / "root", "PYTHONPATH": folder, **variables}
        return json.loads(urinfo(*args, "--json", env=env, cwd=folder).stdout)

    return run


def test_map(acme):
    rows = acme("map", ACME_CARDS=" ".join(CARDS), ACME_VISIBLE_DEVICES="1")["gpus"]
    assert [(row["id"], row["index"], row["hidden"]) for row in rows] == [
        (CARDS[0], {"linux": 0}, {"acme": "hidden by ACME_VISIBLE_DEVICES"}),
        (CARDS[1], {"linux": 1, "acme": 0}, {}),
    ]


def test_plan(acme):
    ranks = acme("plan", "--ranks", "2")["ranks"]
    assert [(rank["gpus"], rank["numa_node"]) for rank in ranks] == [
        ([CARDS[0]], 0),
        ([CARDS[1]], 1),
    ]
    assert [rank["env"]["set"] for rank in ranks] == [{"ACME_VISIBLE_DEVICES": n} for n in "01"]


def test_doctor(acme):
    (finding,) = acme("doctor")["findings"]
    assert finding["code"] == "no-library"
    assert f"{', '.join(CARDS)}, but acme is absent" in finding["cause"]
