#!/usr/bin/env python3
"""Fails if a folder of the library includes one that is not above it.

The order is that of the first table in docs/architecture.md.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ORDER = Path("docs/architecture.md")
INCLUDES = re.compile(r'\s*#\s*include\s*(?:["<]leangrad/|")([^">]+)')
# Users call this header from their tests, and it brings them the whole library.
EXCEPTIONS = {("include/leangrad/testing/boost_test.hpp", "leangrad.hpp")}


def read_rows() -> dict[str, int]:
    table = ORDER.read_text().partition("|---|---|\n")[2].partition("\n\n")[0]
    return {
        folder: row
        for row, line in enumerate(table.splitlines())
        for folder in re.findall(r"`(\w+)`", line.split("|")[1])
    }


def faults_in(folder: Path, rows: dict[str, int]) -> Iterator[str]:
    if folder.name not in rows:
        yield f"{folder}: {ORDER} has no row for this folder"
        return
    allowed = {folder.name, *(name for name, row in rows.items() if row < rows[folder.name])}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            found = INCLUDES.match(line)
            if not found or (str(path), found[1]) in EXCEPTIONS:
                continue
            if found[1].partition("/")[0] not in allowed or ".." in found[1]:
                yield f"{path}:{number}: {found[1]} is not in `{folder.name}` or a folder above it"


def main() -> None:
    rows = read_rows()
    folders = filter(Path.is_dir, (*Path("include/leangrad").iterdir(), *Path("src").iterdir()))
    sys.exit("\n".join(fault for each in folders for fault in faults_in(each, rows)) or None)


if __name__ == "__main__":
    main()
