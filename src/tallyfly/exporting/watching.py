"""A novelty filter's program: each cell's weight, from which a row's novelty is their mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyfly.devices.device import Device
from tallyfly.exporting.inputs import input_piece
from tallyfly.exporting.pieces import Piece, Table, tables
from tallyfly.exporting.program import Program
from tallyfly.exporting.units import Units, units_of
from tallyfly.model.drift import Drift
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.rows.blocks import Rows

_CODE_BYTES = 800
_DRIFT_CODE_BYTES = 400


@dataclass(frozen=True)
class Watching(Program):
    units: Units
    weights: np.ndarray  # [cell, 2]: as it stands, and with one count less, which an empty cell does not have
    is_counted: np.ndarray
    threshold: float | None
    drift: Drift | None

    @classmethod
    def of(cls, model: NoveltyFilter) -> Self:
        counts = model.tally.export()
        weights = np.stack(model.cell_weights(), axis=1)
        units = units_of(model.plan.circuit, counts)
        return cls(model.plan, units, weights, counts.dense()[:, 0] > 0, model.threshold, model.drift)

    def first(self, n_units: int) -> Self:
        units = self.units.first(n_units)
        kept = units.kept_cells()
        return replace(self, units=units, weights=self.weights[kept], is_counted=self.is_counted[kept])

    def scores(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        if self.drift:
            rows = self.drift.undone(rows, batch)
            batch = slice(0, len(rows))
        cells = self.units.cells(device, rows, batch)
        may_be_learned = self.is_counted[cells].all(axis=0)
        return -np.cumsum(self.weights[cells, may_be_learned.astype(int)], axis=0)[-1] / len(cells)  # in C's order

    def pieces(self) -> list[Piece]:
        levels, codes = np.unique(np.column_stack([self.is_counted, self.weights]), axis=0, return_inverse=True)
        found = tables(is_counted=levels[:, 0] > 0, weight=levels[:, 1], weight_to_others=levels[:, 2])
        found["cell_code"] = Table(codes, may_pack=True)
        main = Piece("filter.c", _CODE_BYTES, found, {"threshold": self.threshold})
        cells = self.units.piece()
        if self.drift is None:
            return [input_piece(self.plan), cells, main]
        centres, spreads = self.drift.believed()
        home = self.drift.home
        moves = tables(now_centre=centres, now_spread=spreads, home_centre=home.centres, home_spread=home.spreads)
        cells = replace(cells, facts=cells.facts | {"follows_drift": True})
        return [input_piece(self.plan), Piece("drift.c", _DRIFT_CODE_BYTES, moves), cells, main]
