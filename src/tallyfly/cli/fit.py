"""`tallyfly fit`."""

from tallyfly.cli import options as o
from tallyfly.io.tables.options import Reading


@o.reads_tables
def fit(
    data: o.Data,
    output: o.Output,
    label: o.Label = None,
    model: o.Model = o.Family.wisard,
    settings: o.Settings = None,
    ignore: o.Ignore = None,
    keep: o.Keep = None,
    category: o.Category = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Learn a model from one table."""
    from tallyfly.cli import steps, talk
    from tallyfly.columns.choosing import Choices
    from tallyfly.describing import FAMILIES

    with talk.talking():
        steps.check_output(output, [data])
        estimator, chosen = steps.new_estimator(model, settings), Choices(ignore, keep, category)
        X, y = steps.read_sample(data, reading, estimator, label, chosen, steps.selection(fraction, person))
        estimator.fit(X, y)
        steps.show_columns(estimator.plan_, steps.beside_json(as_json))
        steps.save(estimator, output, f"a {FAMILIES[model]} of {len(X):,} rows", as_json)
