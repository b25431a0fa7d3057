#!/usr/bin/env python3
"""Type-checks each source and public header of the library by itself.

Builds join the sources of a folder, which hides a missing include. Usage: each_file.py BUILD JOBS
"""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def errors_in(file: Path, command: list[str]) -> str:
    # A header is included, since as the main file its constants would count as unused.
    source = ["-include", str(file), "-xc++", "/dev/null"] if file.suffix == ".hpp" else [str(file)]
    done = subprocess.run([*command, "-fsyntax-only", *source], capture_output=True, text=True)
    return f"{done.stderr}{file} does not compile by itself\n" if done.returncode else ""


def main() -> None:
    entries = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    commands = {
        Path(each["file"]): shlex.split(each["command"].partition(" -o ")[0]) for each in entries
    }
    checks = {file: commands[file] for file in Path("src").resolve().rglob("*") if file in commands}

    # A header gets only the flags that a user's program has.
    libraries = subprocess.check_output(["pkg-config", "--cflags", "eigen3", "mpi-c"], text=True)
    as_user = ["clang++", "-std=c++20", "-Wall", "-Wextra", "-Werror", "-Iinclude"]
    as_user += ["-DOMPI_SKIP_MPICXX", *libraries.replace("-I/", "-isystem/").split()]
    checks |= dict.fromkeys(Path("include").rglob("*.hpp"), as_user)

    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        sys.exit("".join(pool.map(errors_in, checks, checks.values())) or None)


if __name__ == "__main__":
    main()
