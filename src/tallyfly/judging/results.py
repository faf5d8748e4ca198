"""The figures of some `Outcomes`, with 95% intervals, as JSON can hold them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tallyfly.judging import measures
from tallyfly.judging.estimate import Estimate, Figure, Z, mean_of, non_negative, proportion, unbounded
from tallyfly.judging.line import fitted_line
from tallyfly.judging.outcomes import Outcomes
from tallyfly.judging.ranking import Ranking
from tallyfly.rows.labels import Label

FEWEST_ROWS = 5  # that a figure may rest on and still have an interval
Results = dict[str, Any]


def results_of(outcomes: Outcomes, classes: Sequence[Label], positive_class: int) -> Results:
    """With two classes, the figures that take a side are those of `positive_class`."""
    judge = _Judge(outcomes)
    by_class = [judge.of_class(number) for number in range(len(classes))]
    has_two = len(classes) == 2
    figures = {"accuracy": judge.accuracy(), "balanced_accuracy": judge.balanced_accuracy()}
    if has_two:
        figures |= judge.of_two(by_class, positive_class)
    else:
        figures |= judge.of_many()
    rows = np.maximum(outcomes.confusion.sum(axis=1), 0)
    return {
        "rows": max(round(outcomes.confusion.sum()), 0),
        "rows_per_person": outcomes.crowding,
        "noisy": outcomes.is_noisy,
        "majority_baseline": float(rows.max() / rows.sum()) if rows.any() else None,
        **_written(figures),
        "classes": list(classes),
        "positive": classes[positive_class] if has_two else None,
        "per_class": [
            {"class": label, "rows": round(n_rows), **_written(own)}
            for label, n_rows, own in zip(classes, rows.tolist(), by_class, strict=True)
        ],
        "confusion_matrix": np.maximum(np.rint(outcomes.confusion), 0).astype(np.int64).tolist(),
        "calibration_table": judge.table_of_two(positive_class) if has_two else judge.table_of_many(),
    }


def _written(figures: dict[str, Figure]) -> Results:
    intervals = {name: figure.interval and list(map(float, figure.interval)) for name, figure in figures.items()}
    return {name: figure.value for name, figure in figures.items()} | {"intervals": intervals}


def sure_rows(ranking: Ranking) -> float:
    """Of the class or of the rest, whichever are fewer, less what noise may have added."""
    return min(ranking.class_rows) - Z * ranking.doubt_in_class_rows


class _Judge:
    def __init__(self, outcomes: Outcomes) -> None:
        self._crowding = outcomes.crowding
        outcomes = outcomes.as_people()
        self._outcomes = outcomes
        self._noise = np.broadcast_to(outcomes.confusion_noise, outcomes.confusion.shape)
        self.actual = outcomes.confusion.sum(axis=1)
        self.n_rows = float(self.actual.sum())
        self._sure_of_class = self.actual - Z * np.sqrt(self._noise.sum(axis=1))
        self._sure_of_all = self.n_rows - Z * float(self._noise.sum()) ** 0.5

    def _can_give(self, n_sure: float) -> bool:
        """A noisy figure from few rows is the noise's own."""
        return n_sure >= FEWEST_ROWS if self._outcomes.is_noisy else n_sure > 0

    @staticmethod
    def _resting_on(n_sure: float, figure: Figure) -> Figure:
        return figure if n_sure >= FEWEST_ROWS else Figure(figure.value)

    def accuracy(self) -> Figure:
        if not self._can_give(self._sure_of_all):
            return Figure()
        value = self._outcomes.confusion.trace() / self.n_rows
        estimate = self._outcomes.from_confusion(value, (np.eye(len(self.actual)) - value) / self.n_rows)
        return self._resting_on(self._sure_of_all, proportion(estimate, self.n_rows))

    def _are_enough(self, n_classes_met: int) -> bool:
        """For a mean over the classes. Noise hides which have no rows, so it may not choose which to leave out."""
        return n_classes_met == len(self.actual) if self._outcomes.is_noisy else n_classes_met > 0

    def balanced_accuracy(self) -> Figure:
        """Over the classes that have rows."""
        met = [number for number, n_sure in enumerate(self._sure_of_class) if self._can_give(n_sure)]
        if not self._are_enough(len(met)):
            return Figure()
        recalls = [proportion(_part_of(self._outcomes.confusion[i], self._noise[i], i), self.actual[i]) for i in met]
        return self._resting_on(_second_most(self._sure_of_class), mean_of(recalls))

    def _rate(self, counts: np.ndarray, noise: np.ndarray, number: int, weights: np.ndarray | float = 1.0) -> Figure:
        n_sure = counts.sum() - Z * noise.sum() ** 0.5
        if not self._can_give(n_sure) or (counts * weights).sum() <= 0:
            return Figure()
        return self._resting_on(n_sure, proportion(_part_of(counts, noise, number, weights), counts.sum()))

    def of_class(self, number: int) -> dict[str, Figure]:
        confusion = self._outcomes.confusion
        is_it = np.arange(len(confusion)) == number
        either_way = confusion[number] + ~is_it * confusion[:, number]
        noise_either_way = self._noise[number] + ~is_it * self._noise[:, number]
        figures = {
            "recall": self._rate(confusion[number], self._noise[number], number),
            "precision": self._rate(confusion[:, number], self._noise[:, number], number),
            "f1": self._rate(either_way, noise_either_way, number, 1.0 + is_it),
            "roc_auc": Figure(),
            "pr_auc": Figure(),
            "observed_over_expected": Figure(),
        }
        ranking = self._outcomes.rankings[number]
        n_sure = sure_rows(ranking)
        if self._can_give(n_sure):
            n_rest, n_own = ranking.class_rows
            figures["roc_auc"] = self._resting_on(n_sure, proportion(measures.roc_auc(ranking), min(n_rest, n_own)))
            figures["pr_auc"] = self._resting_on(n_sure, proportion(measures.pr_auc(ranking), n_own / 2))
        n_sure = _sure_of_both(ranking)
        if self._can_give(n_sure) and (ratio := measures.observed_over_expected(ranking)):
            n_expected = max(float((ranking.counts * ranking.risks).sum()), 1e-9)
            figures["observed_over_expected"] = self._resting_on(n_sure, non_negative(ratio, n_expected))
        return figures

    def of_two(self, by_class: list[dict[str, Figure]], number: int) -> dict[str, Figure]:
        own = by_class[number]
        ranking = self._outcomes.rankings[number]
        brier = log_loss = Figure()
        if self._can_give(self._sure_of_all):
            losses = measures.surprise(ranking) + (1 - measures.OWN) * ranking.log_odds
            brier = self._resting_on(self._sure_of_all, proportion(measures.brier(ranking), self.n_rows))
            log_loss = self._resting_on(self._sure_of_all, non_negative(ranking.ratio(losses, 1.0), self.n_rows))
        return {
            "roc_auc": own["roc_auc"],
            "pr_auc": own["pr_auc"],
            "brier": brier,
            "log_loss": log_loss,
            "calibration_slope": self._slope(ranking),
            "observed_over_expected": own["observed_over_expected"],
            "sensitivity": own["recall"],
            "specificity": by_class[1 - number]["recall"],
        }

    def of_many(self) -> dict[str, Figure]:
        """Areas are means over the classes that have rows, and the Brier score is their sum."""
        rankings = self._outcomes.rankings
        met = [ranking for ranking in rankings if self._can_give(sure_rows(ranking))]
        figures = dict.fromkeys(("roc_auc", "pr_auc", "brier", "log_loss"), Figure())
        if self._are_enough(len(met)):
            n_sure = _second_most(map(sure_rows, met))
            n_own = len(met) ** 2 / sum(1 / min(ranking.class_rows) for ranking in met)
            for name, measure in (("roc_auc", measures.roc_auc), ("pr_auc", measures.pr_auc)):
                mean = _over_classes(list(map(measure, met)), 1 / len(met))
                figures[name] = self._resting_on(n_sure, proportion(mean, n_own / 2))
        n_sure = min(map(_sure_of_both, rankings))
        if self._can_give(n_sure):
            brier = _over_classes(list(map(measures.brier, rankings)), 1)
            figures["brier"] = self._resting_on(n_sure, non_negative(brier, self.n_rows))
            figures["log_loss"] = self._resting_on(n_sure, non_negative(self._log_loss_of_many(), self.n_rows))
        contest = self._outcomes.contest
        return figures | {"calibration_slope": self._slope(contest) if contest else Figure()}

    def _log_loss_of_many(self) -> Estimate:
        rankings = self._outcomes.rankings
        n_rows = max(sum(ranking.class_rows[1] for ranking in rankings), 1)
        value = sum((ranking.counts[1] * measures.surprise(ranking)).sum() for ranking in rankings) / n_rows
        parts = [each.estimate(value, measures.OWN * (measures.surprise(each) - value) / n_rows) for each in rankings]
        return Estimate(float(value), sum(part.sampling for part in parts), sum(part.noise for part in parts))

    def _slope(self, ranking: Ranking) -> Figure:
        line = fitted_line(ranking) if self._can_give(sure_rows(ranking)) else None
        return self._resting_on(sure_rows(ranking), unbounded(line.slope)) if line else Figure()

    def _table(self, ranking: Ranking) -> list[Results]:
        if _sure_of_both(ranking) < 2 * FEWEST_ROWS:
            return []
        return [
            {"rows": round(band.rows * self._crowding), "predicted": band.predicted}
            | _written({"observed": self._resting_on(band.rows, proportion(band.observed, band.rows))})
            for band in measures.bands(ranking)
        ]

    def table_of_two(self, number: int) -> list[Results]:
        return self._table(self._outcomes.rankings[number])

    def table_of_many(self) -> list[Results]:
        """Of the likelier of each row's two likeliest classes."""
        return self._table(self._outcomes.contest.folded()) if self._outcomes.contest else []


def _second_most(class_rows: Iterable[float]) -> float:
    """What a mean over the classes rests on. With one class, its own rows."""
    return min(sorted(class_rows)[-2:])


def _part_of(counts: np.ndarray, noise: np.ndarray, number: int, weights: np.ndarray | float = 1.0) -> Estimate:
    """The part that one of the weighed counts is of them all."""
    weighed = counts * weights
    value = float(weighed[number] / weighed.sum())
    squares = (weights * ((np.arange(len(counts)) == number) - value) / weighed.sum()) ** 2
    return Estimate(value, float((counts * squares).sum()), float((noise * squares).sum()))


def _sure_of_both(ranking: Ranking) -> float:
    return ranking.n_rows - Z * 2**0.5 * ranking.doubt_in_class_rows


def _over_classes(estimates: Sequence[Estimate], weight: float) -> Estimate:
    """Their weighed sum. A mistaken row moves two classes' figures together, which at most doubles the variance."""
    values, samplings, noises = np.array(estimates).T
    samplings = np.maximum(samplings, 0)
    sampling = min(2 * samplings.sum(), np.sqrt(samplings).sum() ** 2)
    return Estimate(float(weight * values.sum()), float(weight**2 * sampling), float(weight**2 * noises.sum()))
