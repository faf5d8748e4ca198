"""What the audit keeps of each share: its rows and its sums of terms, by class."""

import tempfile
import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tallyfly.base import files
from tallyfly.kernels.cpu.folding import FOLD_BITS, fold, name_cells
from tallyfly.sums.counts import Counts
from tallyfly.sums.moments import Moments
from tallyfly.sums.privacy import Noise

N_FOLDS = 2**FOLD_BITS
_MOST_BYTES_IN_MEMORY = 2**22


class Profiles(NamedTuple):
    """Of several shares, or of the others beside each of them."""

    rows: np.ndarray  # [share, class]
    sums: np.ndarray  # [share, class, term]
    squares: np.ndarray  # [share, term]
    products: np.ndarray  # [share, number, number]: see `Correlations`
    sampling: np.ndarray  # [share, class]: the variance of a sum, in units of one row's
    noise: np.ndarray  # [share, 3]: the variance of the noise in each entry of the rows, the sums and the squares


def of_moments(moments: Moments, products: np.ndarray | None) -> Profiles:
    noise = [_variance(each) for each in moments.noise]
    return _of_one(moments.class_rows, moments.sums, moments.squares, noise, products)


def of_counts(counts: Counts) -> Profiles:
    """Cells are folded into a few terms with random signs (a count sketch), which keeps lengths and angles."""
    layout = counts.layout
    names = np.empty(0 if counts.keys is None else counts.n_cells, np.uint64)
    if counts.keys is not None:
        name_cells(counts.keys, counts.starts, names)
    sums = np.zeros((layout.n_classes, N_FOLDS))
    fold(counts.places.astype(np.int64, copy=False), counts.values.astype(np.int64, copy=False), names, sums)
    in_a_class = _variance(counts.noise or Noise()) * counts.n_cells
    return _of_one(counts.class_rows, sums, np.zeros(N_FOLDS), [in_a_class / layout.k**2, in_a_class / N_FOLDS, 0])


def _variance(noise: Noise) -> float:
    return noise.variance + noise.laplace_variance  # which allows for Laplace's long tails


def _of_one(
    rows: np.ndarray, sums: np.ndarray, squares: np.ndarray, noise: list[float], products: np.ndarray | None = None
) -> Profiles:
    parts = rows, sums, squares, np.zeros((1, 1)) if products is None else products, np.maximum(rows, 0), noise
    return Profiles(*(np.array([part], np.float64) for part in parts))


class Shelf:
    """Holds profiles until all are in: the first few in memory, and then in a file with no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._places: dict[Hashable, int] = {}
        self._record = np.dtype([])

    def close(self) -> None:
        self._file.close()

    @property
    def n_at_once(self) -> int:
        """How many to read at a time. The work on them takes several times their size."""
        return max(1, _MOST_BYTES_IN_MEMORY // 8 // self._record.itemsize)

    def put(self, key: Hashable, profile: Profiles) -> None:
        with self._lock, files.access("write", tempfile.gettempdir()):
            self._record = np.dtype([(name, np.float64, part.shape[1:]) for name, part in profile._asdict().items()])
            place = self._places.setdefault(key, len(self._places))
            self._file.seek(place * self._record.itemsize)
            self._file.write(b"".join(part.tobytes() for part in profile))

    def get(self, keys: Sequence[Hashable]) -> Profiles:
        records = np.frombuffer(b"".join(map(self._read, keys)), self._record)
        return Profiles(*(records[name] for name in Profiles._fields))

    def total(self, keys: Sequence[Hashable]) -> Profiles:
        total = self.get(keys[:1])
        for key in keys[1:]:
            total = Profiles(*map(np.add, total, self.get([key])))
        return total

    def _read(self, key: Hashable) -> bytes:
        self._file.seek(self._places[key] * self._record.itemsize)
        return self._file.read(self._record.itemsize)
