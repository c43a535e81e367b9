"""Trains DGL as train_peer.py does, and prints its validation accuracy along the way.

    python learning_curve.py WORKLOAD DIR --at STEPS ... [--target X] [--fanouts N ...] [...]

Each line of JSON has the steps so far, their seconds, and the accuracy on all of val_idx.npy with
every neighbour. The weights are set aside and scored after training, so scoring slows no step.
"""

import argparse
import copy
import json
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import dgl
import numpy as np
import torch
import torch.nn.functional as F
from train_peer import Sage, csc, dgl_hops, dgl_sampler, feature_reader, seed_batches
from workloads import WORKLOADS, Workload


def scorer(
    w: Workload, folder: Path, read: Callable, labels: torch.Tensor
) -> Callable[[Sage], float]:
    indptr, indices = csc(folder, w.nodes)
    graph = dgl.graph(("csc", (indptr, indices.long(), torch.arange(len(indices)))))
    val = torch.from_numpy(np.load(folder / "val_idx.npy"))
    ids, _, blocks = dgl.dataloading.NeighborSampler([-1] * len(w.fanouts)).sample(graph, val)
    x, ((mean, rows), *later) = read(ids), dgl_hops(blocks)
    first_mean = mean(x.flatten(1))  # No weight affects it.

    @torch.no_grad()
    def score(model: Sage) -> float:
        logits = model(x, [(lambda _: first_mean, rows), *later])
        return int((logits.argmax(1) == labels[val]).sum()) / len(val)

    return score


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--at", type=int, nargs="+", required=True, help="the steps to score")
    parser.add_argument("--target", type=float, default=1, help="stop scoring at this accuracy")
    parser.add_argument("--fanouts", type=int, nargs="+", help="default: the workload's")
    parser.add_argument("--batch", type=int, help="default: the workload's")
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    w = WORKLOADS[args.workload]
    w = replace(w, fanouts=tuple(args.fanouts or w.fanouts), batch=args.batch or w.batch)
    torch.manual_seed(args.seed)
    dgl.seed(args.seed)
    sample, read = dgl_sampler(w, args.folder), feature_reader(w, args.folder, advise=False)
    labels = torch.from_numpy(np.load(args.folder / "labels.npy"))
    model = Sage(w)
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    seconds, snapshots = 0.0, []
    for step, seeds in enumerate(islice(seed_batches(args.folder, w.batch), max(args.at)), 1):
        start = time.perf_counter()
        ids, seeds, hops = sample(seeds)
        loss = F.cross_entropy(model(read(ids), hops), labels[seeds])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds += time.perf_counter() - start
        if step in args.at:
            snapshots.append((step, seconds, copy.deepcopy(model)))

    score = scorer(w, args.folder, read, labels)
    for step, seconds, snapshot in snapshots:
        line = {"steps": step, "seconds": seconds, "val_accuracy": score(snapshot)}
        print(json.dumps(line), flush=True)
        if line["val_accuracy"] >= args.target:
            break


if __name__ == "__main__":
    main()
