"""The benchmark workloads."""

from dataclasses import dataclass, replace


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

Relation = tuple[str, str, str]  # source type, name, target type


@dataclass(frozen=True)
class TypedWorkload:
    """The first node type has the labels."""

    shapes: dict[str, tuple[int, int]]  # each type's nodes, and floats a node
    edges: dict[Relation, int]  # before duplicates are dropped and reverses added
    classes: int
    hidden: int
    fanouts: tuple[int, ...]  # for each relation
    batch: int
    steps: int
    warmup: int
    memory_cap_gib: float | None = None

    @property
    def labelled(self) -> str:
        return next(iter(self.shapes))

    @property
    def feature_bytes(self) -> int:
        return sum(4 * nodes * width for nodes, width in self.shapes.values())


TYPED = TypedWorkload(
    shapes={"paper": (500_000, 512), "author": (650_000, 256), "field": (50_000, 128)},
    edges={
        ("paper", "cites", "paper"): 1_500_000,
        ("author", "writes", "paper"): 1_500_000,
        ("paper", "about", "field"): 2_000_000,
    },
    classes=47,
    hidden=128,
    fanouts=(10, 10),
    batch=1024,
    steps=40,
    warmup=3,
)
TYPED_WORKLOADS = {
    "typed": TYPED,
    # 85% of the cap is the budget, a quarter of the features, plus the 220 MiB of PyTorch itself.
    "typed-disk": replace(TYPED, steps=10, warmup=0, memory_cap_gib=0.75),
}
