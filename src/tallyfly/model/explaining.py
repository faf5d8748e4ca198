"""What each column adds to a row's scores, in the plan's own columns."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base import limits, threads
from tallyfly.devices import terms
from tallyfly.devices.device import Device
from tallyfly.encoders.curves import CurveCircuit
from tallyfly.encoders.terms import TermCircuit
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu.products import score_small
from tallyfly.model.blending import Blend, BlendScorer
from tallyfly.model.scorers import Scorer
from tallyfly.plans.additive.part import AdditivePart
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Column, Columns, column_numbers, column_order, feature_order, in_feature_order

_VALUES_AT_ONCE = 2**20
_MOST_CATEGORIES = 16  # that are drawn
_LEAST_SHARE = 1e-4  # of the rows, for a point to be drawn


class Curve(NamedTuple):
    """One column's effect, from that of the average row. Between two knots it is straight, and past the ends, flat."""

    column: Column
    knots: tuple[float, ...] | None  # None for a category
    effects: np.ndarray  # [knot or category, class], and last that of a missing value
    shares: np.ndarray  # the part of the rows at each of them

    @property
    def has_missing(self) -> bool:
        return bool(self.shares[-1] > _LEAST_SHARE)

    @property
    def is_line(self) -> bool:
        return self.knots is not None and self.column.kind != "boolean"

    def points(self) -> tuple[list[Any], np.ndarray]:
        """Those worth drawing: their knots or names, and their numbers. Far from any row, a curve is only a guess."""
        if self.knots is not None and self.is_line:
            met = np.flatnonzero(self.shares[:-1] > _LEAST_SHARE)
            numbers = np.arange(met[0], met[-1] + 1) if len(met) else np.arange(len(self.knots))
            return [self.knots[i] for i in numbers], numbers
        values = self.column.categories or ["true" if knot > 0.5 else "false" for knot in self.knots or ()]
        names = [*values, "missing"]
        shares = self.shares if self.has_missing else self.shares[:-1]
        commonest = np.sort(np.argsort(-shares, kind="stable")[:_MOST_CATEGORIES])
        return [names[i] for i in commonest], commonest


def columns_of(plan: Plan) -> Columns:
    """An array's are named as scikit-learn names them."""
    return plan.columns or tuple(Column(f"x{number}", "number") for number in range(plan.encoder.n_features))


def explain(plan: Plan, scorer: Scorer, device: Device, rows: Rows) -> np.ndarray:
    """[row, column + 2, class]: each column's part of the scores, the cells', and the baseline."""
    n_columns = len(plan.columns) if plan.columns else plan.encoder.n_features
    shape = len(rows), n_columns + 2, plan.n_classes
    limits.require_memory(8 * shape[0] * shape[1] * shape[2], "the explanation", "explain fewer rows at a time")
    parts = np.zeros(shape)

    def take_cells(span: slice, evidence: np.ndarray) -> None:
        parts[span, -2] = evidence * scorer.sharpness

    parts[:, -1] = scorer.offsets
    if isinstance(scorer, BlendScorer):
        scorer.from_cells(device, rows, take_cells)
        circuit = scorer.blend.circuit
        part = scorer.blend.part.times(scorer.sharpness)
        fill = _fill_by_curves if isinstance(circuit, CurveCircuit) else _fill_by_features
        terms.each_block(partial(fill, plan, circuit, part, rows, parts[:, :-2]), circuit, rows, device.n_threads)
        parts[:, -1] += part.baseline - part.offsets
    else:
        scorer.evidence(device, rows, take_cells)
    return _as_log_odds(parts)


def effects(plan: Plan, scorer: Scorer, device: Device, rows: Rows) -> np.ndarray:
    """[row, column + 2] parts of the second class's log-odds; with more classes, of the likeliest against the next."""
    n_parts = len(columns_of(plan)) + 2
    out = np.empty((len(rows), n_parts))
    for span in threads.spans(len(rows), max(1, _VALUES_AT_ONCE // (n_parts * plan.n_classes))):
        parts = explain(plan, scorer, device, rows.subset(np.arange(span.start, span.stop)))
        out[span] = parts[:, :, 1] if plan.n_classes == 2 else _lead_of_likeliest(parts)
    return out


def _lead_of_likeliest(parts: np.ndarray) -> np.ndarray:
    ranking = np.argsort(-parts.sum(axis=1), axis=1, kind="stable")[:, :2]
    rows = np.arange(len(parts))
    return parts[rows, :, ranking[:, 0]] - parts[rows, :, ranking[:, -1]]


def _fill_by_curves(plan: Plan, circuit: Any, part: AdditivePart, rows: Rows, out: np.ndarray, span: slice) -> None:
    """Each column has terms of its own."""
    block = terms.terms_of(circuit, rows, span)
    places = column_order(columns_of(plan))
    usual = circuit.by_column(part.weights.T * part.mean).T
    by_column = np.empty((len(places), len(block), plan.n_classes))
    for place, own, usual_scores in zip(places, circuit.spans, usual, strict=True):
        by_column[place] = np.tile(-usual_scores, (len(block), 1))
        score_small(np.ascontiguousarray(block[:, own]), part.weights[own], by_column[place])
    out[span] = by_column.transpose(1, 0, 2)


def _fill_by_features(
    plan: Plan, circuit: TermCircuit, part: AdditivePart, rows: Rows, out: np.ndarray, span: slice
) -> None:
    height = max(1, _VALUES_AT_ONCE // (plan.n_classes * max(circuit.n_terms, rows.n_features)))
    for piece in threads.pieces(span, height):
        departures = terms.terms_of(circuit, rows, piece) - part.mean
        by_feature = circuit.by_feature(departures[:, None, :] * part.weights.T)
        out[piece] = _by_column(plan, by_feature).transpose(0, 2, 1)


def _as_log_odds(parts: np.ndarray) -> np.ndarray:
    """With two classes the first is the reference, so that the second's parts sum to its log-odds."""
    if parts.shape[-1] == 2:
        parts[..., 1] -= parts[..., 0]
        parts[..., 0] = 0
    return parts


def _by_column(plan: Plan, by_feature: np.ndarray) -> np.ndarray:
    """Sums [..., the encoder's feature] to [..., column as listed]."""
    if not plan.columns:
        return by_feature
    as_listed = by_feature[..., np.argsort(feature_order(plan.columns))]
    starts = np.flatnonzero(np.diff(column_numbers(plan.columns), prepend=-1))
    return np.add.reduceat(as_listed, starts, axis=-1)


def importances(plan: Plan, blend: Blend) -> np.ndarray:
    """How far each column usually moves the additive part's scores, as parts of 1."""
    sizes = _by_column(plan, blend.circuit.by_feature(blend.part.sizes))
    return sizes / (sizes.sum() or 1)


def curves(plan: Plan, blend: Blend) -> list[Curve]:
    """For each column, as listed."""
    circuit = blend.circuit
    if not isinstance(circuit, CurveCircuit):
        raise InvalidValueError("this model has no curves, since its rows are images, signals or too wide for them")
    listed = columns_of(plan)
    steps = circuit.encoder.steps
    found = {}
    for column, knots, span in zip(in_feature_order(listed), circuit.encoder.columns, circuit.spans, strict=True):
        effects = _as_log_odds(blend.part.weights[span] * steps)
        shares = blend.part.mean[span] / steps
        found[column.name] = Curve(column, knots if isinstance(knots, tuple) else None, effects, shares)
    return [found[column.name] for column in listed]
