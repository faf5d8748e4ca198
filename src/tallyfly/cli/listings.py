"""The tables of columns and parties that several commands print."""

import sys
from typing import Any, TextIO

from tallyfly.base.matching import listed
from tallyfly.cli import describing, talk
from tallyfly.cli.describing_keys import unit_in_words
from tallyfly.plans.plan import Plan
from tallyfly.tables.columns.wording import column_in_words
from tallyfly.tables.surveys import Survey

_MOST_COLUMNS_SHOWN = 60


def show_columns(plan: Plan, to: TextIO, most: int | None = _MOST_COLUMNS_SHOWN) -> None:
    columns = plan.columns or ()
    rows = [(column.name, str(column.kind), column_in_words(column)) for column in columns[:most]]
    if len(rows) < len(columns):
        rows.append((f"and {len(columns) - len(rows):,} more", "", "inspect lists them all"))
    if plan.classes:
        rows.append((plan.label or "(classes)", "label", listed(plan.classes, 30)))
    talk.show_table(("column", "kind", "values"), rows, "<", to)


def show_parties(parties: list[dict[str, Any]], to: TextIO) -> None:
    header = "party", "version", "rows", "of rows", "of noise", "held out", "privacy"
    talk.show_table(header, map(_party_row, parties), "<>>>><", to)


def _party_row(party: dict[str, Any]) -> tuple[object, ...]:
    of_rows = "?" if party["part_of_rows"] is None else f"{party['part_of_rows']:.1%}"
    of_noise = f"{party['part_of_noise']:.1%}"
    held_out = split_in_words(party["split"])
    return (
        party["party"],
        f"{party['version']} since {party['follows']['version']}" if party["follows"] else party["version"],
        _rows_in_words(party),
        of_rows,
        of_noise,
        held_out,
        _privacy_in_words(party),
    )


def _rows_in_words(party: dict[str, Any]) -> str:
    if party["opened"]:
        return "sealed"
    if party["privacy"]:
        return f"about {party['estimated_rows']:,}"
    return f"at most {party['rows_sent']:,}" if party["rows"] is None else f"{party['rows']:,}"


def split_in_words(split: dict[str, Any] | None) -> str:
    if split is None:
        return "not recorded"
    if not split["fraction"]:
        return "none"
    return f"{split['fraction']:g} by {split['person'] or 'row'}"


def _privacy_in_words(party: dict[str, Any]) -> str:
    if not (privacy := party["privacy"]):
        return "hidden only in an exact sum" if party["opened"] else "none: exact counts"
    unit = unit_in_words(privacy["rows_per_person"])
    words = f"ε = {privacy['epsilon']:g}, δ = {privacy['delta']:g} for each {unit}"
    if any(draw and draw["new_people"] for draw in [party["follows"], *party["draws"]]):
        words += ", if its new people are new"
    return f"{words}; an experiment" if party["experiment"] else words


def show_survey(survey: Survey, to: TextIO) -> None:
    columns = describing.facts(survey)["columns"]
    rows = [(c["name"], "" if c["missing"] is None else c["missing"], c["holds"]) for c in columns]
    talk.show_table(("column", "missing", "what the survey holds"), rows, "<><", to)


def beside_json(as_json: bool) -> TextIO:
    """Where a table goes: it is the result, unless JSON is."""
    return sys.stderr if as_json else sys.stdout
