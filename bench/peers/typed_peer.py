"""Times PyG on a workload with node types, and prints a line of JSON.

    python typed_peer.py WORKLOAD DIR [--prepare] [--in-place]

The model is `to_hetero` of mean SAGEConv layers, tuned as train_peer.py's is. A type's root
matrices are added and applied once, and a layer computes only the types and the rows that the seeds
need. On disk, each row's read is queued first. Run that workload under capped.py.
"""

import argparse
import json
import mmap
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyg_lib
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from train_peer import Mean, csr_mean, seed_batches
from workloads import TYPED_WORKLOADS, Relation, TypedWorkload

Rows = dict[str, Tensor]  # by node type
Hop = tuple[dict[Relation, Mean], dict[str, slice | Tensor]]  # and where each type's own rows are
Batch = tuple[Rows, list[Hop], list[int]]  # the inputs, the hops, and the rows at each depth
Csc = dict[Relation, tuple[Tensor, Tensor]]

PIECE_ROWS = 4096


class TypedLayer(nn.Module):
    def __init__(self, relations: list[Relation], widths: dict[str, int], out: int) -> None:
        super().__init__()
        self.relations = relations
        self.lin_l = nn.ModuleDict({r: nn.Linear(widths[s], out) for s, r, _ in relations})
        self.lin_r = nn.ModuleDict({r: nn.Linear(widths[t], out, False) for _, r, t in relations})

    def forward(self, x: Rows, hop: Hop) -> Rows:
        means, own = hop
        y = {}
        for kind, rows in own.items():
            incoming = [relation for relation in self.relations if relation[2] == kind]
            root = sum(self.lin_r[name].weight for _, name, _ in incoming)
            bias = sum(self.lin_l[name].bias for _, name, _ in incoming)
            selves = x[kind][rows] if isinstance(rows, slice) else x[kind].index_select(0, rows)
            y[kind] = F.linear(selves, root, bias)
            for source, name, _ in incoming:
                y[kind].addmm_(means[source, name, kind](x[source]), self.lin_l[name].weight.T)
        return y


class TypedSage(nn.Module):
    def __init__(self, w: TypedWorkload, relations: list[Relation]) -> None:
        super().__init__()
        widths = {kind: width for kind, (_, width) in w.shapes.items()}
        self.layers = nn.ModuleList()
        for out in [w.hidden] * (len(w.fanouts) - 1) + [w.classes]:
            self.layers.append(TypedLayer(relations, widths, out))
            widths = dict.fromkeys(widths, out)

    def forward(self, x: Rows, hops: list[Hop]) -> Rows:
        for layer, hop in zip(self.layers[:-1], hops[:-1], strict=True):
            x = {kind: y.relu_() for kind, y in layer(x, hop).items()}
        return self.layers[-1](x, hops[-1])


def typed_csc(w: TypedWorkload, folder: Path) -> Csc:
    """Each relation and its reverse, as ToUndirected(merge=False) makes them; cached."""
    cache = folder / "peer_csc.pt"
    if not cache.exists():
        edges = {}
        for source, name, target in w.edges:
            ends = torch.from_numpy(np.load(folder / f"{name}.npy"))
            edges[source, name, target] = ends
            edges[target, f"rev_{name}", source] = ends.flip(0)
        graph = {}
        for relation, (src, dst) in edges.items():
            degrees = dst.bincount(minlength=w.shapes[relation[2]][0])
            indptr = F.pad(degrees.cumsum(0), (1, 0))
            graph[relation] = indptr.int(), src[dst.argsort(stable=True)].int()
        torch.save(graph, cache)
    return torch.load(cache)


def disk_reader(path: Path) -> Callable[[Tensor], Tensor]:
    """Queues reads one piece ahead, since the page cache may not hold a whole batch's pages.

    Each call overwrites the rows of the one before.
    """
    mapped = np.load(path, mmap_mode="r")
    mapped._mmap.madvise(mmap.MADV_RANDOM)
    descriptor, row_bytes = os.open(path, os.O_RDONLY), mapped.strides[0]
    rows = torch.empty(mapped.shape)  # Only the pages that a batch touches take memory.

    def queue(ids: Tensor) -> None:
        for start in (ids * row_bytes + mapped.offset).tolist():
            os.posix_fadvise(descriptor, start, row_bytes, os.POSIX_FADV_WILLNEED)

    def read(ids: Tensor) -> Tensor:
        pieces, places = (part.split(PIECE_ROWS) for part in ids.sort())
        queue(pieces[0])
        for piece, order, following in zip(pieces, places, [*pieces[1:], ids[:0]], strict=True):
            queue(following)
            rows.index_copy_(0, order, torch.from_numpy(mapped[piece.numpy()]))
        return rows[: len(ids)]

    return read


def loader(w: TypedWorkload, folder: Path, graph: Csc, in_place: bool) -> Callable[[Tensor], Batch]:
    """With `in_place`, the first layer reads the whole tables, and no rows are gathered for it."""
    indptr, indices = ({relation: pair[i] for relation, pair in graph.items()} for i in (0, 1))
    fanouts = {relation: list(w.fanouts) for relation in graph}
    paths = {kind: folder / f"{kind}.npy" for kind in w.shapes}
    if w.memory_cap_gib:
        read = {kind: disk_reader(path) for kind, path in paths.items()}
    else:
        tables = {kind: torch.from_numpy(np.load(path)) for kind, path in paths.items()}
        read = {kind: partial(table.index_select, 0) for kind, table in tables.items()}

    def load(seeds: Tensor) -> Batch:
        src, dst, ids, _, nodes, edges = pyg_lib.sampler.hetero_neighbor_sample(
            indptr, indices, {w.labelled: seeds.int()}, fanouts, csc=True, return_edge_id=False
        )
        ids = {kind: own.long() for kind, own in ids.items()}
        depths = range(len(w.fanouts) + 1)
        counts = [{kind: sum(nodes[kind][: k + 1]) for kind in ids} for k in depths]
        hops: list[Hop] = []
        for k in range(len(w.fanouts), 0, -1):
            whole = in_place and not hops
            rows = {kind: count for kind, count in counts[k - 1].items() if count}
            means = {}
            for relation in (relation for relation in graph if relation[2] in rows):
                (source, _, target), count = relation, sum(edges[relation][:k])
                cols, width = src[relation][:count], counts[k][source]
                if whole:
                    cols, width = ids[source].index_select(0, cols), len(tables[source])
                means[relation] = csr_mean(cols, dst[relation][:count], rows[target], width)
            hops.append((means, {t: ids[t][:n] if whole else slice(n) for t, n in rows.items()}))
        x = tables if in_place else {kind: read[kind](own) for kind, own in ids.items()}
        return x, hops, [sum(count.values()) for count in reversed(counts)]

    return load


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=TYPED_WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true", help="only write the cached graph")
    parser.add_argument("--in-place", action="store_true", help="multiply by the whole tables")
    args = parser.parse_args()

    w = TYPED_WORKLOADS[args.workload]
    if args.in_place and w.memory_cap_gib:
        parser.error("--in-place needs the features in memory")
    graph = typed_csc(w, args.folder)
    if args.prepare:
        return
    load = loader(w, args.folder, graph, args.in_place)
    labels = torch.from_numpy(np.load(args.folder / "labels.npy"))
    model = TypedSage(w, list(graph))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    seeds = list(islice(seed_batches(args.folder, w.batch), w.warmup + w.steps))
    ends, sizes = [time.perf_counter()], []
    for targets in seeds:
        x, hops, rows = load(targets)
        loss = F.cross_entropy(model(x, hops)[w.labelled], labels[targets])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        del x
        sizes.append(rows)
        ends.append(time.perf_counter())
    step_ms = 1e3 * (ends[-1] - ends[w.warmup]) / w.steps
    mean_rows = np.mean(sizes, axis=0).tolist()
    print(json.dumps({"step_ms": step_ms, "rows": mean_rows, "loss": loss.item()}))


if __name__ == "__main__":
    main()
