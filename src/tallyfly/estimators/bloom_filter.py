"""The fly Bloom filter: how new is this row?"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from tallyfly.base import container
from tallyfly.devices import Cpu
from tallyfly.errors import require
from tallyfly.estimators.base import NotFittedError
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.kernels.cpu.novelty import counts_on_arrival, novelty_to_others, recovering_weights
from tallyfly.planning.fly import NoveltyDesign
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Readout
from tallyfly.rows.blocks import Rows
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.share import Share
from tallyfly.sums.tally import Tally

_LEAST_LOG = -600.0  # of a weight; a result that underflows takes far longer
_RECOVERING_DECAY = 0.5  # "auto" with recovery, where a weight's past cannot be rescaled


class FlyBloomFilter(OutlierMixin, TallyEstimator):
    """Each cell has a weight that starts at 1, shrinks by `decay` when a row wins it, and otherwise grows by
    `recovery`, up to 1. A row's novelty is its cells' mean weight. See docs/reference.md.
    """

    family = "novelty"
    _design = NoveltyDesign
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

    def fit(self, X: Any, y: Any = None, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Learns the rows afresh, then calibrates on them. `groups` limits each person's rows, as for a classifier."""
        with self._restored_on_failure():
            self._learn(X, True, groups, rows_per_person, more=False)
            return self.calibrate(X)

    def partial_fit(self, X: Any, y: Any = None, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Adds rows. The first call also calibrates on them."""
        if hasattr(self, "plan_"):
            self._learn(X, False, groups, rows_per_person)
            return self
        with self._restored_on_failure():
            self._learn(X, True, groups, rows_per_person)
            return self.calibrate(X)

    @contextmanager
    def _restored_on_failure(self) -> Iterator[None]:
        """Learning afresh replaces attributes and alters none, so it is enough to put the old ones back."""
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def observe(self, X: Any) -> np.ndarray:
        """Each row's novelty given every row before it; then the rows are learned."""
        return self._learn(X, not hasattr(self, "plan_"), None, None, score=True)

    def forget(self, X: Any, y: Any = None) -> Self:
        """Takes out rows that were learned, as if they never had been."""
        device, rows = self._fitted_rows(X)
        self._require_counts_alone("forget")
        return self._take(self._count(device, self.plan_, self.tally_, rows, None, -1))

    def share(self, party: str, epsilon: float | None, delta: float = 0.0, version: int = 0, **spending: Any) -> Share:
        self._require_fitted()
        self._require_counts_alone("share")
        return super().share(party, epsilon, delta, version, **spending)

    def _require_counts_alone(self, action: str) -> None:
        require(
            self._weights is None and not self._param("recovery"),
            f"a filter with recovery cannot {action}: its weights depend on the order of the rows; use recovery=0",
        )

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        self.__dict__.pop("offset_", None)
        self._weights: tuple[np.ndarray, np.ndarray] | None = None  # see `recovering_weights`
        self._recovery = 0.0  # the rate since the weights' `as_of`
        return super()._adopt(plan, tally, contributions)

    def _learn(
        self, X: Any, fresh: bool, groups: Any, rows_per_person: int | None, more: bool = True, score: bool = False
    ) -> np.ndarray:
        device, recovery = self._open_device(), self._param("recovery")
        if fresh:
            plan, rows, _ = self._start(X, device, lambda _: None, lambda _: None, more)
            tally, weights = Tally(plan.layout), None
        else:
            plan, rows, tally, weights = self.plan_, self._fitted_rows(X)[1], self.tally_, self._weights_for(recovery)
        admission, novelty = self._admit(device, rows, groups, rows_per_person, fresh), np.empty(len(rows) * score)
        if recovery or weights or score:
            tally, weights = self._learn_in_order(device, plan, tally, weights, admission.rows, novelty)
        else:
            tally = self._count(device, plan, tally, admission.rows, None, 1)
        if fresh:
            self._adopt(plan, tally)._note_frame(rows)
        self._take(tally, admission)
        self._weights, self._recovery = weights, recovery
        return novelty

    def _weights_for(self, recovery: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Recovery is added when a cell is read, so what is owed at the old rate is paid before a new one applies."""
        if self._weights is None or recovery == self._recovery:
            return self._weights
        (weights, as_of), seen = self._weights, self.tally_.class_rows[0]
        return np.minimum(1, weights + self._recovery * (seen - as_of)), np.full_like(as_of, seen)

    def _learn_in_order(
        self, device: Cpu, plan: Plan, tally: Tally, weights: Any, rows: Rows, novelty: np.ndarray
    ) -> tuple[Tally, Any]:
        """Works on copies, which for one class are small, so that a failure changes nothing."""
        readout, recovery, tally = self._decay_readout(plan), self._param("recovery"), tally.copy()
        tally.prepare_for(np.array([len(rows)]))
        if weights:
            weights = tuple(map(np.array, weights))
        elif recovery:
            require(not tally.noise, "a filter with a private share in it cannot have recovery: its counts are noisy")
            weights = _fixed_decay(readout) ** tally.table[:, 0], np.full(tally.n_cells, tally.class_rows[0])
        for batch in device.batches(plan.circuit, rows):
            cells, seen = device.encode(plan.circuit, rows, batch), int(tally.class_rows[0])
            found = np.empty(cells.shape[1])
            if weights:
                recovering_weights(cells, *weights, seen, _fixed_decay(readout), recovery, True, found)
            else:
                counts = np.empty(cells.shape[::-1])
                counts_on_arrival(cells, tally.table.ravel(), counts)
                decay = readout.decay_at(seen + np.arange(len(found))[:, None], tally.noise)
                logs = np.maximum(counts, 0, out=counts) * np.log(np.maximum(decay, 1e-300))
                found = np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs).mean(axis=1)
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
        out, seen, recovery = np.empty(len(rows)), int(self.tally_.class_rows[0]), self._recovery
        weights = [np.require(array, requirements="W") for array in self._weights]
        for batch in device.batches(self.plan_.circuit, rows):
            cells = device.encode(self.plan_.circuit, rows, batch)
            recovering_weights(cells, *weights, seen, 1.0, recovery, False, out[batch])
        return out

    def calibrate(self, X: Any) -> Self:
        """Sets `predict`'s threshold so that it flags the `contamination` most novel of these rows."""
        self.offset_ = float(np.quantile(self.score_samples(X), self._param("contamination")))
        self._all_from_private_shares = False  # the threshold is an exact statistic of these rows
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the novelty, so that lower is more abnormal, with no row as its own witness.

        A row with a count in every cell may be one that was learned, so it is scored with one count less. Otherwise
        learned rows would look more familiar than fresh ones, and a threshold set on them would flag far too many.
        """
        self._require_fitted()
        if self._weights is not None:
            return -self.novelty(X)
        device, rows = self._fitted_rows(X)
        counts, out = self.tally_.table.ravel(), np.empty(len(rows))
        squares = self._decay_readout(self.plan_).squares(self.tally_)
        for batch in device.batches(self.plan_.circuit, rows):
            novelty_to_others(device.encode(self.plan_.circuit, rows, batch), counts, squares, out[batch])
        return -out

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
        weights = self._weights_for(self._param("recovery")) or ()
        extras = super()._extras() | dict(zip(("weights", "as_of"), weights, strict=False))
        return extras | ({"threshold": np.array([self.offset_])} if hasattr(self, "offset_") else {})

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        super()._restore(extras)
        if "threshold" in extras:
            self.offset_ = float(container.array(extras, "threshold", np.float64, 1)[0])
            require(-1 <= self.offset_ <= 0, "its threshold is out of range")
        if "weights" in extras:
            weights = container.array(extras, "weights", np.float64, self.tally_.n_cells)
            as_of = container.array(extras, "as_of", np.int64, self.tally_.n_cells)
            in_range = (weights >= 0) & (weights <= 1) & (as_of >= 0) & (as_of <= self.tally_.class_rows[0])
            require(in_range.all(), "its weights are out of range")
            self._weights, self._recovery = (weights, as_of), self._param("recovery")


def _fixed_decay(readout: Readout) -> float:
    return _RECOVERING_DECAY if readout.decay_rows else readout.decay
