"""`tallyfly fit`."""

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def fit(
    data: o.Tables,
    output: o.Output,
    label: o.Label = None,
    model: o.Model = o.Family.wisard,
    settings: o.Settings = None,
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
    from tallyfly.cli.describing import FAMILIES
    from tallyfly.cli.sources import Sources
    from tallyfly.tables.columns.choosing import Choices

    with talk.showing_notes():
        sources = Sources(data, scheduler, reading, steps.selection(fraction, person), label)
        steps.check_output(output, sources.paths)
        estimator, chosen = steps.new_estimator(model, settings), Choices(ignore, keep, category)
        if sources.is_one_table:
            estimator.fit(*steps.read_sample(sources.paths[0], reading, estimator, label, chosen, sources.selection))
        else:
            estimator = sources.fit(estimator, chosen)
        n_rows = estimator.tally_.class_rows.sum()
        listings.show_columns(estimator.plan_, listings.beside_json(as_json))
        steps.save(estimator, output, f"a {FAMILIES[model]} of {n_rows:,} rows", as_json)
