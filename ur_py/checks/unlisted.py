"""The GPUs that a list of compute devices lacks because their runtime is missing or broken."""

from collections.abc import Iterator
from contextlib import suppress

from ur_py import registry
from ur_py.device.objects import loader_of, roots
from ur_py.device.origin import Origin
from ur_py.info import AdapterError


def _count(origin: Origin, vendor: registry.Vendor, *, has_driver: bool) -> int:
    with suppress(AdapterError):
        if gpus := origin.machine().gpus_of(vendor):
            return len({gpu.address for gpu in gpus if gpu.access == "open"})
    # The kernel shows none under WSL2, where the management library does.
    return len(roots(origin.adapters[vendor.manager])) if has_driver else 0


def unlisted_gpus(origin: Origin) -> Iterator[str]:
    """A sentence for each vendor whose runtime lists none of its GPUs."""
    for vendor in registry.VENDORS.values():
        runtime = origin.adapters[vendor.runtime]
        if not origin.holds(runtime.name):
            continue
        if runtime.state == "ready":
            continue  # its own reason says what hides them
        kind, detail = loader_of(runtime).cause_kind
        if count := _count(origin, vendor, has_driver=kind == "no_binding"):
            gpus, them = ("GPU", "it") if count == 1 else ("GPUs", "them")
            then = "`urinfo doctor` says why"
            if kind == "no_binding":
                then = f"to list {them} here, run: {detail}"
            yield (
                f"this machine has {count} {vendor.title} {gpus} that {runtime.name} does not "
                f"list. `urinfo map` shows {them}; {then}"
            )
