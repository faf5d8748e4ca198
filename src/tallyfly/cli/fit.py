"""`tallyfly fit`."""

from dataclasses import replace

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def fit(
    data: o.Tables,
    output: o.Output,
    label: o.Label = None,
    model: o.Model = o.Family.wisard,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    keep: o.Keep = None,
    category: o.Category = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Learn a model from one party's rows."""
    from tallyfly.cli import listings, steps, talk
    from tallyfly.cli.settings import parsed
    from tallyfly.cli.sources import Sources
    from tallyfly.plans.settings import Settings
    from tallyfly.tables.columns.choosing import Choices

    with talk.showing_notes():
        settings = parsed(Settings(model.value), assignments)
        selection = replace(steps.selection(fraction, person), finds_persons=settings.refine_rounds > 0)
        sources = Sources(data, scheduler, reading, selection, label)
        steps.check_output(output, sources.paths)
        fitted = sources.fit(settings, Choices(ignore, keep, category))
        listings.show_columns(fitted.plan, listings.beside_json(as_json))
        steps.save(fitted, output, f"a {settings.family.title} of {fitted.n_rows:,} rows", as_json)
