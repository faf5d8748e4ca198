"""`tallyfly merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def merge(
    plan_file: o.PlanFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A model or, ending in .share, their sum.")],
    shares: Annotated[
        list[Path] | None, Argument(metavar="SHARE...", help="Shares, updates and merged models; if sealed, answers.")
    ] = None,
    max_rows: Annotated[int | None, Option(metavar="N", help="Refuse a party that claims more rows.")] = None,
    allow_noisy: Annotated[bool, Option("--allow-noisy", help="Accept a share whose noise drowns the rest.")] = False,
    allow_unusual: Annotated[
        list[str] | None, Option(metavar="PARTY", help="Accept this party, however it stands out in the audit.")
    ] = None,
    leave_out: Annotated[list[str] | None, Option(metavar="PARTY", help="Pass over this party's share.")] = None,
    take_out: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Subtract this clear share or update, which was merged before.")
    ] = None,
    onto: Annotated[
        Path | None, Option(metavar="MODEL", help="Add to this model of your own, though the plan wants signatures.")
    ] = None,
    assignments: o.Assignments = None,
    calibrate: o.Calibrate = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Add shares up to a model, or to a share to pass on."""
    from tallyfly.cli import listings, settings, steps, talk
    from tallyfly.cli.describing import party_facts
    from tallyfly.errors import require
    from tallyfly.model.making import merged_model

    with talk.showing_notes():
        steps.check_output(output, [plan_file, *(shares or ()), *(take_out or ()), onto, calibrate])
        as_share = output.suffix.lower() == ".share"
        require(not (as_share and (assignments or calibrate)), "--set and --calibrate are for a model, not for a share")
        plan = steps.open_file(plan_file, "plan")
        require(not (as_share and plan.protection.parties), "this plan takes only signed shares, which a sum is not")
        merged = merged_model(
            plan,
            shares or (),
            max_rows,
            allow_noisy,
            allow_unusual=allow_unusual,
            leave_out=leave_out,
            take_out=take_out or (),
            onto=onto,
        )
        model = settings.apply(merged, assignments)
        listings.show_parties(party_facts(model.contributions, plan.payload_kind), listings.beside_json(as_json))
        n_parties = len(model.contributions)
        whose = "1 party" if n_parties == 1 else f"{n_parties:,} parties"
        if as_share:
            return steps.save(model.total(), output, f"the sum of the shares of {whose}", as_json)
        if calibrate:
            steps.calibrate(model, calibrate, reading)
        steps.save(model, output, f"a {model.settings.family.title} from {whose}", as_json)
