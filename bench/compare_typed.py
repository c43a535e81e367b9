"""Times a training step on a graph with node types, beside PyG's.

    python3 bench/compare_typed.py [typed] [typed-disk] [--rounds N] [--data DIR] [--program FILE]

The method is compare.py's. On disk, Sagebrush's budget is a quarter of the features. It then
takes a batch in parts, and counts a row once for each part that needs it. So the rows that are
compared with the peer's come from an untimed run of the same batches with no budget.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from compare import PEERS, Command, Contender, compare_each, parse_workloads, report, take_turns
from peers.workloads import TYPED, TYPED_WORKLOADS


def typed_folder(program: Path, data: Path) -> Path:
    """Writes the workload and imports it, on first use."""
    folder = data / "typed"
    if not (folder / "metadata.json").exists():  # Written last.
        subprocess.run([PEERS / "peer", "pyg", PEERS / "generate_typed.py", folder], check=True)
    if not (folder / "prepared").exists():
        splits = {split: f"{split}_idx" for split in ("train", "val", "test")}
        files = [
            *(("edges", ":".join(relation), relation[1]) for relation in TYPED.edges),
            *(("features", kind, kind) for kind in TYPED.shapes),
            *(
                (part, TYPED.labelled, stem)
                for part, stem in {"labels": "labels", **splits}.items()
            ),
        ]
        flags = [f"--{part}={owner}={folder / stem}.npy" for part, owner, stem in files]
        subprocess.run([program, "import", *flags, "--undirected", folder / "prepared"], check=True)
    return folder


def compare(name: str, args: argparse.Namespace) -> bool:
    w, folder = TYPED_WORKLOADS[name], typed_folder(args.program, args.data)
    model = [f"--fanouts={','.join(map(str, w.fanouts))}", f"--hidden={w.hidden}", "--dropout=0"]
    steps = [f"--batch-size={w.batch}", f"--steps={w.steps}", f"--warmup={w.warmup}", "--lr=0.001"]
    budget = [f"--memory={w.feature_bytes // 4 >> 20}MiB"] if w.memory_cap_gib else []
    ours: Command = [args.program, "train", folder / "prepared", *model, *steps]
    ours += ["--no-eval", "--json"]
    peer: Command = [PEERS / "peer", "pyg", PEERS / "typed_peer.py", name, folder]
    subprocess.run([*peer, "--prepare"], check=True)
    entries = [Contender("sagebrush", [*ours, *budget]), Contender("pyg", peer)]
    if not w.memory_cap_gib:
        entries.append(Contender("pyg in place", [*peer, "--in-place"]))
    take_turns(entries, folder, w.memory_cap_gib, args.rounds)
    if budget:
        whole = Contender("whole batches", ours)
        whole.run()
        print(f"\nsagebrush's parts of a batch have {entries[0].rows[0]:.0f} input rows together")
        entries[0].rows = whole.rows
    return report(name, entries)


def main() -> int:
    parser = argparse.ArgumentParser(description="Times a step with node types beside PyG's.")
    args = parse_workloads(parser, TYPED_WORKLOADS, TYPED_WORKLOADS)
    return compare_each(compare, args)


if __name__ == "__main__":
    sys.exit(main())
