"""Runs a tutorial's commands as its page has them, in a scratch folder, and checks the outcome.

    tutorials.py PAGE PROGRAM_FOLDER DATA

It runs every `sh` block but those under "Before you start", whose files it supplies from DATA. If
those are absent, it says so and exits with status 77.
"""

import gzip
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import outcomes

SETUP = re.compile(r"^## Before you start\n.*?(?=^## )", re.MULTILINE | re.DOTALL)
BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)


def skip(reason: str) -> NoReturn:
    print(f"SKIPPED: {reason}")
    sys.exit(77)


def supply_scans(data: Path, scratch: Path) -> None:
    if not (data / "aal.nii.gz").exists():
        skip("install Debian's mricron-data")
    (scratch / "atlas.nii.gz").symlink_to(data / "aal.nii.gz")  # For the check alone.


def supply_ratings(data: Path, scratch: Path) -> None:
    for name in ("ratings.csv", "movies.csv"):
        if not (data / f"{name}.gz").exists():
            skip(f"SAGEBRUSH_TEST_DATA has no typed/ml-latest-small/{name}.gz")
        (scratch / name).write_bytes(gzip.decompress((data / f"{name}.gz").read_bytes()))


def supply_demo(data: Path, scratch: Path) -> None:
    (scratch / "build").mkdir()
    (scratch / "build/demo-data").symlink_to(data)


TUTORIALS: dict[str, tuple[Callable[[Path, Path], None], Callable[[Path, str], None]]] = {
    "tutorial-scans.md": (supply_scans, outcomes.check_scans),
    "tutorial-recommendations.md": (supply_ratings, outcomes.check_recommendations),
    "tutorial-own-model.md": (supply_demo, outcomes.check_own_model),
}


def run(page: Path, programs: Path, data: Path) -> None:
    supply, check = TUTORIALS[page.name]
    commands = "".join(BLOCK.findall(SETUP.sub("", page.read_text())))
    with tempfile.TemporaryDirectory() as folder:
        supply(data, Path(folder))
        result = subprocess.run(
            ["bash", "-euvo", "pipefail", "-c", commands],
            cwd=folder,
            env={**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        print(result.stdout, result.stderr, sep="\n", flush=True)
        if result.returncode != 0:
            if "built without lib" in result.stderr:
                skip("this build cannot read or write the tutorial's files")
            sys.exit(f"{page}: the last command above ended with status {result.returncode}")
        check(Path(folder), result.stdout)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    run(*(Path(argument).resolve() for argument in sys.argv[1:]))
