"""The additive part as C has it: whole-number weights, and the code that makes each kind of terms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyfly.devices import terms
from tallyfly.encoders.curves import CurveCircuit
from tallyfly.encoders.sliding import SlidingCircuit
from tallyfly.encoders.terms import LARGEST_TERM, TermCircuit
from tallyfly.encoders.values import ValueCircuit
from tallyfly.exporting.pieces import Piece, Table, tables
from tallyfly.kernels.cpu.sliding import FRACTION_BITS, N_ADDRESSES, TUPLE_SIZE
from tallyfly.plans.additive.part import AdditivePart
from tallyfly.rows.blocks import Rows

FINEST = 2**27 - 1  # steps; as fine as a float, and the sum over any row's terms fits 64 bits
_MOST_MULTIPLE = 255
_CODE_BYTES = 400
_CURVE_CODE_BYTES = 700
_VALUE_CODE_BYTES = 800
_SLIDING_CODE_BYTES = 2200


@dataclass(frozen=True)
class TermWeights:
    """A weight is step × its term's multiple × a whole number, of which the term's largest is at most `n_steps`."""

    circuit: TermCircuit
    part: AdditivePart
    n_steps: int = FINEST

    def times(self, factor: float) -> Self:
        return replace(self, part=self.part.times(factor))

    def rounded(self, n_steps: int | None) -> Self:
        return replace(self, n_steps=n_steps or FINEST)

    @cached_property
    def step(self) -> float:
        return float(np.abs(self.part.weights).max()) / (_MOST_MULTIPLE * self.n_steps) or 1.0

    @cached_property
    def multiples(self) -> np.ndarray:
        needed = np.abs(self.part.weights).max(axis=1) / (self.step * self.n_steps)
        return np.ceil(needed).clip(1, _MOST_MULTIPLE).astype(np.int64)

    @cached_property
    def wholes(self) -> np.ndarray:
        return np.rint(self.part.weights / (self.step * self.multiples[:, None])).astype(np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.wholes * self.multiples[:, None] * self.step

    @property
    def offsets(self) -> np.ndarray:
        """They make up for the rounding, in the average row."""
        return replace(self.part, weights=self.weights).offsets

    @property
    def rounding_error(self) -> float:
        """Squared and summed over the classes' scores, in a usual row."""
        spreads = self.part.sizes / np.maximum(self.part.weights.std(axis=1), 1e-300)
        variances = spreads**2
        if isinstance(self.circuit, CurveCircuit):  # such a term is mostly 0, and its spread is its mean
            variances = np.abs(spreads) * self.circuit.encoder.steps
        return float((variances[:, None] * (self.weights - self.part.weights) ** 2).sum())

    def scores(self, rows: Rows, batch: slice) -> np.ndarray:
        scores = np.zeros((batch.stop - batch.start, self.weights.shape[1]))
        terms.add_scores(self.circuit, self.weights, rows, batch, scores)
        return scores

    def pieces(self) -> list[Piece]:
        found = {"term_weight": Table(self.wholes, may_pack=True), "term_multiple": Table(self.multiples)}
        return [Piece("term_weights.c", _CODE_BYTES, found, {"step": self.step}), _terms_piece(self.circuit)]


def _terms_piece(circuit: TermCircuit) -> Piece:
    if isinstance(circuit, CurveCircuit):
        return _curve_piece(circuit)
    if isinstance(circuit, ValueCircuit):
        found = tables(value_centre=circuit.centres, value_gain=circuit.gains)
        return Piece("values.c", _VALUE_CODE_BYTES, found, {"encoder": circuit.encoder, "largest": LARGEST_TERM})
    assert isinstance(circuit, SlidingCircuit)
    return _sliding_piece(circuit)


def _curve_piece(circuit: CurveCircuit) -> Piece:
    columns = circuit.encoder.columns
    knots = [column if isinstance(column, tuple) else () for column in columns]
    found = tables(
        curve_feature=circuit.first_features,
        curve_term=circuit.first_terms,
        curve_knot=np.cumsum([0, *map(len, knots)]),
        half_knot=np.concatenate(knots) / 2,
    )
    return Piece("curves.c", _CURVE_CODE_BYTES, found, {"encoder": circuit.encoder})


def _sliding_piece(circuit: SlidingCircuit) -> Piece:
    encoder = circuit.encoder
    grid = encoder.grid
    wires = [wire for each in encoder.tuples for wire in each.wires]
    places = [grid.places(each.wires) for each in encoder.tuples]
    found = tables(
        channel_centre=np.array(encoder.centres, np.float64),
        channel_gain=np.array(encoder.gains, np.float64),
        sliding_feature=[wire[:2] for wire in wires],
        sliding_threshold=np.array([wire[2] for wire in wires], np.float32),
        sliding_places=places,
        root_near=[math.isqrt(square) for square in (*range(256), *range(0, LARGEST_TERM**2 + 1, 32))],
        sliding_regions=[each.regions for each in encoder.tuples],
    )
    most_count = 3 * 3 * max(map(math.prod, places))
    facts = {
        "encoder": encoder,
        "grid": grid,
        "count_type": "uint16_t" if most_count < 2**16 else "int32_t",
        "tuple_size": TUPLE_SIZE,
        "n_addresses": N_ADDRESSES,
        "fraction_bits": FRACTION_BITS,
        "largest": LARGEST_TERM,
    }
    return Piece("sliding.c", _SLIDING_CODE_BYTES, found, facts)
