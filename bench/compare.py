"""Times a training step of Sagebrush and of its peers, side by side.

    python3 bench/compare.py [WORKLOAD ...] [--rounds N] [--data DIR] [--program FILE]

The contenders take turns, so that a noisy spell costs them alike, and each is given the median of
its rounds. Run it on an otherwise idle machine. The peers install themselves on first use.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from peers.capped import evict, hold_all_but
from peers.workloads import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "bench" / "peers"
ENVIRONMENTS = {"pyg": "pyg", "dgl": "dgl", "graphbolt": "dgl"}
ROW_TOLERANCE = 0.1

Command = list[str | Path]


@dataclass
class Contender:
    name: str
    command: Command
    times: list[float] = field(default_factory=list)
    rows: list[float] = field(default_factory=list)

    def run(self) -> None:
        done = subprocess.run(self.command, check=True, stdout=subprocess.PIPE, text=True)
        report = json.loads(done.stdout.splitlines()[-1])
        self.times.append(report["step_ms"])
        self.rows = report["rows"]

    @property
    def median(self) -> float:
        return statistics.median(self.times)


def prepared_folder(program: Path, folder: Path) -> Path:
    """Imports it on first use, in float32 and the original order."""
    prepared = folder / "prepared"
    if not prepared.exists():
        subprocess.run([program, "import", folder, prepared], check=True)
    return prepared


def budget_flags(w: Workload) -> list[str]:
    """The rest of the cap is for the kernel and the runner."""
    return [f"--memory={0.85 * w.memory_cap_gib}GiB"] if w.memory_cap_gib else []


def train_flags(w: Workload) -> list[str]:
    model = [f"--fanouts={','.join(map(str, w.fanouts))}", f"--hidden={w.hidden}", "--dropout=0"]
    return [*model, f"--batch-size={w.batch}", "--lr=0.001", *budget_flags(w), "--json"]


def whole_train(program: Path, w: Workload, folder: Path) -> Command:
    return [program, "train", prepared_folder(program, folder), *train_flags(w)]


def sagebrush_command(program: Path, w: Workload, folder: Path) -> Command:
    dataset = prepared_folder(program, folder) if w.memory_cap_gib else folder
    steps = [f"--steps={w.steps}", f"--warmup={w.warmup}", "--no-eval"]
    return [program, "train", dataset, *train_flags(w), *steps]


def contenders(program: Path, name: str, folder: Path, peers: list[str]) -> list[Contender]:
    """Sagebrush, then the peers."""
    w = WORKLOADS[name]
    entries = [Contender("sagebrush", sagebrush_command(program, w, folder))]
    # The fastest of train_peer.py's variants. docs/benchmarks.md has the others.
    tuning = ["--fuse", *["--advise"] * bool(w.memory_cap_gib), *["--thread"] * w.peer_loads_ahead]
    for peer, environment in ENVIRONMENTS.items():
        if peer not in peers:
            continue
        command: Command = [
            PEERS / "peer",
            environment,
            PEERS / "train_peer.py",
            peer,
            name,
            folder,
        ]
        subprocess.run([*command, "--prepare"], check=True)
        entries.append(Contender(peer, [*command, *tuning]))
    return entries


def read_through(folder: Path) -> None:
    """Brings a workload into the page cache."""
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def report(name: str, entries: list[Contender]) -> bool:
    """Prints a table. False if Sagebrush and the fastest peer did different amounts of work."""
    ours, fastest = entries[0], min(entries[1:], key=lambda entry: entry.median)
    print(f"\n{name:<12}{'ms a step':>10}{'range':>18}   mean rows, input to output")
    for entry in entries:
        spread = f"{min(entry.times):.1f} to {max(entry.times):.1f}"
        rows = ", ".join(f"{count:.0f}" for count in entry.rows)
        print(f"{entry.name:<12}{entry.median:>10.1f}{spread:>18}   {rows}")
    pairs = zip(ours.rows, fastest.rows, strict=True)
    if any(abs(mine / theirs - 1) > ROW_TOLERANCE for mine, theirs in pairs):
        print(f"no ratio: the rows differ from {fastest.name}'s by over {ROW_TOLERANCE:.0%}")
        return False
    print(f"{fastest.median / ours.median:.2f} times as fast as {fastest.name}", flush=True)
    return True


def workload_folder(name: str, data: Path) -> Path:
    """Writes the workload on first use."""
    folder = data / name
    if not (folder / "metadata.json").exists():  # Written last.
        subprocess.run([PEERS / "peer", "pyg", PEERS / "generate.py", name, folder], check=True)
    return folder


def take_turns(entries: list[Contender], folder: Path, cap_gib: float | None, rounds: int) -> None:
    """Each run starts cold under a cap, and otherwise with the folder in the page cache."""
    with hold_all_but(cap_gib):
        for _ in range(rounds):
            for entry in entries:
                (evict if cap_gib else read_through)(folder)
                entry.run()


def compare(name: str, args: argparse.Namespace) -> bool:
    folder = workload_folder(name, args.data)
    entries = contenders(args.program, name, folder, args.peers)
    take_turns(entries, folder, WORKLOADS[name].memory_cap_gib, args.rounds)
    return report(name, entries)


def parse_workloads(
    parser: argparse.ArgumentParser,
    known: Collection[str] = WORKLOADS,
    default: Collection[str] = ("vectors", "tiles"),
) -> argparse.Namespace:
    """Adds the arguments that every benchmark of the program takes, then parses and checks them."""
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "release" / "sagebrush")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(known)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not args.program.exists():
        parser.error(f"{args.program} does not exist; run ./dev build")
    args.workloads = args.workloads or list(default)
    return args


def compare_each(run: Callable[[str, argparse.Namespace], bool], args: argparse.Namespace) -> int:
    """Runs every workload. Returns the exit status, which is 1 if any gave no ratio."""
    try:
        comparable = [run(name, args) for name in args.workloads]
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {error}")
    return 0 if all(comparable) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description="Times Sagebrush beside PyG, DGL and GraphBolt.")
    parser.add_argument("--peers", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS))
    args = parse_workloads(parser)
    return compare_each(compare, args)


if __name__ == "__main__":
    sys.exit(main())
