"""Times whole commands, with no peer.

    python3 bench/whole_job.py train [WORKLOAD ...]   train with evaluation, beside its own steps
    python3 bench/whole_job.py growth                 a graph with a hub, at two sizes
    python3 bench/whole_job.py scale                  50 million nodes; it needs 45 GB of disk

Each also takes --data DIR and --program FILE. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import PEERS, Command, parse_workloads, read_through, whole_train, workload_folder
from peers.capped import evict, hold_all_but
from peers.workloads import WORKLOADS

BLOCK = 512  # The unit of ru_inblock and ru_oublock.


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    read: int
    written: int
    peak_bytes: int
    output: str

    def last_json(self) -> dict[str, Any]:
        return dict(json.loads(self.output.splitlines()[-1]))


def measure(command: Command) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, use = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"whole_job.py: {' '.join(map(str, command))} failed")
    return Cost(
        time.perf_counter() - start,
        use.ru_utime + use.ru_stime,
        use.ru_inblock * BLOCK,
        use.ru_oublock * BLOCK,
        use.ru_maxrss * 1024,
        output,
    )


def train(args: argparse.Namespace, _work: Path) -> None:
    for name in args.workloads:
        w, folder = WORKLOADS[name], workload_folder(name, args.data)
        epochs = 1 if w.memory_cap_gib else 2
        command = [*whole_train(args.program, w, folder), f"--epochs={epochs}"]
        with hold_all_but(w.memory_cap_gib):
            for _ in range(args.rounds):
                (evict if w.memory_cap_gib else read_through)(folder / "prepared")
                cost = measure(command)
                steps = cost.last_json()["steps"] * cost.last_json()["step_ms"] / 1e3
                ratio = cost.seconds / steps
                print(f"{name}: {cost.seconds:.1f} s, {ratio:.2f} times its steps", flush=True)


def run_job(program: Path, work: Path, memory: int, shape: list[str], *how: str) -> dict[str, Cost]:
    """Generates a dataset, and runs each command on it from cold, under a budget of `memory`."""
    raw, prepared, model = work / "raw", work / "prepared", work / "model"
    subprocess.run([PEERS / "peer", "pyg", PEERS / "generate_large.py", raw, *shape], check=True)
    commands: dict[str, Command] = {
        "import": [raw, prepared],
        "train": [prepared, "--batch-size=1024", "--no-eval", "--save", model, *how],
        "evaluate": [prepared, "--model", model],
        "predict": [prepared, "--model", model, "--out", work / "out.npy"],
    }
    costs = {}
    print("\n| Command | Seconds | CPU seconds | GB read | GB written | Peak MiB |")
    print("|---" * 6 + "|")
    for name, words in commands.items():
        evict(work)
        c = costs[name] = measure([program, name, *words, f"--memory={memory}B", "--json"])
        figures = (c.seconds, c.cpu_seconds, c.read / 1e9, c.written / 1e9)
        cells = [f"`{name}`", *(f"{x:.1f}" for x in figures), f"{c.peak_bytes >> 20}"]
        print("|", " | ".join(cells), "|", flush=True)
        shutil.rmtree(raw, ignore_errors=True)
    print(f"test accuracy {costs['evaluate'].last_json()['accuracy']:.3f}")
    shutil.rmtree(prepared)
    return costs


def growth(args: argparse.Namespace, work: Path) -> None:
    channels = 32
    small, large = (
        run_job(
            args.program, work, n * channels, [f"{n}", "4", f"{channels}", "--hub"], "--steps=1"
        )
        for n in (2_000_000, 20_000_000)
    )
    for name in ("evaluate", "predict"):
        a, b = small[name], large[name]
        cpu, moved = b.cpu_seconds / a.cpu_seconds, (b.read + b.written) / (a.read + a.written)
        print(f"{name} at 10 times the nodes: {cpu:.1f} times the CPU time, {moved:.1f} the bytes")


def scale(args: argparse.Namespace, work: Path) -> None:
    run_job(args.program, work, 4 << 30, ["50000000", "10", "32"], "--epochs=1")


def main() -> None:
    jobs = {"train": train, "growth": growth, "scale": scale}
    parser = argparse.ArgumentParser(description="Times whole commands.")
    parser.add_argument("job", choices=jobs)
    args = parse_workloads(parser)
    args.data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.data) as work:
        jobs[args.job](args, Path(work))


if __name__ == "__main__":
    main()
