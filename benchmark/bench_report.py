"""Writes the raw results of scripts/bench as Markdown tables, with a chart for each."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from charts import svg
from memory_tables import peak_table, saved_table
from processes import Figures
from scaling_tables import long_fit_table, scaling_table
from speed_tables import speed_table, threads_table
from tables import Table
from timing import Result


def speed_table_from_json(measured: Mapping[str, list[Figures]]) -> Table:
    return speed_table({name: [Result(**r) for r in rows] for name, rows in measured.items()})


SECTIONS: dict[str, Callable[[Any], Table]] = {
    "saved": saved_table,
    "peak": peak_table,
    "speed": speed_table_from_json,
    "threads": threads_table,
    "scaling": scaling_table,
    "long_fit": long_fit_table,
}


def write_report(results: Figures, folder: Path) -> str:
    """Returns the Markdown that it wrote."""
    facts = [f"- {name}: {value}" for name, value in results["run"].items()]
    for reason in dict.fromkeys(results["skipped"].values()):
        names = ", ".join(f"`{name}`" for name, why in results["skipped"].items() if why == reason)
        facts.append(f"- **Skipped**, because {reason}: {names}")
    parts = ["# Benchmark results\n", "\n".join(facts) + "\n"]
    for section, make_table in SECTIONS.items():
        chart = folder / f"{section}.svg"
        chart.unlink(missing_ok=True)  # One from an earlier run would pass for this one's.
        measured = {
            name.partition("/")[2]: figures
            for name, figures in results["measured"].items()
            if name.startswith(f"{section}/")
        }
        if measured:
            table = make_table(measured)
            chart.write_text(svg(table), encoding="utf-8")
            parts.append(table.markdown(chart.name))
    markdown = "\n".join(parts)
    (folder / "results.md").write_text(markdown, encoding="utf-8")
    return markdown
