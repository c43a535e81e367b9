"""Times an epoch of GIN on a set of graphs beside PyG's.

    python3 bench/compare_graphs.py TU_FOLDER [--hidden N] [--rounds N]

TU_FOLDER is a dataset in the TU layout with node labels, such as NCI1. Both train three layers on
batches of 128 graphs. The contenders take turns, and each is given the median of its epochs, with
loading and without evaluation. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import PEERS, ROOT, Command

EPOCHS = 7


def seconds_an_epoch(command: Command) -> float:
    lines = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    return statistics.median(float(line["seconds"]) for line in lines if "seconds" in line)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times an epoch of GIN beside PyG's.")
    parser.add_argument("tu", type=Path)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "release" / "sagebrush")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        prepared = Path(work) / "graphs"
        subprocess.run([args.program, "import", args.tu, prepared], check=True)
        sizes = [f"--hidden={args.hidden}", f"--epochs={EPOCHS}"]
        model = ["--arch=gin", "--layers=3", "--batch-size=128", "--no-eval", "--json"]
        peer: Command = [PEERS / "peer", "pyg", PEERS / "graphs_peer.py", args.tu, prepared, *sizes]
        cores = f"--threads={len(os.sched_getaffinity(0))}"
        contenders: dict[str, Command] = {
            "Sagebrush": [args.program, "train", prepared, *sizes, *model],
            "PyG, tuned, one thread": peer,
            "PyG, tuned, every core": [*peer, cores],
            "PyG's DataLoader, every core": [*peer, cores, "--loader"],
        }
        rounds = [list(map(seconds_an_epoch, contenders.values())) for _ in range(args.rounds)]

    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"{name:<30}{1e3 * seconds:>8.1f} ms{seconds / medians[0]:>8.2f}")


if __name__ == "__main__":
    main()
