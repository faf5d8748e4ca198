"""DRASiW's mental images: the counts read back through the wiring to the inputs."""

import numpy as np

from tallyfly.encoders.tuples import TupleCircuit
from tallyfly.errors import require
from tallyfly.sums.counts import Counts


def mental_images(circuit: TupleCircuit, counts: Counts) -> np.ndarray:
    """A feature's value is the mean over those of its bits that a RAM can tell; 0 if there are none."""
    encoder = circuit.encoder
    n_classes = counts.layout.n_classes
    cells, classes = np.divmod(counts.places, n_classes)
    if counts.keys is not None and counts.starts is not None:
        n_known = encoder.tuple_size
        addresses = counts.keys[:, cells]
        rams = np.searchsorted(counts.starts, cells, "right") - 1
    else:
        rams, within = np.divmod(cells, encoder.width or 1)
        n_known = circuit.kept
        addresses = within[None]
    require(
        n_known,
        f"this {encoder.memory} memory keeps no bit of its addresses, so it has no mental images; "
        "use `memory='dict'`, or a table whose width is a power of two",
    )

    groups = rams * n_classes + classes
    size = circuit.n_rams * n_classes
    lit = np.empty((circuit.n_rams, n_known, n_classes))
    for bit in range(n_known):
        is_lit = addresses[bit // 32] >> bit % 32 & 1
        lit[:, bit] = np.bincount(groups, counts.values * is_lit, size).reshape(-1, n_classes)
    asked = np.broadcast_to(counts.class_rows, (circuit.n_rams, n_classes))
    if circuit.owners is not None:
        asked = asked * (circuit.owners[:, None] == np.arange(n_classes))

    ram, place = np.nonzero(circuit.bits[:, :n_known] >= 0)
    bits, wire_bit = np.unique(circuit.bits[ram, place], return_inverse=True)
    bit_lit = _sum_by(wire_bit, len(bits), lit[ram, place])
    bit_asked = _sum_by(wire_bit, len(bits), asked[ram])
    rates = bit_lit / np.maximum(bit_asked, 1)
    features = bits // encoder.resolution
    n_bits = _sum_by(features, encoder.n_features, bit_asked > 0)
    images = _sum_by(features, encoder.n_features, rates) / np.maximum(n_bits, 1)
    shape = encoder.image_shape or (encoder.n_features,)
    return images.T.reshape(n_classes, *shape)


def _sum_by(groups: np.ndarray, n_groups: int, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column, n_groups) for column in values.T])
