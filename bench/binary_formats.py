"""Measures the readers of Parquet, HDF5 and MATLAB files at two sizes, ten times apart.

    cmake --preset release -DSAGEBRUSH_BUILD_BENCHMARKS=ON
    cmake --build --preset release --target binary_formats
    pip install h5py hdf5storage pyarrow scipy
    python bench/binary_formats.py [--memory MIB] [--data DIR]

It prints the table in docs/binary-formats.md. The files are in the page cache.
"""

import argparse
import resource
import subprocess
from collections.abc import Callable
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


CASES = [
    ("Parquet, two int64 columns, one row group", "edges.parquet", parquet_edges, 2_000_000),
    ("Parquet, an id and a vector", "vectors.parquet", parquet_vectors, 50_000),
    ("HDF5, contiguous", "plain.h5", hdf5(), 100_000),
    ("HDF5, gzip, h5py's own chunks", "gzip.h5", hdf5(compression=1), 100_000),
    ("MATLAB 7, dense, compressed", "dense.mat", matlab_dense, 100_000),
    ("MATLAB 7.3, dense, compressed", "v73.mat", matlab_hdf5, 100_000),
    ("MATLAB 5, sparse, 4 entries a row, written out", "sparse.mat", matlab_sparse, 70_000),
]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="80")
    parser.add_argument("--data", type=Path, default=ROOT / "build/binary-data")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/binary_formats")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    print("| File | Rows | CPU time | Peak RSS |\n|---|--:|--:|--:|")
    for title, name, write, small in CASES:
        for rows in (small, 10 * small):
            path = options.data / f"{rows}-{name}"
            if not path.exists():
                write(path, rows)
            array = [] if path.suffix == ".parquet" else ["x"]
            before = children_seconds()
            output = subprocess.check_output([options.program, path, options.memory, *array])
            seconds, peak = children_seconds() - before, int(output.split()[0]) / 2**20
            print(f"| {title} | {rows:,} | {seconds:.2f} s | {peak:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
