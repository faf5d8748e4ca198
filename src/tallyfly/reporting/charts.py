"""Where a chart's marks go, in the units of its SVG. The page's template draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyfly.reporting import Facts
from tallyfly.rows.column import date_text

_MOST_CURVES = 24
_LONGEST_LABEL = 14


class Tick(NamedTuple):
    at: float
    text: str


class Trace(NamedTuple):
    points: list[tuple[float, float]]
    style: str  # its classes in the style sheet
    has_line: bool = True
    has_dots: bool = False


@dataclass
class Chart:
    width: int
    height: int
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    x_title: str = ""
    y_title: str = ""
    left: int = 48
    below: int = 42
    slants_labels: bool = False
    x_ticks: list[Tick] = field(default_factory=list)
    y_ticks: list[Tick] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    top = 8

    @property
    def right(self) -> int:
        return self.width - 16

    @property
    def bottom(self) -> int:
        return self.height - self.below

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self.x_range, (self.left, self.right))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self.y_range, (self.bottom, self.top))), 1)

    def trace(self, xs: Sequence[float], ys: Sequence[float], style: str, **marks: bool) -> None:
        self.traces.append(Trace([(self.x(x), self.y(y)) for x, y in zip(xs, ys, strict=True)], style, **marks))


def _round_numbers(low: float, high: float, most: int) -> list[float]:
    least_step = (high / 2 - low / 2) / most * 2
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_step * (1 - 1e-9))
    return [i * step for i in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _square(most: float, x_title: str, y_title: str) -> Chart:
    """Of two percentages, with its diagonal."""
    chart = Chart(340, 320, (0, most), (0, most), x_title, y_title, left=54)
    for value in _round_numbers(0, most, 5):
        chart.x_ticks.append(Tick(chart.x(value), f"{100 * value:.3g}%"))
        chart.y_ticks.append(Tick(chart.y(value), f"{100 * value:.3g}%"))
    chart.trace((0, most), (0, most), "guide")
    return chart


def roc(performance: Facts) -> Chart | None:
    if not performance["roc"]:
        return None
    chart = _square(1, "others wrongly flagged (1 − specificity)", "cases flagged (sensitivity)")
    has_two = performance["positive"] is not None
    for number, line in reversed(list(enumerate(performance["roc"]))):
        style = f"c{number} thin" if has_two and number else f"c{number}"
        chart.trace(line["false_positives"], line["true_positives"], style)
    if has_two and performance["intervals"]["sensitivity"] and performance["intervals"]["specificity"]:
        chart.trace([1 - performance["specificity"]], [performance["sensitivity"]], "c0 large", has_dots=True)
    return chart


def calibration(performance: Facts) -> Chart | None:
    bands = [band for band in performance["calibration_table"] if band["intervals"]["observed"]]
    if not bands:
        return None
    highest = max(max(band["predicted"], band["intervals"]["observed"][1]) for band in bands)
    chart = _square(min(1, 1.05 * highest), "predicted", "observed")
    for band in bands:
        chart.trace([band["predicted"]] * 2, band["intervals"]["observed"], "c0 faint")
    chart.trace([band["predicted"] for band in bands], [band["observed"] for band in bands], "c0", has_dots=True)
    return chart


def curves(columns: list[Facts]) -> list[tuple[Facts, Chart]]:
    """On one scale, with the column that matters most first."""
    shown = sorted((column for column in columns if column["curve"]), key=lambda column: -column["importance"])
    shown = shown[:_MOST_CURVES]
    effects = [0.5, -0.5]
    for line in (line for column in shown for line in column["curve"]["lines"]):
        effects += [*line["effects"], line["if_missing"] or 0]
    margin = 0.06 * (max(effects) - min(effects))
    return [(column, _curve(column, (min(effects) - margin, max(effects) + margin))) for column in shown]


def _curve(column: Facts, y_range: tuple[float, float]) -> Chart:
    places = column["curve"]["places"]
    is_named = isinstance(places[0], str)
    xs = list(range(len(places))) if is_named else places
    padding = 0.5 if is_named else 0.0
    if xs[0] == xs[-1]:
        padding = max(0.5, abs(xs[0]))
    chart = Chart(230, 150, (xs[0] - padding, xs[-1] + padding), y_range, left=44, below=22)
    chart.y_ticks = [Tick(chart.y(value), text) for value, text in _odds_ticks(*y_range)]
    if is_named:
        labels = [name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…" for name in places]
        chart.slants_labels = len(labels) * max(map(len, labels)) > 30
        if chart.slants_labels:
            chart.height += 36
            chart.below += 36
        chart.x_ticks = [Tick(chart.x(x), label) for x, label in zip(xs, labels, strict=True)]
    elif column["kind"] == "date":
        chart.x_ticks = [Tick(chart.x(x), date_text(round(x))) for x in np.interp([0.2, 0.8], (0, 1), chart.x_range)]
    else:
        chart.x_ticks = [Tick(chart.x(x), f"{x:,.6g}") for x in _round_numbers(*chart.x_range, 5)]
    chart.trace(chart.x_range, (0, 0), "level")
    for number, line in enumerate(column["curve"]["lines"]):
        if line["if_missing"] is not None and not is_named:
            chart.trace(chart.x_range, [line["if_missing"]] * 2, f"c{number} dotted")
        chart.trace(xs, line["effects"], f"c{number}", has_line=not is_named, has_dots=is_named or len(xs) == 1)
    return chart


def _odds_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Log-odds, labelled as what the odds are multiplied by."""
    base = next((base for base in (1.5, 2, 4, 10) if (high - low) / math.log(base) <= 6), None)
    if base is None:
        powers = _round_numbers(low / math.log(10), high / math.log(10), 5)
        return [(power * math.log(10), f"×1e{power:g}" if power else "×1") for power in powers]
    steps = range(math.ceil(low / math.log(base)), math.floor(high / math.log(base)) + 1)
    return [(step * math.log(base), f"{'÷' if step < 0 else '×'}{base ** abs(step):.4g}") for step in steps]
