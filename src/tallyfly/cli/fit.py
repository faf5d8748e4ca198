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
    from tallyfly.jobs.splits import split_of
    from tallyfly.model.making import new_model
    from tallyfly.planning.basis import Basis
    from tallyfly.planning.planner import plan_from
    from tallyfly.plans.settings import Settings
    from tallyfly.tables.columns.choosing import Choices

    with talk.showing_notes():
        settings = parsed(Settings(model.value), assignments)
        selection = replace(steps.selection(fraction, person), finds_persons=settings.refine_rounds > 0)
        sources = Sources(data, scheduler, reading, selection, label)
        steps.check_output(output, sources.paths)
        chosen = Choices(ignore, keep, category)
        if sources.is_one_table:
            rows, labels, found = steps.read_sample(data[0], reading, settings, label, chosen, sources.selection)
            declared = found if len(found) > 1 else None  # a rare class may be wholly among the rows held out
            plan = plan_from(Basis.of_sample(settings, rows, labels), settings, declared)
            fitted = new_model(plan, settings).fit(rows, labels)
            fitted.split = split_of(sources.selection, reading.missing)
        else:
            fitted = sources.fit(settings, chosen)
        listings.show_columns(fitted.plan, listings.beside_json(as_json))
        steps.save(fitted, output, f"a {settings.family.title} of {fitted.n_rows:,} rows", as_json)
