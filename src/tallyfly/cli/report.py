"""`tallyfly report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.errors import require


def report(
    model_file: o.ModelFile,
    scores: Annotated[
        list[Path] | None, Argument(metavar="[SCORES...]", help="Score files and, if sealed, the answers.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="An HTML page or, ending in .json, its facts.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The study's name.")] = None,
    positive: o.Positive = None,
    as_json: o.Json = False,
) -> None:
    """Write up a model and its score files, as one page."""
    require(output or as_json, "give -o FILE, for a page, or --json")
    from tallyfly.cli import scoring, steps, talk
    from tallyfly.judging.pool import pooled
    from tallyfly.reporting import page
    from tallyfly.reporting.facts import facts_of

    with talk.showing_notes():
        scores = scores or []
        if output:
            steps.check_output(output, [model_file, *scores])
        for path in scores:
            require(not steps.is_table(path), f"{path} is a table; make its score file first, with `tallyfly score -o`")
        model = scoring.open_classifier(model_file)
        facts = facts_of(model, pooled(model, scores) if scores else None, positive, title)
        if output:
            page.save(facts, output)
            talk.say(f"Wrote {output}.")
        if facts["private"]:
            talk.say("This report is made only from private counts, so it reveals no more than they do.")
        else:
            talk.say("This report is not protected by noise, so figures for few rows can reveal them.")
        if as_json:
            talk.show_json(facts)
        elif facts["performance"]:
            scoring.show_pooled(facts["performance"])
