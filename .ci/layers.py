#!/usr/bin/env python3
"""Fails if a folder of the library includes one that it may not.

The first table in docs/architecture.md lists every folder and its parts. A file may include those
on earlier rows, and the parts of its own folder on its own row. A backend's parts are private.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ORDER = Path("docs/architecture.md")
ROOTS = (Path("include/leangrad"), Path("src"))
BACKENDS = {"cpu", "cuda"}
MOST_FILES = 24
FOLDER = re.compile(r"`([\w/]+)`(?: \((.*?)\))?")
INCLUDES = re.compile(r'\s*#\s*include\s*(?:["<](leangrad/)|")([^">]+)')
# Users call this header from their tests, and it brings them the whole library.
EXCEPTIONS = {("include/leangrad/testing/boost_test.hpp", "leangrad.hpp")}


def read_rows() -> dict[Path, int]:
    table = ORDER.read_text().partition("|---|---|\n")[2].partition("\n\n")[0]
    return {
        Path(folder, part): row
        for row, line in enumerate(table.splitlines())
        for folder, parts in FOLDER.findall(line.split("|")[1])
        for part in ("", *re.findall(r"\w+", parts))
    }


def may_include(user: Path, used: Path, is_public: bool, rows: dict[Path, int]) -> bool:
    if used not in rows:
        return False
    if user.parts[0] == used.parts[0]:
        return is_public or rows[used] <= rows[user]
    return rows[used] < rows[user] and not (used.parts[0] in BACKENDS and len(used.parts) > 1)


def faults_in(root: Path, folder: Path, rows: dict[Path, int]) -> Iterator[str]:
    if folder not in rows:
        yield f"{root / folder}: {ORDER} has no row for this folder"
        return
    files = sorted(filter(Path.is_file, (root / folder).iterdir()))
    if len(files) > MOST_FILES:
        yield f"{root / folder}: divide a folder of more than {MOST_FILES} files"
    for path in files:
        for number, line in enumerate(path.read_text().splitlines(), 1):
            found = INCLUDES.match(line)
            if not found or (str(path), found[2]) in EXCEPTIONS:
                continue
            if not may_include(folder, Path(found[2]).parent, bool(found[1]), rows):
                yield f"{path}:{number}: `{folder}` may not include {found[2]}"


def main() -> None:
    rows = read_rows()
    faults = (
        fault
        for root in ROOTS
        for folder in filter(Path.is_dir, root.rglob("*"))
        for fault in faults_in(root, folder.relative_to(root), rows)
    )
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
