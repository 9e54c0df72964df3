"""The accelerator layer of a framework, for NVIDIA, AMD and Intel alike.

Nothing here starts a runtime, so the process can still fork its workers.
"""

import os
from itertools import combinations

import ur_py


class Accelerators:
    def __init__(self):
        visible = ur_py.get_gpus()
        self.gpus = [gpu for gpu in visible if gpu.backend == visible[0].backend]

    def count(self):
        return len(self.gpus)

    def names(self):
        return [gpu.name for gpu in self.gpus]

    def physical_indices(self):
        """Each GPU's index with no mask set."""
        unmasked = ur_py.get_gpus(env={})
        return [unmasked[unmasked.index(gpu)].index for gpu in self.gpus]

    def worker_environment(self, *ordinals):
        chosen = [self.gpus[ordinal] for ordinal in ordinals]
        return ur_py.visibility_env(chosen, mask_style="index").apply(os.environ)

    def is_fully_connected(self):
        return all(one.link_to(other).direct for one, other in combinations(self.gpus, 2))


if __name__ == "__main__":
    layer = Accelerators()
    print(layer.count(), layer.names(), layer.physical_indices(), layer.is_fully_connected())
