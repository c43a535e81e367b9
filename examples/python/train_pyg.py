"""Trains a PyG model on a dataset whose features need not fit in memory.

    python train_pyg.py DATASET [--memory GIB] [--epochs N]

The rows may be vectors, or signals, images or volumes with their channels first.
"""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.nn import SAGEConv, SimpleConv

import sagebrush as sb


class Model(torch.nn.Module):
    """Two SAGE layers at each position of a row, the mean over positions, and a classifier."""

    def __init__(self, channels: int, hidden: int, classes: int) -> None:
        super().__init__()
        # SAGEConv in two halves, so that whole rows are averaged as they are stored.
        self.neighbors = SimpleConv("mean", combine_root="cat")
        self.first = torch.nn.Linear(2 * channels, hidden)
        self.second = SAGEConv(hidden, hidden)
        self.head = torch.nn.Linear(hidden, classes)

    def forward(self, x: torch.Tensor, layers: list[sb.Layer[torch.Tensor]]) -> torch.Tensor:
        outer, inner = layers
        x = x.flatten(1)
        x = self.neighbors((x, x[: outer.size[1]]), outer.edge_index, size=outer.size)
        x = x.unflatten(1, (self.first.in_features, -1)).mT  # [nodes, positions, channels]
        x = self.first(x).relu_()
        x = x.mean(1)  # The layers that follow are linear, so the mean may come first.
        return self.head(self.second((x, x[: inner.size[1]]), inner.edge_index, inner.size))


def train_step(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: sb.Batch[torch.Tensor]
) -> float:
    loss = F.cross_entropy(model(batch.x, batch.layers), batch.y, ignore_index=-1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def accuracy(model: Model, loader: sb.Loader) -> float:
    correct = labelled = 0
    for batch in map(sb.Batch.to_torch, loader):
        correct += int((model(batch.x, batch.layers).argmax(1) == batch.y).sum())
        labelled += int((batch.y >= 0).sum())
    return correct / labelled


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a PyG model from Sagebrush's loader.")
    parser.add_argument("dataset", help="a dataset's folder")
    parser.add_argument("--memory", type=float, default=1, help="the loader's budget, in GiB")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    memory = args.memory * sb.GiB

    torch.manual_seed(0)
    dataset = sb.Dataset.open(args.dataset, memory=memory)
    sampler = sb.NeighborSampler(dataset.graph, [10, 10])
    model = Model(dataset.shape[1], 32, dataset.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    loader = sb.Loader(
        dataset, sampler, dataset.train, shuffle=True, memory=memory, dtype="float32"
    )
    for epoch in range(args.epochs):
        total = sum(train_step(model, optimizer, batch.to_torch()) for batch in loader)
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")
    del loader  # Each loader has a budget of its own.

    if len(dataset.test):
        loader = sb.Loader(dataset, sampler, dataset.test, memory=memory, dtype="float32")
        print(f"test accuracy {accuracy(model, loader):.3f}")


if __name__ == "__main__":
    main()
