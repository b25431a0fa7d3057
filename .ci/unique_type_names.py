#!/usr/bin/env python3
"""Fails if two files define a type of one name in one namespace.

A linker silently mixes the inline functions of such types, and whether that crashes depends on what
the compiler happened to inline. It relies on clang-format's layout.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

OPENS = re.compile(r"(?:inline )?namespace ?([\w:]*) \{$")
DEFINES = re.compile(
    r"(?:struct|class|enum class) (?:\[\[\w+\]\] )?(\w+)(?: final)?(?: :[^;]*|(?: :.*)? \{.*)$"
)

owners: dict[str, set[Path]] = defaultdict(set)
for path in (*Path("include").rglob("*.hpp"), *Path("src").rglob("*.[ch]pp")):
    namespaces: list[str] = []
    for line in path.read_text().splitlines():
        if opened := OPENS.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINES.match(line)) and all(namespaces):
            owners["::".join([*namespaces, defined[1]])].add(path)

clashes = [f"{name}: {sorted(map(str, files))}" for name, files in owners.items() if len(files) > 1]
sys.exit("\n".join(clashes) or None)
