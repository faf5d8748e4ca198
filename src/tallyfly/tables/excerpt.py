"""What planning needs of a table, in memory that does not grow with its rows."""

from typing import NamedTuple

import numpy as np

from tallyfly.base.progress import Progress
from tallyfly.encoders.draws import mix
from tallyfly.rows.column import Column
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.labels import Label
from tallyfly.tables.batches import Batch, Batches

MOST_VALUES = 2**22  # no trial looks at more values than this, unless to have the least rows
LEAST_ROWS = 2**10


class Excerpt(NamedTuple):
    """All of a small table's rows, or rows from all over a large one, in their order."""

    rows: ColumnRows
    labels: np.ndarray | None
    label: Column | None
    classes: tuple[Label, ...]  # of all rows, held out or not
    n_rows: int  # of the whole table
    ends: np.ndarray  # [2, column]: the whole table's lowest and highest values, or NaN

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_rows


def excerpt_of(batches: Batches, progress: Progress = lambda _: None) -> Excerpt:
    """Each row draws a lot by its number, and those with the lowest are kept. So a sorted table is sampled fairly."""
    most = max(LEAST_ROWS, MOST_VALUES // len(batches.columns))
    kept: list[Batch] = []
    lots = np.zeros(0, np.uint64)
    n_rows = 0
    lows = highs = np.array(np.nan)
    for batch in batches:
        values = batch.X.values
        lows = np.fmin(lows, np.fmin.reduce(values, axis=1))
        highs = np.fmax(highs, np.fmax.reduce(values, axis=1))
        new_lots = mix(np.arange(n_rows, n_rows + len(batch.X), dtype=np.uint64))
        n_rows += len(batch.X)
        progress(batch.done)
        if len(lots) >= most:
            may_stay = new_lots < lots.max()
            batch = batch.subset(may_stay)
            new_lots = new_lots[may_stay]
        kept.append(batch)
        lots = np.append(lots, new_lots)
        if len(lots) > most * 3 // 2:
            kept, lots = _lowest(kept, lots, most)
    if len(lots) > most:
        kept, _ = _lowest(kept, lots, most)
    joined = Batch.joined(kept)
    classes = tuple(batches.classes.tolist())
    return Excerpt(joined.X, joined.y, batches.label, classes, n_rows, np.array([lows, highs]))


def _lowest(batches: list[Batch], lots: np.ndarray, n_kept: int) -> tuple[list[Batch], np.ndarray]:
    stays = lots < np.partition(lots, n_kept)[n_kept]
    starts = np.cumsum([len(batch.X) for batch in batches[:-1]], dtype=np.int64)
    return [Batch.joined(list(map(Batch.subset, batches, np.split(stays, starts))))], lots[stays]
