"""The benchmark workloads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    nodes: int
    mean_degree: int
    row_shape: tuple[int, ...]
    classes: int
    hidden: int
    fanouts: tuple[int, ...]  # first entry: the hop next to the seeds
    batch: int
    steps: int  # timed, after the warm-up; disk workloads start cold
    memory_cap_gib: int | None = None  # process plus page cache; None: all in RAM
    peer_loads_ahead: bool = False  # whether a loading thread makes the peers faster

    @property
    def warmup(self) -> int:
        return 0 if self.memory_cap_gib else 3


WORKLOADS = {
    "vectors": Workload(1_000_000, 26, (100,), 47, 256, (15, 10, 5), 1024, 20),
    "vectors-10x": Workload(10_000_000, 26, (1,), 47, 256, (15, 10, 5), 1024, 20),  # for sampling
    "tiles": Workload(100_000, 20, (8, 16, 16), 5, 32, (10, 10), 64, 200),
    "tiles-disk": Workload(1_000_000, 20, (8, 16, 16), 5, 32, (10, 10), 64, 600, 2),
    "vectors-disk": Workload(4_000_000, 14, (512,), 47, 128, (10, 10), 1024, 80, 2),
    "volumes-disk": Workload(64_000, 10, (1, 32, 32, 32), 5, 8, (5, 5), 16, 200, 2, True),
    # For rehearsing on the CUDA emulator.
    "tiny-vectors": Workload(2000, 6, (12,), 2, 8, (3, 2), 8, 4),
    "tiny-tiles": Workload(2000, 6, (2, 4, 4), 2, 4, (2, 2), 4, 4),
}
