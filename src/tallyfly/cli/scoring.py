"""The model and table that `score` and `calibrate` read, and a model's figures in the terminal."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tallyfly.cli import settings, steps, talk
from tallyfly.cli.talk import show, show_table
from tallyfly.errors import InvalidValueError
from tallyfly.jobs.scoring import Labelled, carried_for, labelled_in
from tallyfly.jobs.splits import held_out_rows, split_of
from tallyfly.judging.groups import Grouping
from tallyfly.judging.results import Results
from tallyfly.judging.wording import TITLES, in_words, interval_in_words, names_in_words, rows_in_words, value_in_words
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.rows.blocks import Rows
from tallyfly.tables.batches import Batches
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.report import Report
from tallyfly.tables.selection import Selection

_MOST_CLASSES_SHOWN = 40
_OF_A_GROUP = ("roc_auc", "accuracy", "brier", "calibration_slope", "observed_over_expected")


def open_classifier(path: Path, assignments: list[str] | None = None) -> Classifier:
    model = settings.apply(steps.open_file(path, "model"), assignments)
    if not isinstance(model, Classifier):
        raise InvalidValueError(f"{path} is a novelty model, which has no classes to score; use predict")
    return model


class ScoredTable:
    """A table's rows with labels, or those of them that were held out."""

    def __init__(
        self,
        model: Model,
        path: Path,
        reading: Reading,
        label: str | None,
        fraction: float | None,
        person: str | None,
        party: str | None,
        allow_unknown: list[str] | None,
    ) -> None:
        holdout = None if fraction is None else held_out_rows(model, fraction, person, reading.missing, party)
        if holdout is None and any(split and split.fraction for split in model.splits().values()):
            talk.say("note: every row is scored, also any that the model learned; --holdout scores those kept back")
        self._model = model
        self._path = path
        self._reading = reading
        self._label = label
        self._selection = Selection(person, holdout, allow_unknown=allow_unknown or (), finds_persons=True)
        self.split = split_of(self._selection, reading.missing)
        self.report = Report()  # whole after the last part

    def parts(self, grouping: Grouping | None = None, may_hide_people: bool = False) -> Iterator[Labelled]:
        selection = replace(self._selection, carry=carried_for(grouping), seek_people=may_hide_people)
        batches = Batches.open(self._path, self._model.plan, self._reading, selection, label=self._label)
        yield from labelled_in(talk.watched(batches, f"Scoring {self._path}"), self._model, grouping)
        self.report = batches.report
        self.report.require_one_row_each(str(self._path))

    def any_rows(self) -> Iterator[tuple[Rows, np.ndarray | None]]:
        """With their class numbers, if the table has labels."""
        plan = self._model.plan
        batches = Batches.open(self._path, plan, self._reading, self._selection, "if present", self._label)
        for batch in talk.watched(batches, f"Scoring {self._path}"):
            yield rows_under(plan, self._model.device, batch.X), batch.class_numbers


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


def show_pooled(results: Results) -> None:
    _show_figures(results)
    show()
    show_groups("site", {names_in_words(site["parties"]): site for site in results["sites"]})
    for division in results["divisions"]:
        show()
        show_groups(division["by"], division["groups"])


def _show_figures(results: Results) -> None:
    width = max(map(len, TITLES.values())) + 2
    show("rows".ljust(width) + rows_in_words(results["rows"], results["noisy"]))
    if results["rows_per_person"] > 1:
        show("rows of a person".ljust(width) + f"{results['rows_per_person']:.3g}  (the intervals allow for that)")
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
