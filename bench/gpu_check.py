"""Builds, tests and measures the CUDA backend on a GPU machine that has no network.

`stage`, on a machine with the Debian packages, gathers the headers that a bare one lacks. With no
GPU, it builds everything, and rehearses the benchmarks on the emulator and the peers on the CPU.
summary.md and logs.tar.gz go to the folder $OUT, if that is set.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_results import Record, Results, shortened
from peers.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
STAGED = ROOT / "build/gpu-staged"
CORES = len(os.sched_getaffinity(0))
PACKAGES = [
    "libeigen3-dev",
    "nlohmann-json3-dev",
    "zlib1g-dev",
    "libpugixml-dev",
    "libutf8proc-dev",
    "libyaml-cpp-dev",
    "libcli11-dev",
    "catch2",
    "libcatch2-dev",
]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]

Case = tuple[str, str]  # A part, such as memcheck, and a test's name.


def stage() -> None:
    shutil.rmtree(STAGED, ignore_errors=True)
    size = 0
    for package in PACKAGES:  # Only some systems have the last.
        listing = subprocess.run(["dpkg", "-L", package], capture_output=True, text=True)
        for file in map(Path, listing.stdout.splitlines()):
            # Without the shared libraries, the program links the static ones and runs anywhere.
            is_wanted = file.suffix != ".so" and not {"doc", "unsupported"} & set(file.parts)
            if file.is_file() and is_wanted:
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


@dataclass
class Ran:
    status: int | None  # None: it ran out of time.
    output: str
    seconds: float
    started: bool = True

    @property
    def outcome(self) -> str:
        if self.status is None:
            return "UNFINISHED"
        if self.status != 0:
            return "SKIPPED" if "Device not supported" in self.output else "FAILED"
        return "SKIPPED" if "SKIPPED:" in self.output else "passed"

    def first_error(self) -> str:
        found = re.search(r"^.*(error[: ]|Error[: ]).*$", self.output, re.MULTILINE)
        return found[0].strip()[:300] if found else f"status {self.status}"


def run(command: list[Any], until: float) -> Ran:
    """At the time `until`, the command is killed, with all that it has started."""
    start = time.monotonic()
    if start >= until:
        return Ran(None, "", 0, started=False)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(
                list(map(str, command)), cwd=ROOT, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            return Ran(127, f"error: {error}", 0)
        try:
            status = process.wait(until - start)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                # A process that is stuck in the driver may never end.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
        log.seek(0)
        return Ran(status, log.read(), time.monotonic() - start)


class Check:
    def __init__(self, args: argparse.Namespace) -> None:
        self.card = find_card()
        self.seconds = 60 * (args.minutes or (8.5 if self.card else 60))
        self.deadline = time.monotonic() + self.seconds
        self.python, self.work = shlex.split(args.python), args.work.resolve()
        self.jobs, self.test_seconds = args.jobs, args.test_seconds
        self.workloads = ["vectors", "tiles"] if self.card else ["tiny-vectors", "tiny-tiles"]
        self.tests, self.program = self.work / "cuda_tests_card", self.work / "sagebrush"
        self.rates = self.work / ("gpu_rates" if self.card else "gpu_rates_emulated")
        rehearsal = "No GPU. The figures are the emulator's and the CPU's, and mean nothing."
        self.results = Results(
            Path(os.environ.get("OUT") or self.work / "results"),
            self.card[0] if self.card else rehearsal,
        )
        self.note = self.results.note

    def after(self, seconds: float) -> float:
        """The time when a part must end. The emulator is too slow for a card's limits."""
        return min(self.deadline, time.monotonic() + seconds) if self.card else self.deadline

    def attempt(self, part: str, command: list[Any], seconds: float) -> Ran:
        ran = run(command, self.after(seconds))
        took = f"{ran.seconds:.0f} s"
        details = {"FAILED": ran.first_error(), "UNFINISHED": f"out of time after {took}"}
        self.note(part, ran.outcome, details.get(ran.outcome, took), ran.output)
        return ran

    def attempt_each(self, commands: dict[Case, list[Any]], seconds: float) -> dict[Case, Ran]:
        """A process and a time limit for each, so that a bad address or a hang spoils no other."""
        until = self.after(seconds)

        def run_one(command: list[Any]) -> Ran:
            return run(command, min(until, time.monotonic() + self.test_seconds))

        with ThreadPoolExecutor(self.jobs) as pool:
            runs = dict(zip(commands, pool.map(run_one, commands.values()), strict=True))
        for part in dict.fromkeys(part for part, _ in runs):
            self.note_each(part, {name: ran for (own, name), ran in runs.items() if own == part})
        return runs

    def note_each(self, part: str, runs: dict[str, Ran]) -> None:
        counts = Counter(ran.outcome for ran in runs.values())
        worst = next(o for o in ("FAILED", "UNFINISHED", "passed", "SKIPPED") if counts[o])
        started = {name: ran for name, ran in runs.items() if ran.started}
        log = "".join(
            f"=== {name}: {ran.outcome}, {ran.seconds:.1f} s\n{shortened(ran.output, 8000)}\n"
            for name, ran in started.items()
        )
        self.note(part, worst, ", ".join(f"{n} {o.lower()}" for o, n in counts.items()), log)
        for name, ran in started.items():
            if ran.outcome in ("FAILED", "UNFINISHED"):
                self.note(part, ran.outcome, name)

    def measure(self, part: str, command: list[Any], seconds: float) -> list[Record]:
        ran = self.attempt(part if self.card else f"{part} rehearsal", command, seconds)
        records = []
        for line in re.findall(r"^\{.*\}$", ran.output, re.MULTILINE):
            with contextlib.suppress(ValueError):  # Such as a rate of nan. The log has it.
                records.append(json.loads(line))
        return records

    def has_module(self, name: str) -> bool:
        probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{name}'))"
        return subprocess.run([*self.python, "-c", probe], cwd=ROOT).returncode == 0

    def is_built(self, program: Path, part: str) -> bool:
        if not program.exists():
            self.note(part, "SKIPPED", f"{program.name} was not built")
        return program.exists()

    def build(self) -> None:
        """Builds all that it can. Afterwards, a program that exists was made from this tree."""
        for program in (self.tests, self.program, self.rates):
            program.unlink(missing_ok=True)
        if missing := [tool for tool in ("nvcc", "cmake", "ninja") if not shutil.which(tool)]:
            self.note("build", "FAILED", f"there is no {' or '.join(missing)} on the PATH")
            return
        if not STAGED.is_dir():
            self.note("staged files", "SKIPPED", "there are none, so installed packages must do")
        architecture = self.card[1] if self.card else "80"
        options = [
            f"-DCMAKE_PREFIX_PATH={STAGED}",
            "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
            f"-DSAGEBRUSH_CUDA_ARCHITECTURES={architecture}-real",
            "-DSAGEBRUSH_SPILLS_AS_ERRORS=OFF",
            "-DSAGEBRUSH_USE_METIS=OFF",
        ]
        command = ["cmake", "--preset", "cuda", "-B", self.work, *options]
        configured = self.attempt("configure", command, self.seconds / 4)
        if configured.status != 0:
            return
        if "NCCL was not found" in configured.output:
            self.note("NCCL", "SKIPPED", "it was not found, so its tests are not built")
        targets = [self.tests.name, self.rates.name, "sagebrush_cli"]
        command = ["cmake", "--build", self.work, "-j", CORES, "-t", *targets, "--", "-k", 0]
        self.attempt("build", command, self.seconds * 0.6)

    def generate(self, name: str) -> bool:
        if not self.has_module("numpy"):
            self.note(f"step on {name}", "SKIPPED", "there is no NumPy to make the data")
            return False
        command = [*self.python, "bench/peers/generate.py", name, self.work / "data" / name]
        return self.attempt(f"data for {name}", command, self.seconds * 0.6).status == 0

    def list_tests(self) -> dict[str, list[str]]:
        """Each test's command. CTest knows how every version of Catch2 takes a name."""
        command = ["ctest", "--test-dir", self.work, "-L", "cuda_card", "--show-only=json-v1"]
        listing = run(command, self.after(30))
        found = re.search(r"^\{.*^\}", listing.output, re.MULTILINE | re.DOTALL)
        tests = {
            test["name"].removeprefix("card: "): test["command"]
            for test in (json.loads(found[0])["tests"] if found else [])
            if Path(test.get("command", [""])[0]).name == self.tests.name
        }
        if not tests:
            self.note("tests", "FAILED", "CTest lists none", listing.output)
        return tests

    def test(self) -> dict[str, list[str]]:
        """Returns the tests that are worth a sanitizer's time, with those that failed first."""
        if not self.card:
            self.note("tests", "SKIPPED", "there is no GPU; ./dev test cuda emulates one")
            return {}
        tests = self.list_tests() if self.is_built(self.tests, "tests") else {}
        runs = self.attempt_each({("tests", name): c for name, c in tests.items()}, 120)
        if any("SKIPPED: no GPU" in ran.output for ran in runs.values()):
            self.note("tests on the card", "FAILED", "the CUDA runtime cannot open the GPU")
        return {
            name: tests[name]
            for outcome in ("FAILED", "passed")
            for (_, name), ran in runs.items()
            if ran.outcome == outcome
        }

    def train(self, dataset: str) -> None:
        if self.card and self.is_built(self.program, "program"):
            precision = "bf16" if int(self.card[1]) >= 80 else "fp16"
            flags = ["--backend", "cuda", "--precision", precision, "--steps", 20, "--json"]
            self.attempt(
                "program", [self.program, "train", self.work / "data" / dataset, *flags], 30
            )

    def sanitize(self, tests: dict[str, list[str]]) -> None:
        if not tests or not shutil.which("compute-sanitizer"):
            reason = "it is not on the PATH" if tests else "no test ran on a GPU"
            self.note("compute-sanitizer", "SKIPPED", reason)
            return
        flags = ["--error-exitcode", 1, "--report-api-errors", "no"]  # Tests make calls fail.
        commands = {
            (tool, name): ["compute-sanitizer", "--tool", tool, *flags, *command]
            for name, command in tests.items()
            for tool in SANITIZERS
        }
        self.attempt_each(commands, self.seconds)

    def benchmark(self, datasets: list[str]) -> None:
        if not self.card:
            self.note("benchmarks", "SKIPPED", "there is no GPU, so they are only rehearsed")
        has_rates = self.is_built(self.rates, "kernels and steps")
        if has_rates:
            command = [self.rates, "kernels", 2048 if self.card else 0.1]
            self.results.kernels = self.measure("kernels", command, 30)
        for name in datasets:
            w, folder = WORKLOADS[name], self.work / "data" / name
            if has_rates:
                steps = 25 * w.steps if self.card else w.steps
                command = [self.rates, "step", folder, w.hidden, w.batch, steps, *w.fanouts]
                self.time_steps("step", name, command)
            if self.has_module("torch"):
                where = [] if self.card else ["--device", "cpu", "--steps", w.steps]
                peer = [*self.python, "bench/peers/train_gpu_peer.py"]
                self.time_steps("peers", name, [*peer, name, folder, *where])
            else:
                self.note(f"peers on {name}", "SKIPPED", "there is no PyTorch")
            if not self.has_module("torch_geometric"):
                self.note(f"PyG on {name}", "SKIPPED", "it is not installed")

    def time_steps(self, who: str, workload: str, command: list[Any]) -> None:
        records = self.measure(f"{who} on {workload}", command, 60)
        self.results.steps += [{"workload": workload, **record} for record in records]
        self.results.save()

    def __call__(self) -> bool:
        with ThreadPoolExecutor() as pool:
            made = pool.map(self.generate, self.workloads)
            self.build()
            datasets = [name for name, ok in zip(self.workloads, made, strict=True) if ok]
        tests = self.test()
        if datasets:
            self.train(datasets[-1])
        self.benchmark(datasets)
        self.sanitize(tests)  # Last, since it takes whatever time is left.
        print(f"\n{self.results.summary()}")
        return self.results.passed()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("action", nargs="?", choices=["stage"])
    parser.add_argument("--minutes", type=float, help="the time limit [8.5, or 60 with no GPU]")
    parser.add_argument("--test-seconds", type=float, default=60, help="each test's limit [60]")
    parser.add_argument(
        "--jobs", type=int, default=max(CORES // 2, 1), help="tests at a time [half the cores]"
    )
    parser.add_argument("--python", default=sys.executable, help="a command that has PyTorch")
    parser.add_argument(
        "--work", type=Path, default=ROOT / "build/gpu-check", help="the build folder"
    )
    args = parser.parse_args()
    if args.action == "stage":
        stage()
        return
    os.environ["PATH"] += ":/usr/local/cuda/bin"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    sys.exit(0 if Check(args)() else 1)


if __name__ == "__main__":
    main()
