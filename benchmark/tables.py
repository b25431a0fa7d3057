"""A table of results: its cells, which it writes as Markdown, and the bars of its chart."""

from dataclasses import dataclass, field

MET, MISSED, PARTIAL = "met", "missed", "partial"


@dataclass(frozen=True)
class Bar:
    value: float
    text: str
    series: str = ""  # Without one, it takes the colour of its verdict.


@dataclass(frozen=True)
class BarGroup:
    label: str
    bars: list[Bar]
    target: float | None
    verdict: str


@dataclass
class Table:
    title: str
    note: str
    header: list[str]
    axis: str  # What the bars measure.
    log_origin: float | None = None  # Where bars start on a logarithmic axis; else it is linear.
    text_columns: tuple[int, ...] = (0, -1)  # The others hold numbers.
    rows: list[list[str]] = field(default_factory=list)
    groups: list[BarGroup] = field(default_factory=list)

    def grid(self) -> str:
        rule = ["--:"] * len(self.header)
        for column in self.text_columns:
            rule[column] = "---"
        return "\n".join(f"| {' | '.join(row)} |" for row in (self.header, rule, *self.rows))

    def markdown(self, chart: str) -> str:
        return f"## {self.title}\n\n{self.note}\n\n{self.grid()}\n\n![{self.title}]({chart})\n"


def verdict(is_met: bool) -> str:
    return MET if is_met else MISSED


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
