"""Builds, tests and measures the CUDA backend on a GPU machine that has no network.

`stage`, on a machine with the Debian packages, gathers the headers that a bare one lacks. With no
GPU, it builds everything, and rehearses the benchmarks on the emulator and the peers on the CPU.
The summary and the logs go to the folder $OUT, if that is set.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from peers.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
STAGED = ROOT / "build/gpu-staged"
WORK = ROOT / "build/gpu-check"
PACKAGES = [
    "libeigen3-dev",
    "nlohmann-json3-dev",
    "zlib1g-dev",
    "libcli11-dev",
    "catch2",
    "libcatch2-dev",
]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]

Record = dict[str, Any]


def stage() -> None:
    shutil.rmtree(STAGED, ignore_errors=True)
    size = 0
    for package in PACKAGES:  # Only some systems have the last.
        listing = subprocess.run(["dpkg", "-L", package], capture_output=True, text=True)
        for file in map(Path, listing.stdout.splitlines()):
            if file.is_file() and not {"doc", "unsupported"} & set(file.parts):
                copy = STAGED / file.relative_to("/usr")
                copy.parent.mkdir(parents=True, exist_ok=True)
                size += shutil.copyfile(file, copy).stat().st_size
    print(f"gpu-check: take {STAGED.relative_to(ROOT)} ({size >> 20} MiB) along with the tree")


def find_card() -> tuple[str, str] | None:
    """The first GPU's description, and its architecture, such as 90."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["--query-gpu=name,memory.total,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True)
    if answer.returncode != 0 or not answer.stdout.strip():
        return None
    card = answer.stdout.splitlines()[0]
    return card, card.split(", ")[-1].replace(".", "")


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---"] * len(header), *rows]
    return [*(f"| {' | '.join(line)} |" for line in lines), ""] if rows else []


class Check:
    def __init__(self, minutes: float, python: list[str]) -> None:
        self.deadline = time.monotonic() + 60 * minutes
        self.python = python
        self.out = Path(os.environ.get("OUT") or WORK / "results")
        self.out.mkdir(parents=True, exist_ok=True)
        self.card = find_card()
        self.workloads = ["vectors", "tiles"] if self.card else ["tiny-vectors", "tiny-tiles"]
        self.rates = WORK / ("gpu_rates" if self.card else "gpu_rates_emulated")
        self.parts: list[list[str]] = []
        self.kernels: list[Record] = []
        self.steps: list[Record] = []

    def note(self, part: str, outcome: str, detail: str) -> None:
        self.parts.append([part, outcome, detail])
        print(f"gpu-check: {part}: {outcome}, {detail}", flush=True)

    def run(self, part: str, command: list[Any], seconds: float = 0) -> tuple[int | None, str]:
        """The status, or None if time ran out; and the output, which is also left in a log."""
        left = self.deadline - time.monotonic()
        log = self.log(part)
        with log.open("w") as file:
            if left <= 0:
                return None, ""
            process = subprocess.Popen(
                list(map(str, command)), cwd=ROOT, stdout=file, stderr=file, start_new_session=True
            )
            try:
                status = process.wait(min(left, seconds) if seconds and self.card else left)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        return status, log.read_text(errors="replace")

    def log(self, part: str) -> Path:
        return self.out / f"{part.replace(' ', '-')}.log"

    def attempt(self, part: str, command: list[Any], seconds: float = 0) -> tuple[bool, str]:
        start = time.monotonic()
        status, output = self.run(part, command, seconds)
        took = f"{time.monotonic() - start:.0f} s"
        if status is None:
            self.note(part, "UNFINISHED", f"out of time after {took}")
        elif status != 0 and "Device not supported" in output:
            self.note(part, "SKIPPED", "the tool does not support this GPU")
        elif status != 0:
            print(output[-2000:])
            self.note(part, "FAILED", f"status {status}; see {self.log(part).name}")
        else:
            self.note(part, "passed", took)
        return status == 0, output

    def measure(self, part: str, command: list[Any], seconds: float) -> list[Record]:
        _, output = self.attempt(part if self.card else f"{part} rehearsal", command, seconds)
        lines = output.splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def has_module(self, name: str) -> bool:
        probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{name}'))"
        return subprocess.run([*self.python, "-c", probe], cwd=ROOT).returncode == 0

    def build(self) -> bool:
        if missing := [tool for tool in ("nvcc", "cmake", "ninja") if not shutil.which(tool)]:
            self.note("build", "FAILED", f"there is no {' or '.join(missing)} on the PATH")
            return False
        if not STAGED.is_dir():
            self.note("staged files", "SKIPPED", "there are none, so installed packages must do")
        architecture = self.card[1] if self.card else "80"
        options = [
            f"-DCMAKE_PREFIX_PATH={STAGED}",
            "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
            f"-DSAGEBRUSH_CUDA_ARCHITECTURES={architecture}-real",
            "-DSAGEBRUSH_USE_LIBURING=OFF",
            "-DSAGEBRUSH_USE_METIS=OFF",
        ]
        targets = ["cuda_tests_card", "sagebrush_cli", self.rates.name]
        cores = len(os.sched_getaffinity(0))
        return (
            self.attempt("configure", ["cmake", "--preset", "cuda", "-B", WORK, *options])[0]
            and self.attempt("build", ["cmake", "--build", WORK, "-j", cores, "-t", *targets])[0]
        )

    def generate(self, name: str) -> bool:
        if not self.has_module("numpy"):
            self.note(f"step on {name}", "SKIPPED", "there is no NumPy to make the data")
            return False
        command = [*self.python, "bench/peers/generate.py", name, WORK / "data" / name]
        return self.attempt(f"data for {name}", command)[0]

    def test(self, datasets: list[str]) -> None:
        if not self.card:
            self.note("tests", "SKIPPED", "there is no GPU; ./dev test cuda emulates one")
            return
        _, output = self.attempt("tests", [WORK / "cuda_tests_card"], 90)
        if "SKIPPED: no GPU" in output:
            self.note("tests on the card", "FAILED", "the CUDA runtime cannot open the GPU")
        for name in datasets[-1:]:
            flags = ["--backend", "cuda", "--precision", "bf16", "--steps", 20, "--json"]
            self.attempt("program", [WORK / "sagebrush", "train", WORK / "data" / name, *flags], 30)

    def sanitize(self) -> None:
        if not self.card or not shutil.which("compute-sanitizer"):
            reason = "it is not on the PATH" if self.card else "there is no GPU"
            self.note("compute-sanitizer", "SKIPPED", reason)
            return
        # Some tests make calls fail on purpose.
        flags = ["--error-exitcode", 1, "--report-api-errors", "no", WORK / "cuda_tests_card"]
        with ThreadPoolExecutor(len(SANITIZERS)) as pool:
            commands = [["compute-sanitizer", "--tool", tool, *flags] for tool in SANITIZERS]
            list(pool.map(self.attempt, SANITIZERS, commands))

    def benchmark(self, datasets: list[str]) -> None:
        if not self.card:
            self.note("benchmarks", "SKIPPED", "there is no GPU, so they are only rehearsed")
        mebibytes = 2048 if self.card else 0.1
        self.kernels = self.measure("kernels", [self.rates, "kernels", mebibytes], 30)
        for name in datasets:
            w, folder = WORKLOADS[name], WORK / "data" / name
            steps = 25 * w.steps if self.card else w.steps
            command = [self.rates, "step", folder, w.hidden, w.batch, steps, *w.fanouts]
            records = self.measure(f"step on {name}", command, 60)
            if self.has_module("torch"):
                where = [] if self.card else ["--device", "cpu", "--steps", w.steps]
                command = [*self.python, "bench/peers/train_gpu_peer.py", name, folder, *where]
                records += self.measure(f"peers on {name}", command, 60)
            else:
                self.note(f"peers on {name}", "SKIPPED", "there is no PyTorch")
            if not self.has_module("torch_geometric"):
                self.note(f"PyG on {name}", "SKIPPED", "it is not installed")
            self.steps += [{"workload": name, **record} for record in records]

    def kernel_rows(self) -> list[list[str]]:
        return [
            [k["kernel"], k.get("row", ""), f"{k['gb_per_s']:.4g}", f"{k.get('of_copy', 1):.0%}"]
            for k in self.kernels
        ]

    def step_rows(self) -> list[list[str]]:
        pyg = {(s["workload"], s["precision"]): s for s in self.steps if s.get("peer") == "pyg"}
        rows = []
        for s in self.steps:
            peer = pyg.get((s["workload"], s["precision"]))
            rows.append(
                [
                    s["workload"],
                    s.get("peer") or f"Sagebrush, sampling on the {s['sampler'].upper()}",
                    s["precision"],
                    f"{s['rows']:.0f}",
                    f"{s['step_ms']:.2f}",
                    f"{s['model_ms']:.2f}" if "model_ms" in s else "",
                    f"{peer['step_ms'] / s['step_ms']:.2f}" if peer else "",
                    "" if s.get("busy") is None else f"{s['busy']:.0%}",
                ]
            )
        return rows

    def summarize(self) -> None:
        rehearsal = "No GPU. The figures are the emulator's and the CPU's, and mean nothing."
        steps = ["Workload", "Library", "Precision", "Input rows", "Step, ms"]
        steps += ["Without sampling, ms", "Times PyG (target 3)", "GPU use (target 95%)"]
        lines = [
            "# gpu-check\n",
            f"{self.card[0] if self.card else rehearsal}\n",
            *table(["Part", "Outcome", ""], self.parts),
            *table(["Kernel", "Row", "GB/s", "Of a copy (target 85%)"], self.kernel_rows()),
            *table(steps, self.step_rows()),
        ]
        (self.out / "summary.md").write_text("\n".join(lines))
        print("", *lines, sep="\n")

    def __call__(self) -> bool:
        with ThreadPoolExecutor() as pool:
            made = pool.map(self.generate, self.workloads)
            built = self.build()
            datasets = [name for name, ok in zip(self.workloads, made, strict=True) if ok]
        if built:
            self.test(datasets)
            self.benchmark(datasets)
            self.sanitize()  # Last, since it takes whatever time is left.
        else:
            self.note("tests, benchmarks and compute-sanitizer", "SKIPPED", "nothing was built")
        self.summarize()
        return all(outcome in ("passed", "SKIPPED") for _, outcome, _ in self.parts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("action", nargs="?", choices=["stage"])
    parser.add_argument("--minutes", type=float, help="the time limit [8.5, or 60 with no GPU]")
    parser.add_argument("--python", default=sys.executable, help="a command that has PyTorch")
    args = parser.parse_args()
    if args.action == "stage":
        stage()
        return
    os.environ["PATH"] += ":/usr/local/cuda/bin"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    check = Check(args.minutes or (8.5 if find_card() else 60), shlex.split(args.python))
    sys.exit(0 if check() else 1)


if __name__ == "__main__":
    main()
