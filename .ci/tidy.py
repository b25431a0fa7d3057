#!/usr/bin/env python3
"""Runs clang-tidy on every file of a build. Usage: tidy.py BUILD JOBS

Most of its time goes to the headers, so the files of a folder are checked in batches, each as one
source. A batch that fails is split in two, since its files may only have clashed.
"""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

# The name that a line declares at the top level. It relies on clang-format's layout.
DECLARES = re.compile(
    r"^(?:struct|class|enum class|concept) (\w+)"
    r"|^using (\w+) = \w+::\w+;"
    r"|^(?!using|namespace)\w[^=({\n]*? \*?(\w+)(?:\(|\{| =)",
    re.MULTILINE,
)


@dataclass
class Batch:
    flags: list[str]
    folder: Path
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def batches_of(entries: list[dict[str, str]]) -> list[Batch]:
    batches: list[Batch] = []
    # The kernels are compiled for three instruction sets, and checked for the last.
    for file, command in {Path(each["file"]): each["command"] for each in entries}.items():
        flags = shlex.split(command.partition(" -o ")[0])[1:]
        names = {"".join(found) for found in DECLARES.findall(file.read_text())}
        folder = Path(*file.relative_to(Path.cwd()).parent.parts[:2])
        for batch in batches:
            if (batch.flags, batch.folder) == (flags, folder) and not batch.names & names:
                break
        else:
            batches.append(batch := Batch(flags, folder))
        batch.files.append(file)
        batch.names |= names
    return batches


def findings_in(file: str | Path, flags: list[str]) -> str:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", file, "--", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}{file} failed\n" if done.returncode else ""


def findings(files: list[Path], flags: list[str]) -> str:
    if len(files) == 1:
        return findings_in(files[0], flags)
    with NamedTemporaryFile("w", suffix=".cpp") as joined:
        # Pasted text counts as the main file, which some checks alone look at.
        joined.writelines(file.read_text() for file in files)
        joined.flush()
        together = findings_in(joined.name, [*flags, f"-iquote{files[0].parent}"])
    if not together:
        return ""
    print(f"splitting {len(files)} files, after: {together.splitlines()[0]}", flush=True)
    half = len(files) // 2
    return findings(files[:half], flags) + findings(files[half:], flags)


def main() -> None:
    batches = batches_of(json.loads(Path(sys.argv[1], "compile_commands.json").read_text()))
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        sys.exit("".join(pool.map(lambda each: findings(each.files, each.flags), batches)) or None)


if __name__ == "__main__":
    main()
