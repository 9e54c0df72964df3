"""How the analysis of `diff` and `ranks` grows from 1,000 to 10,000 nodes of 8 GPUs.

No two nodes are the same: each has its own PCI addresses and amount of host memory, and one in a
hundred has a fault. Times are the CPU time of the analysis alone, and memory is the whole process.
"""

import json
import pickle
import resource
import sys
import time
from statistics import median

from tests.benchmarks.harness import Figure, scratch
from tests.machines.tree import load_description, write_machine
from tests.rig import on_amd
from tests.support.run import run, urinfo
from ur_py.checks.fleet.compare import Fleet
from ur_py.checks.ranks.job import judge_job
from ur_py.checks.ranks.probe import NodeGpu, RankView

SMALL, LARGE = 1_000, 10_000
ODD_EVERY = 100


def _on_node(address, node):
    return f"{node:04x}{address[4:]}"


def _snapshots(path, nodes):
    """Copies of what real ROCm says of a Frontier node, with every key of every backend."""
    with open(path) as file:
        first = json.load(file)
    for node in range(nodes):
        devices = []
        for device in first["devices"]:
            info = dict(device["info"])
            if info["TYPE"] == "CPU":
                info["GLOBAL_MEM_SIZE"] += node << 12
            elif "PCI_ADDRESS" in info:
                info["PCI_ADDRESS"] = _on_node(info["PCI_ADDRESS"], node)
            if node % ODD_EVERY == 0 and device["label"] == "hip:3":
                info["GLOBAL_MEM_SIZE"] -= (node + 1000) << 20
            devices.append(device | {"info": info})
        gpus = [
            gpu | {"address": _on_node(gpu["address"], node)} for gpu in first["machine"]["gpus"]
        ]
        machine = first["machine"] | {"gpus": gpus, "links": []}
        yield first | {"host": f"node{node:05}", "devices": devices, "machine": machine}


def _diff(path, nodes):
    fleet, seconds = Fleet(), 0
    for document in _snapshots(path, nodes):
        began = time.process_time()
        fleet.add(document, f"fleet/{document['host']}.json")
        seconds += time.process_time() - began
    began = time.process_time()
    groups = fleet.compare().groups
    assert sum(len(group.nodes) for group in groups if group.odd) == nodes // ODD_EVERY
    return seconds + time.process_time() - began


def _views(nodes):
    """Each is pickled on its own, as MPI delivers it."""
    machine = load_description("frontier")
    cores = " ".join(f"{core},{core + 64}" for core in range(64))
    traits = (("hip", "NAME", "AMD Instinct MI250X"), ("hip", "GLOBAL_MEM_SIZE", 64 << 30))
    for node in range(nodes):
        gpus = [
            NodeGpu(
                _on_node(g["pci"], node), 0x1002, g["numa"], machine["numa_cpus"][g["numa"]], True
            )
            for g in machine["gpus"]
        ]
        for local, gpu in enumerate(gpus):
            first = 16 * gpu.numa_node + 8 * (local % 2)
            own = gpus[0] if node % ODD_EVERY == 0 and local == 1 else gpu
            view = RankView(
                f"node{node:05}",
                f"{first}-{first + 7}",
                (own.id,),
                cpuset="0-127",
                cores=cores,
                node_gpus=tuple(gpus),
                traits=traits,
            )
            yield pickle.loads(pickle.dumps(view))


def _ranks(_, nodes):
    views = list(_views(nodes))
    began = time.process_time()
    (finding,) = judge_job(views).findings
    assert len(finding.ranks) == 2 * nodes // ODD_EVERY
    return time.process_time() - began


def _measure(command, path, nodes):
    done = run([sys.executable, "-m", __name__, command, path, nodes], timeout=1800)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _growth(command, path, rounds):
    """Each large run lies between two small ones."""
    small, large = [_measure(command, path, SMALL)], []
    for _ in range(rounds):
        large.append(_measure(command, path, LARGE))
        small.append(_measure(command, path, SMALL))
    few, many = (median(seconds for seconds, _ in runs) for runs in (small, large))
    work = f"analysis of {command}, {LARGE:,} nodes"
    yield Figure(f"{work} / {SMALL:,}", many / few, 12, detail=f"{many:.2f} / {few:.2f} s")
    yield Figure(f"{work}, memory", max(size for _, size in large) / 1e9, 1, unit="GB")


def diff_of_a_fleet():
    tree = write_machine("frontier", scratch("fleet-node"))
    path = scratch("fleet-node.json")
    path.write_text(urinfo("--json", prefix=on_amd(tree), check=True).stdout)
    yield from _growth("diff", path, 1)


def ranks_of_a_job():
    yield from _growth("ranks", "", 3)


def cases():
    return [diff_of_a_fleet, ranks_of_a_job]


if __name__ == "__main__":
    seconds = {"diff": _diff, "ranks": _ranks}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))
