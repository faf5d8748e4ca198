"""`tallyfly answer`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.cli import sending as s
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def answer(
    plan_file: o.PlanFile,
    data: o.Tables,
    folder: o.Folder,
    party: Annotated[str, Option(metavar="NAME", help="This party's name, as in its share.")],
    epsilon: Annotated[float | None, Option(metavar="E", help="The plan's ε, which the share has paid.")] = None,
    delta: o.Delta = 0.0,
    no_privacy: Annotated[
        bool, Option("--no-privacy", help="Send exact sums, which reveal more than a share.")
    ] = False,
    rows_per_person: s.RowsPerPerson = None,
    protect_rows: s.ProtectRows = False,
    ledger: s.LedgerFile = None,
    experiment: s.Experiment = False,
    version: Annotated[int, Option(metavar="N", help="That of the share.")] = 0,
    trust: s.Trust = None,
    key_file: s.KeyFile = None,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    allow_unknown: o.AllowUnknown = None,
    once: o.Once = False,
    timeout: o.Timeout = None,
    *,
    reading: Reading,
) -> None:
    """As a party, answer each round of refinement in a folder, from the rows of its share."""
    sending = s.Sending(
        epsilon=epsilon,
        delta=delta,
        no_privacy=no_privacy,
        rows_per_person=rows_per_person,
        protect_rows=protect_rows,
        ledger=ledger,
        experiment=experiment,
        version=version,
        trust=trust,
        key_file=key_file,
    )
    sending.require_choice("answer")
    sending.require_consistent(person)
    from tallyfly.cli import steps, talk
    from tallyfly.cli.sources import Sources
    from tallyfly.engines.folder.party import Party
    from tallyfly.engines.folder.place import Place
    from tallyfly.jobs.party import PartyJob

    with talk.showing_notes():
        sender = sending.sender(party)
        selection = replace(steps.selection(fraction, person, allow_unknown), seek_people=sending.may_hide_people)
        sources = Sources(data, None, reading, selection, label)
        job = PartyJob(steps.open_file(plan_file, "plan"), sources.parts, sources.title, sender, rows_per_person)
        Party(Place(folder, talk.relay), job).run(once, timeout)
