#!/usr/bin/env python3
"""Writes the code of Markdown pages as one Boost.Test module. Usage: extract_blocks.py OUT PAGE...

Each page is a namespace and a test case. Its `cpp` blocks run in order, and each can use or hide
the names of those before it. Includes, types and functions move out of the test case. A `text`
block must be part of what the page has printed by then.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

BLOCK = re.compile(r"^```(cpp|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# The first line of a type, a template, a function or a test case. The last one starts with a brace.
DEFINITION = re.compile(r"struct |template |[\w:<>]+(?: \w+)?\(.*\) \{$")

PRELUDE = """\
#define BOOST_TEST_MODULE manual
#include "manual.hpp"
"""


@dataclass
class Page:
    path: Path
    includes: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    open_scopes: int = 0

    def at(self, number: int, line: str) -> str:
        return f'#line {number} "{self.path}"\n{line}'

    def add_code(self, first_number: int, code: str) -> None:
        includes: list[str] = []
        statements: list[str] = []
        in_definition = False
        for number, line in enumerate(code.splitlines(), first_number):
            if line == "int main() {":
                line = "void main() {"
                statements.append("main();")
            if line.startswith("#include"):
                includes.append(self.at(number, line))
            elif in_definition or DEFINITION.match(line):
                self.definitions.append(self.at(number, line))
                in_definition = not line.startswith("}")
            else:
                statements.append(self.at(number, line))

        if "mpi.hpp" in code:  # It needs a launcher, so it is only compiled.
            includes = ["#if __has_include(<mpi.h>)", *includes, "#endif"]
            statements = ["#if __has_include(<mpi.h>)", "if (false) {", *statements, "}", "#endif"]
        else:
            statements.insert(0, "{")
            self.open_scopes += 1
        self.includes += includes
        self.statements += statements

    def add_output(self, number: int, text: str) -> None:
        self.statements.append(self.at(number, f'EXPECT_PRINTED(R"page({text})page");'))

    def test_case(self) -> list[str]:
        name = self.path.stem.lower().replace("-", "_")
        return [
            f"namespace {name}_page {{",
            *self.definitions,
            self.at(1, f"BOOST_FIXTURE_TEST_CASE({name}, Printed) {{"),
            *(["if (lg::cuda_device_count() == 0) return;"] if name == "cuda" else []),
            *self.statements,
            "}" * (self.open_scopes + 2),
        ]


def read_page(path: Path) -> Page:
    page = Page(path)
    text = path.read_text()
    for block in BLOCK.finditer(text):
        add = page.add_code if block[1] == "cpp" else page.add_output
        add(text.count("\n", 0, block.start(2)) + 1, block[2])
    return page


def main() -> None:
    pages = [read_page(Path(name)) for name in sys.argv[2:]]
    lines = [PRELUDE, *(line for page in pages for line in page.includes)]
    lines += [line for page in pages for line in page.test_case()]
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
