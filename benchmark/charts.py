"""Draws a table's bars as a self-contained SVG chart."""

import math
import textwrap
from collections.abc import Callable
from html import escape

from tables import MET, MISSED, BarGroup, Table

WIDTH, LEFT, RIGHT, TOP = 960, 340, 720, 84
BAR, LINE, GAP = 13, 14, 9
LABEL_CHARACTERS = 48
GREY, INK = "#8c959f", "#1f2328"
COLOURS = {
    MET: "#1a7f8c",
    MISSED: "#cf3a22",
    "leangrad": "#1f5fbf",
    "leangrad, resident": "#8db4ee",
    "leangrad, eager": "#8db4ee",
    "PyTorch": "#d9a441",
    "torch.compile": "#9c6b12",
    "JAX": "#9a7fc0",
    "time": "#1f5fbf",
    "memory": "#d9a441",
}
VERDICT_KEYS = {MET: COLOURS[MET], "missed, or a loss": COLOURS[MISSED], "not judged": GREY}


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def axis(table: Table) -> tuple[list[float], Callable[[float], float]]:
    """The ticks, and the position of a value."""
    values = [bar.value for group in table.groups for bar in group.bars]
    values += [group.target for group in table.groups if group.target]
    if table.log_origin is None:
        most = max(values) or 1
        unit = 10.0 ** math.floor(math.log10(most / 4))
        step = next(unit * k for k in (1, 2, 5, 10) if most / (unit * k) <= 8)
        ticks = [step * i for i in range(math.ceil(most / step) + 1)]
        return ticks, lambda value: LEFT + (RIGHT - LEFT) * max(value, 0) / ticks[-1]

    # Bars of sizes start at the origin, but those of ratios reach to either side of it.
    origin = table.log_origin
    least = min(origin, *values) if origin == 1 else origin
    low = math.floor(math.log10(least))
    high = max(low + 1, math.ceil(math.log10(max(origin, *values))))

    def position(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(max(value, least)) - low) / (high - low)

    return [10.0**power for power in range(low, high + 1)], position


def draw_group(
    group: BarGroup, top: float, origin: float, position: Callable[[float], float]
) -> tuple[list[str], float]:
    """Its shapes and its height."""
    label = textwrap.wrap(group.label.replace("`", ""), LABEL_CHARACTERS)
    height = max(BAR * len(group.bars), LINE * len(label))
    colour = COLOURS.get(group.verdict.split(",")[0], GREY)
    shapes = [
        text(LEFT - 10, top + 10 + LINE * i, line, 'text-anchor="end"')
        for i, line in enumerate(label)
    ]
    for i, bar in enumerate(group.bars):
        start, end = sorted((origin, position(bar.value)))
        fill = COLOURS.get(bar.series, colour)
        shapes.append(box(start, top + BAR * i, max(end - start, 1), BAR - 2, fill))
        shapes.append(text(RIGHT + 14, top + BAR * i + 10, bar.text, 'font-size="11"'))
    if group.target is not None:
        shapes.append(box(position(group.target) - 1, top - 2, 2, BAR * len(group.bars) + 2, INK))
    style = f'text-anchor="end" font-weight="bold" fill="{colour}"'
    return [*shapes, text(WIDTH - 16, top + 10, group.verdict, style)], height + GAP


def draw_legend(table: Table) -> list[str]:
    series = dict.fromkeys(bar.series for group in table.groups for bar in group.bars if bar.series)
    shapes, x = [], 16
    keys = {name: COLOURS[name] for name in series if name != MISSED}
    for name, colour in (keys or VERDICT_KEYS).items():
        shapes += [box(x, 56, 11, 11, colour), text(x + 16, 66, name)]
        x += 36 + 7 * len(name)
    if all(group.target is None for group in table.groups):
        return shapes
    return [*shapes, box(x, 54, 2, 15, INK), text(x + 8, 66, "target")]


def svg(table: Table) -> str:
    ticks, position = axis(table)
    origin = position(table.log_origin or 0)
    bars, y = [], float(TOP)
    for group in table.groups:
        shapes, height = draw_group(group, y, origin, position)
        bars += [box(16, y - GAP / 2 - 1, WIDTH - 32, 1, "#eaeef2"), *shapes]
        y += height
    grid = [box(position(tick), TOP - 5, 1, y - TOP + 5, "#d0d7de") for tick in ticks]
    grid += [text(position(tick), y + 14, f"{tick:,g}", 'text-anchor="middle"') for tick in ticks]
    height = y + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0f}" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(table.title)}</title>",
        box(0, 0, WIDTH, height, "white"),
        text(16, 24, table.title, 'font-size="16" font-weight="bold"'),
        text(16, 43, table.axis),
        *draw_legend(table),
        *grid,
        *bars,
        "</svg>\n",
    ]
    return "\n".join(parts)
