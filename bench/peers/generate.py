"""Writes a workload as a dataset folder.

    python generate.py NAME DIR

Graphs have heavy-tailed degrees and planted communities; node ids are shuffled, so
the file order carries no locality. Features are noise plus a weak class signal.
"""

import json
import sys
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Workload

COMMUNITY_SIZE = 1000
INSIDE_SHARE = 0.8
CHUNK_BYTES = 1 << 28


def popularity(nodes: int, rng: np.random.Generator) -> np.ndarray:
    """The running sum of heavy-tailed weights."""
    return np.cumsum(np.minimum(rng.pareto(1.5, nodes) + 1, 2000))


def make_edges(w: Workload, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a symmetric, duplicate-free [2, E] edge list and each node's community."""
    n, m = w.nodes, w.nodes * w.mean_degree // 2
    mass = popularity(n, rng)
    src = np.searchsorted(mass, np.sort(rng.random(m)) * mass[-1])
    first = src // COMMUNITY_SIZE * COMMUNITY_SIZE
    low = np.where(first > 0, mass[first - 1], 0)
    high = mass[np.minimum(first + COMMUNITY_SIZE, n) - 1]
    inside = rng.random(m) < INSIDE_SHARE
    u = rng.random(m)
    dst = np.searchsorted(mass, np.where(inside, low + u * (high - low), u * mass[-1]))
    new_id = rng.permutation(n)
    src, dst = new_id[src], new_id[np.minimum(dst, n - 1)]
    keep = src != dst
    src, dst = src[keep], dst[keep]
    keys = np.unique(np.concatenate([dst * n + src, src * n + dst]))
    community = np.empty(n, np.int64)
    community[new_id] = np.arange(n) // COMMUNITY_SIZE
    return np.stack([keys % n, keys // n]), community


def write_features(
    path: Path, shape: tuple[int, ...], classes: int, labels: np.ndarray, rng: np.random.Generator
) -> None:
    channels, spatial = shape[0], (1,) * (len(shape) - 1)
    centres = 0.1 * rng.standard_normal((classes, channels, *spatial), np.float32)
    rows = max(1, CHUNK_BYTES // (4 * int(np.prod(shape))))
    with path.open("wb") as out:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(labels), *shape)}
        np.lib.format.write_array_header_1_0(out, header)
        for start in range(0, len(labels), rows):
            part = labels[start : start + rows]
            chunk = rng.standard_normal((len(part), *shape), np.float32)
            chunk += centres[part]
            chunk += 0.3 * rng.standard_normal((len(part), channels, *spatial), np.float32)
            chunk.tofile(out)


def write_labels(folder: Path, labels: np.ndarray, rng: np.random.Generator) -> None:
    """Writes the splits too."""
    order, tenth = rng.permutation(len(labels)), len(labels) // 10
    np.save(folder / "labels.npy", labels)
    np.save(folder / "train_idx.npy", order[:tenth])
    np.save(folder / "val_idx.npy", order[tenth : tenth + tenth // 10])
    np.save(folder / "test_idx.npy", order[-(tenth // 5) :])


def generate(name: str, folder: Path) -> None:
    w, rng = WORKLOADS[name], np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    edges, community = make_edges(w, rng)
    labels = community % w.classes
    np.save(folder / "edge_index.npy", edges)
    write_labels(folder, labels, rng)
    write_features(folder / "features.npy", w.row_shape, w.classes, labels, rng)
    meta = {"shape": [w.nodes, *w.row_shape], "dtype": "float32", "num_nodes": w.nodes}
    (folder / "metadata.json").write_text(json.dumps(meta) + "\n")
    print(f"{name}: {w.nodes} nodes, {edges.shape[1]} edges")


if __name__ == "__main__":
    generate(sys.argv[1], Path(sys.argv[2]))
