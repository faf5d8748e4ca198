"""A model that tells how new a row is: the fly Bloom filter."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from tallyfly.base import container, limits, threads
from tallyfly.devices import batching
from tallyfly.devices.device import LabelsOf
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.errors import require
from tallyfly.kernels.cpu.novelty import counts_on_arrival, novelty_to_others
from tallyfly.model.drift import Drift
from tallyfly.model.model import Features, Model
from tallyfly.model.recovery import Recovering
from tallyfly.rows.blocks import Rows
from tallyfly.rows.people import Admission
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.stripes import Stripes
from tallyfly.sums.tally import Tally

_LEAST_LOG = -600.0  # of a weight; a result that underflows takes far longer
_RECOVERING_DECAY = 0.5  # "auto" with recovery, where a weight's past cannot be rescaled
_LEAST_FLAGGED = 50  # of the rows that a stream's threshold is taken from, if it has so many


class NoveltyFilter(Model):
    threshold: float | None = None  # of `scores`, below which a row is an outlier
    _recovering: Recovering | None = None
    _drift: Drift | None = None

    def fit(
        self, X: Features, labels: np.ndarray | None = None, persons: Any = None, rows_per_person: int | None = None
    ) -> Self:
        if self.follows_drift:
            admission = self._admitted(X, persons, rows_per_person)
            self.calibrate_on_arrival(self._observe(admission))
        else:
            self.learn(X, None, persons, rows_per_person)
            self.calibrate(X)
        return self

    def observe(self, X: Features) -> np.ndarray:
        """Each row's novelty given every row before it; then the rows are learned."""
        return self._observe(self._admitted(X, None, None))

    def forget(self, X: Features, labels: np.ndarray | None = None) -> None:
        self._require_counts_alone("forget")
        super().forget(X)

    def share(self, sender: Sender) -> AnyShare:
        self._require_counts_alone("share")
        return super().share(sender)

    def novelty(self, X: Features) -> np.ndarray:
        if self._recovering is None:
            return super().novelty(X)
        rows = self._arranged(X)
        out = np.empty(len(rows))
        for batch, cells in self._each_batch(rows):
            out[batch] = self._recovering.novelty(cells, self.n_rows)
        return out

    def scores(self, X: Features) -> np.ndarray:
        """Minus the novelty, so that lower is more abnormal, with no row as its own witness.

        A row with a count in every cell may be one that was learned, so it is scored with one count less. Otherwise
        learned rows would look more familiar than fresh ones, and a threshold set on them would flag far too many.
        """
        if self._recovering is not None:
            return -self.novelty(X)
        rows = self._arranged(X)
        squares = self._decay_readout().squares(self.tally)
        out = np.empty(len(rows))
        for batch, cells in self._each_batch(rows):
            novelty_to_others(cells, self.tally.table.ravel(), squares, out[batch])
        return -out

    def cell_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Of which `novelty` is the mean; and those that `scores` takes for a row with a count in every cell."""
        cells = np.arange(self._fly.n_cells, dtype=np.int32)[None]
        if self._recovering is not None:
            weights = self._recovering.novelty(cells, self.n_rows)
            return weights, weights
        counts = self.tally.export().dense().ravel()
        squares = self._decay_readout().squares(self.tally)
        weights, to_others = np.empty((2, len(counts)))
        novelty_to_others(cells, counts + 1, squares, weights)
        novelty_to_others(cells, counts, squares, to_others)
        return weights, to_others

    @property
    def drift(self) -> Drift | None:
        return self._drift

    def decisions(self, X: Features) -> np.ndarray:
        """Below 0 for an outlier."""
        assert self.threshold is not None
        return self.scores(X) - self.threshold

    def predict(self, X: Features) -> np.ndarray:
        """-1 for an outlier, 1 for an ordinary row."""
        return np.where(self.decisions(X) < 0, -1, 1)

    def calibrate(self, X: Features) -> None:
        """Sets the threshold so that it flags the `contamination` most novel of these rows."""
        self.set_threshold(float(np.quantile(self.scores(X), self.settings["contamination"])))

    def set_threshold(self, threshold: float) -> None:
        self.threshold = threshold
        self._only_private_shares = False  # it is an exact statistic of some rows

    def calibrate_on_arrival(self, novelty: np.ndarray) -> None:
        """From a stream's last rows, as they arrived. Earlier ones may lie where it no longer is."""
        n_recent = min(self.n_latest_rows, math.ceil(self.n_rows / 2))  # the first half met a filter still empty
        self.set_threshold(float(np.quantile(-novelty[-n_recent:], self.settings["contamination"])))

    @property
    def n_latest_rows(self) -> int:
        """The most that `calibrate_on_arrival` looks at."""
        wanted = max(1 / self.settings["recovery"], _LEAST_FLAGGED / self.settings["contamination"])
        return math.ceil(min(wanted, limits.MAX_ROWS))

    @property
    def _fly(self) -> FlyCircuit:
        assert isinstance(self.plan.circuit, FlyCircuit)
        return self.plan.circuit

    @property
    def follows_drift(self) -> bool:
        return self._depends_on_order and self._fly.encoder.spreads is not None

    @property
    def _depends_on_order(self) -> bool:
        return self._recovering is not None or self.settings["recovery"] > 0

    def _require_counts_alone(self, action: str) -> None:
        require(
            not self._depends_on_order,
            f"a filter with recovery cannot {action}: its weights depend on the order of the rows; use `recovery=0`",
        )

    def _labels_of(self, labels: np.ndarray | None) -> LabelsOf:
        return lambda span: np.zeros(span.stop - span.start, np.int32)

    def _learn(self, admission: Admission, labels: np.ndarray | None) -> None:
        if self._depends_on_order:
            self._observe(admission)
        else:
            super()._learn(admission, None)

    def _each_batch(self, rows: Rows) -> Iterator[tuple[slice, np.ndarray]]:
        """With its cells, as the filter now stands."""
        for batch in self._batches(rows):
            if self._drift:
                yield batch, self._cells(self._drift.undone(rows, batch))
            else:
                yield batch, self._cells(rows, batch)

    def _batches(self, rows: Rows) -> list[slice]:
        height = batching.batch_height(self._fly)
        if self.follows_drift:  # the rows are then copied, in float64
            height = min(height, max(1, batching.BATCH_BYTES // (8 * rows.n_features)))
        return threads.even_spans(len(rows), 1, height, 1)

    def _cells(self, rows: Rows, batch: slice | None = None) -> np.ndarray:
        return self.device.encode(self._fly, rows, batch or slice(0, len(rows)))

    def _observe(self, admission: Admission) -> np.ndarray:
        """Works on copies, which for one class are small, so that a failure changes nothing."""
        self._before_learning()
        rows = admission.rows
        recovering = self._recovering_copy()
        drift = self._drift_copy()
        tally = self.tally.copy()
        novelty = np.empty(len(rows))

        def write(stripes: Stripes) -> None:
            for batch in self._batches(rows):
                n_seen = self.n_rows + batch.start
                if drift:
                    cells = self._cells(drift.follow(rows, batch, n_seen, self.settings["recovery"]))
                else:
                    cells = self._cells(rows, batch)
                if recovering:
                    novelty[batch] = recovering.observe(cells, n_seen, self._recovering_decay)
                else:
                    novelty[batch] = self._novelty_on_arrival(tally, cells, n_seen)
                stripes.count(cells, np.zeros(cells.shape[1], np.int32), 1)

        tally.change(np.array([len(rows)]), write, undoable=False)
        self._set_tally(tally)
        self._note_outside(rows, 1)
        self._note_learned(admission)
        self._recovering = recovering
        self._drift = drift
        return novelty

    def _novelty_on_arrival(self, tally: CountTable, cells: np.ndarray, n_seen: int) -> np.ndarray:
        counts = np.empty(cells.shape[::-1])
        counts_on_arrival(cells, tally.table.ravel(), counts)
        decays = self._decay_readout().decay_at(n_seen + np.arange(len(counts))[:, None], tally.noise)
        logs = np.maximum(counts, 0, out=counts) * np.log(np.maximum(decays, 1e-300))
        return np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs).mean(axis=1)

    @property
    def _recovering_decay(self) -> float:
        readout = self._decay_readout()
        return _RECOVERING_DECAY if readout.decay_rows else readout.decay

    def _recovering_copy(self) -> Recovering | None:
        """At the rate that is now set. The first is made from the counts."""
        rate = self.settings["recovery"]
        if self._recovering:
            return self._recovering.at_rate(rate, self.n_rows)
        if not rate:
            return None
        is_exact = isinstance(self.tally, Tally)
        require(is_exact, "a filter with a private share in it cannot have recovery: its counts are noisy")
        weights = self._recovering_decay ** self.tally.table[:, 0]
        return Recovering(weights, np.full(len(weights), self.n_rows), rate)

    def _drift_copy(self) -> Drift | None:
        if self._drift:
            return self._drift.copy()
        return Drift.none_yet(self._fly) if self.follows_drift else None

    def _extras(self) -> container.Arrays:
        extras = super()._extras()
        if self._recovering:
            extras |= self._recovering.at_rate(self.settings["recovery"], self.n_rows).to_arrays()
        if self._drift:
            extras |= self._drift.to_arrays()
        if self.threshold is not None:
            extras["threshold"] = np.array([self.threshold])
        return extras

    def _restore(self, extras: container.Arrays) -> None:
        super()._restore(extras)
        if "threshold" in extras:
            self.threshold = float(container.array(extras, "threshold", np.float64, 1)[0])
            require(-1 <= self.threshold <= 0, "its threshold is out of range")
        if "weights" in extras:
            rate = self.settings["recovery"]
            self._recovering = Recovering.from_arrays(extras, self.tally.n_cells, self.n_rows, rate)
            if self.follows_drift:
                self._drift = Drift.from_arrays(extras, self._fly)
