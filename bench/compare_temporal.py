"""Times temporal sampling beside pyg-lib's, on one thread, in CPU time.

    ./dev bench temporal [--rounds N] [--nodes N]

It runs in PyG's environment. Both get the same events, seeds and times, and give each seed rows of
its own. pyg-lib is called directly, with its edges sorted beforehand and no edge ids.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyg_lib
import torch

ROOT = Path(__file__).resolve().parent.parent
BATCH = 1024
BATCHES = 40
FANOUTS = [10, 10]
DEGREE = 20


def write_events(folder: Path, nodes: int) -> dict[str, torch.Tensor]:
    """Writes events between nodes of uneven popularity. Each seed is an end of one, at its time."""
    random = np.random.default_rng(0)
    edges = DEGREE * nodes
    ends = random.permutation(nodes)[(nodes * random.random((2, edges)) ** 2).astype(np.int64)]
    times = random.integers(1, 2**30, edges)
    picked = random.integers(0, edges, BATCH * (BATCHES + 1))
    np.save(folder / "features.npy", np.zeros((nodes, 1), np.float32))
    np.save(folder / "edge_index.npy", ends)
    np.save(folder / "edge_times.npy", times)
    np.save(folder / "seeds.npy", ends[1, picked])
    np.save(folder / "seed_times.npy", times[picked])
    order = np.argsort(ends[1] << 30 | times)
    arrays = {
        "offsets": np.concatenate([[0], np.cumsum(np.bincount(ends[1], minlength=nodes))]),
        "sources": ends[0, order],
        "times": times[order],
        "seeds": ends[1, picked],
        "seed_times": times[picked] - 1,  # pyg-lib also takes edges of the seed's own time.
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def time_peer(data: dict[str, torch.Tensor], strategy: str) -> dict[str, float]:
    def draw(batch: int) -> int:
        part = slice(batch * BATCH, (batch + 1) * BATCH)
        sample = pyg_lib.sampler.neighbor_sample(
            data["offsets"],
            data["sources"],
            data["seeds"][part],
            FANOUTS,
            edge_time=data["times"],
            seed_time=data["seed_times"][part],
            csc=True,
            disjoint=True,
            temporal_strategy=strategy,
            return_edge_id=False,
        )
        return len(sample[2])

    draw(0)
    start = time.process_time()
    rows = sum(draw(batch) for batch in range(1, BATCHES + 1))
    return {"sample_ms": 1000 * (time.process_time() - start) / BATCHES, "rows": rows / BATCHES}


def main() -> None:
    parser = argparse.ArgumentParser(description="Times temporal sampling beside pyg-lib.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=500_000)
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/temporal_rate")
    args = parser.parse_args()
    torch.set_num_threads(1)

    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        data = write_events(Path(folder), args.nodes)
        for strategy in ("last", "uniform"):
            command = [args.program, folder, strategy, *map(str, (BATCH, *FANOUTS))]
            runs: dict[str, list[dict[str, float]]] = {"sagebrush": [], "pyg-lib": []}
            for _ in range(args.rounds):
                runs["sagebrush"].append(json.loads(subprocess.check_output(command)))
                runs["pyg-lib"].append(time_peer(data, strategy))
            ms = {name: statistics.median(run["sample_ms"] for run in runs[name]) for name in runs}
            for name, reports in runs.items():
                rows = reports[0]["rows"]
                print(f"{strategy:<9}{name:<11}{ms[name]:>7.2f} ms a batch{rows:>9.0f} rows")
            print(f"{ms['pyg-lib'] / ms['sagebrush']:.2f} times as fast as pyg-lib", flush=True)


if __name__ == "__main__":
    main()
