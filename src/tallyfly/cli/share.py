"""`tallyfly share`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def share(
    plan_file: o.PlanFile,
    data: o.Tables,
    party: Annotated[str | None, Option(metavar="NAME", help="This party's name.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="The share to write.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="Add noise for ε-differential privacy.")] = None,
    delta: o.Delta = 0.0,
    no_privacy: Annotated[bool, Option("--no-privacy", help="Send exact counts.")] = False,
    rows_per_person: Annotated[
        int | None, Option(metavar="N", help="Count only each --person's first N rows, and protect the person.")
    ] = None,
    protect_rows: Annotated[
        bool, Option("--protect-rows", help="Protect each row, and not each person, though people have several.")
    ] = False,
    budget: Annotated[float | None, Option(metavar="E", help="The total ε that this party may ever spend.")] = None,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="Where spending is recorded.")] = None,
    experiment: Annotated[bool, Option("--experiment", help="Keep no ledger: the rows are not real people's.")] = False,
    allow_noisy: Annotated[bool, Option("--allow-noisy", help="Spend ε even if noise would drown the counts.")] = False,
    version: Annotated[int, Option(metavar="N", help="A higher version replaces this party's earlier share.")] = 0,
    trust: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The public key of a keyholder that this party trusts.")
    ] = None,
    key_file: Annotated[Path | None, Option("--key", metavar="FILE", help="This party's secret key, to sign.")] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; show how each column fits the plan.")] = False,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    allow_unknown: o.AllowUnknown = None,
    allow_outside: Annotated[
        list[str] | None, Option(metavar="COL", help="Accept that most of this column's values are outside the bounds.")
    ] = None,
    assignments: o.Assignments = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Count a table's rows under a plan, into a file to send."""
    if not check and (epsilon is None) != no_privacy:
        raise InvalidValueError("give one of --epsilon E, for a private share, and --no-privacy, for exact counts")
    if not check and not (party and output):
        raise InvalidValueError("a share needs --party NAME and -o FILE; --check needs neither")
    require_clear_about_people(epsilon, person, rows_per_person, protect_rows)
    if no_privacy and (delta or budget is not None):
        raise InvalidValueError("--delta and --budget are for a private share, not for --no-privacy")
    if experiment and ledger:
        raise InvalidValueError("--experiment keeps no ledger; leave out --ledger")
    if scheduler is not None and (check or rows_per_person is not None):
        raise InvalidValueError("--check and --rows-per-person read the files in one pass here; leave out --scheduler")
    from tallyfly.cli import describing_keys, keys, settings, steps, talk
    from tallyfly.cli.check import show_check
    from tallyfly.cli.sources import Sources
    from tallyfly.jobs.party import PartyJob
    from tallyfly.plans.protection import Protection
    from tallyfly.sharing.ledger import Ledger
    from tallyfly.sharing.release import Sender

    with talk.showing_notes():
        book = Ledger(ledger)
        spending = {"ledger": False if experiment else book, "budget": budget, "allow_noisy": allow_noisy}
        key = keys.open_key(key_file) if key_file else None
        sender = Sender.checked(
            party or "anyone", epsilon, delta, version, trust=trust, key=key, allow_outside=allow_outside, **spending
        )
        may_hide_people = epsilon is not None and rows_per_person is None and not protect_rows
        selection = replace(steps.selection(fraction, person, allow_unknown), seek_people=may_hide_people)
        sources = Sources(data, scheduler, reading, selection, label)
        if output and not check:
            steps.check_output(output, [plan_file, *sources.paths, book.path, *(trust or ())])
        plan = steps.open_file(plan_file, "plan")
        if check and not trust and not key:  # then only the table is checked
            plan = replace(plan, protection=Protection())
        chosen = settings.under_plan(plan, plan.model_settings, assignments)
        job = PartyJob(plan, sources.parts, sources.title, sender, rows_per_person, chosen)
        if check or not output:
            return show_check(job, as_json)
        with sources.workplace("Counting") as (runner, parts):
            sent = replace(job, parts=parts, runner=runner).share()
        report = sent.report
        steps.say_held_out(report)
        if n_left_out := report.n_rows - sent.n_counted:
            talk.say(f"{n_left_out:,} rows are left out, beyond {rows_per_person} for their person.")
        steps.save(sent.share, output, f"the share of {party}, from {sent.n_counted:,} rows", as_json)
        for sentence in [] if experiment else describing_keys.collusion(plan):
            talk.say(sentence)
        if sender.ledger and sender.privacy:
            spent, spent_delta = book.spent(sender.party)
            talk.say(f"In all, {party} has spent ε = {spent:g}, δ = {spent_delta:g}; the ledger is {book.path}.")


def require_clear_about_people(
    epsilon: float | None, person: str | None, rows_per_person: int | None, protect_rows: bool
) -> None:
    if rows_per_person is not None and not person:
        raise InvalidValueError("--rows-per-person needs --person COL, the column that says whose each row is")
    if person and epsilon is not None and rows_per_person is None and not protect_rows:
        raise InvalidValueError("to protect each --person, say how many of their rows to count: --rows-per-person N")
    if protect_rows and rows_per_person is not None:
        raise InvalidValueError("give one of --rows-per-person N, to protect people, and --protect-rows")
