"""Checks that the manual's index, docs/README.md, links to every page and every example."""

import re
from collections.abc import Iterator
from pathlib import Path

from prose import prose_of


def index_faults(root: Path) -> Iterator[str]:
    index = root / "docs/README.md"
    # A link from another page's description does not list a page.
    links = re.findall(r"^\| \[[^\]]*\]\(([^)#]*)\) \|", prose_of(index), re.MULTILINE)
    listed = {(index.parent / link).resolve() for link in links}
    for path in sorted([*root.glob("docs/*.md"), *root.glob("examples/*.cpp")]):
        if path != index and path.resolve() not in listed:
            yield f"{index}: add a row for {path.relative_to(root)}"
