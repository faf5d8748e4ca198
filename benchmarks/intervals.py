"""How often the 95% intervals of pooled score files hold the true figure, with simulated noise."""

import numpy as np
from common import arguments, table
from scipy.special import softmax

from tallyfly.judging.binned import Binned, count_into
from tallyfly.judging.results import results_of
from tallyfly.judging.scorecard import Scorecard
from tallyfly.judging.wording import TITLES
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.score_bins import ScoreBins
from tallyfly.sums.score_payload import ScoreKind, ScoreLayout

POPULATION = 400_000
# The mean and spread of the true log-odds, the factor by which the model overstates them, and the classes.
WORLDS = {
    "even, AUC .86": (0.2, 1.9, 1.0, 2),
    "rare, overconfident": (-3.0, 1.3, 1.3, 2),
    "weak, AUC .65": (-1.0, 0.6, 1.0, 2),
    "strong, AUC .97": (0.0, 5.0, 1.0, 2),
    "four classes": (0.0, 1.5, 1.2, 4),
}
# Rows, sites, and each site's ε.
STUDIES = [(200, 1, None), (2000, 1, None), (250, 4, 1.0), (1000, 4, 1.0), (5000, 10, 1.0), (20_000, 2, 1.0)]


def population(world, rng):
    """Class numbers, and the model's scores."""
    mean, spread, factor, n_classes = world
    scores = rng.normal(mean, spread, (POPULATION, n_classes))
    if n_classes == 2:
        scores[:, 0] = 0
    truth = (rng.random((POPULATION, 1)) > softmax(scores, axis=1).cumsum(axis=1)[:, :-1]).sum(axis=1)
    return truth, scores * factor


def figures_of(outcomes, n_classes):
    return results_of(outcomes, range(n_classes), 1)


def exact_figures(truth, scores):
    card = Scorecard(scores.shape[1])
    card.add(truth, scores, scores.argmax(axis=1))
    return figures_of(card.outcomes(), scores.shape[1])


def pooled_figures(truth, scores, class_rows, n_sites, epsilon, rng):
    """The sum of the sites' files. A discrete Laplace draw is the difference of two geometric ones."""
    n_classes = scores.shape[1]
    bins = ScoreBins.coarse(class_rows, 0.0) if epsilon else ScoreBins.fine(n_classes, 0.0)
    layout = ScoreLayout(model="0" * 64, n_classes=n_classes, bins=bins)
    counts = np.zeros(layout.group_size, np.int64)
    count_into(counts, layout, truth, scores, scores.argmax(axis=1))
    noise = None
    if epsilon:
        noise = ScoreKind(layout).noise(Privacy(epsilon)).times(n_sites)
        draws = rng.geometric(-np.expm1(-1 / noise.widest_laplace), (2, n_sites, len(counts))).sum(axis=1)
        counts += draws[0] - draws[1]
    return figures_of(Binned.of(layout, counts, noise).outcomes(), n_classes)


def coverage(truth, scores, wanted, study, n_trials, rng):
    """For each figure, whether each interval that was given held it. The model learned four times the rows scored."""
    n_rows, n_sites, epsilon = study
    class_rows = 4 * n_rows * np.bincount(truth) / len(truth)
    held = {name: [] for name in TITLES}
    for _ in range(n_trials):
        rows = rng.integers(len(truth), size=n_rows)
        found = pooled_figures(truth[rows], scores[rows], class_rows, n_sites, epsilon, rng)
        for name, interval in found["intervals"].items():
            if interval:
                held[name].append(interval[0] <= wanted[name] <= interval[1])
    return held


def coverages(title, n_trials):
    """For each study, how often each figure's interval held; NaN if it was mostly withheld."""
    rng = np.random.default_rng(0)
    truth, scores = population(WORLDS[title], rng)
    wanted = exact_figures(truth, scores)
    for study in STUDIES:
        held = coverage(truth, scores, wanted, study, n_trials, rng)
        yield [np.mean(each) if len(each) > n_trials / 2 else np.nan for each in held.values()]


def row_of(words, shares):
    return [*words, *("-" if np.isnan(share) else f"{share:.1%}" for share in shares)]


def words_of(title, study):
    n_rows, n_sites, epsilon = study
    return title, f"{n_rows:,}", f"{n_sites} at ε = {epsilon:g}" if epsilon else "none"


if __name__ == "__main__":
    options = arguments(
        __doc__, trials={"type": int, "default": 1000}, sweep={"action": "store_true", "help": "each study by itself"}
    )
    found = [each for title in WORLDS for each in coverages(title, options.trials)]
    if options.sweep:
        words = [words_of(title, study) for title in WORLDS for study in STUDIES]
        table(["model", "rows", "noise", *TITLES.values()], map(row_of, words, found))
    else:
        summaries = {"least": np.nanmin, "median": np.nanmedian, "most": np.nanmax}
        table(["coverage", *TITLES.values()], (row_of([name], of(found, axis=0)) for name, of in summaries.items()))
