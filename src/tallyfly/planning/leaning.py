"""Tries the blend on a labelled sample, to see whether it should lean more or less toward the cells than by rule."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, softmax

from tallyfly.devices import terms
from tallyfly.planning.trial import Trial
from tallyfly.plans.additive import blend
from tallyfly.plans.additive.part import solve
from tallyfly.plans.additive.record import Additive
from tallyfly.plans.plan import Plan
from tallyfly.sums.moments import Moments

_LEAST_ROWS = 2000  # with fewer, the rule does as well
_MOST_TERMS = 512  # with more, a second solve costs more than it finds
_DOUBLINGS = np.arange(-3, 5)
_DOUBT = 1.5  # how many doublings the rule is usually out by
_SKILL_ROWS = 4000


def tried(plan: Plan, additive: Additive, trial: Trial) -> Additive:
    """With the expected leaning, given the rule's and how well each blend predicts rows that were held out."""
    if len(trial.labels) < _LEAST_ROWS or additive.terms.n_terms > _MOST_TERMS:
        return additive
    skill = blend.skill_of(trial.count(plan, _SKILL_ROWS)[0])
    if not skill:
        return additive
    readout = plan.readouts[0]
    (evidence,), class_rows = trial.held_out_evidence(plan, [readout])
    log_prior = np.log(np.maximum(class_rows, 0.5))
    by_cells = readout.sharpness * evidence + readout.prior_weight * log_prior
    by_terms, separation = _held_out_scores(additive, trial, len(evidence))
    by_terms += log_prior
    own = np.arange(len(evidence)), trial.labels[: len(evidence)]

    def log_likelihood(doublings: float) -> float:
        weight = blend.cells_weight(additive.leaning * 2.0**doublings, skill, separation)
        return log_softmax((1 - weight) * by_terms + weight * by_cells, axis=1)[own].sum()

    beliefs = softmax([log_likelihood(each) - (each / _DOUBT) ** 2 / 2 for each in _DOUBLINGS.tolist()])
    leaning = additive.leaning * 2 ** np.sum(beliefs * _DOUBLINGS)
    return replace(additive, leaning=float(f"{leaning:.2g}"))


def _held_out_scores(additive: Additive, trial: Trial, n_held: int) -> tuple[np.ndarray, float]:
    """The first rows' log-likelihoods by the moments of the rest, and those moments' separation."""
    circuit = additive.circuit
    moments = Moments(additive.layout(trial.n_classes))
    rest = slice(n_held, len(trial.labels))
    moments.count(terms.terms_of(circuit, trial.rows, rest), trial.labels[rest])
    part = solve(circuit, moments)
    scores = np.tile(part.offsets, (n_held, 1))
    terms.add_scores(circuit, part.weights, trial.rows, slice(0, n_held), scores)
    return scores, part.separation
