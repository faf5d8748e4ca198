"""How much the cells count beside the additive part. Neither wins everywhere, and the sums hint at which will."""

import math

import numpy as np

from tallyfly.kernels.cpu.purity import left_out_gain
from tallyfly.sums.count_table import CountTable

_MOST_WEIGHT = 0.95
_ENTRIES_READ = 2**20  # cells are wired at random, so the first of them speak for the rest
USUAL_SKILL = 0.15
_HALF_CLEAR = 0.6  # the clarity at which half the skill is believed


def cells_weight(leaning: float, cells_skill: float, separation: float) -> float:
    """The weight of the cells' log-probabilities. The additive part's have the rest."""
    for_cells = leaning * cells_skill
    for_additive = 1 - math.exp(-separation / 8)  # 1 less the overlap of two normal classes so far apart
    if for_cells <= 0:
        return 0.0
    weight = float(for_cells / (for_cells + for_additive))
    return round(min(weight, _MOST_WEIGHT), 3)  # so that the order of a dict's cells cannot sway it


def skill_of(tally: CountTable) -> float:
    """The part of the doubt about a row's class that a single one of its cells removes, with that row left out."""
    shares = tally.class_rows / max(tally.class_rows.sum(), 1)
    entropy = -np.sum(shares * np.log(np.where(shares > 0, shares, 1)))
    if entropy <= 0:
        return 0.0
    if tally.layout.one_bit or tally.layout.by_class:  # such counts cannot be compared across classes
        return USUAL_SKILL
    n_read = tally.n_cells if tally.grows else max(1, _ENTRIES_READ // len(shares))  # a dict's cells have no order
    skill = max(left_out_gain(tally.first_cells(n_read), shares) / entropy, 0.0)
    if tally.noise.is_negligible:
        return skill
    return min(skill, USUAL_SKILL) / (1 + (_HALF_CLEAR / _clarity(tally)) ** 3)  # noise too makes cells look pure


def _clarity(tally: CountTable) -> float:
    """A small class's typical count, in deviations of the noise. Rows crowd into about the root of a unit's cells."""
    class_rows = 1 / np.mean(1 / tally.class_rows)
    return class_rows / math.sqrt(tally.n_cells / tally.layout.k) / tally.noise.deviation
