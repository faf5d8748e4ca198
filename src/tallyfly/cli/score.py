"""`tallyfly score`."""

from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def score(
    model_file: o.ModelFile,
    data: o.Data,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    party: Annotated[str | None, Option(metavar="NAME", help="Whose table it is, to check --holdout against.")] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also give the figures for each value of this column.")
    ] = None,
    by_values: Annotated[
        list[str] | None, Option("--by-value", metavar="TEXT", help="One of --by's groups; the rest go together.")
    ] = None,
    by_cuts: Annotated[
        list[float] | None, Option("--by-cut", metavar="X", help="Where one of --by's groups ends, if it is a number.")
    ] = None,
    positive: o.Positive = None,
    allow_unknown: o.AllowUnknown = None,
    assignments: o.Assignments = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Judge a model on a table with labels, or on its held-out rows."""
    from tallyfly.cli import settings, steps, talk
    from tallyfly.cli.scoring import show_results
    from tallyfly.errors import InvalidValueError, require
    from tallyfly.jobs.scoring import carried_for, evaluated, labelled_in
    from tallyfly.jobs.splits import held_out_rows
    from tallyfly.judging.groups import Grouping
    from tallyfly.model.classifier import Classifier
    from tallyfly.tables.batches import Batches
    from tallyfly.tables.selection import Selection

    require(by or not (by_values or by_cuts), "--by-value and --by-cut need --by COL")
    with talk.showing_notes():
        model = settings.apply(steps.open_file(model_file, "model"), assignments)
        if not isinstance(model, Classifier):
            raise InvalidValueError(f"{model_file} is a novelty model, which has no classes to score; use predict")
        holdout = None if fraction is None else held_out_rows(model, fraction, person, reading.missing, party)
        if holdout is None and any(split and split.fraction for split in model.splits().values()):
            talk.say("note: every row is scored, also any that the model learned; --holdout scores those kept back")
        grouping = Grouping.of(model.plan, by, by_values or (), by_cuts or ()) if by else None
        selection = Selection(person, holdout, carried_for(grouping), allow_unknown or ())
        batches = Batches.open(data, model.plan, reading, selection, label=label)
        parts = labelled_in(talk.watched(batches, f"Scoring {data}"), model, grouping)
        results = evaluated(model, parts, grouping, positive) | {"unlabelled": batches.report.n_unlabelled}
        (talk.show_json if as_json else show_results)(results)
