"""`tallyfly answer`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.cli.share import require_clear_about_people
from tallyfly.errors import require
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
    rows_per_person: Annotated[int | None, Option(metavar="N", help="As for the share.")] = None,
    protect_rows: Annotated[bool, Option("--protect-rows", help="As for the share.")] = False,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="The one that has the share.")] = None,
    experiment: Annotated[bool, Option("--experiment", help="Keep no ledger: the rows are not real people's.")] = False,
    version: Annotated[int, Option(metavar="N", help="That of the share.")] = 0,
    trust: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The public key of a keyholder that this party trusts.")
    ] = None,
    key_file: Annotated[Path | None, Option("--key", metavar="FILE", help="This party's secret key, to sign.")] = None,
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
    require((epsilon is None) == no_privacy, "give one of --epsilon E, for private rounds, and --no-privacy")
    require_clear_about_people(epsilon, person, rows_per_person, protect_rows)
    require(not (experiment and ledger), "--experiment keeps no ledger; leave out --ledger")
    from tallyfly.cli import keys, steps, talk
    from tallyfly.cli.sources import Sources
    from tallyfly.engines.folder.party import Party
    from tallyfly.engines.folder.place import Place
    from tallyfly.jobs.party import PartyJob
    from tallyfly.sharing.ledger import Ledger
    from tallyfly.sharing.release import Sender

    with talk.showing_notes():
        key = keys.open_key(key_file) if key_file else None
        book = False if experiment else Ledger(ledger)
        sender = Sender.checked(party, epsilon, delta, version, trust=trust, key=key, ledger=book)
        may_hide_people = epsilon is not None and rows_per_person is None and not protect_rows
        selection = replace(steps.selection(fraction, person, allow_unknown), seek_people=may_hide_people)
        sources = Sources(data, None, reading, selection, label)
        job = PartyJob(steps.open_file(plan_file, "plan"), sources.parts, sources.title, sender, rows_per_person)
        Party(Place(folder, talk.say), job).run(once, timeout)
