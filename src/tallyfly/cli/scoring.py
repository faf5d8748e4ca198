"""A model's figures, in the terminal."""

from tallyfly.cli.talk import show, show_table
from tallyfly.judging.results import Results
from tallyfly.judging.wording import TITLES, in_words, interval_in_words, rows_in_words, value_in_words

_MOST_CLASSES_SHOWN = 40
_OF_A_GROUP = ("roc_auc", "accuracy", "brier", "calibration_slope", "observed_over_expected")


def show_results(results: Results) -> None:
    _show_figures(results)
    show()
    _show_classes(results)
    if results["calibration_table"]:
        show()
        _show_calibration(results)
    if "groups" in results:
        show()
        show_groups(results["by"], results["groups"])


def _show_figures(results: Results) -> None:
    width = max(map(len, TITLES.values())) + 2
    show("rows".ljust(width) + rows_in_words(results["rows"], results["noisy"]))
    if results["positive"] is not None:
        show("positive class".ljust(width) + str(results["positive"]))
    for name, title in TITLES.items():
        if name not in results:
            continue
        remarks = []
        if interval := interval_in_words(results, name):
            if name == "accuracy":
                remarks.append(f"majority baseline {results['majority_baseline']:.3f}")
            remarks.append(f"95% interval {interval}")
        line = title.ljust(width) + value_in_words(results, name)
        show(f"{line}  ({'; '.join(remarks)})" if remarks else line)


def _show_classes(results: Results) -> None:
    figures = ("recall", "precision", "f1")
    rows = [
        (each["class"], f"{each['rows']:,}", *(value_in_words(each, name) for name in figures))
        for each in results["per_class"]
    ]
    show_table(("class", "rows", "recall", "precision", "F1"), rows, "<>")
    show()
    classes = results["classes"]
    if len(classes) > _MOST_CLASSES_SHOWN:
        return show("The confusion matrix is too wide to show; --json has it.")
    show("Confusion matrix: a row for each true class, a column for each predicted one.")
    show_table(("", *classes), [(c, *row) for c, row in zip(classes, results["confusion_matrix"], strict=True)], "<>")


def _show_calibration(results: Results) -> None:
    if results["positive"] is None:
        show("Calibration: how often the likeliest class beat the next, where one of them was right.")
    else:
        show(f"Calibration: how often the class was {results['positive']}, by predicted probability.")
    rows = [
        (f"{band['rows']:,}", f"{band['predicted']:.3f}", in_words(band, "observed"))
        for band in results["calibration_table"]
    ]
    show_table(("rows", "predicted", "observed"), rows, ">><")


def show_groups(title: str, groups: dict[str, Results]) -> None:
    names = [name for name in _OF_A_GROUP if all(name in results for results in groups.values())]
    rows = [
        (group, rows_in_words(results["rows"], results["noisy"]), *(in_words(results, name) for name in names))
        for group, results in groups.items()
    ]
    show_table((title, "rows", *map(TITLES.__getitem__, names)), rows, "<><")
