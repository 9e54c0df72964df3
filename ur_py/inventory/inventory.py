"""The one place that decides what a backend lists: its driver's answer, or the prediction."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import attrs

from ur_py import registry
from ur_py.info.ids import GpuId, Label
from ur_py.kernel.gpus import KernelGpu
from ur_py.kernel.machine import Machine
from ur_py.masks.prediction import predict_outcomes
from ur_py.masks.rule import Outcome

if TYPE_CHECKING:
    from ur_py.device.objects import Device
    from ur_py.device.origin import Origin


class GpuList(NamedTuple):
    """What one backend lists."""

    # As in an `Outcome`.
    state: Literal["listed", "fails", "unknown"]
    # The driver's devices or else the predicted GPU ids, in the backend's order. Where the state
    # is "unknown", they are the GPUs that the masks are known to keep, in no order.
    members: "Sequence[Device | GpuId]" = ()
    # Why it fails, is unknown or is empty.
    reason: str = ""
    is_predicted: bool = True


class Inventory:
    """A machine's GPUs under one environment.

    A prediction needs only `machine` and `env`, and loads no driver. `origin` is where drivers are
    asked: in this process, in children, or in a snapshot.
    """

    def __init__(
        self, machine: Machine, env: Mapping[str, str], origin: "Origin | None" = None
    ) -> None:
        self.machine = machine
        self.env = env
        self._origin = origin

    @classmethod
    def of(cls, origin: "Origin") -> "Inventory":
        """The origin's GPUs, under the masks that its drivers see."""
        return cls(origin.machine(), origin.env, origin)

    @property
    def origin(self) -> "Origin":
        assert self._origin is not None, "this inventory was made only to predict"
        return self._origin

    @cached_property
    def prediction(self) -> dict[str, Outcome]:
        """The outcome for each backend of the vendors that may have a GPU here."""
        return predict_outcomes(self.machine, self.env)

    @cached_property
    def kernel_records(self) -> dict[GpuId, KernelGpu]:
        """The kernel's GPUs. Each tile has a copy of its card's record."""
        records = {GpuId(gpu.address, gpu.partition): gpu for gpu in self.machine.gpus}
        for card in self.machine.gpus:
            for tile in card.sub_partitions:
                records[GpuId(card.address, tile)] = attrs.evolve(card, partition=tile)
        return records

    @cached_property
    def _ids(self) -> dict[str, GpuId]:
        """The GPU ids that an `Outcome` may name, by their text. It is faster than parsing them."""
        ids = {each for gpu_id in self.kernel_records for each in (gpu_id, gpu_id.card)}
        return {str(gpu_id): gpu_id for gpu_id in ids}

    def predicted_labels(self, backend: str) -> dict[Label, GpuId]:
        """The labels that the backend would give, also to sub-devices. Empty if it is unknown."""
        outcome = self.prediction.get(backend, Outcome("unknown"))
        labels = {}
        for index, root in enumerate(outcome.gpus):
            labels[Label(backend, (index,))] = self._ids[root]
            for number, part in enumerate(outcome.sub_devices.get(root, ())):
                labels[Label(backend, (index, number))] = self._ids[part]
        return labels

    def predicted(self, backend: str) -> GpuList:
        """What the kernel's files and the masks say that the backend would list."""
        outcome = self.prediction.get(backend)
        if outcome is None:
            return GpuList("unknown", reason=f"the kernel shows no GPU of {backend}'s vendor")
        names = outcome.kept if outcome.state == "unknown" else outcome.gpus
        return GpuList(outcome.state, tuple(self._ids[name] for name in names), outcome.reason)

    def has_driver(self, backend: str) -> bool:
        """Start the backend, and say whether it is ready."""
        return self.origin.adapter(backend).state == "ready"

    def observed(self, backend: str) -> GpuList:
        """What the driver lists, for a backend that `has_driver`."""
        from ur_py.device.objects import roots

        adapter = self.origin.adapter(backend)
        return GpuList("listed", roots(adapter), adapter.reason or "", is_predicted=False)

    def listed(self, backend: str) -> GpuList:
        """What the driver lists, or the prediction where the backend is not ready."""
        return self.observed(backend) if self.has_driver(backend) else self.predicted(backend)

    def missing_labels(self, backend: str) -> dict[Label, GpuId]:
        """The predicted labels of a backend that is not ready. A ready one has its own.

        A launcher's host may lack the library or the binding that the job brings with it.
        """
        return {} if self.has_driver(backend) else self.predicted_labels(backend)

    def for_this_program(self, vendor: registry.Vendor) -> GpuList:
        """What the vendor's runtime gives this process.

        The runtime is started only if the prediction cannot tell, because starting it fixes its
        masks and breaks a later fork.
        """
        predicted = self.predicted(vendor.runtime)
        if predicted.state == "unknown" or registry.resolve(vendor.runtime_state)().has_started():
            return self.listed(vendor.runtime)
        return predicted
