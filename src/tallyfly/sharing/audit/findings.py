"""What it means that a party stands out, in words, and whether an honest one could."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from tallyfly.base.matching import listed
from tallyfly.plans.plan import Plan
from tallyfly.rows.column import column_of_each_feature, in_feature_order
from tallyfly.sharing.audit.correlations import has_many_knots
from tallyfly.sharing.audit.gauges import SURE, CurveGauge, Gauge, Mix
from tallyfly.sharing.audit.panel import LEAST_DISTANCE, Outlier

FLOOD = 10  # times the median of the other parties' rows
_NEXT_TO_NOTHING = 0.25  # of agreement
_APART = np.pi / 2  # the distance between all of one party's values and half of the others'
_NEARLY_ALL = 0.9
_MOST_SHOWN = 4


class Finding(NamedTuple):
    words: str
    is_blatant: bool = False


def of_size(n_rows: float, usual_rows: float) -> Finding:
    return Finding(
        f"it has {n_rows:,.0f} rows, {n_rows / usual_rows:,.0f} times as many as the usual party and more than all "
        "the others together, so this flood decides the model"
    )


def of_outlier(plan: Plan, gauge: Gauge, outlier: Outlier, is_flood: bool) -> list[Finding]:
    found = [_of_labels(plan, gauge, outlier, is_flood)] if outlier.has_odd_labels else []
    if outlier.columns and gauge.names_columns:
        found.append(_of_columns(plan, gauge, outlier))
    elif outlier.columns:
        found.append(Finding("its rows are unlike the other parties'; check their units and the order of the columns"))
    return found


def _of_labels(plan: Plan, gauge: Gauge, outlier: Outlier, is_flood: bool) -> Finding:
    """Among other kinds of rows, other things may tell the classes apart. So only like rows are blatantly wrong."""
    disagreement = outlier.measures.labels
    agreement = 1 - disagreement.value[0]
    most_agreement = 1 - disagreement.least(SURE if is_flood else SURE * gauge.caution)[0]
    distance = outlier.measures.columns.least().max()
    has_like_rows = outlier.measures.columns.least(SURE / 2).max() < LEAST_DISTANCE
    is_mixed_up = most_agreement < _NEXT_TO_NOTHING and has_like_rows
    spoils_the_model = is_flood and most_agreement < 1 / 2
    # Real sites are never quite alike. A table's curves, at three other sites, show whether they are near enough.
    is_near = isinstance(gauge, CurveGauge) and outlier.n_witnesses > 2 and distance < _APART / 2
    is_reversed = plan.n_classes == 2 and most_agreement < -_NEXT_TO_NOTHING and is_near
    is_blatant = outlier.n_witnesses > 1 and (is_mixed_up or is_reversed or spoils_the_model)
    how = "flipped" if disagreement.least()[0] > 1 else "mixed up or partly flipped"
    words = f"its labels look {how}: they agree with the other parties' by {agreement:.2f}, where 1 is usual"
    return Finding(words, bool(is_blatant))


def _of_columns(plan: Plan, gauge: Gauge, outlier: Outlier) -> Finding:
    names = _column_names(plan, gauge)
    if isinstance(gauge, CurveGauge):
        distances = outlier.measures.columns.least()[0]
        knots = gauge.circuit.encoder.columns
        apart = [at for at in outlier.columns if distances[at] > _APART and has_many_knots(knots[at])]
        for first, second in combinations(sorted(apart[:_MOST_SHOWN]), 2):
            if _looks_like(gauge, outlier, first, second) and _looks_like(gauge, outlier, second, first):
                pair = f"{names[first]!r} and {names[second]!r}"
                return Finding(f"its columns {pair} look swapped: each has the values usual in the other", True)
        for at in apart:
            if _is_piled_at_a_bound(plan, gauge, outlier, at):
                words = f"nearly all its values in column {names[at]!r} are at or past the plan's bounds"
                return Finding(f"{words}, unlike the other parties'{_also(names, outlier, at)}; check the unit", True)
    furthest = outlier.columns[0]
    words = f"its values in column {names[furthest]!r} are unlike the other parties'{_also(names, outlier, furthest)}"
    return Finding(f"{words}; check the unit, the coding and the order of the columns")


def _column_names(plan: Plan, gauge: Gauge) -> list[str | int]:
    """In the gauge's order. Those of arrays are their numbers."""
    if not plan.columns:
        return list(range(plan.encoder.n_features))
    in_order = in_feature_order if isinstance(gauge, CurveGauge) else column_of_each_feature
    return [column.name for column in in_order(plan.columns)]


def _also(names: list[str | int], outlier: Outlier, named: int) -> str:
    others = list(dict.fromkeys(names[at] for at in outlier.columns if names[at] != names[named]))
    return f" (so are those in {listed(others, _MOST_SHOWN)})" if others else ""


def _curve(gauge: CurveGauge, mix: Mix, column: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's knots, and the part of its values up to each."""
    span = gauge.circuit.spans[column]
    return gauge.circuit.knots[span][:-1], gauge.parts(mix).value[0, span][:-1]


def _looks_like(gauge: CurveGauge, outlier: Outlier, column: int, other: int) -> bool:
    """Whether the party's mean in one column is the others' in another, as that column's knots would clip it."""
    knots, parts = _curve(gauge, outlier.both.seen, column)
    other_knots, other_parts = _curve(gauge, outlier.both.expected, other)
    weights = np.diff(other_parts, prepend=0)
    clipped = np.clip(other_knots, knots[0], knots[-1])
    mean = weights @ clipped
    with np.errstate(over="ignore"):
        deviation = np.sqrt(weights @ (clipped - mean) ** 2)
    is_in_sight = weights @ (clipped == other_knots) > 0.5  # otherwise any values past the knots would do
    return bool(is_in_sight and abs(np.diff(parts, prepend=0) @ knots - mean) < deviation / 2)


def _is_piled_at_a_bound(plan: Plan, gauge: CurveGauge, outlier: Outlier, column: int) -> bool:
    """Only a declared bound counts. An honest site may lie wholly beyond the range of a sample."""
    bounds = in_feature_order(plan.columns)[column].bounds if plan.columns and plan.source == "schema" else None
    if not bounds:
        return False
    knots, seen = _curve(gauge, outlier.both.seen, column)
    _, expected = _curve(gauge, outlier.both.expected, column)
    is_low = knots[0] <= bounds[0] and min(seen[0], 1 - expected[0]) > _NEARLY_ALL
    is_high = knots[-1] >= bounds[1] and min(1 - seen[-2], expected[-2]) > _NEARLY_ALL
    return bool(is_low or is_high)
