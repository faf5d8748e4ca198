"""`tallyfly plan`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def plan(
    output: o.Output,
    sources: Annotated[list[Path] | None, Argument(metavar="[SAMPLE | SURVEY...]", help="A table, or surveys.")] = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="Declared columns, in TOML or JSON.")] = None,
    public: Annotated[bool, Option("--public", help="Declare that the sample may be published.")] = False,
    label: o.Label = None,
    classes: Annotated[list[str] | None, Option("--class", metavar="NAME", help="Name every class yourself.")] = None,
    model: o.Model = o.Family.wisard,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    keep: o.Keep = None,
    category: o.Category = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="Size the plan for shares with this ε.")] = None,
    delta: o.Delta = 0.0,
    expected_rows: Annotated[int | None, Option(metavar="N", help="The rows of all parties together.")] = None,
    expected_parties: Annotated[int | None, Option(metavar="N", help="The number of parties.")] = None,
    max_share_bytes: Annotated[int | None, Option(metavar="N", help="The size that a share must fit.")] = None,
    keyholders: Annotated[
        list[Path] | None, Option("--keyholder", metavar="FILE", help="A keyholder's public key; two or more seal.")
    ] = None,
    party_keys: Annotated[
        list[Path] | None, Option("--party-key", metavar="FILE", help="A party's public key; only these may send.")
    ] = None,
    min_parties: Annotated[int | None, Option(metavar="N", help="The fewest parties in a sum.")] = None,
    rows_per_person: Annotated[int | None, Option(metavar="N", help="If sealed, hide a person with N rows.")] = None,
    max_total_rows: Annotated[int | None, Option(metavar="N", help="The most rows in one sealed sum.")] = None,
    as_json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Make the plan that every party will count under."""
    from tallyfly.cli import listings, steps, talk
    from tallyfly.cli.settings import parsed
    from tallyfly.errors import require
    from tallyfly.planning.basis import Basis
    from tallyfly.planning.hints import Hints
    from tallyfly.planning.planner import plan_from
    from tallyfly.planning.protecting import protected_plan, protection_from
    from tallyfly.plans.settings import Settings
    from tallyfly.tables.columns.choosing import Choices, choose_classes
    from tallyfly.tables.selection import Selection

    with talk.showing_notes():
        sources = list({source.resolve(): source for source in sources or ()}.values())
        require(
            bool(sources) != bool(schema), "give a sample table, or surveys, or --schema FILE, and only one of them"
        )
        steps.check_output(output, [*sources, schema, *(keyholders or ()), *(party_keys or ())])
        settings = parsed(Settings(model.value), assignments)
        hints = Hints.checked(expected_rows, expected_parties, epsilon, delta, max_share_bytes)
        protection = protection_from(hints, keyholders, party_keys, min_parties, rows_per_person, max_total_rows)
        chosen = Choices(ignore, keep, category)
        if schema:
            require(chosen == Choices(), "columns can be ignored or kept only in a table with names, or in surveys")
            basis = Basis.of_schema(schema)
        elif any(map(_is_survey, sources)):
            require(not public, "a plan from surveys cannot be declared public")
            basis = Basis.of_surveys(settings, sources, chosen)
        else:
            require(len(sources) == 1, "a plan takes one sample table; for several tables, survey each")
            require(sources[0].suffix.lower() not in (".toml", ".json"), f"if {sources[0]} is a schema, say --schema")
            excerpt = steps.read_excerpt(sources[0], reading, settings, label, chosen, Selection())
            basis = Basis.of_excerpt(settings, excerpt, public)
            basis.require_enough_rows(settings, "sample")
            label = None  # the sample's labels carry their name
        declared = choose_classes(dict.fromkeys(classes, 2), None) if classes else None
        made = protected_plan(partial(plan_from, basis, settings, declared, label), hints, protection)
        listings.show_columns(made, listings.beside_json(as_json))
        steps.save(made, output, f"plan {made.fingerprint[:12]} for a {settings.family.title}", as_json)


def _is_survey(path: Path) -> bool:
    from tallyfly.base import container, files

    if path.suffix.lower() == ".survey":
        return True
    return path.is_file() and files.read(path, lambda _: len(container.MAGIC)).startswith(container.MAGIC)
