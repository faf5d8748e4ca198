"""`tallyfly share`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.cli.sending import Sending, say_spent, sends
from tallyfly.errors import InvalidValueError, require
from tallyfly.tables.formats.options import Reading


@o.reads_tables
@sends()
def share(
    plan_file: o.PlanFile,
    data: o.Tables,
    party: Annotated[str | None, Option(metavar="NAME", help="This party's name.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="The share to write.")] = None,
    *,
    sending: Sending,
    allow_noisy: Annotated[bool, Option("--allow-noisy", help="Spend ε even if noise would drown the counts.")] = False,
    since: Annotated[
        list[Path] | None, Option(metavar="FILE", help="This party's last share: send only the rows after it.")
    ] = None,
    only_new: Annotated[bool, Option("--only-new", help="With --since: DATA has just the rows after it.")] = False,
    new_people: Annotated[
        bool, Option("--new-people", help="With --since: no one in the new rows was in the earlier files.")
    ] = False,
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
    reading: Reading,
) -> None:
    """Count a table's rows under a plan, into a file to send."""
    if not check:
        sending.require_choice("share")
        require(party and output, "a share needs --party NAME and -o FILE; --check needs neither")
    require(not (check and since), "--check looks at the whole table; leave out --since")
    sending.require_consistent(person)
    if scheduler is not None and (check or sending.rows_per_person is not None):
        raise InvalidValueError("--check and --rows-per-person read the files in one pass here; leave out --scheduler")
    from tallyfly.cli import describing_keys, settings, steps, talk
    from tallyfly.cli.check import show_check
    from tallyfly.cli.sources import Sources
    from tallyfly.jobs.party import PartyJob
    from tallyfly.plans.protection import Protection

    with talk.showing_notes():
        sender = sending.sender(party or "anyone", allow_noisy, allow_outside)
        sender = sender.following(since or None, only_new, new_people)
        selection = sending.selection(fraction, person, allow_unknown)
        sources = Sources(data, scheduler, reading, selection, label)
        if output and not check:
            steps.check_output(output, [plan_file, *sources.paths, *sending.inputs, *(since or ())])
        plan = steps.open_file(plan_file, "plan")
        if check and not sending.trust and not sending.key_file:  # then only the table is checked
            plan = replace(plan, protection=Protection())
        chosen = settings.under_plan(plan, plan.model_settings, assignments)
        job = PartyJob(plan, sources.parts, sources.title, sender, sending.rows_per_person, chosen)
        if check or not output:
            return show_check(job, as_json)
        with sources.workplace("Counting") as (runner, parts):
            sent = replace(job, parts=parts, runner=runner).share()
        steps.say_held_out(sent.report)
        sending.say_left_out(sent.report.n_rows - sent.n_counted)
        what = f"the share of {party}, from {sent.n_sent:,} rows"
        if follows := sender.follows:
            what = f"the update of {party} from version {follows.version} to {sender.version}, of {sent.n_sent:,} rows"
        steps.save(sent.share, output, what, as_json)
        if not sending.experiment:
            for sentence in describing_keys.collusion(plan):
                talk.say(sentence)
        say_spent(sender)
