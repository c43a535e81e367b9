"""Holds README.md and docs/*.md to the library. `./dev docs` runs it.

    check.py COMPILER [FLAG ...]

Blocks that need CUDA or NCCL are compiled only with -DWITH_CUDA or -DSAGEBRUSH_HAS_NCCL.
"""

import sys
import tempfile
from pathlib import Path

from blocks import blocks_of, compile_faults, excerpt_faults, include_faults
from index import index_faults
from library import Library
from planted import FAULTS, FILES
from prose import prose_faults
from reference import reference_faults


def faults_under(root: Path, compiler: list[str]) -> list[str]:
    library = Library(root)
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    blocks = [block for page in pages for block in blocks_of(page)]
    compiled = [block for block in blocks if block.compiles_with(compiler)]
    return [
        *reference_faults(root, library),
        *index_faults(root),
        *(fault for page in pages for fault in excerpt_faults(root, page)),
        *(fault for page in pages for fault in prose_faults(library, page)),
        *(fault for block in blocks for fault in include_faults(library, block)),
        *compile_faults(root, compiled, compiler),
    ]


def missed_faults(compiler: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        found = "\n".join(faults_under(Path(folder), compiler))
    return [f"the check missed a planted fault: {fault}" for fault in FAULTS if fault not in found]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit("\n".join(missed_faults(sys.argv[1:]) + faults_under(Path(), sys.argv[1:])) or None)
