"""`tallyfly export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.errors import require
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def export(
    model_file: o.ModelFile,
    output: o.Output,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Rows on which to measure the cost. They change nothing.")
    ] = None,
    max_bytes: Annotated[
        int | None, Option(min=1, metavar="N", help="Prune and round the model, to fit its tables and code in N bytes.")
    ] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="What every name in the header starts with.")] = "model",
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    party: o.Whose = None,
    allow_unknown: o.AllowUnknown = None,
    calibrate: o.Calibrate = None,
    assignments: o.Assignments = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Write a model as one C header, for a microcontroller or any program in C or C++."""
    is_about_rows = label or fraction is not None or person or party or allow_unknown
    require(data or not is_about_rows, "those options are for a table to measure the cost on; give it after MODEL")
    from tallyfly.cli import scoring, settings, steps, talk
    from tallyfly.exporting.export import export_model
    from tallyfly.model.novelty_filter import NoveltyFilter

    with talk.showing_notes():
        steps.check_output(output, [model_file, data, calibrate])
        model = settings.apply(steps.open_file(model_file, "model"), assignments, bool(calibrate))
        ordinary = steps.calibrate(model, calibrate, reading) if calibrate else None
        parts = None
        if data:
            parts = scoring.ScoredTable(model, data, reading, label, fraction, person, party, allow_unknown).any_rows()
        facts = export_model(model, output, name, max_bytes, parts, ordinary)
        _say_what(facts, output)
        if isinstance(model, NoveltyFilter) and model.threshold is None:
            talk.say("note: this merged model has no threshold, so it flags no row; --calibrate DATA sets one")
        if as_json:
            talk.show_json({"output": str(output), **facts})
        elif facts["cost"]:
            _show_cost(facts["cost"])
        elif max_bytes:
            talk.say("To see what that cost, give a table after the model.")


def _say_what(facts: dict[str, Any], output: Path) -> None:
    from tallyfly.cli import talk

    talk.say(f"Wrote {output}: at most {facts['bytes']:,} bytes once built, {facts['table_bytes']:,} of them tables.")
    n_units, n_kept = facts["units"]
    if n_kept < n_units:
        talk.say(f"It keeps {n_kept:,} of the model's {n_units:,} RAMs or winning cells.")
    if facts["private"]:
        talk.say("This header is made only from private counts, so it reveals no more than they do.")
    else:
        talk.say("This header, and any program built from it, is not protected by noise: guard it as you do the model.")


def _show_cost(cost: dict[str, Any]) -> None:
    from tallyfly.cli import talk

    titles = {
        "accuracy": "accuracy",
        "rarest_recall": f"recall of the rarest class, {cost.get('rarest_class')}",
        "log_loss": "log loss",
        "flagged": "part flagged",
    }
    lines = [(title, *(f"{value:.4f}" for value in cost[name])) for name, title in titles.items() if name in cost]
    for name, title in {"agreement": "same prediction", "score_change": "mean change in the score"}.items():
        if name in cost:
            lines.append((title, "", f"{cost[name]:.4f}"))
    talk.show_table((f"on {cost['rows']:,} rows", "model", "header"), lines, "<>")
