"""Reads the public names out of the headers. It relies on clang-format, and compiles nothing."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

UMBRELLA = "sagebrush.hpp"
NOT_CODE = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'|//[^\n]*|/\*.*?\*/""", re.DOTALL
)
NO_NAME = re.compile(r"[\s#{}]|$|template |static_assert|(class|struct) \w+;")
NAME = re.compile(
    r"(?:enum class|class|struct|concept) (?:\[\[\w+\]\] )?([\w:]+)|(operator\W+?|[\w:]+)(?:\(| =)"
)


def public_names(code: str) -> Iterator[str]:
    """What is declared in the first column, in a namespace of ours other than `detail`.

    A line there that is not understood counts as a name, so it cannot go unnoticed.
    """
    depth = 0
    namespaces: list[str] = []
    for line in code.splitlines():
        scope = "::".join(namespaces).split("::")
        if opened := re.fullmatch(r"(?:inline )?namespace ?([\w:]*) \{", line):
            namespaces.append(opened[1] or "detail")
        elif depth == len(namespaces) and scope[0] == "sagebrush" and "detail" not in scope:
            found = NAME.search(line)
            name = (found[1] or found[2]) if found else line.replace("::", " ")
            if not NO_NAME.match(line) and "::" not in name:  # Members may be defined out here.
                yield "::".join([*scope[1:], name])
        depth += line.count("{") - line.count("}")
        del namespaces[depth:]


class Library:
    """Headers go by their paths under include/sagebrush."""

    def __init__(self, root: Path) -> None:
        folder = root / "include/sagebrush"
        self.texts = {
            str(path.relative_to(folder)): path.read_text()
            for path in sorted(folder.rglob("*"))
            if path.suffix in (".hpp", ".cuh")
        }
        self.code = {header: NOT_CODE.sub("", text) for header, text in self.texts.items()}
        self.names = {(name, h) for h, code in self.code.items() for name in public_names(code)}

        @cache
        def reach(header: str) -> frozenset[str]:
            included = re.findall(r'#include "sagebrush/(.*\.hpp)"', self.texts.get(header, ""))
            return frozenset([header]).union(*map(reach, included))

        self.reach = reach  # A header, with all that it includes.

    def headers_of(self, name: str) -> set[str]:
        return {header for declared, header in self.names if declared == name}

    def words(self, header: str) -> list[str]:
        return re.findall(r"\w+", self.code.get(header, ""))

    def fields(self, struct: str, header: str) -> dict[str, str]:
        """A struct's fields and their defaults, without namespaces or suffixes."""
        text = re.sub(r"//.*", "", self.texts[header])
        body = re.search(rf"^struct {struct} \{{(.*?)^\}};", text, re.M | re.S)
        found = re.findall(r"[\w>*&]\s+(\w+)(?: = |(?=[{;]))([^;]*);", body[1] if body else "")
        return {name: re.sub(r"\w+::|(?<=\d)F", "", value) for name, value in found}
