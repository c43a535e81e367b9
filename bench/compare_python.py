"""Times PyTorch models that the Python package's loader feeds, beside the tuned PyG peer.

    python3 bench/compare_python.py [WORKLOAD ...] [--rounds N] [--steps N] [--data DIR]

`example` is the PyG model of examples/python/train_pyg.py. `same model` is the peer's own, so that
only the loaders differ. `./dev bench python` builds the package, and then runs this.
"""

import argparse
import sys
from pathlib import Path

from compare import (
    PEERS,
    ROOT,
    Command,
    Contender,
    compare_each,
    contenders,
    parse_workloads,
    prepared_folder,
    report,
    take_turns,
    workload_folder,
)
from peers.workloads import WORKLOADS

LOADER_SHARE = 0.5  # Of the cap. The rest is for PyTorch, the model and the kernel.


def compare(name: str, args: argparse.Namespace) -> bool:
    w, folder = WORKLOADS[name], workload_folder(name, args.data)
    steps = f"--steps={args.steps or w.steps}"
    peer = contenders(args.program, name, folder, ["pyg"])[1]
    peer.command.append(steps)

    path = f"PYTHONPATH={args.package}:{ROOT / 'examples' / 'python'}:{PEERS}"
    script: Command = [
        "env",
        path,
        PEERS / "peer",
        "pyg",
        ROOT / "bench/python/train_from_loader.py",
    ]
    rest: Command = [name, prepared_folder(args.program, folder), steps]
    if w.memory_cap_gib:
        rest.append(f"--memory={LOADER_SHARE * w.memory_cap_gib}")
    ours = [
        Contender(label, [*script, model, *rest])
        for label, model in (("example", "example"), ("same model", "peer"))
    ]
    take_turns([*ours, peer], folder, w.memory_cap_gib, args.rounds)
    comparable = [report(name, [entry, peer]) for entry in ours]
    return all(comparable)


def main() -> int:
    parser = argparse.ArgumentParser(description="Times PyG with Sagebrush's loader and without.")
    parser.add_argument("--steps", type=int, help="default: the workload's")
    parser.add_argument("--package", type=Path, default=ROOT / "build" / "python" / "site")
    args = parse_workloads(parser, ("tiles", "tiles-disk", "volumes-disk"), ("tiles-disk",))
    return compare_each(compare, args)


if __name__ == "__main__":
    sys.exit(main())
