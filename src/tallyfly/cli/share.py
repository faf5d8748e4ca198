"""`tallyfly share`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError
from tallyfly.io.tables.options import Reading


@o.reads_tables
def share(
    plan_file: o.PlanFile,
    data: o.Data,
    party: Annotated[str | None, Option(metavar="NAME", help="This party's name.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="The share to write.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="Add noise for ε-differential privacy.")] = None,
    delta: o.Delta = 0.0,
    no_privacy: Annotated[bool, Option("--no-privacy", help="Send exact counts.")] = False,
    version: Annotated[int, Option(metavar="N", help="A higher version replaces this party's earlier share.")] = 0,
    check: Annotated[bool, Option("--check", help="Write nothing; show how each column fits the plan.")] = False,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    allow_unknown: o.AllowUnknown = None,
    settings: o.Settings = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Count a table's rows under a plan, into a file to send."""
    if not check and (epsilon is None) != no_privacy:
        raise InvalidValueError("give one of --epsilon E, for a private share, and --no-privacy, for exact counts")
    if not check and not (party and output):
        raise InvalidValueError("a share needs --party NAME and -o FILE; --check needs neither")
    from tallyfly.batches import Batches
    from tallyfly.cli import steps, talk
    from tallyfly.cli.check import show_check
    from tallyfly.parameters import checked
    from tallyfly.release import require_can_be_private

    with talk.talking():
        if output and not check:
            steps.check_output(output, [plan_file, data])
            for name, value in {"party": party, "epsilon": epsilon, "delta": delta, "version": version}.items():
                checked(name, value)  # before the long read
        plan = steps.open_file(plan_file, "plan")
        if epsilon is not None:
            require_can_be_private(plan)
        batches = Batches.open(data, plan, reading, steps.selection(fraction, person, allow_unknown), label=label)
        if check or not output:
            return show_check(batches, as_json)
        model = o.with_settings(plan.estimator(**{"refine_rounds": 0} if plan.classes else {}), settings)
        for batch in talk.watched(batches, f"Counting {data}"):
            model.partial_fit(batch.X, batch.y)
        steps.say_held_out(batches)
        made = model.share(party, epsilon, delta, version)
        steps.save(made, output, f"the share of {party}, from {batches.n_rows:,} rows", as_json)
