"""What a Loader yields. The fields have the names that they have in PyG."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array")


@dataclass(eq=False)
class Layer(Generic[Array]):
    """One layer's bipartite graph, for `conv((x, x[: size[1]]), edge_index, size=size)`."""

    edge_index: Array
    """[2, edges]: the sources, then the destinations, which ascend."""
    size: tuple[int, int]
    """The numbers of sources and of destinations. The destinations are the first sources."""
    edge_weight: Array | None
    """The graph's weights times the sampler's corrections, if it has either."""
    edge_attr: Array | None


@dataclass(eq=False)
class Batch(Generic[Array]):
    """A sampled subgraph. Its arrays are its own, and stay valid for as long as they are held."""

    x: Array
    """The features of `n_id`, each row in its stored shape."""
    y: Array
    """The seeds' classes, with -1 for none, or their rows of targets, with NaN for none."""
    n_id: Array
    """Each row's node in the graph. The seeds come first."""
    batch_size: int
    """The number of seeds."""
    layers: list[Layer[Array]]
    """In the order that they run: the last ends at the seeds."""
    edge_index: Array
    """One graph for all layers, as NeighborLoader gives."""
    edge_weight: Array | None
    edge_attr: Array | None
    num_sampled_nodes: list[int]
    num_sampled_edges: list[int]
    loss_weight: Array | None
    """From a SaintSampler: one over the probability that a batch has each seed."""

    @property
    def num_nodes(self) -> int:
        """The rows of `x`."""
        return sum(self.num_sampled_nodes)

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Batch[torch.Tensor]:
        """`to_torch` under PyG's name. It returns a new batch, and leaves this one as it is."""
        return self.to_torch(device, non_blocking)

    def to_torch(
        self, device: torch.device | str = "cpu", non_blocking: bool = False
    ) -> Batch[torch.Tensor]:
        """The same batch as tensors. On the CPU they share its memory."""
        import torch

        def tensor(array: Any) -> torch.Tensor:
            if isinstance(array, np.ndarray):
                array = torch.from_numpy(array)
            shared = array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
            return shared.to(device, non_blocking=non_blocking)

        def converted(whole: Any, **changes: Any) -> Any:
            arrays = {k: v for k, v in vars(whole).items() if hasattr(v, "__dlpack__")}
            return replace(whole, **{k: tensor(v) for k, v in arrays.items()}, **changes)

        return converted(self, layers=[converted(layer) for layer in self.layers])
