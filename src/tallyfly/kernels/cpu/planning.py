"""The loops that making a plan needs."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel
from tallyfly.kernels.cpu.tiles import aligned


@kernel
def widen_range(X: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Stretches each column's range to hold the rows; NaN is skipped.

    `lows` and `highs` may hold the columns several times over, which fills the vectors when rows are short.
    """
    values = X.ravel()
    for start in range(0, len(values), len(lows)):
        line = values[start : start + len(lows)]
        for i in range(len(line)):
            lows[i] = line[i] if line[i] < lows[i] else lows[i]
            highs[i] = line[i] if line[i] > highs[i] else highs[i]


def cuts_above(columns: np.ndarray, lengths: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A cut above the value of each rank in each sorted columns[i, : lengths[i]], or below it if it is the highest.

    Cuts lie midway between distinct values: rounding cannot move a value across one, and each splits the sample.
    """
    cuts = np.zeros(ranks.shape)
    _find_cuts(columns, lengths, ranks, cuts)
    return cuts


@kernel
def _find_cuts(columns: np.ndarray, lengths: np.ndarray, ranks: np.ndarray, cuts: np.ndarray) -> None:
    for i in range(len(columns)):
        values = columns[i]
        above = 0
        for j in range(ranks.shape[1] if lengths[i] else 0):
            above = max(above, ranks[i, j])
            while above < lengths[i] and values[above] <= values[ranks[i, j]]:
                above += 1
            if above == lengths[i]:
                above -= 1
                while above and values[above - 1] == values[above]:
                    above -= 1
                cuts[i, j:] = values[max(above - 1, 0)] / 2 + values[above] / 2 + 0.0
                break
            cuts[i, j] = values[above - 1] / 2 + values[above] / 2 + 0.0


@kernel
def pick_distinct(draws: np.ndarray, n: int) -> None:
    """Turns each row of 32-bit draws into distinct numbers below n, by a Fisher–Yates shuffle that never restarts."""
    deck = aligned(n, np.int64)
    for i in range(n):
        deck[i] = i
    for row in range(len(draws)):
        for i in range(draws.shape[1]):
            j = i + (draws[row, i] * (n - i) >> 32)
            deck[i], deck[j] = deck[j], deck[i]
            draws[row, i] = deck[i]


def split_gains(X: np.ndarray, cuts: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """For each column, the G-test statistic of its best cut: twice the log-likelihood that the labels gain."""
    counts = np.arange(len(X) + 1)
    c_log_c = counts * np.log(np.maximum(counts, 1))
    gains = np.zeros(X.shape[1])
    _split_gains(X, cuts, labels, np.bincount(labels, minlength=n_classes), c_log_c, gains)
    return gains


@kernel
def _split_gains(
    X: np.ndarray, cuts: np.ndarray, labels: np.ndarray, totals: np.ndarray, c_log_c: np.ndarray, out: np.ndarray
) -> None:
    """Rows cross to the left in order of their bin, and the sum of c log c is kept up, so classes cost nothing."""
    n = len(X)
    n_bins = cuts.shape[1] + 1
    whole = -c_log_c[n]
    for total in totals:
        whole += c_log_c[total]
    values = aligned(n, np.float64)
    bins = aligned(n, np.int64)
    ordered = aligned(n, np.int64)
    ends = aligned(n_bins + 1, np.int64)
    left = aligned(len(totals), np.int64)
    for column in range(X.shape[1]):
        has_any = False
        for row in range(n):
            values[row] = X[row, column]
            has_any |= values[row] != 0
            bins[row] = 0
        if not has_any:
            continue
        for cut in cuts[column]:
            for row in range(n):
                bins[row] += values[row] > cut
        ends[:] = 0
        for row in range(n):
            ends[bins[row] + 1] += 1
        for i in range(n_bins):
            ends[i + 1] += ends[i]
        for row in range(n):
            ordered[ends[bins[row]]] = labels[row]
            ends[bins[row]] += 1
        left[:] = 0
        moved = 0
        fit = whole + c_log_c[n]
        best = 0.0
        for i in range(n_bins - 1):
            for row in range(moved, ends[i]):
                label = ordered[row]
                a, b = left[label], totals[label] - left[label]
                fit += c_log_c[a + 1] - c_log_c[a] + c_log_c[b - 1] - c_log_c[b]
                left[label] += 1
            moved = ends[i]
            best = max(best, fit - c_log_c[moved] - c_log_c[n - moved] - whole)
        out[column] = 2 * best
