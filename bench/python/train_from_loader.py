"""Times a PyTorch model that Sagebrush's loader feeds, and prints a line of JSON.

    python train_from_loader.py {example,peer} WORKLOAD DATASET --steps N [--memory GIB]

`example` is the PyG model of examples/python/train_pyg.py, and `peer` is train_peer.py's, with its
shortcuts. compare_python.py runs this with both of their folders on the path.
"""

import argparse
import json
import time
from itertools import islice

import numpy as np
import torch
import train_peer
import train_pyg
from workloads import WORKLOADS

import sagebrush as sb


class PeerModel(train_peer.Sage):
    def forward(self, x: torch.Tensor, layers: list[sb.Layer[torch.Tensor]]) -> torch.Tensor:
        hops = []
        for layer in layers:
            sources, destinations = layer.size
            hops.append(
                (train_peer.csr_mean(*layer.edge_index, destinations, sources), destinations)
            )
        return super().forward(x, hops)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=("example", "peer"))
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("dataset")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--memory", type=float, help="the loader's budget, in GiB")
    args = parser.parse_args()

    w, memory = WORKLOADS[args.workload], args.memory and args.memory * sb.GiB
    dataset = sb.Dataset.open(args.dataset, memory=memory)
    sampler = sb.NeighborSampler(dataset.graph, w.fanouts)
    loader = sb.Loader(
        dataset, sampler, dataset.train, batch_size=w.batch, shuffle=True, memory=memory
    )
    is_peer = args.model == "peer"
    model = PeerModel(w, True) if is_peer else train_pyg.Model(w.row_shape[0], w.hidden, w.classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    stages, sizes = [], []
    t0 = time.perf_counter()
    batches = (batch for _ in range(w.warmup + args.steps) for batch in loader)
    for batch in islice(batches, w.warmup + args.steps):
        t1 = time.perf_counter()
        loss = train_pyg.train_step(model, optimizer, batch.to_torch())
        sizes.append([len(batch.x)] + [layer.size[1] for layer in batch.layers])
        t2 = time.perf_counter()
        stages.append((t1 - t0, t2 - t1, t2 - t0))
        t0 = t2
    times = (1e3 * np.mean(stages[w.warmup :], axis=0)).round(1).tolist()
    report = dict(zip(("wait_ms", "model_ms", "step_ms"), times, strict=True))
    rows = np.mean(sizes, axis=0).round().tolist()
    print(json.dumps({**report, "rows": rows, "loss": round(loss, 3), **loader.counters()}))


if __name__ == "__main__":
    main()
