"""Times PyG on one node at a time, in two ways, and prints a line of JSON.

    python latency_peer.py DATASET WORK --hidden N --outputs N --count N --warmup N FANOUT...

"pyg" is PyG's own sampler and GraphSAGE, with no loader, and with each layer trimmed to the rows
that the next one needs. "pyg-tuned" calls pyg-lib's sampler directly and writes the layers out by
hand. Each runs on one thread and on all, and is given its lowest median and 99th percentile.

It leaves the model's weights, the nodes and the outputs in WORK, for Sagebrush to use the same.
"""

import argparse
import gc
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyg_lib
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput
from train_peer import csc

Predict = Callable[[int], torch.Tensor]


def stock(model: GraphSAGE, x: torch.Tensor, folder: Path, fanouts: list[int]) -> Predict:
    edges = torch.from_numpy(np.load(folder / "edge_index.npy"))
    sampler = NeighborSampler(Data(edge_index=edges, num_nodes=len(x)), fanouts, is_sorted=True)

    def predict(node: int) -> torch.Tensor:
        out = sampler.sample_from_nodes(NodeSamplerInput(None, torch.tensor([node])))
        return model(
            x.index_select(0, out.node),
            torch.stack([out.row, out.col]),
            num_sampled_nodes_per_hop=out.num_sampled_nodes,
            num_sampled_edges_per_hop=out.num_sampled_edges,
        )[0]

    return predict


def tuned(model: GraphSAGE, x: torch.Tensor, folder: Path, fanouts: list[int]) -> Predict:
    """An embedding bag takes the neighbours' mean in one call, with no sparse tensor to build."""
    indptr, indices = csc(folder, len(x))
    indptr = indptr.int()
    layers = [
        (conv.lin_l.bias, conv.lin_l.weight.T.contiguous(), conv.lin_r.weight.T.contiguous())
        for conv in model.convs
    ]

    def predict(node: int) -> torch.Tensor:
        seed = torch.tensor([node], dtype=torch.int32)
        src, dst, ids, _, nodes, edges = pyg_lib.sampler.neighbor_sample(
            indptr, indices, seed, fanouts, csc=True, return_edge_id=False
        )
        ptr = torch._convert_indices_from_coo_to_csr(dst, sum(nodes[:-1]), out_int32=True)
        h = x.index_select(0, ids)
        for hops, (bias, other, own) in zip(range(len(layers), 0, -1), layers, strict=True):
            rows, count = sum(nodes[:hops]), sum(edges[:hops])
            mean = F.embedding_bag(src[:count], h, ptr[:rows], mode="mean")
            h = torch.addmm(bias, mean, other).addmm_(h[:rows], own)
            if hops > 1:
                h.relu_()
        return h[0]

    return predict


def measure(predict: Predict, nodes: list[int], warmup: int, outputs: Path) -> dict[str, float]:
    runs = []
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        times, rows = [], []
        for node in nodes:
            start = time.perf_counter_ns()
            row = predict(node)
            times.append((time.perf_counter_ns() - start) / 1000)
            rows.append(row.tolist())
        runs.append(sorted(times[warmup:]))
    np.save(outputs, np.array(rows, np.float32))
    return {
        "p50_us": min(run[len(run) // 2] for run in runs),
        "p99_us": min(run[len(run) * 99 // 100] for run in runs),
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("fanouts", type=int, nargs="+")
    for flag in ("--hidden", "--outputs", "--count", "--warmup"):
        parser.add_argument(flag, type=int, required=True)
    args = parser.parse_args()

    x = torch.from_numpy(np.load(args.dataset / "features.npy"))
    torch.manual_seed(0)
    model = GraphSAGE(x.shape[1], args.hidden, len(args.fanouts), args.outputs).eval()
    model.requires_grad_(False)
    save_file(model.state_dict(), args.work / "weights.safetensors")
    nodes = np.random.default_rng(0).integers(len(x), size=args.warmup + args.count)
    np.save(args.work / "nodes.npy", nodes)

    gc.disable()  # A collection would land in the 99th percentile.
    report = {}
    with torch.inference_mode():
        for name, make in (("pyg", stock), ("pyg-tuned", tuned)):
            predict = make(model, x, args.dataset, args.fanouts)
            report[name] = measure(predict, nodes.tolist(), args.warmup, args.work / f"{name}.npy")
    print(json.dumps(report))


if __name__ == "__main__":
    main()
