"""Writes a dataset folder of any size, a piece at a time.

    python generate_large.py DIR NODES DEGREE CHANNELS [--hub]

Each node has DEGREE in-edges, four in five of them from its community of a thousand nodes. The ids
of a community are scattered, and the edges are not sorted. With --hub, node 0 also has an edge to
and from every node. One node in a hundred trains, and one in five hundred is in each other split.
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
from generate import COMMUNITY_SIZE, INSIDE_SHARE

CLASSES = 16
PIECE = 1 << 20


class Communities:
    """Node v has place `v * step % nodes`, and consecutive places form a community."""

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self.step = next(s for s in range(int(0.618 * nodes), nodes) if math.gcd(s, nodes) == 1)

    def of(self, ids: np.ndarray) -> np.ndarray:
        return ids * self.step % self.nodes // COMMUNITY_SIZE

    def neighbors(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        places = self.of(ids) * COMMUNITY_SIZE + rng.integers(COMMUNITY_SIZE, size=len(ids))
        inside = places * pow(self.step, -1, self.nodes) % self.nodes
        anywhere = rng.integers(self.nodes, size=len(ids))
        return np.where(rng.random(len(ids)) < INSIDE_SHARE, inside, anywhere)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for name in ("nodes", "degree", "channels"):
        parser.add_argument(name, type=int)
    parser.add_argument("--hub", action="store_true")
    args = parser.parse_args()
    folder, nodes, rng = args.folder, args.nodes, np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)

    def create(name: str, dtype: type, *shape: int) -> np.ndarray:
        return np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape)

    rounds = args.degree + 2 * args.hub
    edges = create("edge_index", np.int32, 2, rounds * nodes).reshape(2, rounds, nodes)
    features = create("features", np.float32, nodes, args.channels)
    labels = create("labels", np.int32, nodes)
    communities = Communities(nodes)
    centres = 0.1 * rng.standard_normal((CLASSES, args.channels), np.float32)
    for start in range(0, nodes, PIECE):
        part = slice(start, min(start + PIECE, nodes))
        ids = np.arange(part.start, part.stop)
        labels[part] = communities.of(ids) % CLASSES
        noise = rng.random((len(ids), args.channels), np.float32) - 0.5
        features[part] = centres[labels[part]] + 2 * noise
        for i in range(args.degree):
            edges[0, i, part], edges[1, i, part] = communities.neighbors(ids, rng), ids
        if args.hub:
            edges[0, -2, part] = edges[1, -1, part] = ids

    order = rng.choice(nodes, 7 * (nodes // 500), replace=False).reshape(7, -1)
    for name, ids in (("train", order[:5].ravel()), ("val", order[5]), ("test", order[6])):
        np.save(folder / f"{name}_idx.npy", ids)
    meta = {"shape": [nodes, args.channels], "dtype": "float32", "num_nodes": nodes}
    (folder / "metadata.json").write_text(json.dumps(meta) + "\n")


if __name__ == "__main__":
    main()
