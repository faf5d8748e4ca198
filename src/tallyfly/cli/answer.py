"""`tallyfly answer`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.cli.sending import Sending, sends
from tallyfly.tables.formats.options import Reading


@o.reads_tables
@sends(
    epsilon=Annotated[float | None, Option(metavar="E", help="The plan's ε, which the share has paid.")],
    no_privacy=Annotated[bool, Option("--no-privacy", help="Send exact sums, which reveal more than a share.")],
    version=Annotated[int, Option(metavar="N", help="That of the share.")],
    budget=None,
)
def answer(
    plan_file: o.PlanFile,
    data: o.Tables,
    folder: o.Folder,
    party: Annotated[str, Option(metavar="NAME", help="This party's name, as in its share.")],
    *,
    sending: Sending,
    label: o.Label = None,
    fraction: o.Fraction = None,
    person: o.Person = None,
    allow_unknown: o.AllowUnknown = None,
    once: o.Once = False,
    timeout: o.Timeout = None,
    reading: Reading,
) -> None:
    """As a party, answer each round of refinement in a folder, from the rows of its share."""
    sending.require_choice("answer")
    sending.require_consistent(person)
    from tallyfly.cli import steps, talk
    from tallyfly.cli.sources import Sources
    from tallyfly.engines.folder.party import Party
    from tallyfly.engines.folder.place import Place
    from tallyfly.jobs.party import PartyJob

    with talk.showing_notes():
        sender = sending.sender(party)
        selection = replace(sending.selection(fraction, person, allow_unknown), finds_persons=True)
        sources = Sources(data, None, reading, selection, label)
        plan = steps.open_file(plan_file, "plan")
        job = PartyJob(plan, sources.parts, sources.title, sender, sending.rows_per_person)
        Party(Place(folder, talk.relay), job).run(once, timeout)
