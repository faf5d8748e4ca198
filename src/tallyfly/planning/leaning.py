"""Tries the blend on a labelled sample, to see whether it should lean more or less toward the cells than by rule."""

from dataclasses import replace

import numpy as np

from tallyfly.devices.terms import add_scores, terms_of
from tallyfly.encoders.values import ValueTerms
from tallyfly.model.scorers import log_softmax, softmax
from tallyfly.planning.trial import HeldOut, Trial
from tallyfly.plans.additive import blend
from tallyfly.plans.additive.part import solve
from tallyfly.plans.additive.record import Additive
from tallyfly.sums.moments import Moments

_LEAST_ROWS = 2000  # with fewer, the rule does as well
_MOST_TERMS = 512  # with more, a second solve costs more than it finds
_DOUBLINGS = np.arange(-3, 5)
_DOUBT = 1.5  # how many doublings the rule is usually out by
_UNPAIRED_LOSS = 8  # without products, terms that repeat one another make the additive part too sure
_CELLS_WIN = 2.0  # odds for the cells, at which the products of so many terms do not repay their cost


def tried(additive: Additive, trial: Trial, held_out: HeldOut) -> Additive:
    if len(trial.labels) < _LEAST_ROWS:
        return additive
    skill = blend.skill_of(held_out.tally)
    terms = additive.terms
    if terms.n_terms <= _MOST_TERMS:
        return _with_likeliest_leaning(additive, trial, held_out, skill) if skill else additive
    if isinstance(terms, ValueTerms) and additive.leaning * skill > _CELLS_WIN:
        return replace(additive, terms=replace(terms, paired=False), leaning=additive.leaning * _UNPAIRED_LOSS)
    return additive


def _with_likeliest_leaning(additive: Additive, trial: Trial, held_out: HeldOut, skill: float) -> Additive:
    """Given the rule's leaning, and how well each blend predicts rows that were held out."""
    by_cells = held_out.scores
    by_terms, separation = _held_out_scores(additive, trial, len(by_cells))
    by_terms += np.log(np.maximum(held_out.tally.class_rows, 0.5))
    own = np.arange(len(by_cells)), trial.labels[: len(by_cells)]

    def log_likelihood(doublings: float) -> float:
        weight = blend.cells_weight(additive.leaning * 2.0**doublings, skill, separation)
        return log_softmax((1 - weight) * by_terms + weight * by_cells)[own].sum()

    log_prior = -((_DOUBLINGS / _DOUBT) ** 2) / 2
    beliefs = softmax(log_prior + [log_likelihood(each) for each in _DOUBLINGS.tolist()])
    leaning = additive.leaning * 2 ** np.sum(beliefs * _DOUBLINGS)
    return replace(additive, leaning=float(f"{leaning:.2g}"))


def _held_out_scores(additive: Additive, trial: Trial, n_held: int) -> tuple[np.ndarray, float]:
    """The first rows' log-likelihoods by the moments of the rest, and those moments' separation."""
    circuit = additive.circuit
    moments = Moments(additive.layout(trial.n_classes))
    rest = slice(n_held, len(trial.labels))
    moments.count(terms_of(circuit, trial.rows, rest), trial.labels[rest])
    part = solve(circuit, moments)
    scores = np.tile(part.offsets, (n_held, 1))
    add_scores(circuit, part.weights, trial.rows, slice(0, n_held), scores)
    return scores, part.separation
