"""What every device does. All give the same cells, counts and votes."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.plans.readout import Rule
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable

LabelsOf = Callable[[slice], np.ndarray]  # the class numbers of a span of rows
EmitVotes = Callable[[slice, np.ndarray, np.ndarray], None]


class Device(Protocol):
    n_threads: int  # on the host

    def resident_rows(self, X: Any) -> Rows | None:
        """X where it is, if that is in this device's own memory."""

    def on_host(self, values: Any) -> Any:
        """Labels or ids as the host can read them."""

    def winner_take_all(self, A: Any, k: int) -> Any: ...

    def hash(self, circuit: FlyCircuit, rows: Rows) -> np.ndarray:
        """[row, k] winners of the raw rows, which must be finite in float32."""

    def encode(self, circuit: Circuit, rows: Rows, batch: slice) -> np.ndarray:
        """[slot, row] codes."""

    def count(self, circuit: Circuit, tally: CountTable, rows: Rows, labels_of: LabelsOf, step: int) -> CountTable:
        """The tally with the rows added or subtracted: the same object, or a new one. A failure changes nothing."""

    def respond(self, circuit: Circuit, tally: CountTable, rows: Rows, rule: Rule, emit: EmitVotes) -> None:
        """Calls emit(span, votes[row, class], cells[slot, row]) for each span of rows, from any thread."""
