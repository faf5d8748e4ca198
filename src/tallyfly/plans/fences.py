"""The limits past which a value is more likely a mistake than a measurement."""

from collections.abc import Sequence

import numpy as np

from tallyfly.rows.column import Column, column_of_each_feature, date_text

Bounds = tuple[float, float] | None
_FAR = 2  # times the width of the bounds, beyond either
_FAR_BELOW = 10  # times less than a lower bound that is above 0


class Fences:
    """For each feature with bounds, in the encoder's order. A range only seen says less than a declared one."""

    def __init__(self, columns: Sequence[Column] | None, bounds: Sequence[Bounds], are_declared: bool) -> None:
        """`bounds` are for a plan that names no columns."""
        listed = column_of_each_feature(columns or ())
        each = [column.bounds for column in listed] or bounds
        fenced = [at for at, ends in enumerate(each) if ends]
        self.are_declared = are_declared
        self.features = np.array(fenced) if len(fenced) < len(each) else None  # None: all of them
        self.names: list[str | int] = [listed[at].name if listed else at for at in fenced]
        self._dates = [i for i, at in enumerate(fenced) if listed and listed[at].kind == "date"]
        self._bounds = np.array([each[at] for at in fenced], np.float64)
        lows, highs = self._bounds.T
        with np.errstate(over="ignore", invalid="ignore"):
            widths = np.where(highs > lows, highs - lows, np.inf)  # one value seen gives no scale
            far_lows = lows - _FAR * widths
            shuns_zero = (highs > lows) & (lows > 0) & (are_declared | (lows > highs / _FAR_BELOW))
            far_lows = np.where(shuns_zero, np.maximum(far_lows, lows / _FAR_BELOW), far_lows)
            self.for_rows = np.array([far_lows, highs + _FAR * widths])
            rounding = np.abs([lows, highs]) * np.finfo(np.float32).eps * [[-1], [1]]
        if not are_declared:  # time goes on
            self.for_rows[:, self._dates] = [[-np.inf], [np.inf]]
        self.for_columns = np.array([lows, highs]) + rounding if are_declared else self.for_rows

    def in_words(self, feature: int) -> str:
        ends = " to ".join(self.spelled(feature, end) for end in self._bounds[feature])
        return f"the plan's bounds, {ends}" if self.are_declared else f"the range that the plan was made from, {ends}"

    def spelled(self, feature: int, value: float) -> str:
        return date_text(value) if feature in self._dates else f"{value:.7g}"
