"""Values that cannot be what the plan means: a column largely outside its bounds, or a row far outside them."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from tallyfly.base import threads
from tallyfly.base.matching import find_columns, listed
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.kernels.cpu.outside import count_outside
from tallyfly.plans.fences import Fences
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column_rows import ColumnRows

_LEAST_TO_JUDGE = 5  # values; with fewer, "most" says nothing
_MOST_READ = 1024  # of the rows that are learned at once: enough to tell what most are like
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall in step with no period in a table


def outside_counts(plan: Plan, rows: Rows) -> np.ndarray | None:
    """[2, fenced feature]: about how many values there are, and how many of them are outside. These add up."""
    if plan.fences is None:
        return None
    picked: slice | np.ndarray = slice(0, len(rows))
    if len(rows) > _MOST_READ:
        steps = np.arange(_MOST_READ)
        picked = ((steps + steps * _GOLDEN % 1) * len(rows) / _MOST_READ).astype(np.int64)
    counts = np.zeros(plan.fences.for_columns.shape, np.int64)
    count_outside(rows.block(picked, plan.fences.features, check=False), plan.fences.for_columns, counts)
    return counts * len(rows) // _MOST_READ if len(rows) > _MOST_READ else counts


def added(first: np.ndarray | None, second: np.ndarray | None, step: int = 1) -> np.ndarray | None:
    if second is None:
        return first
    return step * second if first is None else first + step * second


def largely_outside(counts: np.ndarray | None) -> list[int]:
    if counts is None:
        return []
    present, outside = counts
    return np.flatnonzero((present >= _LEAST_TO_JUDGE) & (2 * outside > present)).tolist()


def require_inside(plan: Plan, counts: np.ndarray | None, allowed: Sequence[str | int]) -> None:
    names = _allowed_names(plan, allowed)
    if plan.fences is None or counts is None:
        return
    fences = plan.fences
    faulty = [at for at in largely_outside(counts) if fences.names[at] not in names]
    if not faulty:
        return
    at, *others = faulty
    also = f" (so are most in {listed(fences.names[other] for other in others)})" if others else ""
    raise InvalidValueError(
        f"{min(counts[1, at] / counts[0, at], 1):.0%} of the values in column {fences.names[at]!r} are "
        f"{'outside' if fences.are_declared else 'far outside'} {fences.in_words(at)}{also}; check the unit, the "
        "order of the columns, and any code for no value (`missing=`), or send them as they are with "
        f"`allow_outside={fences.names[at]!r}`"
    )


def _allowed_names(plan: Plan, allowed: Sequence[str | int]) -> list[str | int]:
    """As `Fences.names` has them."""
    wanted = list(map(str, allowed))
    if plan.columns:
        names = [column.name for column in plan.columns]
        return [names[at] for at in find_columns(names, wanted, "the plan")] if wanted else []
    are_numbers = all(text.isdecimal() and int(text) < plan.encoder.n_features for text in wanted)
    require(are_numbers, "the plan names no columns, so `allow_outside=` takes their numbers, from 0")
    return list(map(int, wanted))


def warn_of_far_rows(plan: Plan, rows: Rows, n_threads: int) -> None:
    fences = plan.fences
    if fences is None or rows.is_resident:
        return
    if isinstance(rows, ColumnRows) and len(rows) > _MOST_READ and not _has_far(fences, rows.extremes(), slice(0, 2)):
        return
    spans = threads.spans(len(rows), rows.block_height())
    found = threads.run(partial(_has_far, fences, rows), spans, n_threads)
    if any(found):
        _warn_of_first(fences, rows.block(spans[found.index(True)], fences.features, check=False))


def _has_far(fences: Fences, rows: Rows, span: slice) -> bool:
    counts = np.zeros(fences.for_rows.shape, np.int64)
    return count_outside(rows.block(span, fences.features, check=False), fences.for_rows, counts) > 0


def _warn_of_first(fences: Fences, block: np.ndarray) -> None:
    lows, highs = fences.for_rows
    is_far = (block < lows) | (block > highs)
    row, at = np.argwhere(is_far)[0]
    others = [fences.names[other] for other in np.flatnonzero(is_far.any(axis=0)) if other != at]
    also = f" (so are some in {listed(others)})" if others else ""
    message = (
        f"column {fences.names[at]!r} has the value {fences.spelled(at, block[row, at])}, far outside "
        f"{fences.in_words(at)}{also}; the prediction for such a row is not to be trusted"
    )
    warnings.warn(message, TallyflyWarning, stacklevel=2)
