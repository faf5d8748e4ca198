"""Settles a design: by trial where there is a labelled sample, and by rule where there is none."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.planning import budget, calibration
from tallyfly.planning.design import Design, Shape
from tallyfly.planning.noise import NoiseLevel
from tallyfly.planning.trial import Trial
from tallyfly.plans.readout import Readout
from tallyfly.sums.privacy import Privacy

_PSEUDO_COUNT = 0.001
_REACH = 6  # a decay is trusted for this many times the rows that it was tried on


def settle(design: Design) -> tuple[FlyEncoder | TupleEncoder, tuple[Readout, ...]]:
    hints, trial, level = design.hints, design.trial, None
    if hints.epsilon:
        privacy = Privacy(hints.epsilon, hints.delta)
        level = NoiseLevel(privacy, hints.expected_parties or 1, design.n_rows / design.n_classes)
        shape = design.for_noise(level)
        shape = budget.shrink_noisy(design, shape, privacy) if hints.max_share_bytes else shape
    elif hints.max_share_bytes:
        shapes = budget.shapes_that_fit(design)
        shape = _best(design, trial, list(shapes), pilot=False)[0] if trial and design.is_fair_sample else next(shapes)
    else:
        shape = _search(design, trial) if trial else design.usual()
    encoder = design.encoder(shape)
    if level:
        level.warn_if_faint(design.plan_of(encoder).layout.k)
    chosen = not (design.is_auto("decay") and design.is_auto("bleach"))
    if trial is None or level or chosen or getattr(encoder, "owners", None):
        return encoder, design.readouts(encoder)
    return encoder, _tuned_readouts(design, trial, encoder)


def _search(design: Design, trial: Trial) -> Shape:
    shape, errors = design.usual(), None
    for field, values in design.variations():
        rivals = [replace(shape, **{field: value}) for value in values if value != getattr(shape, field)]
        shape, errors = _best(design, trial, [shape, *rivals], True, errors)
    return shape


def _best(
    design: Design, trial: Trial, shapes: list[Shape], pilot: bool, known: np.ndarray | None = None
) -> tuple[Shape, np.ndarray]:
    """The first shape, whose errors may be `known`, unless another beats it by more than chance."""

    def errors_of(shape: Shape) -> np.ndarray:
        encoder = design.encoder(shape, pilot)
        bayes = next(readout for readout in design.readouts(encoder) if readout.kind == "bayes")
        readouts = [bayes, Readout(kind="decay", decay=design.decays[len(design.decays) // 3])]
        votes, _ = trial.held_out_evidence(design.plan_of(encoder), readouts)
        return min((calibration.soft_errors(each, trial.labels[: len(each)]) for each in votes), key=np.mean)

    errors = [] if known is None else [known]
    errors += threads.run(errors_of, shapes[len(errors) :], trial.n_threads if pilot else 1)
    best = _surest(errors)
    return shapes[best], errors[best]


def _surest(errors: list[np.ndarray]) -> int:
    """Which rows' errors are lowest, once each is charged the standard error of its difference from the first."""
    n = min(map(len, errors))
    differences = np.array([each[:n] - errors[0][:n] for each in errors])
    return int(np.argmin(np.round(differences.mean(axis=1) + differences.std(axis=1) / np.sqrt(n), 9)))


def _tuned_readouts(design: Design, trial: Trial, encoder: Any) -> tuple[Readout, ...]:
    plan = design.plan_of(encoder)
    smoothing = float(f"{_PSEUDO_COUNT * design.n_classes / trial.rows_counted(plan):.2g}")
    tried = [Readout(kind="decay", decay=decay) for decay in design.decays]
    tried.append(Readout(kind="bayes", smoothing=smoothing, prior_weight=1.0))
    votes, class_rows = trial.held_out_evidence(plan, tried)
    labels, tuned, errors = trial.labels[: votes.shape[1]], [], []
    rough = [calibration.soft_errors(each, labels).mean() for each in votes]
    for usual in design.readouts(encoder)[:2]:
        i = min((i for i, readout in enumerate(tried) if readout.kind == usual.kind), key=rough.__getitem__)
        sharpness, weight, squared_errors = calibration.calibrate(votes[i], labels, class_rows, tried[i].prior_weight)
        found: dict[str, Any] = {"sharpness": sharpness, "prior_weight": weight, "most_rows": trial.reach}
        if usual.decay_rows:
            trusted = min(design.n_rows, _REACH * int(class_rows.sum()))
            found["decay_rows"] = max(trusted, round(usual.decay_rows * (1 - tried[i].decay)))
            found["most_imbalance"] = round(2 * float(class_rows.max() / max(class_rows[class_rows > 0].min(), 1)), 1)
        tuned.append(replace(tried[i], **found))
        errors.append(squared_errors)
    by_rule = design.readouts(encoder)
    return *(tuned[::-1] if _surest(errors) else tuned), *(by_rule if trial.reach else by_rule[2:])
