"""Holds docs/api.md to the headers."""

import re
from collections.abc import Iterator
from pathlib import Path

from library import UMBRELLA, Library

ROW = re.compile(r"\| (`.*?`) \| (`[\w/]+\.hpp`.*?) \| (.*) \|")
UNSTATED_DEFAULTS = ("0", "false", "{}", "nullptr", "default_scratch_folder")


def quoted(text: str) -> list[str]:
    return re.findall(r"`([^`\n]+)`", text)


def option_faults(library: Library, struct: str, header: str, text: str, linked: str) -> list[str]:
    """Each option is in its row, with its default, or else on a page that the row links to."""
    faults = []
    for field, default in library.fields(struct, header).items():
        entry = field if default in UNSTATED_DEFAULTS else f"{field} = {default}"
        if entry not in quoted(text) and not re.search(rf"`\.?{field}\b", linked):
            faults.append(f"{struct} lacks `{entry}`")
    return faults


def description_faults(library: Library, names: list[str], header: str, text: str) -> list[str]:
    """What a row quotes is in its header, or in what that includes, or is a public name."""
    known = {word for h in library.reach(header) for word in library.words(h)}
    known |= {name for name, _ in library.names}
    defaults = {f"{f} = {d}" for name in names for f, d in library.fields(name, header).items()}
    faults = []
    for code in quoted(text):
        if re.match(r"\w+ = ", code) and code not in defaults:
            faults.append(f"`{code}` is not the default")
        if (word := re.match(r"\w+(?=$|\(|::)", code)) and word[0] not in known:
            faults.append(f"{header} has no `{word[0]}`")
    return faults


def rows_under(root: Path) -> Iterator[tuple[str, re.Match[str]]]:
    """Each row of the reference, with its line."""
    for number, line in enumerate((root / "docs/api.md").read_text().splitlines(), 1):
        if row := ROW.fullmatch(line):
            yield f"docs/api.md:{number}", row


def reference_faults(root: Path, library: Library) -> Iterator[str]:
    listed: dict[tuple[str, str], str] = {}
    for place, row in rows_under(root):
        names, headers, text = quoted(row[1]), quoted(row[2]), row[3]
        pages = [root / "docs" / page for page in re.findall(r"\]\(([\w-]+\.md)", text)]
        linked = "".join(page.read_text() for page in pages if page.exists())
        faults = []
        for header in headers:
            if header not in library.code:
                faults.append(f"there is no {header}")
                continue
            if ("†" in row[2]) == (header in library.reach(UMBRELLA)):
                faults.append(f"† is for what {UMBRELLA} leaves out; check {header}")
            faults += description_faults(library, names, header, text)
            for name in names:
                if (name, header) in listed:
                    faults.append(f"{name} is also listed at {listed[name, header]}")
                listed[name, header] = place
                if (name, header) not in library.names:
                    faults.append(f"{header} has no public {name}")
                elif name.endswith("Options"):
                    faults += option_faults(library, name, header, text, linked)
        yield from (f"{place}: {fault}" for fault in faults)
    for name, header in sorted(library.names - listed.keys()):
        yield f"docs/api.md: add {name} of {header}, or move it to sagebrush::detail"
