"""Times the prediction of one node beside PyG's, with the same weights and on the same nodes.

    cmake --preset release -DSAGEBRUSH_BUILD_BENCHMARKS=ON && ninja -C build/release latency
    python3 bench/compare_latency.py [CASE ...] [--rounds N] [--count N] [--data DIR]

The contenders take turns, and each is given the median of its rounds. With every neighbour, their
outputs must agree. Run it on an otherwise idle machine.
"""

import argparse
import json
import statistics
import struct
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

from compare import PEERS, ROOT, Command, read_through, workload_folder
from peers.workloads import WORKLOADS

# The hidden width and the fanouts of a GraphSAGE. The first is what `sagebrush train` makes.
CASES = {
    "default": (64, (10, 10)),
    "every-neighbor": (64, (-1, -1)),
    "deep": (256, (15, 10, 5)),
}
WARMUP = 200
PERCENTILES = ("p50_us", "p99_us")


def floats_in(path: Path) -> "array[float]":
    """The values of a version 1 .npy file of float32."""
    data = path.read_bytes()
    return array("f", data[10 + struct.unpack_from("<H", data, 8)[0] :])


def check_outputs(work: Path, peer: str) -> None:
    ours, theirs = floats_in(work / "sagebrush.npy"), floats_in(work / f"{peer}.npy")
    error = max(abs(a - b) for a, b in zip(ours, theirs, strict=True)) / max(map(abs, theirs))
    if not error < 1e-4:
        sys.exit(f"compare_latency.py: the outputs differ from {peer}'s by {error:.1e}")


def compare(case: str, folder: Path, work: Path, args: argparse.Namespace) -> None:
    hidden, fanouts = CASES[case]
    hops = [str(fanout) for fanout in fanouts]
    sizes = {"hidden": hidden, "outputs": WORKLOADS[args.workload].classes}
    sizes |= {"count": args.count, "warmup": WARMUP}
    flags = [f"--{flag}={value}" for flag, value in sizes.items()]
    peer: Command = [PEERS / "peer", "pyg", PEERS / "latency_peer.py", *flags, folder, work, *hops]
    files = [work / name for name in ("weights.safetensors", "nodes.npy", "sagebrush.npy")]
    ours: Command = [args.program, folder, *files, str(WARMUP), *hops]

    rounds: dict[str, list[dict[str, float]]] = {}
    for _ in range(args.rounds):
        for command in (peer, ours):
            read_through(folder)
            output = subprocess.check_output(command, text=True)
            for name, times in json.loads(output.splitlines()[-1]).items():
                rounds.setdefault(name, []).append(times)
    medians = {
        name: [statistics.median(run[key] for run in runs) for key in PERCENTILES]
        for name, runs in rounds.items()
    }
    own = medians.pop("sagebrush")
    print(f"\n{case:<16}{'median, us':>12}{'99th, us':>12}   Sagebrush is as fast, times")
    print(f"{'sagebrush':<16}{own[0]:>12.1f}{own[1]:>12.1f}")
    for name, (middle, tail) in medians.items():
        if all(fanout == -1 for fanout in fanouts):
            check_outputs(work, name)
        ratios = f"{middle / own[0]:.1f} and {tail / own[1]:.1f}"
        print(f"{name:<16}{middle:>12.1f}{tail:>12.1f}   {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times one node's prediction beside PyG's.")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}")
    parser.add_argument("--workload", choices=("vectors", "tiny-vectors"), default="vectors")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--count", type=int, default=3000, help="timed nodes in a round")
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "release" / "latency")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if min(args.rounds, args.count) < 1:
        parser.error("--rounds and --count must be at least 1")
    if not args.program.exists():
        parser.error(f"{args.program} does not exist; build the target latency")

    folder = workload_folder(args.workload, args.data)
    with tempfile.TemporaryDirectory() as work:
        for case in args.cases or CASES:
            compare(case, folder, Path(work), args)


if __name__ == "__main__":
    main()
