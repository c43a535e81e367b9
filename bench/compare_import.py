"""Times the whole import of a CSV edge list beside pandas.read_csv, which only reads it.

    ./dev build
    python3 -m venv build/pandas && build/pandas/bin/pip install pandas
    build/pandas/bin/python bench/compare_import.py [--edges N] [--rounds N] [--data DIR]

Then it imports a tenth of the edges, and all of them within a small budget, to show how time and
memory grow. The files are in the page cache. Run it on an idle machine.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
DEGREE = 10

# The time leaves out Python's start and pandas's import.
PANDAS = """
import json, sys, time, pandas
start = time.perf_counter()
edges = len(pandas.read_csv(sys.argv[1]))
seconds = time.perf_counter() - start
peak = next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(json.dumps({"edges": edges, "seconds": seconds, "peak_rss_bytes": peak}))
"""

Report = dict[str, float]


def edge_list(folder: Path, edges: int) -> Path:
    """Edges in no order, between ids with gaps, so that import must sort and renumber."""
    path = folder / f"edges-{edges}.csv"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    nodes = max(edges // DEGREE, 1)
    ids = (2 * np.arange(nodes) + random.integers(2, size=nodes)).astype("S12")
    with path.with_suffix(".partial").open("wb") as out:
        out.write(b"source,target\n")
        for first in range(0, edges, 1 << 20):
            ends = ids[random.integers(nodes, size=(min(1 << 20, edges - first), 2))]
            text = ends.view(np.uint8).reshape(len(ends), 2, -1)
            text[:, :, -1] = list(b",\n")
            out.write(text[text != 0].tobytes())
    return path.with_suffix(".partial").rename(path)


def with_pandas(path: Path) -> Report:
    report: Report = json.loads(subprocess.check_output([sys.executable, "-c", PANDAS, path]))
    return report


def with_sagebrush(program: Path, path: Path, *flags: str) -> Report:
    out = path.with_suffix(".imported")
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    output = subprocess.check_output([program, "import", "--edges", path, out, "--json", *flags])
    report: Report = json.loads(output) | {"seconds": time.perf_counter() - start}
    shutil.rmtree(out)
    return report


def show(name: str, edges: int, reports: list[Report]) -> float:
    if any(report["edges"] != edges for report in reports):
        sys.exit(f"{name} did not find {edges} edges")
    seconds = statistics.median(report["seconds"] for report in reports)
    peak = max(report["peak_rss_bytes"] for report in reports)
    print(f"{name:<34}{edges:>12,} edges{seconds:>8.2f} s{peak / 2**20:>8.0f} MiB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Times import beside pandas.read_csv.")
    parser.add_argument("--edges", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/sagebrush")
    args = parser.parse_args()

    path = edge_list(args.data, args.edges)
    rounds = [(with_pandas(path), with_sagebrush(args.program, path)) for _ in range(args.rounds)]
    theirs = show("pandas.read_csv", args.edges, [pair[0] for pair in rounds])
    ours = show("sagebrush import", args.edges, [pair[1] for pair in rounds])
    for edges, flags in ((args.edges // 10, []), (args.edges, ["--memory", "128MiB"])):
        path = edge_list(args.data, edges)
        reports = [with_sagebrush(args.program, path, *flags) for _ in range(args.rounds)]
        show(" ".join(["sagebrush import", *flags]), edges, reports)
    print(f"import is {theirs / ours:.2f} times as fast as pandas.read_csv")


if __name__ == "__main__":
    main()
