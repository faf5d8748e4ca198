"""`tallyfly widen`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError, require


def widen(
    plan_file: o.PlanFile,
    output: o.Output,
    classes: Annotated[list[str] | None, Option("--class", metavar="NAME", help="A class to add.")] = None,
    others: Annotated[
        list[Path] | None, Option("--like", metavar="FILE", help="Add the classes of this plan, share or model.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Add classes to a plan. Its old shares and models still merge."""
    require(classes or others, "name the classes to add with --class NAME, or a file that has them with --like FILE")
    from tallyfly.base.matching import listed
    from tallyfly.cli import steps, talk
    from tallyfly.plans.new_classes import class_named

    with talk.showing_notes():
        steps.check_output(output, [plan_file, *(others or ())])
        plan = steps.open_file(plan_file, "plan")
        wider = plan.with_classes([class_named(text, plan.classes or ()) for text in classes or ()])
        for path in others or ():
            wider = wider.with_classes(_added_in(path, plan))
        added = [label for label in wider.classes if label not in plan.classes]
        gained = f"the new classes {listed(added, 30)}" if added else "no new class"
        steps.save(wider, output, f"plan {wider.fingerprint[:12]}, with {gained}", as_json)


def _added_in(path: Path, plan: Any) -> Any:
    from tallyfly.jobs.loading import open_any
    from tallyfly.sharing.summand import comes_from

    held: Any = open_any(path)
    held = getattr(held, "plan", held)
    if not (hasattr(held, "added_classes") and comes_from(plan, held.added_classes, held.fingerprint)):
        raise InvalidValueError(f"{path} is not a plan, share or model that comes from this plan by adding classes")
    return held.added_classes
