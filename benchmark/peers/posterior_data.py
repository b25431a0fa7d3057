"""The data of the eight posteriors, which $LEANGRAD_POSTERIORS holds.

As a program, it writes them for Stan to the folder that it is given.
"""

import csv
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ("eight_schools", "gp_regr", "garch11", "hmm", "diamonds", "gauss_mix", "wells", "radon")


def folder(name: str) -> Path:
    return Path(os.environ["LEANGRAD_POSTERIORS"]) / name


def point(name: str) -> list[float]:
    """An unconstrained point near the posterior."""
    u: list[float] = json.loads((folder(name) / "expected.json").read_text())["points"][1]["u"]
    return u


def load(name: str) -> dict[str, Any]:
    """The columns, with the design matrix as X and the number of rows as N."""
    d: dict[str, Any] = {}
    for path in sorted(folder(name).glob("*.csv")):
        header, *rows = csv.reader(path.read_text().splitlines())
        d.update(zip(header, np.array(rows, dtype=float).T, strict=True))
    for column in {"county_idx", "switched", "cut", "color", "clarity"} & d.keys():
        d[column] = d[column].astype(int)
    if name == "radon":
        d["X"] = np.stack([d["log_uppm"], d["floor_measure"]], 1)
    if name == "wells":
        a, b = (d["dist"] - d["dist"].mean()) / 100, d["arsenic"] - d["arsenic"].mean()
        d["X"] = np.stack([a, b, a * b, d["assoc"], d["educ"] / 4], 1)
    if name == "diamonds":
        for factor, first, end in (("cut", 5, 9), ("color", 9, 15), ("clarity", 15, 22)):
            for j in range(first, end):
                d[f"x{j}"] = d[f"x{j}"][d[factor] - 1]
        x = np.stack([d[f"x{j}"] for j in range(1, 25)], 1)
        d["X"] = x - x.mean(0)
    d["N"] = np.array(len(d["X"] if "X" in d else d["y"]))
    return d


if __name__ == "__main__":
    for model in MODELS:
        values = {key: value.tolist() for key, value in load(model).items()} | {"u": point(model)}
        (Path(sys.argv[1]) / f"{model}.json").write_text(json.dumps(values))
