"""Imports each format at two sizes, ten times apart, within one budget.

    ./dev build  # with Arrow, as docs/formats.md shows
    pip install h5py hdf5storage pyarrow scipy
    python bench/import_formats.py [--memory SIZE] [--data DIR]

It prints a table of docs/benchmarks.md. The files are in the page cache. Run it on an idle machine.
"""

import argparse
import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse

ROOT = Path(__file__).resolve().parent.parent
WIDTH = 64


def features(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(16, size=(rows, WIDTH), dtype="u1").astype("f4")


def parquet_edges(path: Path, rows: int) -> None:
    ends = np.random.default_rng(0).integers(rows // 10, size=(2, rows))
    pq.write_table(pa.table(list(ends), ["source", "target"]), path, row_group_size=rows)


def parquet_vectors(path: Path, rows: int) -> None:
    vectors = pa.FixedSizeListArray.from_arrays(features(rows).ravel() / np.float32(7), WIDTH)
    pq.write_table(pa.table([np.arange(rows), vectors], ["id", "x"]), path, row_group_size=rows)


def hdf5(**storage: object) -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=features(rows), **storage)

    return write


def matlab_dense(path: Path, rows: int) -> None:
    scipy.io.savemat(path, {"x": np.sort(features(rows), axis=0)}, do_compression=True)


def matlab_hdf5(path: Path, rows: int) -> None:
    hdf5storage.savemat(str(path), {"x": np.sort(features(rows), axis=0)})


def matlab_sparse(path: Path, rows: int) -> None:
    scipy.io.savemat(path, {"x": scipy.sparse.csc_array(features(rows) == 0, dtype="f8")})


def edges(rows: int) -> list[list[int]]:
    ends: list[list[int]] = np.random.default_rng(0).integers(rows // 10, size=(rows, 2)).tolist()
    return ends


def text(lines: Callable[[int], Iterator[str]]) -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines(rows))

    return write


def json_lines(rows: int) -> Iterator[str]:
    return (f'{{"source":{a},"target":{b}}}' for a, b in edges(rows))


def json_map(rows: int) -> Iterator[str]:
    yield json.dumps({i: np.flatnonzero(x == 0).tolist() for i, x in enumerate(features(rows))})


def graphml(rows: int) -> Iterator[str]:
    yield '<graphml><graph edgedefault="directed">'
    yield from (f'<edge source="{a}" target="{b}"/>' for a, b in edges(rows))
    yield "</graph></graphml>"


def adjacency_list(rows: int) -> Iterator[str]:
    lists = np.random.default_rng(0).integers(rows, size=(rows, 10)).tolist()
    return (" ".join(map(str, [node, *others])) for node, others in enumerate(lists))


def adjacency_matrix(cells: int) -> Iterator[str]:
    names = [f"n{i}" for i in range(round(cells**0.5))]
    yield ",".join(["", *names])
    random = np.random.default_rng(0)
    for name in names:
        yield ",".join([name, *np.where(random.random(len(names)) < 0.01, "1", "0")])


def vector_cells(rows: int) -> Iterator[str]:
    yield "id,x"
    yield from (f'{i},"{x.tolist()}"' for i, x in enumerate(features(rows)))


def triples(rows: int) -> Iterator[str]:
    yield "node_id,feature_id,value"
    yield from (f"{i},{j},1" for i, j in np.argwhere(features(rows) == 0).tolist())


EDGES = [
    ("Parquet, in one row group", "edges.parquet", parquet_edges, 2_000_000),
    ("JSON Lines", "edges.jsonl", text(json_lines), 500_000),
    ("GraphML", "graph.graphml", text(graphml), 50_000),
    ("Adjacency list, 10 edges a node", "graph.adjlist", text(adjacency_list), 50_000),
    ("Adjacency matrix, by cells", "matrix.csv", text(adjacency_matrix), 4_000_000),
]
FEATURES = [
    ("Parquet, a vector in a cell", "vectors.parquet", parquet_vectors, 50_000),
    ("CSV, a vector in a cell", "vectors.csv", text(vector_cells), 50_000),
    ("JSON map, 4 indices a node", "map.json", text(json_map), 50_000),
    ("Triples, 4 a node", "triples.csv", text(triples), 50_000),
    ("HDF5, contiguous", "plain.h5", hdf5(), 100_000),
    ("HDF5, gzip", "gzip.h5", hdf5(compression=1), 100_000),
    ("MATLAB 7, compressed", "dense.mat", matlab_dense, 100_000),
    ("MATLAB 7.3, compressed", "v73.mat", matlab_hdf5, 100_000),
    ("MATLAB 5, sparse, 4 entries a node", "sparse.mat", matlab_sparse, 70_000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="128MiB")
    parser.add_argument("--data", type=Path, default=ROOT / "build/import-data")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/sagebrush")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    one_edge = options.data / "one-edge.csv"
    one_edge.write_text("source,target\n0,1\n")
    out = options.data / "out"
    print("| Part | File | Size | Seconds | Peak MiB | Ten times: seconds | Peak MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for part, cases, flags in (
        ("Edges", EDGES, ["--edges"]),
        ("Features", FEATURES, ["--edges", str(one_edge), "--features"]),
    ):
        for title, name, write, small in cases:
            line = f"| {part} | {title} | {small:,} |"
            for rows in (small, 10 * small):
                path = options.data / f"{rows}-{name}"
                if not path.exists():
                    write(path, rows)
                command = [options.program, "import", *flags, path, out, "--json", "--memory"]
                report = json.loads(subprocess.check_output([*command, options.memory]))
                shutil.rmtree(out)
                line += f" {report['seconds']:.2f} | {report['peak_rss_bytes'] / 2**20:.0f} |"
            print(line, flush=True)


if __name__ == "__main__":
    main()
