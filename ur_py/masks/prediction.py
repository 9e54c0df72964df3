"""What each backend would list under an environment, from the kernel's facts alone."""

from collections.abc import Mapping

from ur_py import registry
from ur_py.info.errors import InvalidValueError, quoted
from ur_py.kernel.machine import Machine
from ur_py.masks.rule import Outcome, rule_of, with_doubt


def checked_environment(env: object) -> dict[str, str]:
    """The variables that bear on a prediction, from an environment that a caller has passed."""
    if not isinstance(env, Mapping):
        raise InvalidValueError(f"an environment is a mapping, not {quoted(env)}")
    found = {name: env[name] for name in registry.ALL_VARIABLES if name in env}
    for name, value in found.items():
        if not isinstance(value, str):
            raise InvalidValueError(f"{name} must be text, not {quoted(value)}")
    return found


def predict_vendor(
    machine: Machine, vendor: registry.Vendor, env: Mapping[str, str]
) -> dict[str, Outcome]:
    """The outcome for each backend of one vendor."""
    rule, own, node = rule_of(vendor), machine.gpus_of(vendor), machine.indirect_node(vendor)
    if node is None:
        return dict(rule.predict(own, env))
    reason = f"only a driver knows the GPUs behind {node}"
    if not own:
        return dict.fromkeys(rule.backends, Outcome("unknown", reason=reason))
    return {name: with_doubt(each, reason) for name, each in rule.predict(own, env).items()}


def predict_outcomes(
    machine: Machine, env: Mapping[str, str], *, every_vendor: bool = False
) -> dict[str, Outcome]:
    """Each backend's outcome. The kernel's own list comes first, and no mask changes it.

    A vendor that cannot have a GPU here is left out, unless `every_vendor` is set.
    """
    tiles = {gpu.id: gpu.tile_ids for gpu in machine.gpus if gpu.sub_partitions}
    listed = Outcome("listed", tuple(gpu.id for gpu in machine.gpus), sub_devices=tiles)
    found = {registry.KERNEL_BACKEND: listed}
    for vendor in registry.VENDORS.values() if every_vendor else machine.possible_vendors:
        found |= predict_vendor(machine, vendor, env)
    return found
