"""The loops that making a plan needs."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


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


@kernel
def cuts_above(columns: np.ndarray, lengths: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A cut above the value of each rank in each sorted columns[i, : lengths[i]], or below it if it is the highest.

    Cuts lie midway between distinct values: rounding cannot move a value across one, and each splits the sample.
    """
    cuts = np.zeros(ranks.shape)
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
    return cuts


@kernel
def pick_distinct(draws: np.ndarray, n: int) -> None:
    """Turns each row of 32-bit draws into distinct numbers below n, by a Fisher–Yates shuffle that never restarts."""
    deck = np.arange(n)
    for row in range(len(draws)):
        for i in range(draws.shape[1]):
            j = i + (draws[row, i] * (n - i) >> 32)
            deck[i], deck[j] = deck[j], deck[i]
            draws[row, i] = deck[i]


@kernel
def split_gains(X: np.ndarray, cuts: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """For each column, the G-test statistic of its best cut: twice the log-likelihood that the labels gain.

    Rows cross to the left in order of their bin, and the sum of c log c is kept up, so classes cost nothing.
    """
    n = len(X)
    n_bins = cuts.shape[1] + 1
    out = np.zeros(X.shape[1])
    c_log_c = np.arange(n + 1) * np.log(np.maximum(np.arange(n + 1), 1))
    totals = np.bincount(labels, minlength=n_classes)
    whole = -c_log_c[n]
    for total in totals:
        whole += c_log_c[total]
    values = np.empty(n)
    bins = np.empty(n, np.int64)
    ordered = np.empty(n, np.int64)
    for column in range(X.shape[1]):
        values[:] = X[:, column]
        bins[:] = 0
        if not values.any():
            continue
        for cut in cuts[column]:
            for row in range(n):
                bins[row] += values[row] > cut
        ends = np.zeros(n_bins + 1, np.int64)
        for row in range(n):
            ends[bins[row] + 1] += 1
        ends = np.cumsum(ends)
        for row in range(n):
            ordered[ends[bins[row]]] = labels[row]
            ends[bins[row]] += 1
        left = np.zeros(n_classes, np.int64)
        moved = 0
        fit = whole + c_log_c[n]
        best = 0.0
        for end in ends[: n_bins - 1]:
            for label in ordered[moved:end]:
                a, b = left[label], totals[label] - left[label]
                fit += c_log_c[a + 1] - c_log_c[a] + c_log_c[b - 1] - c_log_c[b]
                left[label] += 1
            moved = end
            best = max(best, fit - c_log_c[end] - c_log_c[n - end] - whole)
        out[column] = 2 * best
    return out
