"""Compiles the pages' C++ blocks, as one unit. docs/development.md has the convention."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from library import NOT_CODE, UMBRELLA, Library

BLOCK = re.compile(r"^ *```(?:cpp|c\+\+)\n(.*?)^ *```", re.MULTILINE | re.DOTALL | re.IGNORECASE)
EXCERPT = re.compile(r"^<!-- (examples/\S+) -->\n```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int
    code: str
    headers: list[str]  # Those of ours that its page has included so far.

    def needs_cuda(self) -> bool:
        return "<sagebrush/cuda/" in self.code

    def compiles_with(self, compiler: list[str]) -> bool:
        if "<sagebrush/cuda/nccl.hpp>" in self.code and "-DSAGEBRUSH_HAS_NCCL" not in compiler:
            return False
        return "-DWITH_CUDA" in compiler or not self.needs_cuda()


def blocks_of(page: Path) -> Iterator[Block]:
    """Excerpts are left out, since the build compiles their files."""
    text = EXCERPT.sub(lambda excerpt: "\n" * excerpt[0].count("\n"), page.read_text())
    headers = [UMBRELLA]
    for block in BLOCK.finditer(text):
        headers = headers + re.findall(r"^#include <sagebrush/(.*)>", block[1], re.MULTILINE)
        yield Block(page, text.count("\n", 0, block.start(1)) + 1, block[1], headers)


def excerpt_faults(root: Path, page: Path) -> Iterator[str]:
    text = page.read_text()
    for excerpt in EXCERPT.finditer(text):
        source = root / excerpt[1]
        if not source.exists() or excerpt[2] not in source.read_text():
            line = text.count("\n", 0, excerpt.start()) + 1
            yield f"{page}:{line}: {excerpt[1]} does not have this code; copy it over again"


def include_faults(library: Library, block: Block) -> Iterator[str]:
    """In one unit, any block's includes would serve all the others."""
    reached = {header for included in block.headers for header in library.reach(included)}
    for name in sorted(set(re.findall(r"\bsb::(\w+)", NOT_CODE.sub("", block.code)))):
        if (headers := library.headers_of(name)) and not headers & reached:
            yield f"{block.page}:{block.line}: {name} needs #include <sagebrush/{min(headers)}>"


def unit_of(blocks: list[Block]) -> str:
    parts = ['#include "given.hpp"']
    for block in blocks:
        parts += [f'#line {block.line} "{block.page}"', *INCLUDE.findall(block.code)]
    for number, block in enumerate(blocks):
        scope = "given::on_gpu" if block.needs_cuda() else "given"
        code = f'\n#line {block.line} "{block.page}"\n{INCLUDE.sub("", block.code)}'
        if "int main(" in block.code:
            parts.append(f"namespace program{number} {{{code}}}")
        else:
            parts.append(f"namespace {scope} {{ void block{number}() {{{code}}} }}")
    return "\n".join(parts)


def compile_faults(root: Path, blocks: list[Block], compiler: list[str]) -> Iterator[str]:
    folders = [f"-I{root}/include", f"-I{root}/tests/docs"]
    command = [*compiler, *folders, "-fsyntax-only", "-x", "c++", "-"]
    result = subprocess.run(command, input=unit_of(blocks), text=True, capture_output=True)
    if result.returncode != 0:
        yield result.stderr
