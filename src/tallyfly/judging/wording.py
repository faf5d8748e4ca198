"""Figures in words, for the terminal and the report alike."""

from collections.abc import Sequence

from tallyfly.judging.results import Results
from tallyfly.model.classifier import Classifier

TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "pr_auc": "precision-recall AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "brier": "Brier score",
    "log_loss": "log loss",
    "calibration_slope": "calibration slope",
    "observed_over_expected": "observed / expected",
}
TOO_FEW = "too few rows"
_MOST_NAMES = 16
_WIDEST_FOR_THREE_PLACES = 0.25


def _places(results: Results, name: str) -> int:
    low, high = results["intervals"][name]
    return 3 if high - low <= _WIDEST_FOR_THREE_PLACES else 2


def value_in_words(results: Results, name: str) -> str:
    """To no more places than its interval supports."""
    if results[name] is None:
        return "-"
    if results["intervals"][name] is None:
        return TOO_FEW
    return f"{results[name]:.{_places(results, name)}f}"


def interval_in_words(results: Results, name: str) -> str:
    if results["intervals"][name] is None:
        return ""
    return " to ".join(f"{end:.{_places(results, name)}f}" for end in results["intervals"][name])


def in_words(results: Results, name: str) -> str:
    interval = interval_in_words(results, name)
    value = value_in_words(results, name)
    return f"{value} ({interval})" if interval else value


def rows_in_words(n_rows: int, is_noisy: bool) -> str:
    return f"about {n_rows:,}" if is_noisy else f"{n_rows:,}"


def names_in_words(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def calibration_in_words(model: Classifier) -> list[str]:
    calibration = model.calibration
    if calibration is None:
        return []
    sentences = []
    has_two = model.plan.n_classes == 2
    positive = model.classes[calibration.positive]
    if calibration.rows:
        parties = list(dict.fromkeys(part.party for part in calibration.scores))
        sources = [f"the score files of {names_in_words(parties)}"] if parties else []
        if calibration.has_own_rows:
            sources.append("a table")
        offset = calibration.offset if calibration.positive else -calibration.offset
        change = f"the log-odds of {positive} are" if has_two else "scores are"
        change += f" multiplied by {calibration.slope:.3g}"
        if has_two:
            change += f", and moved by {offset:+.3g}"
        privacy = "with noise" if calibration.is_private else "with no privacy"
        sentences.append(f"Calibrated on {' and on '.join(sources)}, {privacy}: {change}.")
    if has_two:
        reason = f", chosen for a sensitivity of {calibration.sensitivity:g}" if calibration.sensitivity else ""
        sentences.append(f"It predicts {positive} above a probability of {calibration.threshold:.3g}{reason}.")
    return sentences
