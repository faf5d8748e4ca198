"""A readout as it applies to one tally: the kernels' rule, and how votes become log-likelihoods.

A small class has filled few of the cells that its rows will fall in, so it gets fewer votes than it deserves, whatever
the prior. The tally tells by how much: thinning its counts gives the vote that a class of any size gets from a row of
its own. A levelled readout makes up the difference, so that a class's size counts once, as its prior.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallyfly.base import threads
from tallyfly.base.layouts import along_rows
from tallyfly.kernels.cpu.counts import by_size
from tallyfly.plans.readout import Readout, Rule, is_noisy, prior_offsets
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.noisy_tally import NoisyTally
from tallyfly.sums.privacy import Noise

_DOUBT = 0.01  # keeps the log-odds of no vote, and of all votes, finite
_SLACK_ROWS = 3  # a class of a row or two is not made up in full, as so few rows say little
_BAYES_RESTRAINT = 0.35  # a small class's bayes votes also vary more, so making them up in full would favour it
_UNITS_READ = 32  # cells are wired at random, so the first of them speak for the rest
_ENTRIES_READ = 2**18
_SLOWINGS = np.geomspace(1e-12, 1, 160)
_LAPLACE_STEPS = 6
_OFFSET_DOUBT = 0.15  # how far, for each unit, an offset under noise is expected to be from 0


class _Company(NamedTuple):
    """How many other rows of its class a row finds in one of its cells, and how often."""

    others: np.ndarray
    chances: np.ndarray

    @classmethod
    def in_tally(cls, tally: CountTable) -> "_Company":
        layout = tally.layout
        n_cells = tally.n_cells  # a dict's cells have no order, so all are read
        if not tally.grows:
            one_unit = n_cells // layout.k
            n_cells = max(one_unit, min(_UNITS_READ * one_unit, _ENTRIES_READ // layout.n_classes))
        n_counts, totals = by_size(tally.first_cells(n_cells).ravel())
        occurs = n_counts > 0
        return cls(totals[occurs] / n_counts[occurs] - 1, totals[occurs] / max(totals.sum(), 1))

    def chances_of_any(self, kept: np.ndarray) -> np.ndarray:
        """[part kept, size] chances that one of the others is left, if only such a part of the rows is kept."""
        with np.errstate(under="ignore"):  # some libraries make every underflow an error
            return 1 - (1 - kept[:, None]) ** self.others

    def decay_votes(self, losses: np.ndarray) -> np.ndarray:
        """The mean vote under each decay of 1 - loss. Keeping a part of the rows is the same as that part of a loss."""
        return self.chances_of_any(losses) @ self.chances

    def bayes_votes(self, kept: np.ndarray, pseudo_count: float) -> np.ndarray:
        """The mean vote for each part of the rows kept, whose pseudo-count shrinks with it."""
        any_left = self.chances_of_any(kept)
        if_any = self.others / np.maximum(any_left, 1e-100)
        return (any_left * np.log1p(if_any / pseudo_count)) @ self.chances


@dataclass(frozen=True)
class Voting:
    """Arrays have an entry for each class."""

    readout: Readout
    rule: Rule
    n_units: int
    class_rows: np.ndarray
    boosts: np.ndarray | None = None  # see `evidence`
    own_votes: np.ndarray | None = None  # for bayes, the votes that a row of the class can expect
    shifts: np.ndarray | float = 0.0  # added to the evidence, for noise

    @classmethod
    def of(cls, readout: Readout, tally: CountTable, depth: int) -> "Voting":
        return tally.remembered(readout, lambda: _voting(readout, tally, tally.layout.k // depth))

    def evidence(self, votes: np.ndarray) -> np.ndarray:
        """Bayes votes, or for other kinds the log-odds of a unit's vote, whose gaps hold as a tally fills up.

        A boost multiplies the odds or, for bayes, the votes up to `own_votes`. So no votes are still no votes.
        exporting/templates/cell_weights.c has this in C.
        """
        votes = along_rows(votes)
        if self.readout.kind == "bayes":
            if self.boosts is None or self.own_votes is None:
                return votes
            return votes + np.minimum(votes, self.own_votes) * (self.boosts - 1)
        if self.boosts is not None:
            boosted = votes * self.boosts
            votes = self.n_units * boosted / (self.n_units - votes + boosted)
        return np.log((votes + self.doubt) / (self.n_units - votes + self.doubt))

    @property
    def doubt(self) -> float:
        return _DOUBT * self.n_units

    def offsets(self, prior: np.ndarray | None) -> np.ndarray:
        """What is added to sharpness × evidence, to give log-probabilities up to a constant."""
        readout = self.readout
        rows = self.class_rows
        for_noise = readout.sharpness * self.shifts
        if prior is None:
            return for_noise + prior_offsets(rows, rows, readout.prior_weight)
        # What is left of the prior weight mends the evidence, and stays: a higher prior never lowers a class's score.
        mending = readout.prior_weight - 1 if readout.levelled else min(readout.prior_weight, 0)
        return for_noise + mending * np.log(np.maximum(rows, 1) / max(rows.max(), 1)) + prior_offsets(rows, prior, 1)


def _voting(readout: Readout, tally: CountTable, n_units: int) -> Voting:
    if readout.kind == "bayes" and isinstance(tally, NoisyTally):
        if not readout.levelled:
            shifts = _empty_cell_shifts(readout, tally, n_units)
            return Voting(readout, readout.rule(tally), n_units, tally.class_rows, shifts=shifts)
        if is_noisy(tally):
            shifts = _midway_shifts(readout, tally) * n_units
            return Voting(readout, readout.rule(tally), n_units, tally.likely_rows, shifts=shifts)
    rows = tally.class_rows
    if not readout.levelled:
        return Voting(readout, readout.rule(tally), n_units, rows)
    if tally.layout.one_bit:  # its counts cannot be thinned, so its votes keep the classes' sizes in them
        readout = replace(readout, prior_weight=readout.prior_weight if readout.kind == "bayes" else 0.0)
        return Voting(readout, readout.rule(tally), n_units, rows)
    company = tally.remembered("company", lambda: _Company.in_tally(tally))
    kept = (rows + _SLACK_ROWS) / (rows.max() + _SLACK_ROWS)
    if readout.kind == "bayes":
        own = company.bayes_votes(kept, readout.pseudo_counts(tally).max()) + 1e-9
        boosts = own.max() / own - _BAYES_RESTRAINT * (1 - own / own.max())
        return Voting(readout, readout.rule(tally), n_units, rows, boosts, own * n_units)
    readout = _unsaturated(readout, tally, company)
    own = company.decay_votes(kept * (1 - readout.decay))
    odds = (own + 1e-9) / (1 - own + _DOUBT / 4)
    boosts = np.minimum(odds.max() / odds, 1 / kept)  # rows that repeat would make thinning seem to cost far more
    return Voting(readout, readout.rule(tally), n_units, rows, boosts)


def _unsaturated(readout: Readout, tally: CountTable, company: _Company) -> Readout:
    """With its decay settled, and slowed where rows crowd so that every class would get nearly all votes."""
    losses = 1 - readout.decay_at(tally.class_rows.sum(), tally.noise).reshape(1)
    if readout.most_vote and company.decay_votes(losses)[0] > readout.most_vote:
        slower = losses * _SLOWINGS
        losses[0] = np.interp(readout.most_vote, company.decay_votes(slower), slower)
    return replace(readout, decay=float(1 - losses[0]), decay_rows=None)


def _empty_cell_shifts(readout: Readout, tally: NoisyTally, n_units: int) -> np.ndarray:
    """Without noise an empty cell is equally likely in every class, so votes leave that term out."""
    layout = tally.layout
    pseudo_counts = readout.pseudo_counts(tally)
    by_partition = tally.table.reshape(layout.n_partitions, -1, layout.n_classes)
    totals = np.maximum(by_partition, 0).sum(axis=1, dtype=np.float64)
    empty = pseudo_counts / (totals + pseudo_counts * by_partition.shape[1])
    return np.log(empty).mean(axis=0) * n_units


def _midway_shifts(readout: Readout, tally: NoisyTally) -> np.ndarray:
    """For one unit. Noise biases each class's votes by another amount, the more so the rarer the class.

    True log-likelihood ratios have 0 about midway between their means over a class's own rows and over the others.
    Both means are sums over the counts, once each count's part in its own vote is taken out: a row's by leaving it
    out, and the noise's by Stein's lemma.
    """
    table = tally.table
    pseudo_counts = readout.pseudo_counts(tally)
    shares = tally.likely_rows / tally.likely_rows.sum()

    def vote(counts: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(counts, 0) / pseudo_counts)

    sums = np.zeros((6, len(shares)))
    for span in threads.spans(len(table), max(1, _ENTRIES_READ // len(shares))):
        counts = table[span].astype(np.float64)
        votes = vote(counts)
        own_part = counts * (votes - vote(counts - 1)) + _covariance_with_noise(vote, counts - 1, tally.noise)
        leads = votes - (votes * shares).sum(axis=1, keepdims=True)
        everyone = counts.sum(axis=1, keepdims=True)
        sums += [each.sum(axis=0) for each in (counts, leads, leads**2, counts * leads, everyone * leads, own_part)]
    totals, lead_sums, lead_squares, own_sums, pooled_sums, own_parts = sums
    usual = lead_sums / len(table)  # taken out first, as it would only multiply the noise in the totals
    weights = tally.likely_rows * float(tally.layout.k)
    own = (own_sums - usual * totals - own_parts * (1 - shares)) / weights
    pooled = (pooled_sums - usual * totals.sum() - own_parts + shares @ own_parts) / weights.sum()
    own_variance = tally.noise.variance * (lead_squares - usual * lead_sums) / weights**2
    trust = _OFFSET_DOUBT**2 / (_OFFSET_DOUBT**2 + np.maximum(own_variance, 0) / 4)
    return -(usual + pooled + trust * (own - pooled) / 2)


def _covariance_with_noise(vote: Callable[[np.ndarray], np.ndarray], counts: np.ndarray, noise: Noise) -> np.ndarray:
    """Stein's lemma: the variance times the vote's slope, which for Laplace noise is taken one more draw away."""
    gaussian_variance = noise.variance - noise.laplace_variance
    covariance = gaussian_variance * (vote(counts + 1) - vote(counts - 1)) / 2
    if scale := noise.widest_laplace:
        for step, weight in zip(*np.polynomial.laguerre.laggauss(_LAPLACE_STEPS), strict=True):
            rise = vote(counts + step * scale) - vote(counts - step * scale)
            covariance += noise.laplace_variance * weight * rise / (2 * scale)
    return covariance
