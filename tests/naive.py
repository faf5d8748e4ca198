"""Slow, obvious versions of every algorithm. They take wiring and thresholds from a plan, and nothing else."""

import math
from collections import Counter
from itertools import product

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)


def splitmix64(state, n):
    for _ in range(n):
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def winner_take_all(A, k):
    return np.array([sorted(sorted(range(len(row)), key=lambda i: (-row[i], i))[:k]) for row in A.tolist()])


def published_winner_take_all(A, k, rounds=64, margin=1e-3):
    """Da Cunha, Natale, Rivet and Rossi's bisection. Returns a mask, which has k winners only if nothing ties."""
    A = A.astype(np.float64)
    low, high = A.min(axis=1, keepdims=True) - margin, A.max(axis=1, keepdims=True) + margin
    for _ in range(rounds):
        middle = (low + high) / 2
        count = (middle < A).sum(axis=1, keepdims=True)
        low, high = np.where(count > k, middle, low), np.where(count < k, middle, high)
    return middle < A


def sliding_terms(encoder, X):
    """[row, term], of an image's or a signal's encoder."""
    numbers = np.arange(encoder.n_features)
    if encoder.kind == "image":
        numbers = numbers.reshape(*encoder.image_shape[:2], -1)
    else:
        numbers = numbers.reshape(encoder.signal_shape).T[None]
    with np.errstate(over="ignore", invalid="ignore"):
        grids = ((np.asarray(X, np.float64)[:, numbers] - encoder.centres) * encoder.gains).astype(np.float32)
        counts = np.hstack([_address_counts(each, numbers, grids) for each in encoder.tuples])
    terms = []
    for row in counts.tolist():
        factor = (encoder.square << 32) // max(sum(row), 1)
        terms.append([min(127, math.isqrt(count * factor >> 32)) for count in row])
    return np.array(terms)


def _address_counts(sliding_tuple, numbers, grids):
    """[row, region × address]. grids[row, y, x, channel] are the values of the features numbers[y, x, channel]."""
    points = {feature: np.argwhere(numbers == feature)[0] for wire in sliding_tuple.wires for feature in wire[:2]}
    tall, wide, _ = numbers.shape - np.max(list(points.values()), axis=0)
    down, across = sliding_tuple.regions
    counts = np.zeros((len(grids), down, across, 16), int)
    for y, x in product(range(tall), range(wide)):
        seen = {feature: grids[:, y + dy, x + dx, channel] for feature, (dy, dx, channel) in points.items()}
        addresses = np.zeros(len(grids), int)
        for bit, (first, second, threshold) in enumerate(sliding_tuple.wires):
            values = seen[first] if first == second else seen[first] - seen[second]
            addresses += (values > np.float32(threshold)) << bit
        weights = np.outer(_region_weights(y, tall, down), _region_weights(x, wide, across))
        counts[np.arange(len(grids)), :, :, addresses] += weights
    return counts[..., 1:].reshape(len(grids), -1)


def _region_weights(place, n_places, n_regions):
    patches = range(2 * n_regions)
    patch = max(patch for patch in patches if math.floor(patch * n_places / len(patches) + 0.5) <= place)
    return [{-1: 1, 0: 3, 1: 3, 2: 1}.get(patch - 2 * region, 0) for region in range(n_regions)]


def fly_cells(circuit, X):
    """[row, k] winning cells."""
    encoder = circuit.encoder
    with np.errstate(over="ignore"):
        values = np.clip(
            (np.asarray(X, np.float64) - encoder.centres) * encoder.gains, -circuit.reaches, circuit.reaches
        )
        clipped = (np.abs(values) >= circuit.reaches).any(axis=1)
        if encoder.center == "rows":
            for row in values:
                present = row[~np.isnan(row)]
                row -= np.cumsum(present)[-1] / len(present) if len(present) else 0
        features = np.nan_to_num(np.clip(values, -FLOAT32_MAX, FLOAT32_MAX)).astype(np.float32)
        features = np.hstack([features, np.tile(circuit.constants, (len(features), 1))])
        if encoder.alarm:
            features[clipped, encoder.n_features : encoder.n_features + 4] = encoder.alarm
        signed = np.where(circuit.subtracts(), -1, 1).astype(np.float32)
        n_branched = encoder.fan_in if encoder.branches else 0
        trunk, branched = np.split(np.arange(signed.shape[1]), [signed.shape[1] - n_branched])

        def run_sums(run):
            sums = np.zeros((len(features), len(signed)), np.float32)
            for t in run:
                sums += signed[:, t] * features[:, circuit.inputs[:, t]]
            return sums

        activations = run_sums(trunk)
        cells = np.arange(len(signed)) << encoder.branches | np.zeros(activations.shape, int)
        for bit, run in enumerate(branched.reshape(encoder.branches, -1) if encoder.branches else []):
            activations += np.abs(run_sums(run))
            cells |= (run_sums(run) < 0) << bit
    return np.sort(np.take_along_axis(cells, np.argsort(-activations, axis=1, kind="stable")[:, : encoder.n_active], 1))


def thermometer_bits(encoder, X):
    values = np.asarray(X, np.float64)[:, :, None]
    if_missing = np.arange(encoder.resolution) < np.array(encoder.missing_levels)[:, None]
    return np.where(np.isnan(values), if_missing, values > np.array(encoder.thresholds)).reshape(len(X), -1)


def addresses(circuit, X):
    """[row][ram] Python integers."""
    inputs = np.hstack([thermometer_bits(circuit.encoder, X), np.isnan(np.asarray(X, np.float64))])
    wiring = np.where(circuit.asks_missing, circuit.encoder.n_bits + circuit.features, circuit.bits).tolist()
    return [
        [sum(bits[bit] << i for i, bit in enumerate(ram) if bit >= 0) for ram in wiring] for bits in inputs.tolist()
    ]


def murmur_finaliser(h):
    h = (h ^ h >> 16) * 0x85EBCA6B % 2**32
    h = (h ^ h >> 13) * 0xC2B2AE35 % 2**32
    return h ^ h >> 16


def probes(circuit, ram, address):
    """The cells that an address counts in. A dict's only cell is (ram, address) itself."""
    encoder, kept, cells = circuit.encoder, circuit.kept, []
    if encoder.memory == "dict":
        return [(ram, address)]
    for probe, h in enumerate(circuit.salts[ram].tolist()):
        for shift in range(0, encoder.tuple_size, 32):
            h = murmur_finaliser(h ^ (address >> shift) % 2**32)
        bucket = h * (encoder.width >> kept) >> 32
        cells.append((ram * encoder.depth + probe) * encoder.width + (bucket << kept) + address % 2**kept)
    return cells


def units(plan, X):
    """For each row, a (RAM or None, its cells) for each unit that votes."""
    circuit = plan.circuit
    if plan.family != "wisard":
        return [[(None, [cell]) for cell in cells] for cells in fly_cells(circuit, X).tolist()]
    return [
        [(ram, probes(circuit, ram, at)) for ram, at in enumerate(row) if at or not plan.encoder.ignore_zero]
        for row in addresses(circuit, X)
    ]


class Model:
    """A dict of counts by (cell, class number)."""

    def __init__(self, plan, X, y=None):
        self.plan, self.counts, self.rows = plan, Counter(), np.zeros(plan.n_classes, np.int64)
        numbers = [0] * len(X) if y is None else [plan.classes.index(label) for label in np.asarray(y).tolist()]
        for row, number in zip(units(plan, X), numbers, strict=True):
            self.rows[number] += 1
            self.counts.update((cell, number) for cells in self._own(row, number) for cell in cells)
        if getattr(plan.encoder, "memory", None) == "bloom":
            self.counts = Counter(set(self.counts))

    def _own(self, row, number):
        owners = getattr(self.plan.encoder, "owners", None)
        return [cells for ram, cells in row if owners is None or owners[ram] == number]

    def table(self):
        """[cell, class], with a dict's cells in order of RAM and address."""
        cells = range(n) if (n := self.plan.layout.n_cells) else sorted({cell for cell, _ in self.counts})
        table = [[self.counts[cell, number] for number in range(len(self.rows))] for cell in cells]
        return np.array(table).reshape(len(cells), len(self.rows))

    def found(self, X):
        """[row][class] arrays of the count that each unit finds."""
        return [
            [
                np.array([min(self.counts[cell, number] for cell in cells) for cells in self._own(row, number)])
                for number in range(len(self.rows))
            ]
            for row in units(self.plan, X)
        ]

    def bleach_votes(self, X, bleach):
        return np.array([[np.sum(counts >= bleach) for counts in row] for row in self.found(X)])

    def rising_votes(self, X):
        answers = []
        for row in self.found(X):
            bleach, votes = 0, None
            while votes is None or (max(votes) > 1 and votes.count(max(votes)) > 1):
                bleach += 1
                votes = [np.sum(counts >= bleach) for counts in row]
            answers.append(votes)
        return np.array(answers)

    def decay_votes(self, X, decay):
        return np.array([[np.sum(1 - decay**counts) for counts in row] for row in self.found(X)])

    def bayes_votes(self, X, smoothing):
        scale = smoothing * np.maximum(self.rows, 1)
        return np.array([[np.log1p(c / s).sum() for c, s in zip(row, scale, strict=True)] for row in self.found(X)])

    def novelty(self, X, decay):
        return np.array([min(np.mean(decay**c) if len(c) else 1 for c in row) for row in self.found(X)])


def fly_bloom_stream(cells, n_cells, decay, recovery, start=1):
    """Dasgupta, Sheehan, Stevens and Navlakha's filter: each row's novelty on arrival, and the final weights."""
    weights, novelty = np.ones(n_cells) * start, []
    for row in cells:
        novelty.append(weights[row].mean())
        shrunk = weights[row] * decay
        weights = np.minimum(1, weights + recovery)
        weights[row] = shrunk
    return np.array(novelty), weights


def cell_matrix(plan, X):
    """[row, cell that has a count]."""
    rows = [{cell for _, cells in row for cell in cells} for row in units(plan, X)]
    cells = sorted(set().union(*rows))
    return np.array([[cell in row for cell in cells] for row in rows], float).reshape(len(rows), len(cells))


def curve_terms(X, encoder):
    """A knot's term is a tent over it, which falls to 0 at its neighbours."""
    rows = []
    for row in np.asarray(X, float).tolist():
        terms = []
        for column in encoder.columns:
            if isinstance(column, int):
                flags, row = row[:column], row[column:]
                chosen = next((i for i, flag in enumerate(flags) if flag > 0.5), column)
                terms += [encoder.steps * (i == chosen) for i in range(column + 1)]
                continue
            value, *row = row
            own = [0] * (len(column) + 1)
            n_below = sum(knot <= value for knot in column)
            if math.isnan(value):
                own[-1] = encoder.steps
            elif n_below in (0, len(column)):
                own[max(n_below - 1, 0)] = encoder.steps
            else:
                low, high = column[n_below - 1] / 2, column[n_below] / 2
                own[n_below] = math.floor((value / 2 - low) / (high - low) * encoder.steps + 0.5)
                own[n_below - 1] = encoder.steps - own[n_below]
            terms += own
        rows.append(terms)
    return np.array(rows)


def value_terms(X, encoder):
    with np.errstate(over="ignore"):
        return np.rint(np.nan_to_num((np.asarray(X, float) - encoder.centres) * encoder.gains).clip(-127, 127))


def moments(terms, labels, n_classes, is_paired):
    terms = terms.astype(np.int64)
    products = (terms.T @ terms)[np.triu_indices(terms.shape[1])] if is_paired else (terms**2).sum(axis=0)
    sums = [terms[labels == label].sum(axis=0) for label in range(n_classes)]
    return {"class_rows": np.bincount(labels, minlength=n_classes), "sums": np.ravel(sums), "products": products}
