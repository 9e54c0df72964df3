"""What each backend would list under an environment, from the kernel's facts alone."""

from collections.abc import Mapping

from ur_py import registry
from ur_py.kernel.machine import Machine
from ur_py.masks.rule import Outcome, rule_of


def predict_outcomes(
    machine: Machine, env: Mapping[str, str], *, every_vendor: bool = False
) -> dict[str, Outcome]:
    """Each backend's outcome. The kernel's own list comes first, and no mask changes it.

    A vendor that cannot have a GPU here is left out, unless `every_vendor` is set.
    """
    tiles = {gpu.id: gpu.tile_ids for gpu in machine.gpus if gpu.sub_partitions}
    listed = Outcome("listed", tuple(gpu.id for gpu in machine.gpus), sub_devices=tiles)
    found = {registry.KERNEL_BACKEND: listed}
    for vendor in registry.VENDORS.values():
        own = machine.gpus_of(vendor)
        if machine.indirect_nodes and not own:
            reason = f"only a driver knows the GPUs behind {machine.indirect_nodes[0]}"
            found |= dict.fromkeys(rule_of(vendor).backends, Outcome("unknown", reason=reason))
        elif own or every_vendor:
            found |= rule_of(vendor).predict(own, env)
    return found
