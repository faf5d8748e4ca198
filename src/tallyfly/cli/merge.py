"""`tallyfly merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def merge(
    plan_file: o.PlanFile,
    shares: Annotated[list[Path], Argument(metavar="SHARE...", help="The parties' shares.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A model or, ending in .share, their sum.")],
    max_rows: Annotated[int | None, Option(metavar="N", help="Refuse a party that claims more rows.")] = None,
    allow_noisy: Annotated[bool, Option("--allow-noisy", help="Accept a share whose noise drowns the rest.")] = False,
    settings: o.Settings = None,
    calibrate: o.Calibrate = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Add shares up to a model, or to a share to pass on."""
    from tallyfly.cli import listings, steps, talk
    from tallyfly.cli.describing import FAMILIES, party_facts
    from tallyfly.errors import require
    from tallyfly.sharing.share import Share

    with talk.showing_notes():
        steps.check_output(output, [plan_file, *shares, calibrate])
        as_share = output.suffix.lower() == ".share"
        require(not (as_share and (settings or calibrate)), "--set and --calibrate are for a model, not for a share")
        plan = steps.open_file(plan_file, "plan")
        model = steps.adjusted(plan.merge(shares, max_rows=max_rows, allow_noisy=allow_noisy), settings)
        listings.show_parties(party_facts(model.contributions_, plan.layout), listings.beside_json(as_json))
        whose = f"{len(model.contributions_):,} {'party' if len(model.contributions_) == 1 else 'parties'}"
        if as_share:
            total = Share.of(model.tally_.export(), plan.fingerprint, model.contributions_)
            return steps.save(total, output, f"the sum of the shares of {whose}", as_json)
        if calibrate:
            steps.calibrate(model, calibrate, reading)
        steps.save(model, output, f"a {FAMILIES[plan.family]} from {whose}", as_json)
