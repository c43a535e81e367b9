"""Times PyTorch's logits for every node, with every neighbour, on a workload that fits in memory.

    python infer_peer.py WORKLOAD DIR

The model is train_peer.py's. Each layer is one CSR product over the whole graph, on the narrower
side of its weights. The time covers reading the features, but not the graph or any output file.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from train_peer import Sage, csc, sparse_mean
from workloads import WORKLOADS

IMAGES_AT_ONCE = 1024


def pooled_first_layer(model: Sage, adjacency: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The mean over positions of the first layer's output. The hidden images never all exist."""
    means = sparse_mean(adjacency, x.flatten(1)).view(x.shape)
    pieces = zip(x.split(IMAGES_AT_ONCE), means.split(IMAGES_AT_ONCE), strict=True)
    return torch.cat([model.dense(0, own, others) for own, others in pieces])


@torch.no_grad()
def logits(model: Sage, adjacency: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    if model.spatial:
        x = pooled_first_layer(model, adjacency, x)
    for i in range(int(model.spatial), len(model.own)):
        weight = model.other[i].weight
        y = model.own[i](x)
        if weight.shape[0] < weight.shape[1]:
            y.add_(sparse_mean(adjacency, x @ weight.T))
        else:
            y.addmm_(sparse_mean(adjacency, x), weight.T)
        x = y.relu_() if i + 1 < len(model.own) else y
    return model.head(x) if model.head else x


def main() -> None:
    w, folder = WORKLOADS[sys.argv[1]], Path(sys.argv[2])
    offsets, sources = csc(folder, w.nodes)
    ones = torch.ones(len(sources))
    adjacency = torch.sparse_csr_tensor(offsets.int(), sources, ones, (w.nodes, w.nodes))
    start = time.perf_counter()
    out = logits(
        Sage(w, fuse=True).requires_grad_(False),
        adjacency,
        torch.from_numpy(np.load(folder / "features.npy")),
    )
    print(json.dumps({"seconds": time.perf_counter() - start, "shape": list(out.shape)}))


if __name__ == "__main__":
    main()
