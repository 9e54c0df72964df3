"""Compare snapshots, one at a time. Of each, little more is kept than what makes it distinct."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

import attrs

from ur_py.checks.census import HOST, Census, Deviation, Topic
from ur_py.checks.differences import Difference, differences
from ur_py.checks.fleet.gpu_places import Layout, match_places
from ur_py.checks.fleet.node_facts import CARD, NodeFacts, Slot
from ur_py.checks.host_ranges import host_ranges, in_host_order
from ur_py.info import InvalidValueError
from ur_py.snapshot.file import read_document
from ur_py.snapshot.replay import Record

OTHER_ADDRESSES = (
    "PCI addresses differ from node to node, so GPUs are matched by model, NUMA node and bus "
    "order; #N stands for a GPU that has no one address"
)


@attrs.frozen(eq=False)
class _Node:
    host: str
    file: str
    layout: Layout
    parts: tuple[int, ...]  # of each card, and then of the host
    causes: Mapping[tuple[int, Topic, str], str]  # the number is a position in `parts`
    would_list: frozenset[str]


@attrs.frozen
class Group:
    """Nodes that differ from the rest alike. They are odd if they depart from a norm."""

    hosts: str
    nodes: list[str]
    files: list[str]
    odd: bool
    differences: list[Difference]


@attrs.frozen
class Comparison:
    groups: list[Group]
    notes: list[str]


def snapshot_files(paths: Iterable[str]) -> list[str]:
    """A directory stands for the JSON files in it."""
    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        try:
            names = [n for n in os.listdir(path) if n.lower().endswith(".json") and n[0] != "."]
        except OSError as error:
            raise InvalidValueError(f"cannot list {path!a}: {error.strerror}") from None
        if not names:
            raise InvalidValueError(f"the directory {path!a} holds no .json file")
        files += [os.path.join(path, name) for name in in_host_order(names)]
    if len(files) < 2:
        raise InvalidValueError("a comparison needs two snapshots or more, or a directory of them")
    return files


def _names(nodes: Sequence[_Node]) -> list[str]:
    """A host's name, with its file's where the host comes up again."""
    hosts = Counter(node.host for node in nodes)
    seen: Counter[str] = Counter()
    names = []
    for node in nodes:
        name = node.host if node.host and hosts[node.host] == 1 else f"{node.host} ({node.file})"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


class Fleet:
    def __init__(self) -> None:
        self.unreadable: list[dict[str, str]] = []
        self._census = Census()
        self._nodes: list[_Node] = []
        self._layouts: dict[Layout, Layout] = {}
        self._would_list: dict[frozenset[str], frozenset[str]] = {}
        self._listers: set[str] = set()
        self._narrowed: list[int] = []

    def read(self, file: str) -> None:
        try:
            document = read_document(file)
        except InvalidValueError as error:
            self.unreadable.append({"file": file, "cause": str(error)})
            return
        try:
            self.add(document, file)
        except ValueError as error:  # a vendor's facts are checked only when its mask rule runs
            cause = f"cannot read the snapshot {file!a}: {error}"
            self.unreadable.append({"file": file, "cause": cause})

    def add(self, document: Record, file: str) -> None:
        facts = NodeFacts(document)
        layout, parts = tuple(facts.cards), [*facts.cards.values(), facts.host]
        causes = {
            (position, *about): sys.intern(cause)
            for position, part in enumerate(parts)
            for about, cause in part.causes.items()
        }
        numbers = tuple(self._census.part(part.facts) for part in parts)
        layout = self._layouts.setdefault(layout, layout)
        would_list = self._would_list.setdefault(facts.would_list, facts.would_list)
        self._listers |= facts.listers
        if facts.is_narrowed:
            self._narrowed.append(len(self._nodes))
        self._nodes.append(_Node(document["host"], file, layout, numbers, causes, would_list))

    def compare(self) -> Comparison:
        """The nodes without a difference come first, and then the largest groups."""
        nodes, names = self._nodes, _names(self._nodes)
        if len(nodes) < 2:
            raise InvalidValueError("fewer than two snapshots can be read, so none is compared")
        places, places_of = match_places(node.layout for node in nodes)
        missing = self._census.part({CARD: {"presence": "missing"}})
        node_places = [(*places_of[node.layout], HOST) for node in nodes]
        placed = [
            dict.fromkeys(range(len(places) if node.would_list & self._listers else 0), missing)
            | dict(zip(own, node.parts, strict=True))
            for node, own in zip(nodes, node_places, strict=True)
        ]
        is_moved = [
            any(slot.address != places[p].address for slot, p in zip(n.layout, own, strict=False))
            for n, own in zip(nodes, node_places, strict=True)
        ]

        def slot_at(place: int, member: int) -> Slot | None:
            if place in node_places[member]:
                return nodes[member].layout[node_places[member].index(place)]
            return None if is_moved[member] else places[place]

        def name_of(members: list[int], place: int) -> str:
            slots = (slot_at(place, member) for member in members)
            addresses = {slot and slot.address for slot in slots}
            return str((len(addresses) == 1 and addresses.pop()) or f"#{place}")

        def cause_of(members: list[int], each: Deviation) -> str | None:
            causes: dict[str | None, int] = {}
            for member in members:
                if each.place in node_places[member]:
                    about = node_places[member].index(each.place), each.topic, each.what
                    causes.setdefault(nodes[member].causes.get(about), member)
            cause = next(filter(None, causes), None)
            return f"on {names[causes[cause]]}: {cause}" if cause and len(causes) > 1 else cause

        groups = []
        for deviations, members in self._census.groups(placed).items():
            files = {names[member]: nodes[member].file for member in members}
            own = in_host_order(files)
            found = differences(
                deviations, cache(partial(name_of, members)), partial(cause_of, members)
            )
            is_odd = any(deviation.has_norm for deviation in deviations)
            groups.append(Group(host_ranges(own), own, [files[n] for n in own], is_odd, found))
        if len(nodes) > 2:  # a pair keeps the order in which it was given
            groups.sort(key=lambda g: (bool(g.differences), g.odd, -len(g.nodes), g.hosts))
        notes = [OTHER_ADDRESSES] * any(is_moved)
        if narrowed := host_ranges(names[member] for member in self._narrowed):
            notes.append(f"the devices that --select left out of {narrowed} are not compared")
        return Comparison(groups, notes)
