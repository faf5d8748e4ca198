"""`tallyfly inspect`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tallyfly.cli import options as o

_COLUMNS_NAMED = 5
_WHAT = {
    "plan": "a plan: the columns, classes and settings that parties agree on before they count. It holds no rows.",
    "survey": "a survey: a summary of each column of one party's table, for making a plan.",
    "share": "a share: counts and sums that a party sends to be merged. It holds no rows, and names no feature.",
    "score file": "a score file: a model's results on a party's rows, as counts by class and predicted probability.",
    "model": "a model: a plan, and counts and sums over the rows that it learned from.",
}


def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="A plan, survey, share, model, key or answer.")],
    images: Annotated[
        Path | None, Option("--images", "--plot", metavar="FILE", help="Draw a WiSARD model's mental images.")
    ] = None,
    curves: Annotated[Path | None, Option(metavar="FILE", help="Draw each column's effect on a model's odds.")] = None,
    plan_file: Annotated[Path | None, Option("--plan", metavar="FILE", help="Names a share's classes.")] = None,
    as_json: o.Json = False,
) -> None:
    """Say in plain words what a file holds and reveals."""
    from tallyfly.cli import describing, describing_keys, listings, steps, talk
    from tallyfly.cli.plotting import save_curves, save_mental_images
    from tallyfly.errors import require
    from tallyfly.jobs.loading import open_any
    from tallyfly.judging.wording import calibration_in_words

    with talk.showing_notes():
        held: Any = open_any(file)
        facts = describing.facts(held)
        if plan_file:
            plan = steps.open_file(plan_file, "plan")
            plan = plan.with_only(facts.get("added_classes", ()))
            is_its_plan = facts["kind"].endswith("share") and facts["fingerprint"] == plan.fingerprint
            require(is_its_plan, f"{file} is not a share that was counted under {plan_file}")
            facts["classes"] = plan.classes
        if images:
            steps.check_output(images, [file])
            save_mental_images(held, images)
            talk.say(f"Wrote {images}.")
        if curves:
            steps.check_output(curves, [file])
            save_curves(held, curves)
            talk.say(f"Wrote {curves}.")
        if as_json:
            return talk.show_json(facts)
        talk.show(f"{file} is {(_WHAT | describing_keys.WHAT)[facts['kind']]}")
        talk.show(facts["reveals"])
        talk.show()
        _show_summary(facts)
        of_calibration = calibration_in_words(held) if facts.get("calibration") else []
        for line in [*of_calibration, *describing_keys.lines(facts)]:
            talk.show(line)
        if facts["kind"] in ("plan", "model"):
            talk.show()
            listings.show_columns(getattr(held, "plan", held), sys.stdout, most=None)
        if facts["kind"] == "survey":
            talk.show()
            listings.show_survey(held, sys.stdout)
        if facts.get("parties"):
            talk.show()
            listings.show_parties(facts["parties"], sys.stdout)


def _show_summary(facts: dict[str, Any]) -> None:
    from tallyfly.cli.listings import split_in_words
    from tallyfly.cli.talk import show
    from tallyfly.plans.families import FAMILIES

    if "fingerprint" in facts and "name" not in facts:
        show(f"Plan: {facts['fingerprint']}")
    if any(party["follows"] for party in facts.get("parties", ())):
        show("An update: it merges only beside the files that it follows, or their model.")
    if "model" in facts:
        show(f"Model: {facts['model'][:12]}")
    if facts.get("by"):
        show(f"Groups, by {facts['by']}: {', '.join(facts['groups'])}")
    if "family" in facts:
        show(f"For: a {FAMILIES[facts['family']].title} with {facts['encoder']['n_features']:,} features")
        show(f"Made from: {facts['source']}")
    if facts.get("additive"):
        show(_additive_in_words(facts))
    if facts.get("importances") and facts["columns"]:
        show(_importances_in_words(facts["importances"]))
    about = "about " if facts.get("noisy") else ""
    if "rows" in facts:
        show(f"Rows: {about}{facts['rows']:,}")
    class_rows = facts.get("class_rows") or ()
    if len(class_rows) > 1:
        show(_class_rows_in_words(class_rows, facts.get("classes"), about))
    if n_forgotten := facts.get("forgotten_rows"):
        show(f"Forgotten since the merge: {n_forgotten:,} rows")
    if rounds := facts.get("refine_rounds"):
        show(f"Refined in at most {rounds:,} rounds")
    if facts.get("split"):
        show(f"Held out of its own rows: {split_in_words(facts['split'])}")


def _additive_in_words(facts: dict[str, Any]) -> str:
    words = f"Additive part: {facts['additive']['n_terms']:,} terms"
    if "cells_weight" in facts:
        words += f", with {1 - facts['cells_weight']:.0%} of the weight in the scores"
    return words


def _importances_in_words(importances: dict[str, float]) -> str:
    leading = sorted(importances, key=importances.__getitem__, reverse=True)[:_COLUMNS_NAMED]
    return "Columns that matter most: " + ", ".join(f"{name} {importances[name]:.0%}" for name in leading)


def _class_rows_in_words(class_rows: Any, classes: Any, about: str) -> str:
    if not isinstance(class_rows, dict) and classes is None:
        counts = "; ".join(f"{count:,}" for count in class_rows)
        return f"Rows by class, in the order of its plan (--plan FILE names them): {counts}"
    pairs = class_rows.items() if isinstance(class_rows, dict) else zip(classes, class_rows, strict=True)
    return "Rows by class: " + ", ".join(f"{name} {about}{count:,}" for name, count in pairs)
