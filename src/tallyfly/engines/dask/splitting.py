"""Cuts X and y at the same rows.

Dask optimises each collection by itself, and may then join Parquet files by the columns that are read, or shuffle
twice. So partitions of the same number need not hold the same rows, unless they come from one expression.
"""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed
from dask.utils import key_split

from tallyfly.engines.dask.partitions import Partition
from tallyfly.engines.dask.runner import OnDask
from tallyfly.errors import InvalidTypeError, require
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.labels import as_labels

_UNORDERED_TASKS = ("zpartd", "shuffle-barrier")  # of Dask's shuffles on disk and between workers


def whole_rows(X: Any) -> Any:
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise InvalidTypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}")
    require(X.ndim == 2 and X.shape[1] > 0, f"X must have rows and a known number of columns, not shape {X.shape}")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def blocks(collection: Any) -> list[Delayed]:
    delayed = collection.to_delayed()
    return delayed if isinstance(delayed, list) else delayed.ravel().tolist()


def with_every_column(X: dd.DataFrame) -> dd.DataFrame:
    """X, for a function that reads it all.

    Dask takes a step to need only the columns that it gives. It would then merge or shuffle once for the function, and
    again, into another order, for whatever else wants a few columns.
    """
    return X.map_partitions(_unchanged, meta=dd.utils.make_meta(X), enforce_metadata=False)


def _unchanged(partition: Any) -> Any:
    return partition


def partitions(runner: OnDask, X: Any, y: Any) -> list[Delayed]:
    """A delayed `Partition` for each. `y` may be None, or the name of one of a frame's columns."""
    X = whole_rows(X)
    if y is None or isinstance(y, str):
        require(y is None or (is_frame(X) and y in X.columns), f"X has no column {y!r} to take the labels from")
        pairs = [(rows, y) for rows in blocks(X)]
    elif isinstance(X, dd.DataFrame) and isinstance(y, dd.Series | dd.DataFrame):
        pairs = _paired_by_partition(X, y)
    else:
        pairs = _paired_by_position(runner, X, y)
    return [dask.delayed(Partition, pure=False)(number, *pair) for number, pair in enumerate(pairs)]


def _paired_by_partition(X: dd.DataFrame, y: Any) -> list[tuple[Any, Any]]:
    """In one expression, so that what they share is computed once. Each `Partition` compares their indices."""
    require(
        X.npartitions == y.npartitions,
        f"X has {X.npartitions} partitions and y has {y.npartitions}; take both from one data frame",
    )
    paired = dd.map_partitions(_pair, with_every_column(X), y, meta=(None, object), enforce_metadata=False)
    # Simplifying drops the columns that are not used. The rest of the optimiser would join files.
    return [(pair[0], pair[1]) for pair in paired.simplify().to_delayed(optimize_graph=False)]


def _pair(X: Any, y: Any) -> tuple[Any, Any]:
    return X, y


def _paired_by_position(runner: OnDask, X: Any, y: Any) -> list[tuple[Any, Any]]:
    """An array has no index, so the nth label is the nth row's."""
    rows = blocks(X)
    _require_fixed_order(rows, "X")
    heights = _heights(runner, X, rows)
    labels = _label_array(runner, y, sum(heights))
    require(
        len(labels) == sum(heights),
        f"X and y have inconsistent numbers of samples: {sum(heights)} rows and {len(labels)} labels",
    )
    stops = np.cumsum(heights).tolist()
    pieces = [labels[stop - height : stop].rechunk(-1) for height, stop in zip(heights, stops, strict=True)]
    return [(block, piece.to_delayed(optimize_graph=False).item()) for block, piece in zip(rows, pieces, strict=True)]


def _label_array(runner: OnDask, y: Any, n_rows: int) -> da.Array:
    """With chunks of known sizes."""
    if not dask.is_dask_collection(y):
        return da.from_array(np.asarray(as_labels(y, n_rows)))
    require(hasattr(y, "ndim") and y.shape[1:] in ((), (1,)), "y must hold one label for each row")
    pieces = blocks(y)
    _require_fixed_order(pieces, "y")
    if _has_known_heights(y):
        return y
    arrays = [
        da.from_delayed(dask.delayed(np.ravel, pure=False)(piece), (height,), object)
        for piece, height in zip(pieces, _heights(runner, y, pieces), strict=True)
    ]
    return da.concatenate(arrays)


def _has_known_heights(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])


def _heights(runner: OnDask, collection: Any, its_blocks: list[Delayed]) -> list[int]:
    """Each block's number of rows, for which it is read if Dask does not know."""
    if _has_known_heights(collection):
        return list(collection.chunks[0])
    return runner.total(_height, its_blocks, _joined)


def _height(block: Any) -> list[int]:
    return [block.shape[0]]


def _joined(lists: list[list[int]]) -> list[int]:
    return [height for heights in lists for height in heights]


def _require_fixed_order(its_blocks: list[Delayed], name: str) -> None:
    require(
        not any(key_split(key).startswith(_UNORDERED_TASKS) for key in its_blocks[0].dask),
        f"{name} is shuffled, so its rows come in another order each time, and X and y cannot be paired by position; "
        "give a data frame and the name of its label column, or `persist` the frame before taking X and y from it",
    )
