"""Figures in words, for the terminal and the report alike."""

from tallyfly.judging.results import Results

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
