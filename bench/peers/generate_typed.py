"""Writes the workload with node types, as a file for each type's features and for each relation.

    python generate_typed.py DIR

Each end of a relation has heavy-tailed degrees. Communities span the types, and ids are shuffled.
"""

import json
import sys
from pathlib import Path

import numpy as np
from generate import COMMUNITY_SIZE, INSIDE_SHARE, popularity, write_features, write_labels
from workloads import TYPED


def draw(nodes: int, groups: int, within: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A node from each of the communities `within`, or from anywhere where that is -1."""
    mass = popularity(nodes, rng)
    bounds = np.concatenate([[0], mass])[:: nodes // groups]
    low = np.where(within < 0, 0, bounds[within])
    high = np.where(within < 0, mass[-1], bounds[within + 1])
    return np.minimum(np.searchsorted(mass, rng.uniform(low, high)), nodes - 1)


def generate(folder: Path) -> None:
    w, rng = TYPED, np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    counts = {kind: nodes for kind, (nodes, _) in w.shapes.items()}
    groups = counts[w.labelled] // COMMUNITY_SIZE
    new_id = {kind: rng.permutation(nodes) for kind, nodes in counts.items()}
    for (source, name, target), edges in w.edges.items():
        src = np.sort(draw(counts[source], groups, np.full(edges, -1), rng))
        home = np.where(rng.random(edges) < INSIDE_SHARE, src * groups // counts[source], -1)
        src, dst = new_id[source][src], new_id[target][draw(counts[target], groups, home, rng)]
        if source == target:  # No cycles, as among citations.
            src, dst = np.sort([src, dst], axis=0)[:, src != dst]
        keys = np.unique(src * counts[target] + dst)
        np.save(folder / f"{name}.npy", np.stack(np.divmod(keys, counts[target])))
    for kind, (nodes, width) in w.shapes.items():
        labels = np.argsort(new_id[kind]) * groups // nodes % w.classes
        write_features(folder / f"{kind}.npy", (width,), w.classes, labels, rng)
        if kind == w.labelled:
            write_labels(folder, labels, rng)
    (folder / "metadata.json").write_text(json.dumps(w.shapes) + "\n")


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
