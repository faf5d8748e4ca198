"""Rows taken one batch after another on any device, so that their cells are never all in memory."""

from tallyfly.base import threads
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.encoders.base import Circuit
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable

BATCH_BYTES = 2**24  # the cells that are held together
_MOST_ROWS = 2**20


def batch_height(circuit: Circuit) -> int:
    return max(1, min(BATCH_BYTES // (4 * circuit.n_slots), _MOST_ROWS))


def batches(circuit: Circuit, rows: Rows) -> list[slice]:
    return threads.even_spans(len(rows), 1, batch_height(circuit), 1)


def count_in_turn(
    device: Device, circuit: Circuit, tally: CountTable, rows: Rows, labels_of: LabelsOf, step: int
) -> CountTable:
    """As `Device.count`, where the host must see each batch's cells before they are counted."""
    spans = batches(circuit, rows)
    if len(spans) > 1:  # only one batch can be taken back
        tally = tally.copy()
    for span in spans:
        labels = labels_of(span)
        cells = tally.cells_of(device.encode(circuit, rows, span), step > 0, device.n_threads)
        tally.count(circuit.own_cells(cells, labels), labels, step, device.n_threads)
        del cells  # so that the next batch takes its memory, rather than fresh pages
    return tally
