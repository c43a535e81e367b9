"""Times `sagebrush predict` for every node, beside PyTorch or beside a plain read of the features.

    python3 bench/compare_predict.py [WORKLOAD ...] [--rounds N] [--data DIR] [--program FILE]

A workload that fits in memory is compared with peers/infer_peer.py. One on the disk starts from
cold, under its memory cap, and is compared with one sequential read of its features.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import (
    PEERS,
    Command,
    parse_workloads,
    read_through,
    sagebrush_command,
    workload_folder,
)
from peers.capped import evict
from peers.workloads import WORKLOADS

BLOCK = 512  # The unit of ru_inblock.
# capped.py takes seconds to fill the memory, so the clock must start inside it.
TIMER = """
import subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start)
"""


def run(command: Command) -> tuple[float, int, str]:
    """A command's seconds, the bytes that it read from the disk, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
    start = time.perf_counter()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before
    return seconds, blocks * BLOCK, done.stdout


def cold_read(folder: Path) -> float:
    evict(folder)
    buffer = bytearray(1 << 24)
    start = time.perf_counter()
    with (folder / "features.npy").open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def compare(name: str, args: argparse.Namespace, work: Path) -> None:
    w = WORKLOADS[name]
    folder = workload_folder(name, args.data)
    prepared = folder / "prepared"  # The peer's graph is sorted beforehand too.
    if not prepared.exists():
        run([args.program, "import", folder, prepared])
    train = [
        part
        for part in sagebrush_command(args.program, w, folder)
        if not str(part).startswith(("--steps", "--warmup"))
    ]
    run([*train, "--steps=1", "--save", work / name])

    predict: Command = [args.program, "predict", prepared, "--model", work / name]
    predict += ["--out", work / "out.npy", "--json"]
    if w.memory_cap_gib:
        cap: Command = [sys.executable, PEERS / "capped.py", str(w.memory_cap_gib), prepared]
        predict[:0] = [*cap, sys.executable, "-c", TIMER]
        predict.append(f"--memory={0.85 * w.memory_cap_gib}GiB")
    ours, theirs, read = [], [], []
    for _ in range(args.rounds):
        if w.memory_cap_gib:
            theirs.append(cold_read(prepared))
        else:
            read_through(prepared)
            read_through(folder)
            output = run([PEERS / "peer", "pyg", PEERS / "infer_peer.py", name, folder])[2]
            theirs.append(json.loads(output.splitlines()[-1])["seconds"])
        seconds, bytes_read, output = run(predict)
        ours.append(float(output.splitlines()[-1]) if w.memory_cap_gib else seconds)
        read.append(bytes_read)

    mine, other = statistics.median(ours), statistics.median(theirs)
    if w.memory_cap_gib:
        times = statistics.median(read) / (prepared / "features.npy").stat().st_size
        print(f"{name}: {mine:.1f} s, {mine / other:.1f} times a plain read of {other:.1f} s")
        print(f"{name}: read {times:.1f} times the features' bytes", flush=True)
    else:
        print(
            f"{name}: {mine:.2f} s, PyTorch {other:.2f} s, {other / mine:.2f} times as fast",
            flush=True,
        )


def main() -> None:
    args = parse_workloads(argparse.ArgumentParser(description="Times sagebrush predict."))
    args.data.mkdir(parents=True, exist_ok=True)
    for name in args.workloads:
        with tempfile.TemporaryDirectory(dir=args.data) as work:
            compare(name, args, Path(work))


if __name__ == "__main__":
    main()
