"""Settles a design: by trial where there is a labelled sample, and by rule where there is none."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyfly.base import threads
from tallyfly.base.matching import listed
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleCircuit, TupleEncoder
from tallyfly.errors import TallyflyWarning
from tallyfly.planning import budget, calibration
from tallyfly.planning.design import Design, Shape
from tallyfly.planning.leaning import BlendTrial
from tallyfly.planning.noise import NoiseLevel
from tallyfly.planning.trial import HeldOut, Trial
from tallyfly.plans.additive.record import Additive
from tallyfly.plans.plan import AnyEncoder
from tallyfly.plans.readout import Readout
from tallyfly.rows.column import column_of_each_feature
from tallyfly.sums.privacy import Privacy

_REACH = 6  # a decay is trusted for this many times the rows that it was tried on


class Settled(NamedTuple):
    encoder: AnyEncoder
    readouts: tuple[Readout, ...]
    additive: Additive | None


class _Tuned(NamedTuple):
    encoder: AnyEncoder
    readouts: tuple[Readout, ...]
    held_out: HeldOut


def settle(design: Design, additive: Additive | None) -> Settled:
    if design.hints.epsilon:
        encoder = _private_encoder(design, Privacy(design.hints.epsilon, design.hints.delta))
        return Settled(encoder, design.readouts(encoder), additive)
    shape = _clear_shape(design)
    encoder = design.encoder(shape)
    is_chosen = not (design.is_auto("decay") and design.is_auto("bleach"))
    if design.trial is None or is_chosen or getattr(encoder, "owners", None):
        return Settled(encoder, design.readouts(encoder), additive)
    if additive:
        return _beside_additive(design, design.trial, shape, additive)
    tuned = _with_tuned_readouts(design, design.trial, encoder)
    return Settled(tuned.encoder, tuned.readouts, None)


def _beside_additive(design: Design, trial: Trial, shape: Shape, additive: Additive) -> Settled:
    """Begins with as few units as the cells' expected weight needs, and takes more if they turn out to weigh more."""
    blend_trial = BlendTrial(additive, trial)
    tried = design.for_weight(shape, blend_trial.expected_weight)
    while True:
        tuned = _with_tuned_readouts(design, trial, design.encoder(tried))
        additive, weight = blend_trial.tried(tuned.held_out)
        needed = design.for_weight(shape, weight)
        if needed.units <= tried.units:
            return Settled(tuned.encoder, tuned.readouts, additive)
        tried = needed


def _private_encoder(design: Design, privacy: Privacy) -> FlyEncoder | TupleEncoder:
    hints = design.hints
    level = NoiseLevel(privacy, hints.expected_parties or 1, design.n_rows / design.n_classes, hints.cells_percent)
    shape = design.for_noise(level)
    if design.hints.max_share_bytes:
        shape = budget.shrink_noisy(design, shape, privacy)
    encoder = design.encoder(shape)
    if hints.cells_percent == 100:  # otherwise the moments can carry the model
        plan = design.plan_of(encoder)
        level.warn_if_faint(plan.layout.k)
        _warn_if_unread(design, plan.circuit)
    return encoder


def _warn_if_unread(design: Design, circuit: Circuit) -> None:
    """Only a table's columns are named: no one expects a few tuples to read every pixel."""
    if not isinstance(circuit, TupleCircuit) or circuit.encoder.image_shape or circuit.encoder.mapping:
        return
    names = [f"column {number}" for number in range(design.summary.n_features)]
    if columns := design.summary.columns:
        names = [column.name for column in column_of_each_feature(columns)]
    read = {names[feature] for feature in circuit.features[circuit.bits >= 0].tolist()}
    if unread := [name for name in dict.fromkeys(names) if name not in read]:
        warnings.warn(
            f"a plan small enough for this noise has only {circuit.bits.size:,} wires, so it never reads "
            f"{listed(unread, 50)}; leave out the columns that matter least, or use `additive=True`, which reads all",
            TallyflyWarning,
            stacklevel=2,
        )


def _clear_shape(design: Design) -> Shape:
    trial = design.trial
    if not design.hints.max_share_bytes:
        return _search(design, trial) if trial else design.usual()
    shapes = budget.shapes_that_fit(design)
    if trial is None or not design.is_fair_sample:
        return next(shapes)
    shape, _ = _best(design, trial, list(shapes), pilot=False)
    return shape


def _search(design: Design, trial: Trial) -> Shape:
    shape = design.usual()
    errors = None
    for field, values in design.variations():
        rivals = [replace(shape, **{field: value}) for value in values if value != getattr(shape, field)]
        shape, errors = _best(design, trial, [shape, *rivals], pilot=True, known=errors)
    return shape


def _best(
    design: Design, trial: Trial, shapes: list[Shape], pilot: bool, known: np.ndarray | None = None
) -> tuple[Shape, np.ndarray]:
    """The first shape, whose errors may be `known`, unless another beats it by more than chance."""

    def errors_of(shape: Shape) -> np.ndarray:
        encoder = design.encoder(shape, pilot)
        bayes = next(readout for readout in design.readouts(encoder) if readout.kind == "bayes")
        decay = Readout(kind="decay", decay=design.decays[len(design.decays) // 3])
        votes, _ = trial.held_out_evidence(design.plan_of(encoder), [replace(bayes, levelled=False), decay])
        labels = trial.labels[: votes.shape[1]]
        return min((calibration.soft_errors(each, labels) for each in votes), key=np.mean)

    errors = [] if known is None else [known]
    errors += threads.run(errors_of, shapes[len(errors) :], trial.n_threads if pilot else 1)
    best = _surest(errors)
    return shapes[best], errors[best]


def _surest(errors: list[np.ndarray]) -> int:
    """Which rows' errors are lowest, once each is charged the standard error of its difference from the first."""
    n = min(map(len, errors))
    differences = np.array([each[:n] - errors[0][:n] for each in errors])
    charged = differences.mean(axis=1) + differences.std(axis=1) / np.sqrt(n)
    return int(np.argmin(np.round(charged, 9)))


def _with_tuned_readouts(design: Design, trial: Trial, encoder: FlyEncoder | TupleEncoder) -> _Tuned:
    """The best of each kind, the better one first. Those from a small sample are followed by those by rule."""
    plan = design.plan_of(encoder)
    usual = design.readouts(encoder)
    tried = [Readout(kind="decay", decay=decay, levelled=True) for decay in design.decays]
    tried.append(Readout(kind="bayes", smoothing=design.smoothing(trial.rows_counted(plan)), levelled=True))
    evidence, tally = trial.held_out_evidence(plan, tried)
    present, labels = calibration.among_present(trial.labels[: evidence.shape[1]], tally.class_rows)
    votes = evidence[:, :, present]
    class_rows = tally.class_rows[present]
    log_rows = np.log(np.maximum(class_rows, 0.5))
    tuned = []
    errors = []
    scores = []
    for by_rule in usual[:2]:
        of_its_kind = [i for i, readout in enumerate(tried) if readout.kind == by_rule.kind]
        rough = [calibration.soft_errors(by_rule.sharpness * votes[i] + log_rows, labels).mean() for i in of_its_kind]
        best = of_its_kind[np.argmin(rough)]
        sharpness, weight, squared_errors = calibration.calibrate(votes[best], labels, class_rows)
        readout = replace(tried[best], sharpness=sharpness, prior_weight=weight, most_rows=trial.reach)
        if by_rule.decay_rows:
            trusted = min(design.n_rows, _REACH * int(class_rows.sum()))
            readout = replace(readout, decay_rows=max(trusted, round(by_rule.decay_rows * (1 - readout.decay))))
        tuned.append(readout)
        errors.append(squared_errors)
        scores.append(sharpness * evidence[best] + weight * np.log(np.maximum(tally.class_rows, 0.5)))
    better = _surest(errors)
    if better:
        tuned.reverse()
    others = usual if trial.reach else usual[2:]
    return _Tuned(encoder, (*tuned, *others), HeldOut(scores[better], tally))
