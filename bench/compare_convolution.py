"""Times the convolutions of bench/backend/convolution.cpp beside PyTorch's, and prints the ratios.

    bench/peers/peer pyg bench/compare_convolution.py [--threads N] [--rounds N] [--program FILE]

The two take turns, and each is given the median of its rounds. PyTorch is given the better of its
two memory formats for each pass. Run it on an otherwise idle machine.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
PASSES = ("forward", "input_gradient", "weight_gradient")
SECONDS = 0.1
# OpenMP's threads spin after their work, which would take cores from the next contender.
SPIN_SECONDS = 0.25

Shape = dict[str, int]
Timer = Callable[[], list[float]]


def output_of(program: Path, *flags: str) -> str:
    return subprocess.run([program, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout


def list_shapes(program: Path, a_pass: str, threads: int) -> dict[str, Shape]:
    """By the part of a benchmark's name that follows its pass."""
    wanted = f"--benchmark_filter=^{a_pass}/.*threads:{threads}/"
    names = [
        n.split("/", 1)[1] for n in output_of(program, "--benchmark_list_tests", wanted).split()
    ]
    return {
        name: {key: int(value) for key, value in (part.split(":") for part in name.split("/")[:-1])}
        for name in names
    }


def time_sagebrush(program: Path, name: str, passes: Sequence[str]) -> list[float]:
    flags = (f"--benchmark_filter=/{name}$", f"--benchmark_min_time={SECONDS}")
    runs = json.loads(output_of(program, *flags, "--benchmark_format=json"))["benchmarks"]
    times = {run["name"]: run["real_time"] for run in runs}
    return [times[f"{each}/{name}"] for each in passes]


def milliseconds(action: Callable[[], object]) -> float:
    action()
    action()
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < SECONDS:
        action()
        calls += 1
    return 1000 * elapsed / calls


def time_pytorch(shape: Shape, channels_last: bool) -> list[float]:
    axes = shape["axes"]
    last = torch.channels_last if axes == 2 else torch.channels_last_3d
    order = last if channels_last else torch.contiguous_format
    x = torch.randn(shape["rows"], shape["in"], *[shape["side"]] * axes).to(memory_format=order)
    weight = torch.randn(shape["out"], shape["in"], *[3] * axes).to(memory_format=order)
    bias = torch.randn(shape["out"])
    window = ([shape["stride"]] * axes, [1] * axes, [1] * axes, False, [0] * axes, 1)
    dy = torch.randn_like(torch.convolution(x, weight, bias, *window))

    def backward(*wanted: bool) -> object:
        return torch.ops.aten.convolution_backward(dy, x, weight, bias.shape, *window, wanted)

    return [
        milliseconds(lambda: torch.convolution(x, weight, bias, *window)),
        milliseconds(lambda: backward(True, False, False)),
        milliseconds(lambda: backward(False, True, True)),
    ]


def compare(ours: Timer, theirs: Callable[[bool], list[float]], rounds: int) -> list[str]:
    """A cell for each pass. `theirs` takes whether the channels are last."""
    times = []
    for _ in range(rounds):
        times.append(ours() + theirs(False) + theirs(True))
        time.sleep(SPIN_SECONDS)
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    passes = len(medians) // 3
    cells = []
    for i in range(passes):
        own, *formats = medians[i::passes]
        cells.append(f"{own:.2f}, {min(formats):.2f}, **{min(formats) / own:.2f}x**")
    return cells


def start(description: str) -> argparse.Namespace:
    """Reads the flags, and prints what the table's cells mean."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--threads", type=int, choices=(1, 2), default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/benchmarks")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    print(f"PyTorch {torch.__version__}, threads: {args.threads}.")
    print("Each cell: Sagebrush's ms, PyTorch's ms, and how many times as fast Sagebrush is.\n")
    return args


def main() -> None:
    args = start(__doc__)
    print("| Input | Channels | Stride | Forward | Input gradient | Weight gradient |")
    print("|---|---|---|---|---|---|")
    for name, shape in list_shapes(args.program, PASSES[0], args.threads).items():
        grid = "x".join([str(shape["side"])] * shape["axes"])
        label = [f"{shape['rows']} of {grid}", f"{shape['in']} to {shape['out']}", shape["stride"]]
        ours = partial(time_sagebrush, args.program, name, PASSES)
        cells = compare(ours, partial(time_pytorch, shape), args.rounds)
        print("|", " | ".join(map(str, label + cells)), "|", flush=True)


if __name__ == "__main__":
    main()
