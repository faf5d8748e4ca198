"""The fly Bloom filter: how new is this row?"""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from tallyfly.devices import Cpu
from tallyfly.encoders.fly import FlySpec
from tallyfly.encoders.spec import require
from tallyfly.estimators.base import NotFittedError
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.io import container
from tallyfly.kernels.cpu.counts import counts_on_arrival, recovering_weights
from tallyfly.parameters import seed_from
from tallyfly.plan import Plan
from tallyfly.planning.fly import fly_spec
from tallyfly.planning.hints import Hints
from tallyfly.planning.summary import Summary
from tallyfly.readout import Readout
from tallyfly.rows import Rows
from tallyfly.share import Contribution, Share
from tallyfly.tally import Tally

_RECOVERING_DECAY = 0.5  # "auto" with recovery, where a weight's past cannot be rescaled


class FlyBloomFilter(OutlierMixin, TallyEstimator):
    """Each cell has a weight that starts at 1, shrinks by `decay` when a row wins it, and otherwise grows by
    `recovery`, up to 1. A row's novelty is its cells' mean weight. See docs/reference.md.
    """

    family = "novelty"
    offset_: float

    def __init__(
        self,
        n_cells: int | str = "auto",
        n_active: int | str = "auto",
        fan_in: int | str = "auto",
        *,
        signed: bool | str = "auto",
        center: str | None = "columns",
        scale: bool | str = "auto",
        offset: float | str = "auto",
        decay: float | str = "auto",
        recovery: float = 0.0,
        contamination: float = 0.05,
        plan: Plan | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _settle(
        self, params: dict[str, Any], summary: Summary, classes: Any, labels: np.ndarray | None, hints: Hints
    ) -> tuple[FlySpec, tuple[Readout, ...]]:
        spec = fly_spec(params, summary, seed_from(params["random_state"]), 1.0)
        return spec, (
            Readout(kind="decay", decay=0.5, decay_rows=max(1, spec.n_cells // spec.n_active)),
            Readout(kind="bayes"),
            Readout(kind="bleach"),
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns the rows afresh, then calibrates on them."""
        self._learn(X, fresh=True, more=False)
        return self.calibrate(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Adds rows. The first call also calibrates on them."""
        fresh = not hasattr(self, "plan_")
        self._learn(X, fresh)
        return self.calibrate(X) if fresh else self

    def observe(self, X: Any) -> np.ndarray:
        """Each row's novelty given every row before it; then the rows are learned."""
        return self._learn(X, fresh=not hasattr(self, "plan_"), score=True)

    def forget(self, X: Any, y: Any = None) -> Self:
        """Takes out rows that were learned, as if they never had been."""
        device, rows = self._fitted_rows(X)
        self._require_counts_alone("forget")
        self.tally_ = self._count(device, self.plan_, self.tally_, rows, None, -1)
        return self

    def share(self, party: str, epsilon: float | None, delta: float = 0.0, version: int = 0) -> Share:
        self._require_fitted()
        self._require_counts_alone("share")
        return super().share(party, epsilon, delta, version)

    def _require_counts_alone(self, action: str) -> None:
        require(
            self._weights is None and not self._params("recovery")["recovery"],
            f"a filter with recovery cannot {action}: its weights depend on the order of the rows; use recovery=0",
        )

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        self.__dict__.pop("offset_", None)
        self._weights: tuple[np.ndarray, np.ndarray] | None = None  # see `recovering_weights`
        return super()._adopt(plan, tally, contributions)

    def _learn(self, X: Any, fresh: bool, more: bool = True, score: bool = False) -> np.ndarray:
        device, recovery = self._open_device(), self._params("recovery")["recovery"]
        if fresh:
            plan, rows, _ = self._start(X, device, lambda _: None, lambda _: None, more)
            tally, weights = Tally(plan.layout), None
        else:
            plan, rows, tally, weights = self.plan_, self._rows(X, device, self.plan_), self.tally_, self._weights
        novelty = np.empty(len(rows) * score)
        if recovery or weights or score:
            tally, weights = self._learn_in_order(device, plan, tally, weights, rows, novelty)
        else:
            tally = self._count(device, plan, tally, rows, None, 1)
        if fresh:
            self._adopt(plan, tally)
        self.tally_, self._weights = tally, weights
        return novelty

    def _learn_in_order(
        self, device: Cpu, plan: Plan, tally: Tally, weights: Any, rows: Rows, novelty: np.ndarray
    ) -> tuple[Tally, Any]:
        """Works on copies, which for one class are small, so that a failure changes nothing."""
        readout, recovery, tally = self._decay_readout(plan), self._params("recovery")["recovery"], tally.copy()
        tally.prepare_for(np.array([len(rows)]))
        if weights:
            weights = tuple(map(np.array, weights))
        elif recovery:
            weights = _fixed_decay(readout) ** tally.table[:, 0], np.full(tally.n_cells, tally.class_rows[0])
        for batch in device.batches(plan.wired, rows):
            cells, seen = device.encode(plan.wired, rows, batch), int(tally.class_rows[0])
            found = np.empty(cells.shape[1])
            if weights:
                recovering_weights(cells, *weights, seen, _fixed_decay(readout), recovery, True, found)
            else:
                counts = np.empty(cells.shape[::-1])
                counts_on_arrival(cells, tally.table.ravel(), counts)
                found = (readout.decay_at(seen + np.arange(len(found))[:, None]) ** counts).mean(axis=1)
            if len(novelty):
                novelty[batch] = found
            tally.count(cells, np.zeros(len(found), np.int32), 1, 1)
        return tally, weights

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen)."""
        self._require_fitted()
        if self._weights is None:
            return super().novelty(X)
        device, rows = self._fitted_rows(X)
        out, seen, recovery = np.empty(len(rows)), int(self.tally_.class_rows[0]), self._params("recovery")["recovery"]
        weights = [np.require(array, requirements="W") for array in self._weights]
        for batch in device.batches(self.plan_.wired, rows):
            cells = device.encode(self.plan_.wired, rows, batch)
            recovering_weights(cells, *weights, seen, 1.0, recovery, False, out[batch])
        return out

    def calibrate(self, X: Any) -> Self:
        """Sets `predict`'s threshold so that it flags the `contamination` most novel of these rows."""
        self.offset_ = float(np.quantile(self.score_samples(X), self._params("contamination")["contamination"]))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the novelty: as elsewhere in scikit-learn, lower is more abnormal."""
        return -self.novelty(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Below 0 for an outlier."""
        self._require_fitted()
        if not hasattr(self, "offset_"):
            raise NotFittedError("this filter has no threshold yet; call calibrate(X) with some ordinary rows first")
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, 1 for an ordinary row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _extras(self) -> dict[str, np.ndarray]:
        extras = dict(zip(("weights", "as_of"), self._weights or (), strict=False))
        return extras | ({"threshold": np.array([self.offset_])} if hasattr(self, "offset_") else {})

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        if "threshold" in extras:
            self.offset_ = float(container.array(extras, "threshold", np.float64, 1)[0])
            require(-1 <= self.offset_ <= 0, "its threshold is out of range")
        if "weights" in extras:
            weights = container.array(extras, "weights", np.float64, self.tally_.n_cells)
            as_of = container.array(extras, "as_of", np.int64, self.tally_.n_cells)
            in_range = (weights >= 0) & (weights <= 1) & (as_of >= 0) & (as_of <= self.tally_.class_rows[0])
            require(in_range.all(), "its weights are out of range")
            self._weights = weights, as_of


def _fixed_decay(readout: Readout) -> float:
    return _RECOVERING_DECAY if readout.decay_rows else readout.decay
