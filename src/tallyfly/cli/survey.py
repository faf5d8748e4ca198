"""`tallyfly survey`."""

from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def survey(
    data: o.Data,
    output: o.Output,
    label: o.Label = None,
    no_privacy: Annotated[bool, Option("--no-privacy", help="Accept that it reveals the columns' values.")] = False,
    ignore: o.Ignore = None,
    keep: o.Keep = None,
    category: o.Category = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Summarise a table's columns, for making a plan."""
    if not no_privacy:
        raise InvalidValueError(
            "a survey reveals the values in each column, so it needs --no-privacy; a plan from --schema needs no survey"
        )
    from tallyfly.cli import listings, steps, talk
    from tallyfly.tables.columns.choosing import Choices
    from tallyfly.tables.formats.opening import open_table
    from tallyfly.tables.surveys import fit_to_send, profile_table

    with talk.showing_notes():
        steps.check_output(output, [data])
        table = open_table(data, reading, [label] if label else [])
        with talk.progress(f"Surveying {data}") as advance:
            found = profile_table(table, label, Choices(ignore, keep, category), advance)
        what = f"a survey of {found.n_rows:,} rows"
        if not label:
            what += " with no --label, for novelty detection"
        listings.show_survey(fit_to_send(found), listings.beside_json(as_json))
        steps.save(found, output, what, as_json)
