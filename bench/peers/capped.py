"""Runs a command with only GIB of memory left for it and its page cache.

    python capped.py GIB DATA_DIR COMMAND [ARG ...]

DATA_DIR's files are first dropped from the page cache, so the run starts cold. The rest of
the memory is held by this process, which the kernel is told to kill first if memory runs
out. Needs a machine without swap, and nothing else running.
"""

import mmap
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

STEP = 1 << 26


def meminfo(key: str) -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(key + ":"))


def evict(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def hold_all_but(gib: float | None) -> Iterator[None]:
    """Takes the rest of the machine's memory meanwhile. With None, it takes nothing."""
    with ExitStack() as held:
        if gib is not None:
            if meminfo("SwapTotal"):
                sys.exit("capped: this machine has swap, so the cap would not hold")
            Path("/proc/self/oom_score_adj").write_text("1000")
            while meminfo("MemAvailable") > gib * 2**30:
                block = held.enter_context(mmap.mmap(-1, STEP, mmap.MAP_PRIVATE))
                block.madvise(mmap.MADV_HUGEPAGE)
                block[:: mmap.PAGESIZE] = b"\1" * (STEP // mmap.PAGESIZE)
        yield


def main() -> int:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    evict(Path(sys.argv[2]))
    with hold_all_but(float(sys.argv[1])):
        return subprocess.run(sys.argv[3:], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
