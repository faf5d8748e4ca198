"""A model that tells how new a row is: the fly Bloom filter."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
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

Encoded = Iterator[tuple[slice, np.ndarray]]  # spans of rows, with their cells
_KEPT_BATCHES = 16  # of `batching.BATCH_BYTES` each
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
        admission = self._admitted(X, persons, rows_per_person)
        if self.follows_drift:
            self.calibrate_on_arrival(self._observe(admission))
        elif self._depends_on_order or admission.people:
            self._learn(admission, None)
            self.calibrate(X)
        else:
            self._learn_and_calibrate(admission)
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
        return self._scores_in(self._each_batch(rows), len(rows))

    def predictions_and_novelty(self, X: Features) -> tuple[np.ndarray, np.ndarray]:
        """As `predict` and `novelty` give them, from one encoding of the rows."""
        if self._recovering is not None:
            novelty = self.novelty(X)
            return self._predictions(-novelty), novelty
        rows = self._arranged(X)
        scores = np.empty(len(rows))

        def score(span: slice, cells: np.ndarray) -> None:
            scores[span] = self._scores_of(np.ascontiguousarray(cells))  # a GPU's are copied only now

        novelty = self._novelty(rows, score)
        return self._predictions(scores), novelty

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
        return self._predictions(self.scores(X))

    def calibrate(self, X: Features) -> None:
        """Sets the threshold so that it flags the `contamination` most novel of these rows."""
        self._calibrate_on(self.scores(X))

    def threshold_among(self, scores: np.ndarray) -> float:
        """That which flags the `contamination` lowest of them."""
        return float(np.quantile(scores, self.settings["contamination"]))

    def set_threshold(self, threshold: float) -> None:
        self.threshold = threshold
        self._only_private_shares = False  # it is an exact statistic of some rows

    def calibrate_on_arrival(self, novelty: np.ndarray) -> None:
        """From a stream's last rows, as they arrived. Earlier ones may lie where it no longer is."""
        n_recent = min(self.n_latest_rows, math.ceil(self.n_rows / 2))  # the first half met a filter still empty
        self._calibrate_on(-novelty[-n_recent:])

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

    def _learn_and_calibrate(self, admission: Admission) -> None:
        """The first batches' cells are kept from the one step for the other, so most tables are encoded once."""
        rows = admission.rows
        kept = list(islice(self._each_batch(rows), _KEPT_BATCHES))

        def batches() -> Encoded:
            return chain(kept, self._each_batch(rows, first=len(kept)))

        self._learn_cells(admission, lambda _: (cells for _, cells in batches()))
        self._calibrate_on(self._scores_in(batches(), len(rows)))

    def _learn_cells(self, admission: Admission, cells_for: Callable[[CountTable], Iterable[np.ndarray]]) -> None:
        """Counts into a copy, which for one class is small, so that a failure changes nothing."""
        self._before_learning()
        tally = self.tally.copy()
        n_threads = self.device.n_threads

        def write(stripes: Stripes) -> None:
            for cells in cells_for(tally):
                stripes.count(cells, np.zeros(cells.shape[1], np.int32), 1, n_threads)

        tally.change(np.array([len(admission.rows)]), write, n_threads, undoable=False)
        self._set_tally(tally)
        self._note_outside(admission.rows, 1)
        self._note_learned(admission)

    def _scores_in(self, batches: Encoded, n_rows: int) -> np.ndarray:
        scores = np.empty(n_rows)
        for batch, cells in batches:
            scores[batch] = self._scores_of(cells)
        return scores

    def _scores_of(self, cells: np.ndarray) -> np.ndarray:
        novelty = np.empty(cells.shape[1])
        novelty_to_others(cells, self.tally.table.ravel(), self._decay_readout().squares(self.tally), novelty)
        return -novelty

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        assert self.threshold is not None
        return np.where(scores < self.threshold, -1, 1)

    def _calibrate_on(self, scores: np.ndarray) -> None:
        self.set_threshold(self.threshold_among(scores))

    def _each_batch(self, rows: Rows, first: int = 0) -> Encoded:
        """With its cells, as the filter now stands."""
        for batch in self._batches(rows)[first:]:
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
        rows = admission.rows
        recovering = self._recovering_copy()
        drift = self._drift_copy()
        novelty = np.empty(len(rows))

        def arriving(tally: CountTable) -> Iterator[np.ndarray]:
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
                yield cells

        self._learn_cells(admission, arriving)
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
