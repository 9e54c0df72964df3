"""Describe the public API as plain data, make a sample of each record, and compare descriptions."""

import argparse
import contextlib
import enum
import inspect
import pickle
from importlib import import_module
from unittest import mock

import ur_py
from tests.support.oracles import DATA
from ur_py import adapter, cli, conformance, counters, placement

DESCRIPTION = DATA / "released/api.json"
PICKLES = DATA / "released/pickles.json"

PACKAGES = ("", ".adapter", ".conformance", ".counters", ".info", ".placement")
# Users get these from calls, and do not construct them.
HANDED_OUT = {"Adapter", "Device", "Platform", "Sampler", "Snapshot"}
# The release returned these without exporting them.
UNEXPORTED = {"Outcome": "ur_py.adapter.masks", "Visibility": "ur_py.identity.visibility"}
PROTOCOLS = {"__bool__", "__bytes__", "__enter__", "__exit__", "__iter__", "__len__", "__lt__"}
PLAIN = (bool, int, float, str, tuple, dict, type(None))


def public_objects():
    found = {name: getattr(import_module(module), name) for name, module in UNEXPORTED.items()}
    for package in (import_module(f"ur_py{suffix}") for suffix in PACKAGES):
        found |= {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
    return found


def _parameters(function):
    """Each parameter's kind, place and default."""
    described = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        is_keyword = each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        text = each.kind.description + ("" if is_keyword else f" {place}")
        if each.default is not each.empty:
            default = repr(each.default) if isinstance(each.default, PLAIN) else "..."
            text = f"{'optional ' * is_keyword}{text} = {default}"
        described[f"({each.name})"] = text
    return described


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("ur_py")]
    described = {
        f" is {base.__name__}": True
        for base in cls.__mro__[1:-1]
        if base.__module__ == "builtins" or base.__name__ in ur_py.__all__
    }
    if issubclass(cls, enum.Enum):
        described[" is a flag"] = issubclass(cls, enum.Flag)
        return described | {f".{name}": each.value for name, each in cls.__members__.items()}
    if cls.__name__ not in HANDED_OUT and any("__init__" in vars(base) for base in ours):
        described |= _parameters(cls)
    for name in sorted({name for base in ours for name in vars(base)}):
        if name in PROTOCOLS:
            described[f".{name}"] = True
        elif not name.startswith("_"):
            member = getattr(cls, name)
            described[f".{name}"] = repr(member) if isinstance(member, PLAIN) else True
            if inspect.isroutine(member):
                described |= {f".{name}{key}": text for key, text in _parameters(member).items()}
    return described


def _parser_of(words):
    """The parser that `urinfo` builds, caught as it starts to parse."""
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse, contextlib.suppress(SystemExit):
        cli.main(words)
    return parse.call_args.args[0]


def _flags(words):
    described, place = {}, 0
    for action in _parser_of(words)._actions:
        place += not action.option_strings
        for flag in action.option_strings or [f"argument {place}"]:
            described[f" {flag}"] = f"nargs={action.nargs}, default={action.default!r}"
            described |= {f" {flag} {choice}": True for choice in action.choices or ()}
            # Before Python 3.12, argparse calls these required although they may be empty.
            if action.required and action.nargs not in ("*", argparse.REMAINDER):
                described[f" {flag} is required"] = True
    return described


def describe():
    """For each public name and command, its facts. A fact's key continues the name."""
    described = {}
    for name, found in public_objects().items():
        if isinstance(found, enum.Enum):
            described[name] = {"": f"{type(found).__name__}.{found.name}"}
        elif name.startswith("ur_py.info.") and found is vars(ur_py).get(name.split(".")[-1]):
            described[name] = {"": "as in ur_py"}
        elif isinstance(found, type):
            described[name] = _members(found)
        else:
            described[name] = _parameters(found) if callable(found) else {}
    for words in [[], *([command] for command in cli.COMMANDS)]:
        described[" ".join(["urinfo", *words])] = _flags(words)
    return described


def breaks(released, current):
    """What would stop a program that was written for `released`."""
    found = [f"{name} is gone" for name in released if name not in current]
    for name in released.keys() & current.keys():
        old, new = released[name], current[name]
        for key in old.keys() | new.keys():
            if key not in new:
                if not key.endswith(" is required"):
                    found.append(f"{name}{key} is gone")
            elif key in old:
                if old[key] != new[key]:
                    found.append(f"{name}{key} was {old[key]!r}, and is {new[key]!r}")
            elif key.endswith(" is required") or _is_intrusive_parameter(key, old, new):
                found.append(f"{name}{key} is new, and is not an optional keyword or flag")
    return sorted(found)


def _is_intrusive_parameter(key, old, new):
    method, is_parameter, _ = key.partition("(")
    return is_parameter and (not method or method in old) and not new[key].startswith("optional")


def samples():
    """One of each public record, error and enum, by its class's name."""
    classes = {cls.__name__: cls for cls in public_objects().values() if isinstance(cls, type)}
    gpu = "0001:02:00.0"
    env = classes["Visibility"]({"ROCR_VISIBLE_DEVICES": "1"}, ("HIP_VISIBLE_DEVICES",), ("note",))
    finding = conformance.Finding("agreement", "hip:0", "NAME", "differs", "a", "b", "c", "d")
    coverage = conformance.Coverage(("hip:0",), "MI300A", "6.4", ("NAME",), (), (), ("UUID",), ())
    made = [
        ur_py.PciAddress(1, 2, 3, 4),
        ur_py.Uuid(bytes(range(16))),
        ur_py.Answer(value=228, source="hipDeviceGetAttribute"),
        ur_py.AdapterWarning("skipped"),
        classes["Outcome"](
            "listed", (gpu,), "why", {gpu: "kept"}, {}, {gpu: (f"{gpu}/0",)}, ("a",)
        ),
        env,
        placement.RankPlan(1, (gpu,), (24, 25), 1, "hsn1", env, ("shared",)),
        counters.Event("nvml:::power", "board power", "mW", "gauge"),
        counters.Sample(1.5, {"nvml:::power": 70000}),
        finding,
        coverage,
        conformance.Report((finding,), (), (), (), {"type": {"hip:0": 3}}, (coverage,)),
        adapter.Row("len", len),
        adapter.Sourced(1, "a file"),
        adapter.Listing([("platform", [0, 1])], "why", ("a driver",)),
    ]
    for cls in classes.values():
        if issubclass(cls, enum.Enum):
            made.append(next(each for each in cls.__members__.values() if each.value))
        elif issubclass(cls, ur_py.UrError):
            more = {"candidates": [f"{gpu}/0"]} if cls is ur_py.AmbiguousDeviceError else {}
            made.append(cls("a cause", device="hip:0", key="NAME", **more))
    return {type(each).__name__: each for each in made}


def pickles():
    return {name: pickle.dumps(each, protocol=4).hex() for name, each in samples().items()}
