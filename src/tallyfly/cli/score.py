"""`tallyfly score`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.cli.sending import Sending, say_spent, sends
from tallyfly.errors import require
from tallyfly.tables.formats.options import Reading


@o.reads_tables
@sends()
def score(
    model_file: o.ModelFile,
    data: o.Data,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    party: o.Whose = None,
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
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A score file, to send.")] = None,
    *,
    sending: Sending,
    allow_unknown: o.AllowUnknown = None,
    assignments: o.Assignments = None,
    as_json: o.Json = False,
    reading: Reading,
) -> None:
    """Judge a model on rows with labels; with -o, count the results into a file to send."""
    require(by or not (by_values or by_cuts), "--by-value and --by-cut need --by COL")
    if output:
        sending.require_choice("score file")
        sending.require_consistent(person)
        require(party, "a score file needs --party NAME")
    else:
        require(sending == Sending(), "options of privacy and keys are for a score file, which needs -o FILE")
    from tallyfly.cli import scoring, steps, talk
    from tallyfly.jobs.score_files import ScoreJob
    from tallyfly.jobs.scoring import evaluated
    from tallyfly.judging.groups import Grouping

    with talk.showing_notes():
        model = scoring.open_classifier(model_file, assignments)
        grouping = Grouping.of(model.plan.columns, by, by_values or (), by_cuts or ()) if by else None
        if sending.epsilon is not None:  # a row that settled how others are read would move more than noise covers
            reading = replace(reading, infer=False)
        table = scoring.ScoredTable(model, data, reading, label, fraction, person, party, allow_unknown)
        if not (output and party):
            results = evaluated(model, table.parts(grouping), grouping, positive)
            results["unlabelled"] = table.report.n_unlabelled
            return talk.show_json(results) if as_json else scoring.show_results(results)
        steps.check_output(output, [model_file, data, *sending.inputs])
        job = ScoreJob(model, sending.sender(party), grouping, sending.rows_per_person)
        scored = job.count(table.parts(grouping, sending.may_hide_people))
        sent = job.release(scored, table.split)
        sending.say_left_out(table.report.n_rows - scored.n_rows)
        what = f"the score file of {party}, from {scored.n_rows:,} rows"
        steps.save(sent, output, what, as_json)
        say_spent(job.sender)
        if job.sender.ledger and job.sender.privacy and table.split.person:
            talk.say(f"That total holds only if each person had the same {table.split.person!r} in every release.")
