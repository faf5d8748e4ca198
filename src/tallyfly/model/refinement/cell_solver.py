"""The coordinator's side of exact rounds: L-BFGS on the log loss, under a normal prior that held-out rows choose.

While *choosing*, a fifth of the rows only judge, and the prior weakens from round to round. The weights that do best
on those rows settle the prior, under which the remaining rounds use every row. If none did well, the weights are 0.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallyfly.base import blas, container, limits
from tallyfly.errors import require
from tallyfly.model.refinement import cell_sums
from tallyfly.model.refinement.cell_sums import Notes
from tallyfly.model.refinement.protocol import Asked, Request, Solver
from tallyfly.model.refinement.support import Support
from tallyfly.model.refinement.weights import CellCorrections, Outcome
from tallyfly.sums.round_payload import RoundSums

_LEAST_VARIANCE = 0.1  # of the prior, for the sum of a row's weights
_MOST_VARIANCE = 300.0
_MOST_CHOOSING = 24  # rounds
_PATIENCE = 3  # rounds in a row in which the held-out rows do worse
_DOUBT = 0.25  # standard errors that are taken off a held-out gain
_MEMORY = 3  # steps
_FIRST_OVERLAP = 0.25  # the part of a row's cells that are taken to move alike, until a step has shown more
_SETTLED = 1e-3  # of the loss that is gained in all


@dataclass
class _Progress:
    n_rounds: int
    n_done: int = 0
    variance: float = _LEAST_VARIANCE
    loss: float | None = None  # at the weights; None until the stage's first answers
    curvature: float = 0.0  # for each row and class
    caution: float = 1.0  # the part of the next step that is taken
    latest_gain: float = 0.0
    n_worse: int = 0
    best_merit: float = 0.0
    best_gain: float = 0.0
    best_variance: float | None = None
    n_remembered: int = 0
    asked: Asked | None = None


class CellSolver(Solver):
    def __init__(self, support: Support, start: dict[str, Any], n_rounds: int) -> None:
        plan = support.plan
        self._shape = len(support.cells), plan.n_classes
        n_bytes = 8 * (_MEMORY + 6) * self._shape[0] * self._shape[1]
        limits.require_memory(n_bytes, "refinement", "use fewer cells or RAMs")
        self._support = support
        self._start = start
        self._k = plan.layout.k
        counts = support.tally.table.take(support.cells, 0)
        self._cell_rows = counts.sum(axis=1, dtype=np.float32, keepdims=True)
        self._roll_call = cell_sums.roll_call_of(counts, support.tally.class_rows)
        self._progress = _Progress(n_rounds)
        self._weights = self._slopes = self._best = np.zeros(self._shape, np.float32)  # none is changed in place
        self._moves: list[np.ndarray] = []
        self._turns: list[np.ndarray] = []  # what each move did to the slopes
        self._ask(self._weights, holds_out=True)

    @property
    def _n_choosing(self) -> int:
        n_rounds = self._progress.n_rounds
        n_left = n_rounds // 3
        return n_rounds if n_left < 2 else min(n_rounds - n_left, _MOST_CHOOSING)

    @property
    def _precision(self) -> float:
        return self._k / self._progress.variance

    def step(self, sums: RoundSums) -> None:
        assert self.request
        asked = self.request.asked
        notes = Notes.of(sums.notes)
        self._require_same_rows(sums, notes)
        tried = cell_sums.completed(self.request.levels.astype(np.float32)) * np.float32(asked.unit)
        slopes = cell_sums.completed(sums.slopes.astype(np.float32)) / cell_sums.SLOPE_UNIT
        progress = self._progress
        progress.n_done += 1
        if progress.n_done == 1:
            progress.curvature = notes.curvature / max(notes.n_rows * self._shape[1], 1)
        with blas.one_thread():  # so that the order of each sum is fixed
            fall = self._consider(tried, slopes, notes.loss)
            if asked.holds_out:
                self._judge(tried, slopes, notes)
                self._go_on_choosing(has_moved=fall > 0)
            else:
                self._go_on_finishing(fall, notes)

    def _require_same_rows(self, sums: RoundSums, notes: Notes) -> None:
        """A row is scored as one that the tally has counted."""
        n_counted = int(self._support.tally.class_rows.sum())
        require(
            np.array_equal(cell_sums.roll_call_in(sums.notes), self._roll_call),
            f"the rows taking part ({notes.n_rows:,.0f}) are not the {n_counted:,} rows in the tally, or have other "
            "labels; every merged party must take part, with exactly the rows and labels that it counted",
        )

    def _consider(self, tried: np.ndarray, slopes: np.ndarray, loss: float) -> float:
        """Moves to the weights that were tried, if they are better. Returns by how much."""
        progress = self._progress
        fall = math.inf
        if progress.loss is not None:
            self._remember(tried - self._weights, slopes - self._slopes)
            prior_rise = self._precision / 2 * (_dot(tried, tried) - _dot(self._weights, self._weights))
            fall = progress.loss - loss - prior_rise
        if fall > 0:
            self._weights = tried
            self._slopes = slopes
            progress.loss = loss
            progress.caution = 1.0
        else:
            progress.caution /= 2
        return fall

    def _remember(self, move: np.ndarray, turn: np.ndarray) -> None:
        if _dot(move, turn) > 0:
            self._moves = [*self._moves, move][-_MEMORY:]
            self._turns = [*self._turns, turn][-_MEMORY:]

    def _judge(self, tried: np.ndarray, slopes: np.ndarray, notes: Notes) -> None:
        progress = self._progress
        n_held_out = max(notes.n_held_out, 1)
        gain = notes.gain / n_held_out
        error = math.sqrt(max(notes.squared_gain / n_held_out - gain**2, 0) / n_held_out)
        progress.n_worse = progress.n_worse + 1 if gain < progress.latest_gain else 0
        progress.latest_gain = gain
        if (merit := gain - _DOUBT * error) <= progress.best_merit:
            return
        self._best = tried
        progress.best_merit = merit
        progress.best_gain = gain
        # Finished weights are the slopes over the precision. Unfinished ones act as if under a stronger prior.
        scaling = self._scaling(1)
        pull = math.sqrt(_dot(slopes, scaling * slopes) / _dot(tried, scaling * tried))
        progress.best_variance = self._k / max(pull, self._precision)

    def _go_on_choosing(self, has_moved: bool) -> None:
        progress = self._progress
        if progress.n_done < self._n_choosing and progress.n_worse < _PATIENCE:
            if has_moved and progress.n_done > 1:
                progress.variance *= (_MOST_VARIANCE / _LEAST_VARIANCE) ** (1 / max(self._n_choosing - 2, 4))
            return self._ask(self._next(), holds_out=True)
        self._weights = self._best
        if progress.best_variance is None or progress.n_rounds - progress.n_done < 2:
            self.request = None
            return
        progress.variance = progress.best_variance
        progress.loss = None
        self._ask(self._best, holds_out=False)

    def _go_on_finishing(self, fall: float, notes: Notes) -> None:
        progress = self._progress
        is_settled = abs(fall) < _SETTLED * progress.best_gain * notes.n_rows
        if is_settled or progress.n_done >= progress.n_rounds:
            self.request = None
        else:
            self._ask(self._next(), holds_out=False)

    def _next(self) -> np.ndarray:
        """L-BFGS's two loops, from each cell's own curvature. The prior's part is added here, as it changes."""
        precision = self._precision
        turns = [turn + precision * move for move, turn in zip(self._moves, self._turns, strict=True)]
        pairs = [(move, turn, _dot(move, turn)) for move, turn in zip(self._moves, turns, strict=True)]
        step = self._slopes + precision * self._weights
        if not pairs:
            step *= self._scaling(max(_FIRST_OVERLAP * self._k, 1))
            return self._weights - self._progress.caution * step
        amounts = []
        for move, turn, overlap in reversed(pairs):
            amounts.append(_dot(move, step) / overlap)
            step -= amounts[-1] * turn
        _, turn, overlap = pairs[-1]
        scaling = self._scaling(1)
        step *= overlap / _dot(turn, scaling * turn) * scaling
        for move, turn, overlap in pairs:
            step += (amounts.pop() - _dot(turn, step) / overlap) * move
        return self._weights - self._progress.caution * step

    def _scaling(self, n_alike: float) -> np.ndarray:
        """1 over each cell's curvature, if so many of a row's cells move alike."""
        return 1 / (self._cell_rows * (n_alike * self._progress.curvature) + self._precision)

    def _ask(self, weights: np.ndarray, holds_out: bool) -> None:
        self.request = Request.near(weights[:, :-1], self._progress.n_done + 1, holds_out)

    def weights(self) -> CellCorrections:
        progress = self._progress
        outcome = Outcome(
            start=self._start, n_rounds=progress.n_done, variance=progress.best_variance, gain=progress.best_gain
        )
        return CellCorrections(self._support.padded(self._weights, np.float32), outcome, self._support)

    def to_bytes(self) -> bytes:
        tables = [self._weights, self._slopes, self._best, *self._moves, *self._turns]
        arrays = {"tables": np.stack(tables)}
        progress = replace(self._progress, n_remembered=len(self._moves), asked=None)
        if self.request:
            arrays["levels"] = self.request.levels
            progress.asked = self.request.asked
        return container.wrap("solver", progress, container.pack(arrays))

    def restore(self, data: bytes) -> None:
        opened = container.unwrap(data)
        progress = opened.header("solver", _Progress)
        height, width = self._shape
        n_moves = progress.n_remembered
        arrays = container.unpack(opened.payload, 8 * (_MEMORY + 2) * height * width)
        tables = list(container.array(arrays, "tables", np.float32, 3 + 2 * n_moves, height, width))
        self._progress = progress
        self._weights, self._slopes, self._best = tables[:3]
        self._moves = tables[3 : 3 + n_moves]
        self._turns = tables[3 + n_moves :]
        self.request = None
        if progress.asked:
            self.request = Request(progress.asked, container.array(arrays, "levels", np.int16, height, width - 1))


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.vdot(left, right))
