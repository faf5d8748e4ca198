"""Tries the blend on a labelled sample, to see whether it should lean more or less toward the cells than by rule."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tallyfly.base.layouts import along_rows
from tallyfly.devices.terms import add_scores, terms_of
from tallyfly.encoders.values import ValueTerms
from tallyfly.model.scorers import log_softmax, softmax
from tallyfly.planning.trial import HeldOut, Trial
from tallyfly.plans.additive import blend
from tallyfly.plans.additive.part import AdditivePart, solve
from tallyfly.plans.additive.record import Additive
from tallyfly.sums.moments import Moments

_LEAST_ROWS = 2000  # with fewer, the rule does as well
_MOST_TERMS = 512  # with more, a second solve costs more than it finds
_DOUBLINGS = np.arange(-3, 5)
_DOUBT = 1.5  # how many doublings the rule is usually out by
_UNPAIRED_LOSS = 8  # without products, terms that repeat one another make the additive part too sure
_CELLS_WIN = 2.0  # odds for the cells, at which the products of so many terms do not repay their cost


class BlendTrial:
    """The additive part is solved once, however many kinds of cells it is tried beside."""

    def __init__(self, additive: Additive, trial: Trial) -> None:
        self._additive = additive
        self._trial = trial
        self._is_ample = len(trial.labels) >= _LEAST_ROWS
        self._can_weigh = self._is_ample and additive.terms.n_terms <= _MOST_TERMS

    @property
    def expected_weight(self) -> float:
        """The cells', by rule, beside a good additive part. It is 1 where no trial would check it."""
        return blend.cells_weight(self._additive.leaning, blend.USUAL_SKILL, np.inf) if self._can_weigh else 1.0

    def tried(self, held_out: HeldOut) -> tuple[Additive, float]:
        """With the leaning that suits these cells; and their weight, or 1 if that was not found."""
        additive = self._additive
        if not self._is_ample:
            return additive, 1.0
        skill = blend.skill_of(held_out.tally)
        terms = additive.terms
        if self._can_weigh and skill:
            leaning = self._likeliest_leaning(held_out, skill)
            return replace(additive, leaning=leaning), blend.cells_weight(leaning, skill, self._part.separation)
        if isinstance(terms, ValueTerms) and not self._can_weigh and additive.leaning * skill > _CELLS_WIN:
            return replace(additive, terms=replace(terms, paired=False), leaning=additive.leaning * _UNPAIRED_LOSS), 1.0
        return additive, 1.0 if skill else 0.0

    def _likeliest_leaning(self, held_out: HeldOut, skill: float) -> float:
        """Given the rule's leaning, and how well each blend predicts rows that were held out."""
        by_cells = along_rows(held_out.scores)
        by_terms = along_rows(self._held_out_scores(len(by_cells)))
        by_terms += np.log(np.maximum(held_out.tally.class_rows, 0.5))
        own = np.arange(len(by_cells)), self._trial.labels[: len(by_cells)]
        by_rule = self._additive.leaning

        def log_likelihood(doublings: float) -> float:
            weight = blend.cells_weight(by_rule * 2.0**doublings, skill, self._part.separation)
            return log_softmax((1 - weight) * by_terms + weight * by_cells)[own].sum()

        log_prior = -((_DOUBLINGS / _DOUBT) ** 2) / 2
        beliefs = softmax(log_prior + [log_likelihood(each) for each in _DOUBLINGS.tolist()])
        return float(f"{by_rule * 2 ** np.sum(beliefs * _DOUBLINGS):.2g}")

    @cached_property
    def _part(self) -> AdditivePart:
        """From the moments of the rows that are not held out."""
        trial = self._trial
        circuit = self._additive.circuit
        moments = Moments(self._additive.layout(trial.n_classes))
        rest = slice(trial.most_held, len(trial.labels))
        moments.count(terms_of(circuit, trial.rows, rest), trial.labels[rest])
        return solve(circuit, moments)

    def _held_out_scores(self, n_held: int) -> np.ndarray:
        scores = np.tile(self._part.offsets, (n_held, 1))
        add_scores(self._additive.circuit, self._part.weights, self._trial.rows, slice(0, n_held), scores)
        return scores
