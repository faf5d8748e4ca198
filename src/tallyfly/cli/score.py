"""`tallyfly score`."""

from typing import Annotated, Any

from typer import Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading

_MOST_CLASSES_SHOWN = 40


@o.reads_tables
def score(
    model_file: o.ModelFile,
    data: o.Data,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    party: Annotated[str | None, Option(metavar="NAME", help="Whose table it is, to check --holdout against.")] = None,
    allow_unknown: o.AllowUnknown = None,
    assignments: o.Assignments = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Judge a model on a table with labels, or on its held-out rows."""
    from tallyfly.cli import settings, steps, talk
    from tallyfly.cli.scoring import Scorecard
    from tallyfly.errors import InvalidValueError
    from tallyfly.jobs.splits import held_out_rows
    from tallyfly.model.classifier import Classifier
    from tallyfly.tables.batches import Batches
    from tallyfly.tables.inputs import rows_under
    from tallyfly.tables.selection import Selection

    with talk.showing_notes():
        model = settings.apply(steps.open_file(model_file, "model"), assignments)
        if not isinstance(model, Classifier):
            raise InvalidValueError(f"{model_file} is a novelty model, which has no classes to score; use predict")
        holdout = None if fraction is None else held_out_rows(model, fraction, person, reading.missing, party)
        if holdout is None and any(split and split.fraction for split in model.splits().values()):
            talk.say("note: every row is scored, also any that the model learned; --holdout scores those kept back")
        selection = Selection(person, holdout, allow_unknown=allow_unknown or ())
        batches = Batches.open(data, model.plan, reading, selection, label=label)
        card = Scorecard(model.classes.tolist())
        for batch in talk.watched(batches, f"Scoring {data}"):
            card.add(batch.class_numbers, model.probabilities(rows_under(model.plan, model.device, batch.X)))
        results = card.results() | {"unlabelled": batches.report.n_unlabelled}
        (talk.show_json if as_json else _show)(results)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _show(results: dict[str, Any]) -> None:
    from tallyfly.cli.talk import show, show_table

    show(f"rows               {results['rows']:,}")
    show(f"accuracy           {results['accuracy']:.3f}  (majority baseline {results['majority_baseline']:.3f})")
    show(f"balanced accuracy  {results['balanced_accuracy']:.3f}")
    show(f"ROC AUC            {_figure(results['roc_auc'])}")
    show()
    figures = ("recall", "precision", "f1")
    rows = [(c["class"], f"{c['rows']:,}", *(_figure(c[name]) for name in figures)) for c in results["per_class"]]
    show_table(("class", "rows", "recall", "precision", "F1"), rows, "<>")
    show()
    classes = results["classes"]
    if len(classes) > _MOST_CLASSES_SHOWN:
        return show("The confusion matrix is too wide to show; --json has it.")
    show("Confusion matrix: a row for each true class, a column for each predicted one.")
    show_table(("", *classes), [(c, *row) for c, row in zip(classes, results["confusion_matrix"], strict=True)], "<>")
