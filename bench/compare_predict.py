"""Times `sagebrush predict` for every node, beside PyTorch or beside a plain read of the features.

    python3 bench/compare_predict.py [WORKLOAD ...] [--rounds N] [--data DIR] [--program FILE]

A workload that fits in memory is compared with peers/infer_peer.py. One on the disk starts from
cold, under its memory cap, and is compared with one sequential read of its features.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from compare import (
    PEERS,
    Command,
    budget_flags,
    parse_workloads,
    prepared_folder,
    read_through,
    whole_train,
    workload_folder,
)
from peers.capped import evict, hold_all_but
from peers.workloads import WORKLOADS
from whole_job import measure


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
    prepared = prepared_folder(args.program, folder)  # The peer's graph is sorted beforehand too.
    measure(
        [*whole_train(args.program, w, folder), "--steps=1", "--no-eval", "--save", work / name]
    )

    predict: Command = [args.program, "predict", prepared, "--model", work / name]
    predict += ["--out", work / "out.npy", "--json", *budget_flags(w)]
    ours, theirs, read = [], [], []
    with hold_all_but(w.memory_cap_gib):
        for _ in range(args.rounds):
            if w.memory_cap_gib:
                theirs.append(cold_read(prepared))
                evict(prepared)
            else:
                read_through(prepared)
                read_through(folder)
                peer = measure([PEERS / "peer", "pyg", PEERS / "infer_peer.py", name, folder])
                theirs.append(peer.last_json()["seconds"])
            cost = measure(predict)
            ours.append(cost.seconds)
            read.append(cost.read)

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
