"""Times Sagebrush and DGL to the same validation accuracy on the workload `vectors`.

    python3 bench/time_to_accuracy.py [--seed N] [--data DIR] [--program FILE]

DGL trains for an epoch with the workload's fanouts and batch, and the target is one point below
its best accuracy. Each contender's time is that of all its steps, with loading, up to the first
scored step that reaches the target. Scoring takes all validation nodes with every neighbour, and is
not timed. Nor is opening the data, or preparing it. Run it on an otherwise idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import PEERS, ROOT, Command, read_through, workload_folder
from peers.workloads import WORKLOADS

NAME = "vectors"
WORKLOAD = WORKLOADS[NAME]
LEARNING_RATE = 0.01
MARGIN = 0.01  # The curves end flat, so the time to the very best would be a matter of luck.


@dataclass(frozen=True)
class Recipe:
    fanouts: tuple[int, ...]
    batch: int
    scored_steps: range


USUAL = Recipe(WORKLOAD.fanouts, WORKLOAD.batch, range(56, 97, 8))
# The outermost hop adds to a mean, but no rows to any product.
TUNED = Recipe((10, 5, 15), 512, range(88, 153, 8))


@dataclass(frozen=True)
class Score:
    steps: int
    seconds: float
    val_accuracy: float


def json_lines(command: Command) -> list[dict[str, Any]]:
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]


def peer_scores(folder: Path, recipe: Recipe, seed: int, target: float = 1) -> list[Score]:
    """Up to the first that reaches the target."""
    command: Command = [PEERS / "peer", "dgl", PEERS / "learning_curve.py", NAME, folder]
    command += [f"--lr={LEARNING_RATE}", f"--seed={seed}", f"--target={target}"]
    command += [f"--batch={recipe.batch}", "--fanouts", *map(str, recipe.fanouts)]
    command += ["--at", *map(str, recipe.scored_steps)]
    return [Score(**line) for line in json_lines(command)]


def our_score(train: Command, recipe: Recipe, target: float, checkpoint: Path) -> Score:
    """Finds the step by stopping and resuming, and then times an unbroken run to it."""
    train = [*train, f"--fanouts={','.join(map(str, recipe.fanouts))}"]
    train += [f"--batch-size={recipe.batch}", f"--hidden={WORKLOAD.hidden}"]
    for steps in recipe.scored_steps:
        how = "--save" if steps == recipe.scored_steps[0] else "--resume"
        scored = json_lines([*train, f"--steps={steps}", how, checkpoint])[-1]
        if scored["val_accuracy"] >= target:
            break
    timed = json_lines([*train, f"--steps={steps}", "--no-eval"])[-1]
    if timed["loss"] != scored["loss"]:
        sys.exit("time_to_accuracy.py: the timed run differs from the scored one; free some memory")
    return Score(steps, timed["step_ms"] * steps / 1e3, scored["val_accuracy"])


def prepare(program: Path, folder: Path, work: Path) -> Path:
    """Imports in bf16 and by parts. The test nodes stay out, since `train` would score them too."""
    source, prepared = work / "source", work / "prepared"
    source.mkdir()
    for name in ("edge_index", "features", "labels", "train_idx", "val_idx"):
        (source / f"{name}.npy").symlink_to((folder / f"{name}.npy").resolve())
    start = time.perf_counter()
    layout = ["--dtype=bf16", "--order=parts", "--parts=1000"]
    subprocess.check_output([program, "import", source, prepared, *layout])
    print(f"import took {time.perf_counter() - start:.1f} s")
    return prepared


def compare(args: argparse.Namespace, folder: Path, work: Path) -> None:
    prepared = prepare(args.program, folder, work)
    usual = peer_scores(folder, USUAL, args.seed)
    target = max(score.val_accuracy for score in usual) - MARGIN
    first = next(score for score in usual if score.val_accuracy >= target)
    print(f"target {target:.2%}\n\n| | Fanouts; batch | Steps | Accuracy | Seconds | Ratio |")
    print("|---" * 6 + "|")

    def show(name: str, recipe: Recipe, score: Score) -> None:
        ratio = f"{first.seconds / score.seconds:.1f}" if score.val_accuracy >= target else "missed"
        settings = f"{','.join(map(str, recipe.fanouts))}; {recipe.batch}"
        figures = f"{score.steps} | {score.val_accuracy:.1%} | {score.seconds:.1f} | {ratio}"
        print(f"| {name} | {settings} | {figures} |", flush=True)

    train: Command = [args.program, "train", prepared, "--json"]
    train += [f"--lr={LEARNING_RATE}", f"--seed={args.seed}"]
    show("DGL", USUAL, first)
    read_through(prepared)
    labor = our_score([*train, "--sampler=labor"], USUAL, target, work / "labor")
    show("Sagebrush, with LABOR", USUAL, labor)
    show("DGL", TUNED, peer_scores(folder, TUNED, args.seed, target)[-1])
    show("Sagebrush", TUNED, our_score(train, TUNED, target, work / "tuned"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Times Sagebrush and DGL to the same accuracy.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "workloads")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "release" / "sagebrush")
    args = parser.parse_args()
    if not args.program.exists():
        parser.error(f"{args.program} does not exist; run ./dev build")
    try:
        folder = workload_folder(NAME, args.data)
        with tempfile.TemporaryDirectory(dir=args.data) as work:
            compare(args, folder, Path(work))
    except subprocess.CalledProcessError as error:
        sys.exit(f"time_to_accuracy.py: {error}")


if __name__ == "__main__":
    main()
