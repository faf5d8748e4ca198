"""Two columns with like values can be told apart only by how they go with the others."""

import numpy as np

from tallyfly.encoders.curves import CurveCircuit
from tallyfly.sharing.audit.profiles import Profiles
from tallyfly.sums.moments import Moments

_CLOSEST = 0.99  # past this, a correlation is mostly rounding
_NEARLY_ALWAYS = 0.9  # of the rows have a value; where fewer do, a column's correlations are weakened
_PARTNERS = 3  # a swap changes two of any other column's correlations, and most of its own


def has_many_knots(knots: object) -> bool:
    """Whether a column is a number with over two values. A site may well have one sex, or one category."""
    return isinstance(knots, tuple) and len(knots) > 2


class Correlations:
    """Between the numbers' ranks among their knots. They come from exact products only."""

    def __init__(self, circuit: CurveCircuit) -> None:
        columns = circuit.encoder.columns
        self._circuit = circuit
        self._numbers = [at for at, knots in enumerate(columns) if has_many_knots(knots)]
        self._ranks = np.zeros((circuit.n_terms, len(self._numbers)))
        for i, at in enumerate(self._numbers):
            span = circuit.spans[at]
            self._ranks[span.start : span.stop - 1, i] = np.linspace(-1, 1, span.stop - 1 - span.start)

    def products(self, moments: Moments) -> np.ndarray:
        """[number, number], summed over the rows."""
        if moments.is_noisy or len(self._numbers) <= _PARTNERS:
            return np.zeros((len(self._numbers),) * 2)
        upper = np.triu(moments.products).astype(np.float64)
        upper[np.diag_indices_from(upper)] /= 2
        half = self._ranks.T @ upper @ self._ranks
        return half + half.T

    def gaps(self, own: Profiles, others: Profiles, present: np.ndarray) -> np.ndarray:
        """[party, column], in Fisher's z. It must show both over all rows and within the classes."""
        gaps = np.zeros_like(present)
        if len(self._numbers) <= _PARTNERS:
            return gaps
        is_exact = own.noise[:, :1] + others.noise[:, :1] == 0
        is_usable = is_exact & (present[:, self._numbers] > _NEARLY_ALWAYS)
        pairs = np.abs(self._fisher(own) - self._fisher(others)).min(axis=0)
        pairs = np.nan_to_num(pairs) * is_usable[:, None] * is_usable[:, :, None]
        gaps[:, self._numbers] = np.sort(pairs, axis=2)[:, :, -_PARTNERS]
        return gaps

    def _fisher(self, profiles: Profiles) -> np.ndarray:
        """[2, party, number, number]; NaN for a number that does not vary."""
        sums = profiles.sums @ self._ranks
        n_rows = np.maximum(profiles.rows.sum(axis=1), 1)[:, None, None]
        total = sums.sum(axis=1, keepdims=True)
        means = sums / np.maximum(profiles.rows, 1e-9)[:, :, None]
        scatter = profiles.products - np.array([total.swapaxes(1, 2) @ total / n_rows, sums.swapaxes(1, 2) @ means])
        variances = np.diagonal(scatter, axis1=2, axis2=3)
        deviations = np.sqrt(np.where(variances > self._circuit.encoder.steps**2, variances, np.nan))
        return np.arctanh(np.clip(scatter / deviations[..., None] / deviations[..., None, :], -_CLOSEST, _CLOSEST))
