"""Checks a page's links, and the names that it quotes as `sb::name`."""

import re
from collections.abc import Iterator
from pathlib import Path

from library import Library

FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def prose_of(page: Path) -> str:
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose_faults(library: Library, page: Path) -> Iterator[str]:
    for number, line in enumerate(prose_of(page).splitlines(), 1):
        for name in re.findall(r"\bsb::((?:kernel::)?\w+)", line):
            if not library.headers_of(name):
                yield f"{page}:{number}: there is no sb::{name}"
        for link in re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`]*`", "", line)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield f"{page}:{number}: the link to {link} leads nowhere"
