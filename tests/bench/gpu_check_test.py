"""Runs bench/gpu_check.py against shell scripts that stand in for a GPU machine's tools."""

import os
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "bench/gpu_check.py"

TOOLS = {
    "nvidia-smi": 'echo "Card, 80 GiB, 580, ${CAPABILITY:-9.0}"',
    "nvcc": "",
    "ninja": "",
    # As Ninja does, it stops at the first error unless it is told to keep going.
    "cmake": """
        [ "$1" = --build ] || exit 0
        status=0
        for program in sagebrush cuda_tests_card gpu_rates; do
          if [ $program = "$BROKEN" ]; then
            echo "$program.cpp:7:1: error: no such member"
            status=1
            case "$*" in *"-- -k 0") continue ;; *) break ;; esac
          fi
          cp "$(dirname "$0")/$program" "$2"
        done
        exit $status""",
    "sagebrush": 'echo "$@"',
    "cuda_tests_card": """
        case $1 in
          crashes) echo 'an illegal address'; exit 1 ;;
          hangs) sleep 600 ;;
          skips) echo 'SKIPPED: for the emulator only' ;;
          kills) kill -KILL $PPID ;;
        esac""",
    "gpu_rates": """
        if [ "$1" = kernels ]; then
          echo '{"kernel": "copy", "gb_per_s": nan}'
          echo '{"kernel": "gather", "row": "[100]", "gb_per_s": 2700, "of_copy": 0.9}'
        else
          echo '{"precision": "bf16", "sampler": "gpu", "step_ms": 2, "rows": 9, "busy": null}'
        fi""",
    "peer-python": """
        case $1 in *train_gpu_peer.py)
          printf '{"peer": "pyg", "precision": "bf16", "rows": 9, '
          echo '"step_ms": 5, "with_sampling_ms": 40}'
        esac""",
    "compute-sanitizer": """
        [ -z "$UNSUPPORTED" ] || { echo 'Error: Device not supported'; exit 1; }
        shift 6
        exec "$@" """,
}


class GpuCheck(unittest.TestCase):
    def check(self, tests: list[str], *flags: str, **variables: str) -> int:
        """Leaves the summary and the logs in `self`, and returns the exit status."""
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        tools, work, out = root / "tools", root / "work", root / "out"
        tools.mkdir()
        work.mkdir()
        for name, body in TOOLS.items():
            (tools / name).write_text(f"#!/bin/sh\n{body}\n")
            (tools / name).chmod(0o755)
        (work / "cuda_tests_card").write_text("left by an earlier build")
        (work / "CTestTestfile.cmake").write_text(
            "".join(
                f'add_test("card: {test}" {work}/cuda_tests_card {test})\n'
                f'set_tests_properties("card: {test}" PROPERTIES LABELS cuda_card)\n'
                for test in tests
            )
        )
        variables |= {"PATH": f"{tools}:{os.environ['PATH']}", "OUT": str(out)}
        command = [sys.executable, "-B", SCRIPT, "--python", "peer-python", "--work", work, *flags]
        ran = subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL)

        self.assertEqual(sorted(os.listdir(out)), ["logs.tar.gz", "summary.md"])
        self.summary = (out / "summary.md").read_text()
        with tarfile.open(out / "logs.tar.gz") as archive:
            self.logs = {m.name: archive.extractfile(m).read().decode() for m in archive}
        return ran.returncode

    def test_the_ratio_is_to_pyg_without_its_sampling(self) -> None:
        self.assertEqual(self.check(["passes", "skips"]), 0)
        self.assertIn("| tests | passed | 1 passed, 1 skipped |", self.summary)
        self.assertIn("| racecheck | passed | 1 passed |", self.summary)
        self.assertIn("| gather | [100] | 2700 | 90% |", self.summary)
        self.assertIn("sampling on the GPU | bf16 | 9 | 2.00 | 2.50 |", self.summary)

    def test_the_program_runs_in_a_precision_that_the_card_has(self) -> None:
        for capability, precision in (("7.5", "fp16"), ("8.0", "bf16")):
            self.assertEqual(self.check(["passes"], CAPABILITY=capability), 0)
            self.assertIn(f"--precision {precision}", self.logs["logs/program.log"])

    def test_a_crash_and_a_hang_spoil_no_other_test(self) -> None:
        tests = ["crashes", "hangs", "passes"]
        self.assertEqual(self.check(tests, "--jobs", "1", "--test-seconds", "3"), 1)
        self.assertIn("| tests | FAILED | 1 failed, 1 unfinished, 1 passed |", self.summary)
        self.assertIn("| tests | UNFINISHED | hangs |", self.summary)
        self.assertIn("| memcheck | FAILED | crashes |", self.summary)
        self.assertIn("an illegal address", self.logs["logs/tests.log"])

    def test_what_built_runs_after_a_compile_error(self) -> None:
        self.assertEqual(self.check(["passes"], BROKEN="sagebrush"), 1)
        self.assertIn("| build | FAILED | sagebrush.cpp:7:1: error: no such member |", self.summary)
        self.assertIn("| tests | passed |", self.summary)
        self.assertIn("| 2.50 |", self.summary)

    def test_an_earlier_build_does_not_run(self) -> None:
        self.assertEqual(self.check(["passes"], BROKEN="cuda_tests_card"), 1)
        self.assertIn("| tests | SKIPPED | cuda_tests_card was not built |", self.summary)
        self.assertIn("| program | passed |", self.summary)

    def test_a_sanitizer_that_refuses_the_card_is_skipped(self) -> None:
        self.assertEqual(self.check(["passes"], UNSUPPORTED="1"), 0)
        self.assertIn("| memcheck | SKIPPED |", self.summary)

    def test_an_empty_list_of_tests_fails(self) -> None:
        self.assertEqual(self.check([]), 1)
        self.assertIn("| tests | FAILED | CTest lists none |", self.summary)

    def test_a_run_that_is_killed_leaves_its_results(self) -> None:
        self.assertEqual(self.check(["kills"]), -9)
        self.assertIn("| build | passed |", self.summary)


if __name__ == "__main__":
    unittest.main()
