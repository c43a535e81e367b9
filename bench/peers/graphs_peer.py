"""Times PyG's epochs of GIN on a set of graphs.

    python graphs_peer.py TU_FOLDER PREPARED [--hidden N] [--epochs N] [--threads N] [--loader]

The graphs come from the TU files, and the split from the folder that Sagebrush prepared. A batch is
joined by hand, which is quicker than PyG's DataLoader; --loader takes that instead.
"""

import argparse
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool

BATCH = 128
Parts = tuple[Tensor, Tensor, Tensor, Tensor]  # Rows, edges, each row's graph, labels.


class Gin(nn.Module):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            GINConv(
                nn.Sequential(
                    nn.Linear(size, hidden),
                    nn.BatchNorm1d(hidden),
                    nn.ReLU(inplace=True),
                    nn.Linear(hidden, hidden),
                )
            )
            for size in (width, hidden, hidden)
        )
        self.head = nn.Linear(hidden, classes)

    def forward(self, x: Tensor, edges: Tensor, owners: Tensor, graphs: int) -> Tensor:
        for layer in self.layers:
            x = layer(x, edges).relu_()
        return self.head(global_add_pool(x, owners, graphs))


def read_graphs(folder: Path) -> list[Data]:
    def read(part: str) -> Tensor:
        path = next(folder.glob(f"*_{part}.txt*"))
        return torch.from_numpy(np.loadtxt(path, delimiter=",", dtype=np.int64))

    def codes(part: str) -> Tensor:
        return read(part).unique(return_inverse=True)[1]

    edges, owners, labels = read("A").T - 1, codes("graph_indicator"), codes("graph_labels")
    sizes = owners.bincount()
    edges = edges[:, owners[edges[0]].argsort(stable=True)]
    counts = owners[edges[0]].bincount(minlength=len(labels))
    local = edges - (sizes.cumsum(0) - sizes)[owners[edges[0]]]
    rows = nn.functional.one_hot(codes("node_labels")).float()
    parts = zip(rows.split(sizes.tolist()), local.split(counts.tolist(), 1), labels, strict=True)
    return [Data(x=x, edge_index=own, y=y) for x, own, y in parts]


class JoinedByHand:
    def __init__(self, graphs: list[Data]) -> None:
        self.rows = [graph.x for graph in graphs]
        self.edges = [graph.edge_index for graph in graphs]
        self.labels = torch.stack([graph.y for graph in graphs])
        self.sizes = torch.tensor([len(x) for x in self.rows])
        self.counts = torch.tensor([edges.shape[1] for edges in self.edges])

    def __iter__(self) -> Iterator[Parts]:
        for picks in torch.randperm(len(self.rows)).split(BATCH):
            listed, sizes = picks.tolist(), self.sizes[picks]
            shift = (sizes.cumsum(0) - sizes).repeat_interleave(self.counts[picks])
            edges = torch.cat([self.edges[i] for i in listed], 1) + shift
            owners = torch.repeat_interleave(sizes)
            yield torch.cat([self.rows[i] for i in listed]), edges, owners, self.labels[picks]


def from_loader(graphs: list[Data]) -> Iterator[Parts]:
    for batch in DataLoader(graphs, BATCH, shuffle=True):
        yield batch.x, batch.edge_index, batch.batch, batch.y


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tu", type=Path)
    parser.add_argument("prepared", type=Path)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--loader", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    graphs = read_graphs(args.tu)
    train = [graphs[i] for i in np.load(args.prepared / "train_idx.npy")]
    by_hand = JoinedByHand(train)
    model = Gin(graphs[0].x.shape[1], args.hidden, int(by_hand.labels.max()) + 1)
    adam = torch.optim.Adam(model.parameters(), 0.003, fused=True)
    seconds = []
    for _ in range(args.epochs):
        start = time.perf_counter()
        for x, edges, owners, labels in from_loader(train) if args.loader else by_hand:
            adam.zero_grad()
            nn.functional.cross_entropy(model(x, edges, owners, len(labels)), labels).backward()
            adam.step()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main()
