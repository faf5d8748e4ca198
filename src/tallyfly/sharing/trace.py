"""What the ledger notes of a release's rows, so that an update does not count them again."""

from dataclasses import dataclass

import numpy as np

from tallyfly.sharing.history import STATE_DIGITS, State
from tallyfly.sums.counts import RowCount
from tallyfly.sums.differences import Learned, counts_of
from tallyfly.sums.moment_payload import JointSums

_N_FLOORS = 32  # fresh rows, as many again, pass each about half the time


@dataclass(frozen=True)
class Trace:
    """Of the party's model as it then stood."""

    state: State  # the start of the digest of its clear sums
    rows: RowCount
    floors: tuple[tuple[int, int], ...]  # a few places among `_growing`, and their values

    @classmethod
    def of(cls, sums: Learned, digest: str) -> "Trace":
        values = _growing(sums)
        filled = np.flatnonzero(values)
        places = filled[:: -(-len(filled) // _N_FLOORS) or 1]
        floors = tuple(zip(places.tolist(), values[places].tolist(), strict=True))
        return cls(digest[:STATE_DIGITS], counts_of(sums).n_rows, floors)

    def may_be_in(self, sums: Learned) -> bool:
        """False only if these sums surely lack some of its rows."""
        values = _growing(sums)
        has_floors = all(place < len(values) and values[place] >= floor for place, floor in self.floors)
        return has_floors and 0 < self.rows <= counts_of(sums).n_rows


def _growing(sums: Learned) -> np.ndarray:
    """Sums that no row lowers, whatever the classes: each cell's counts, and each term's squares."""
    counts = counts_of(sums)
    by_cell = np.bincount(counts.places // counts.layout.n_classes, counts.values, counts.n_cells).astype(np.int64)
    return np.append(by_cell, sums.moments.squares) if isinstance(sums, JointSums) else by_cell
