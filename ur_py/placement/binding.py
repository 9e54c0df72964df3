"""What `exec` does for one rank, and why: which of its GPUs and cores it keeps or splits.

The decision is a pure function of the node, the launch and the options. It reads nothing itself.
"""

from collections.abc import Set
from typing import NamedTuple

from ur_py.info import InvalidValueError
from ur_py.info.cpulist import CpuSet, format_cpulist
from ur_py.masks.exposure import Visibility
from ur_py.placement.core_shares import share_blindly, share_by_gpu
from ur_py.placement.cpus import cores_by_node
from ur_py.placement.gpu_shares import Share
from ur_py.placement.launch import Launch
from ur_py.placement.launchers import FLUX
from ur_py.placement.nearness import near_cpus
from ur_py.placement.plan import Node, RankPlan, all_cpus, crowding, with_network_cards

MODES = ("auto", "split", "keep")


class Options(NamedTuple):
    """What the user asked of `exec`."""

    gpus: str = "auto"
    cores: str = "auto"
    gpus_per_rank: int = 1
    cpus: Set[int] | None = None
    dry_run: bool = False
    # A dry run on a sysroot: the launch's CPUs are not those of the node.
    is_simulated: bool = False


class Binding:
    """`row` is what the rank gets. `why` explains its "rank", "gpus" and "cores"."""

    def __init__(self, node: Node, launch: Launch, options: Options) -> None:
        self._node, self._launch = node, launch
        self._rank, self.ranks, self._size = launch.rank, launch.ranks, options.gpus_per_rank
        self._declared = launch.gpus_per_task
        self.why = {"rank": f"{launch.rank} of {launch.ranks}, from {launch.source}"}
        self._keeps_gpus, self.why["gpus"] = self._decide_gpus(options.gpus)
        self._keeps_cores, self._allowed, self.why["cores"] = self._decide_cores(options)
        self._cautions = crowding(self.ranks, self._allowed)
        self.row = self._row()

    def _decide_gpus(self, mode: str) -> tuple[bool, str]:
        visible = self._node.visible
        if mode == "keep":
            return True, "kept, as --gpus says"
        if mode == "auto" and self._declared:
            return True, f"kept, as {self._declared[0]} says that they are this task's"
        if mode == "auto" and len(visible) == self._size == 1 and not visible.sees_others:
            return True, "kept, as only one is visible"
        if visible.tokens:
            return False, f"split by token, as {visible.reason}"
        return False, f"split, from the {len(visible)} that {visible.runtime} can use"

    def _decide_cores(self, options: Options) -> tuple[bool, Set[int], str]:
        """Whether to keep the affinity, the CPUs that all ranks plan with, and why."""
        affinity, cpuset = self._launch.affinity, self._launch.cpuset
        mode, stated = options.cores, options.cpus
        # Kept affinities differ among ranks, so they must not decide who gets which GPU.
        common = affinity if self.ranks == 1 else cpuset
        if stated is not None:
            if not options.dry_run and not stated <= cpuset:
                raise InvalidValueError(f"--cpus leaves the job's cpuset, {format_cpulist(cpuset)}")
            return False, stated, f"split, from the CPUs of --cpus, {format_cpulist(stated)}"
        if mode == "keep":
            return True, common, "kept, as --cores says"
        if self._node.visible.tokens:
            return True, common, "kept, as the GPUs' places are unknown"
        if mode == "auto" and affinity < cpuset:
            why = f"kept, as the affinity is narrower than the cpuset, {format_cpulist(cpuset)}"
            return True, common, why
        if options.is_simulated:
            return False, all_cpus(self._node.topology), "split, from all the CPUs of the sysroot"
        if self._launch.launcher in (
            None,
            "torchrun",
        ):  # they bind no rank, so all inherit one affinity
            return False, affinity, f"split, from the affinity, {format_cpulist(affinity)}"
        return False, cpuset, f"split, from the job's cpuset, {format_cpulist(cpuset)}"

    def _cpus_beside_kept_gpus(self, share: Share) -> CpuSet:
        node = self._node
        own = node.gpus(share)
        cards = [gpu for gpu in node.machine.gpus if own and gpu.vendor_id == own[0].vendor_id]
        # Flux can give each task several GPUs without saying so.
        all_see_these = len(own) > 1 and not self._declared and self._launch.launcher != FLUX
        if len(cards) <= 1 or all_see_these:
            # Programs take the device whose number is their local rank, modulo the count.
            shares: list[Share] = [(rank % len(share),) for rank in range(self.ranks)]
            if len(share) > 1 and not node.visible.is_numbered:
                shares = [share] * self.ranks
                self._cautions.append(
                    "the cores may be far from the GPU that this rank selects, as the kernel's "
                    f"files do not tell which one {node.visible.runtime} gives its number"
                )
            return node.cpu_shares(shares, self._allowed)[self._rank]
        nodes = cores_by_node(self._allowed, node.topology)
        # A cgroup hides other tasks' partitions, so only whole cards can be counted.
        are_whole = all(gpu.partition is None for gpu in (*cards, *own))
        if self._declared and self._declared[1] and are_whole:
            near = [near_cpus([gpu], node.topology) for gpu in cards]
            positions = [cards.index(gpu) for gpu in own]
            if cpus := share_by_gpu(nodes, near, positions, self._rank, self.ranks):
                return cpus
        return share_blindly(nodes, node.near(share), self._rank, self.ranks)

    def _row(self) -> RankPlan:
        node, rank = self._node, self._rank
        if self._keeps_gpus:
            share, env = tuple(range(len(node.visible))), Visibility({}, ())
        else:
            shares = node.gpu_shares(self.ranks, self._size, self._allowed)
            share, env = shares[rank], node.exposure(shares[rank])
        if self._keeps_cores:
            return node.row(rank, share, tuple(sorted(self._launch.affinity)), env)
        if self._keeps_gpus:
            cpus = self._cpus_beside_kept_gpus(share)
        else:
            cpus = node.cpu_shares(shares, self._allowed)[rank]
        return node.row(rank, share, cpus, env, self._cautions)

    def row_with_network_card(self) -> RankPlan:
        node, earlier = self._node, []
        if not self._keeps_gpus:  # ranks take turns among cards that tie
            earlier = node.rows(self.ranks, self._size, self._allowed)[: self._rank]
        return with_network_cards([*earlier, self.row], node.machine)[-1]
