"""Private rounds: weights for the terms, by noisy descent with momentum from the one-file scores.

A row's slopes are the outer product of its features and its errors. Their length is bounded after rounding, whatever
the model and the request hold, so no refusal is needed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base import blas, container, threads
from tallyfly.devices import terms
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.model.blending import BlendScorer
from tallyfly.model.refinement.protocol import KEPT_BYTES, Participant, Problem, Request, Solver
from tallyfly.model.refinement.weights import Outcome, TermCorrections
from tallyfly.model.refinement.whitening import Whitening
from tallyfly.model.scorers import softmax
from tallyfly.plans.plan import Plan
from tallyfly.plans.rounds import ERROR_UNIT, FEATURE_UNIT
from tallyfly.rows.blocks import Rows
from tallyfly.sums.moments import Moments
from tallyfly.sums.round_payload import RoundKind, RoundSums

_BLOCK_ENTRIES = 2**17  # so few products of whole numbers add up exactly in float64
_MOST_SCORE = 1e30
_FORGETTING = 1.3  # over the root of the rounds: the part of the momentum that each loses
_NOISE_IN_SCORES = 0.4  # over the clip: the log-odds that all the rounds' noise may add to a score
_STEEPEST = 5.6  # over the clip, the rows and the top variance: the longest step that stays stable


class TermProblem(Problem):
    def __init__(
        self, plan: Plan, kind: RoundKind, moments: Moments, scorer: BlendScorer, start: dict[str, Any]
    ) -> None:
        protection = plan.protection
        assert protection.privacy and protection.rounds
        self.kind = kind
        self.row_bytes = 2 * kind.layout.height + 8 * kind.layout.width + 16
        self.budget = protection.rounds
        self.noise = kind.noise(protection.privacy).times(len(protection.keyholders))
        self.whitening = Whitening(moments)
        self.scorer = scorer
        self.start = start

    def participant(self, device: Device, rows: Rows, labels_of: LabelsOf) -> Participant:
        return _TermParticipant(self, device, rows, labels_of)

    def solver(self, n_rounds: int) -> Solver:
        assert n_rounds == self.budget.n_rounds
        return _TermSolver(self)


class _Block(NamedTuple):
    features: np.ndarray
    squared_lengths: np.ndarray
    labels: np.ndarray


class _TermParticipant(Participant):
    def __init__(self, problem: TermProblem, device: Device, rows: Rows, labels_of: LabelsOf) -> None:
        self._problem = problem
        self._rows = rows
        self._labels_of = labels_of
        self._cached: dict[int, _Block] = {}
        self._scores = np.empty((len(rows), problem.kind.layout.width))
        problem.scorer.scores(device, rows, self._scores.__setitem__)

    def answer(self, request: Request) -> RoundSums:
        sums = self._problem.kind.new_total().export()
        levels = request.levels.astype(np.float64)
        with blas.one_thread():
            for span, block in self._each_block():
                features = block.features.astype(np.float64)
                scores = self._scores[span] + features @ levels * (request.asked.unit / FEATURE_UNIT)
                errors = softmax(np.clip(np.nan_to_num(scores), -_MOST_SCORE, _MOST_SCORE))
                errors[np.arange(len(errors)), block.labels] -= 1
                bounded = bounded_errors(errors, block.squared_lengths, self._problem.budget.length)
                sums.slopes[:] += (features.T @ bounded.astype(np.float64)).astype(np.int64)
        return sums

    def _each_block(self) -> Iterator[tuple[slice, _Block]]:
        height = self._problem.kind.layout.height
        most = min(max(1, _BLOCK_ENTRIES // height), self._rows.block_height())
        for span in threads.spans(len(self._rows), most):
            block = self._cached.get(span.start) or self._block(span)
            if span.stop * self._problem.row_bytes <= KEPT_BYTES:
                self._cached[span.start] = block
            yield span, block

    def _block(self, span: slice) -> _Block:
        problem = self._problem
        features = problem.whitening.features(terms.terms_of(problem.scorer.blend.circuit, self._rows, span))
        return _Block(features, np.einsum("rt,rt->r", features, features, dtype=np.int64), self._labels_of(span))


def bounded_errors(errors: np.ndarray, squared_lengths: np.ndarray, length: int) -> np.ndarray:
    """Whole numbers, shortened so that no row's features times its errors is longer than `length`."""
    allowed = length**2 // np.maximum(squared_lengths, 1)
    wanted = ERROR_UNIT**2 * (errors**2).sum(axis=1)
    scales = ERROR_UNIT * np.sqrt(np.minimum(allowed / np.maximum(wanted, 1), 1))
    whole = (errors * scales[:, None]).astype(np.int64)  # toward zero
    whole[(whole**2).sum(axis=1) > allowed] = 0  # this line alone is the guarantee
    return whole


@dataclass(frozen=True)
class _Progress:
    n_done: int


class _TermSolver(Solver):
    def __init__(self, problem: TermProblem) -> None:
        self._problem = problem
        self._n_rounds = problem.budget.n_rounds
        layout = problem.kind.layout
        self._shape = layout.height, layout.width
        unit = FEATURE_UNIT * ERROR_UNIT
        clip = problem.budget.length / unit
        forgetting = min(_FORGETTING / math.sqrt(self._n_rounds), 1)
        all_noise = problem.noise.deviation / unit * math.sqrt(self._n_rounds) / forgetting
        curvature = problem.whitening.n_rows * problem.whitening.top_variance
        self._kept = 1 - forgetting
        self._rate = 1 / max(all_noise / _NOISE_IN_SCORES, curvature / _STEEPEST) / clip / unit
        self._go_on(0, np.zeros(self._shape), np.zeros(self._shape))

    def _go_on(self, n_done: int, weights: np.ndarray, momentum: np.ndarray) -> None:
        self._n_done = n_done
        self._weights = weights
        self._momentum = momentum
        self.request = Request.near(weights, n_done + 1) if n_done < self._n_rounds else None

    def step(self, sums: RoundSums) -> None:
        slopes = sums.slopes - sums.slopes.mean(axis=1, keepdims=True)  # that part is all noise
        momentum = self._kept * self._momentum + slopes
        self._go_on(self._n_done + 1, self._weights - self._rate * momentum, momentum)

    def weights(self) -> TermCorrections:
        values = self._problem.whitening.on_terms(self._weights).astype(np.float32)
        return TermCorrections(values, Outcome(start=self._problem.start, n_rounds=self._n_done))

    def to_bytes(self) -> bytes:
        tables = np.stack([self._weights, self._momentum])
        return container.wrap("solver", _Progress(self._n_done), container.pack({"tables": tables}))

    def restore(self, data: bytes) -> None:
        opened = container.unwrap(data)
        arrays = container.unpack(opened.payload, 2 * self._weights.nbytes)
        weights, momentum = container.array(arrays, "tables", np.float64, 2, *self._shape)
        self._go_on(opened.header("solver", _Progress).n_done, weights, momentum)
