"""Run a host's commands, and read, write and compare their golden transcripts."""

import difflib
import functools
import json
import lzma
import os
import re
import shlex
import sys
from pathlib import Path

from tests.support.mpi import no_launcher
from tests.support.oracles import DATA, ORACLES, PROJECT
from tests.support.run import merge, run

RELEASED = DATA / "released"
SNAPSHOTS = RELEASED / "snapshots.json.xz"
RUNNER = Path(__file__).with_name("runner.py")

# The keys of these JSON objects are data, so a new one is a changed answer and not a new field.
MAPPINGS = {"env", "hidden", "index", "links", "set"}
VARYING = [
    (r'"(seconds|samples)": [\d.e-]+', r'"\1": 0'),
    (r"(?m)^\d+\.\d+(e-\d+)?,|(?<=,)\d+\.\d{5,}(e-\d+)?(?=,|$)", "SECONDS"),
    (r"\b\d+\.\d+ s(econds)?\b(?! *,? *\w)", "SECONDS"),
    (r"join its group, [^,]+,", "join its group, GROUP,"),
    (r"/build/tests/[0-9a-f]{16}/", "/build/tests/"),
    (r'(?<="kind": "conform",\n  "version": ")[^"]+|(?<=^urinfo v).+', "VERSION"),
]


@functools.cache
def released_snapshots():
    """What the release saved, by "HOST/FILE"."""
    return json.loads(lzma.decompress(SNAPSHOTS.read_bytes())) if SNAPSHOTS.exists() else {}


def saved_as(command):
    """The file of a command that ends in `> FILE`."""
    return command.partition(" > ")[2]


def _split(command):
    words = shlex.split(command)
    place = words.index("urinfo")
    return dict(word.split("=", 1) for word in words[:place]), words[place + 1 :]


def _normalise(text, folder):
    for path, name in ((folder, "$HOST"), (ORACLES, "$ORACLES"), (PROJECT, "$PROJECT")):
        text = text.replace(str(path), name)
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text)
    return text


def run_commands(name, host, folder):
    """Each command's stdout, stderr and status. `folder` gets the machine and the saved files."""
    env, prefix = host.build(folder)
    (folder / "released").mkdir()
    for key, snapshot in released_snapshots().items():
        if key.startswith(f"{name}/"):
            (folder / "released" / key.partition("/")[2]).write_text(json.dumps(snapshot))
    foreign = re.compile(r"(ROCM|HSA|HIP|ZES?|OCL|PAPI|CUDA|STANDIN)_|(NODE|CPUSET|AFFINITY)$")
    unset = dict.fromkeys([*filter(foreign.match, os.environ), "LD_LIBRARY_PATH"])
    done = run(
        [sys.executable, RUNNER],
        merge(no_launcher(), unset, env),
        prefix=prefix,
        input=json.dumps([_split(command) for command in host.commands]),
        cwd=folder,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return {
        command: (_normalise(out, folder), _normalise(err, folder), status)
        for command, (out, err, status) in zip(host.commands, json.loads(done.stdout), strict=True)
    }


def json_differences(golden, found, path="", field=""):
    """Where `found` departs from `golden`. Objects may gain fields."""
    if isinstance(golden, dict) and isinstance(found, dict):
        for key in {**golden, **found} if field in MAPPINGS else golden:
            if key in golden and key in found:
                yield from json_differences(golden[key], found[key], f"{path}.{key}", key)
            else:
                yield f"{path}.{key}: {'gone' if key in golden else 'new'}"
    elif isinstance(golden, list) and isinstance(found, list) and len(golden) == len(found):
        for place, pair in enumerate(zip(golden, found, strict=True)):
            yield from json_differences(*pair, f"{path}[{place}]")
    elif golden != found or type(golden) is not type(found):
        yield f"{path}: was {json.dumps(golden)}, is {json.dumps(found)}"


def compact(value, indent=""):
    """JSON with a line for each record that is short or holds no other."""
    line = json.dumps(value)
    inner = value.values() if isinstance(value, dict) else value
    if len(line) <= 500 or not isinstance(value, dict | list):
        return line
    if not any(isinstance(each, dict | list) for each in inner):
        return line
    deeper = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(deeper + compact(each, deeper) for each in value) + "]"
    fields = (f"{deeper}{json.dumps(key)}: {compact(each, deeper)}" for key, each in value.items())
    return "{\n" + ",\n".join(fields) + "}"


def as_block(name, command, result):
    """A result as a transcript has it. A snapshot is given by how it departs from the release's."""
    out, err, status = result
    if file := saved_as(command):
        changes = json_differences(released_snapshots()[f"{name}/{file}"], json.loads(out or "0"))
        out = "".join(f"{change}\n" for change in changes)
    elif out.startswith("{"):
        out = compact(json.loads(out)) + "\n"
    return out + (f"[stderr]\n{err}" if err else "") + f"[exit {status}]\n"


def differences(golden, found):
    """Lines that say how one block departs from another. There are none if it is compatible."""
    if golden.startswith("{") and found.startswith("{"):
        (old, old_end), (new, new_end) = map(json.JSONDecoder().raw_decode, (golden, found))
        return [*json_differences(old, new), *differences(golden[old_end:], found[new_end:])]
    lines = golden.split("\n"), found.split("\n")
    return list(difflib.unified_diff(*lines, lineterm="", n=1))[2:]


def read_transcript(name):
    """Each command's block. Commands that give the same one stand together above it."""
    path = RELEASED / "commands" / f"{name}.txt"
    text = path.read_text() if path.exists() else ""
    groups = re.findall(r"(?m)^((?:\$ .*\n)+)((?s:.*?)\[exit -?\d+\]\n)", text)
    return {line[2:]: block for lines, block in groups for line in lines.splitlines()}


def write_transcript(name, blocks):
    groups = {}
    for command, block in blocks.items():
        groups.setdefault(block, []).append(f"$ {command}\n")
    text = "\n".join("".join(lines) + block for block, lines in groups.items())
    (RELEASED / "commands" / f"{name}.txt").write_text(text)
