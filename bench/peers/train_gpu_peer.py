"""Times a training step of PyTorch and of PyG on a GPU, and prints a line of JSON for each.

    python train_gpu_peer.py WORKLOAD DIR [--device cpu] [--steps N]

The model is train_peer.py's. The graph and the features are on the GPU. `step_ms` is a step on
blocks that were sampled beforehand, which no sampler can beat, so it is the figure to compare with.
`with_sampling_ms` adds a sampler made of PyTorch's operations, which Python's overhead slows.
"""

import argparse
import importlib.util
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from train_peer import Sage, seed_batches
from workloads import WORKLOADS, Workload


@dataclass
class Block:
    offsets: torch.Tensor
    edges: torch.Tensor  # [2, E] local ids: sources, then destinations
    sources: int

    @property
    def destinations(self) -> int:
        return len(self.offsets) - 1


Batch = tuple[torch.Tensor, torch.Tensor, list[Block]]  # input ids, seed ids, blocks


class Sampler:
    """Uniform and without replacement. Every layer draws afresh, as Sagebrush's does."""

    def __init__(self, w: Workload, folder: Path, device: torch.device) -> None:
        sources, destinations = torch.from_numpy(np.load(folder / "edge_index.npy")).to(device)
        self.fanouts, self.sources = w.fanouts, sources  # sorted by destination
        self.degrees = torch.bincount(destinations, minlength=w.nodes)
        self.starts = self.degrees.cumsum(0) - self.degrees
        self.local = torch.full((w.nodes,), -1, device=device)

    def hop(self, nodes: torch.Tensor, fanout: int) -> tuple[torch.Tensor, Block]:
        """Floyd's algorithm, for all of the nodes at once."""
        degrees = self.degrees[nodes]
        picks = torch.empty(len(nodes), fanout, dtype=torch.long, device=nodes.device)
        for i in range(fanout):
            newest = (degrees - fanout).clamp(min=0) + i
            draw = torch.randint_like(newest, 1 << 62) % (newest + 1)
            picks[:, i] = torch.where((picks[:, :i] == draw[:, None]).any(1), newest, draw)
        rows, columns = (picks < degrees[:, None]).nonzero(as_tuple=True)
        sources = self.sources[self.starts[nodes][rows] + picks[rows, columns]]

        self.local[nodes] = 0
        nodes = torch.cat([nodes, sources[self.local[sources] < 0].unique()])
        self.local[nodes] = torch.arange(len(nodes), device=nodes.device)
        edges = torch.stack([self.local[sources], rows])
        self.local[nodes] = -1
        return nodes, Block(F.pad(degrees.clamp(max=fanout).cumsum(0), (1, 0)), edges, len(nodes))

    def __call__(self, seeds: torch.Tensor) -> Batch:
        nodes = seeds
        blocks: list[Block] = []
        for fanout in self.fanouts:
            nodes, block = self.hop(nodes, fanout)
            blocks.insert(0, block)
        return nodes, seeds, blocks


class SparseSage(Sage):
    """PyTorch alone: each mean is a sparse product, in float32."""

    def forward(self, x: torch.Tensor, hops: list) -> torch.Tensor:
        return super().forward(x, [(self.mean(block), block.destinations) for block in hops])

    @staticmethod
    def mean(block: Block) -> Callable[[torch.Tensor], torch.Tensor]:
        weights = (1 / block.offsets.diff())[block.edges[1]]
        shape = (block.destinations, block.sources)
        return partial(
            torch.mm, torch.sparse_csr_tensor(block.offsets, block.edges[0], weights, shape)
        )


class PygSage(torch.nn.Module):
    def __init__(self, w: Workload) -> None:
        from torch_geometric.nn import SAGEConv

        super().__init__()
        sizes = [w.row_shape[0]] + [w.hidden] * len(w.fanouts)
        self.head = torch.nn.Linear(w.hidden, w.classes) if len(w.row_shape) > 1 else None
        if not self.head:
            sizes[-1] = w.classes
        self.layers = torch.nn.ModuleList(SAGEConv(a, b, node_dim=0) for a, b in pairwise(sizes))

    def forward(self, x: torch.Tensor, blocks: list[Block]) -> torch.Tensor:
        if self.head:
            x = x.flatten(2).transpose(1, 2)
        for i, (layer, block) in enumerate(zip(self.layers, blocks, strict=True)):
            size = (block.sources, block.destinations)
            x = layer((x, x[: block.destinations]), block.edges, size=size)
            x = x.relu_() if i + 1 < len(blocks) else x
        return self.head(x.mean(1)) if self.head else x


class Run:
    def __init__(self, w: Workload, folder: Path, device: torch.device, steps: int) -> None:
        self.device, self.warmup = device, max(steps // 4, 1)
        self.features = torch.from_numpy(np.load(folder / "features.npy")).to(device)
        self.labels = torch.from_numpy(np.load(folder / "labels.npy")).to(device)
        self.sample = Sampler(w, folder, device)
        seeds = islice(seed_batches(folder, w.batch), self.warmup + steps)
        self.batches = [self.sample(batch.to(device)) for batch in seeds]

    def clock(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def step_ms(self, model: torch.nn.Module, precision: str, sampling: bool) -> float:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
        start = 0.0
        for i, batch in enumerate(self.batches):
            if i == self.warmup:
                start = self.clock()
            ids, seeds, blocks = self.sample(batch[1]) if sampling else batch
            with torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16"):
                logits = model(self.features.index_select(0, ids), blocks)
                loss = F.cross_entropy(logits, self.labels[seeds])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return 1e3 * (self.clock() - start) / (len(self.batches) - self.warmup)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()

    w = WORKLOADS[args.workload]
    run = Run(w, args.folder, args.device, args.steps)
    rows = sum(len(ids) for ids, _, _ in run.batches) / len(run.batches)
    peers: list[tuple[str, Callable[[Workload], torch.nn.Module], list[str]]] = []
    if importlib.util.find_spec("torch_geometric"):
        on_cpu = args.device.type == "cpu"
        has_bf16 = on_cpu or torch.cuda.get_device_capability(args.device) >= (8, 0)
        peers.append(("pyg", PygSage, ["fp32", "tf32", "bf16"] if has_bf16 else ["fp32", "tf32"]))
    peers.append(("pytorch", SparseSage, ["fp32", "tf32"]))
    for peer, make, precisions in peers:
        for precision in precisions:
            model = make(w).to(args.device)
            report = {
                "peer": peer,
                "precision": precision,
                "step_ms": run.step_ms(model, precision, sampling=False),
                "with_sampling_ms": run.step_ms(model, precision, sampling=True),
                "rows": rows,
            }
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
