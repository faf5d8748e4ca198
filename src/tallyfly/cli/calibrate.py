"""`tallyfly calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def calibrate(
    model_file: o.ModelFile,
    output: o.Output,
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SCORES...]", help="Score files and, if sealed, the answers; or one table with labels."),
    ] = None,
    sensitivity: Annotated[
        float | None, Option(metavar="S", help="Set the threshold that catches this part of the positive class.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class above this probability.")
    ] = None,
    positive: o.Positive = None,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    party: o.Whose = None,
    allow_unknown: o.AllowUnknown = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Correct a model's probabilities, and set its decision threshold."""
    from tallyfly.cli import scoring, steps, talk
    from tallyfly.errors import require
    from tallyfly.jobs.scoring import outcomes_on
    from tallyfly.judging import calibrating
    from tallyfly.judging.wording import calibration_in_words

    with talk.showing_notes():
        sources = sources or []
        steps.check_output(output, [model_file, *sources])
        model = scoring.open_classifier(model_file)
        wish = calibrating.Wish.checked(model, positive, threshold, sensitivity)
        if any(map(steps.is_table, sources)):
            require(len(sources) == 1, "give score files, or one table")
            table = scoring.ScoredTable(model, sources[0], reading, label, fraction, person, party, allow_unknown)
            model = calibrating.calibrated(model, outcomes_on(model, table.parts())[0], wish)
        else:
            require(fraction is None and not (label or person or party), "those options are for a table, not scores")
            if sources:
                model = calibrating.calibrated_by_files(model, sources, wish)
            else:
                model = calibrating.with_threshold(model, wish)
        for sentence in calibration_in_words(model):
            talk.say(sentence)
        steps.save(model, output, "the calibrated model", as_json)
