"""Terms are made, added up and scored on the host, whichever device has the cells."""

import queue
from collections.abc import Callable
from functools import partial

import numpy as np

from tallyfly.base import threads
from tallyfly.devices.device import LabelsOf
from tallyfly.encoders.curves import CurveCircuit, Places
from tallyfly.encoders.terms import TermCircuit
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cpu.products import score_small
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.sums import moment_checks
from tallyfly.sums.moments import MomentLayout, Moments
from tallyfly.sums.noisy_tally import NOISY_CANNOT_FORGET
from tallyfly.sums.stripes import NOT_LEARNED

_BLOCK_TERMS = 2**20
_LEAST_TASK = 2**18  # terms: fewer are not worth waking a thread for
_LEAST_ROWS = 768  # the kernel's tile
_SCRATCH_BYTES = 2**27  # products, for all threads together


def block_height(circuit: TermCircuit, rows: Rows) -> int:
    return min(rows.block_height(), _LEAST_ROWS * max(1, _BLOCK_TERMS // (_LEAST_ROWS * circuit.n_terms)))


def terms_of(circuit: TermCircuit, rows: Rows, span: slice) -> np.ndarray:
    if isinstance(circuit, CurveCircuit):
        return places_of(circuit, rows, span).terms()
    return circuit.terms(rows.block(span))


def places_of(circuit: CurveCircuit, rows: Rows, span: slice) -> Places:
    if isinstance(rows, ColumnRows) and circuit.reads_columns(rows.layout):
        return circuit.places_of_columns(rows.values, rows.layout, span)
    return circuit.places(rows.block(span))


def prepare(
    circuit: TermCircuit, moments: Moments, rows: Rows, labels_of: LabelsOf, step: int, n_threads: int
) -> Callable[[], Moments]:
    """Does all that can fail in adding or subtracting rows. The function returned gives the moments after that."""
    if step > 0 and len(rows) <= min(_LEAST_ROWS, rows.block_height()):  # too few rows to repay a copy of the products
        span = slice(0, len(rows))
        return partial(moments.count, terms_of(circuit, rows, span), labels_of(span))
    require(step > 0 or not moments.is_noisy, NOISY_CANNOT_FORGET)
    changed = moments.plus(_moments_of(circuit, moments.layout, rows, labels_of, n_threads), step)
    if step < 0:
        try:
            moment_checks.require_possible(changed)
        except InvalidValueError:
            raise InvalidValueError(NOT_LEARNED) from None
    return lambda: changed


def _moments_of(circuit: TermCircuit, layout: MomentLayout, rows: Rows, labels_of: LabelsOf, n_threads: int) -> Moments:
    """Each thread adds blocks to moments that no other holds at the time."""
    idle: queue.SimpleQueue[Moments] = queue.SimpleQueue()

    def add(span: slice) -> None:
        try:
            own = idle.get_nowait()
        except queue.Empty:
            own = Moments(layout)
        own.count(terms_of(circuit, rows, span), labels_of(span))
        idle.put(own)

    n_threads = max(1, min(n_threads, _SCRATCH_BYTES // (16 * sum(layout.sizes.values()))))
    each_block(add, circuit, rows, n_threads)
    total = idle.get_nowait()
    while not idle.empty():
        total = total.plus(idle.get_nowait())
    return total


def each_block(task: Callable[[slice], None], circuit: TermCircuit, rows: Rows, n_threads: int) -> None:
    least = max(1, _LEAST_TASK // circuit.n_terms)
    threads.run(task, threads.even_spans(len(rows), least, block_height(circuit, rows), n_threads), n_threads)


def add_scores(circuit: TermCircuit, weights: np.ndarray, rows: Rows, span: slice, out: np.ndarray) -> None:
    """out[row in the span, class] += terms @ weights."""
    for part in threads.pieces(span, block_height(circuit, rows)):
        scores = out[part.start - span.start : part.stop - span.start]
        if isinstance(circuit, CurveCircuit):
            places_of(circuit, rows, part).add_scores(weights, scores)
        else:
            score_small(terms_of(circuit, rows, part), weights, scores)
