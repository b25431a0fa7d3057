"""Keeps the last command for each file in a compilation database, and prints the files."""

import json
import sys
from pathlib import Path

database = Path(sys.argv[1])
commands: dict[str, object] = {entry["file"]: entry for entry in json.loads(database.read_text())}
database.write_text(json.dumps(list(commands.values())))
print(*commands, sep="\n")
