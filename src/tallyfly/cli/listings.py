"""The tables of columns and parties that several commands print."""

import sys
from typing import Any, TextIO

from tallyfly.base.matching import listed
from tallyfly.cli import describing, talk
from tallyfly.plans.plan import Plan
from tallyfly.tables.surveys import Survey

_MOST_COLUMNS_SHOWN = 60


def show_columns(plan: Plan, to: TextIO, most: int | None = _MOST_COLUMNS_SHOWN) -> None:
    columns = plan.columns or ()
    rows = [(column.name, str(column.kind), describing.column_in_words(column)) for column in columns[:most]]
    if len(rows) < len(columns):
        rows.append((f"and {len(columns) - len(rows):,} more", "", "inspect lists them all"))
    if plan.classes:
        rows.append((plan.label or "(classes)", "label", listed(plan.classes, 30)))
    talk.show_table(("column", "kind", "values"), rows, "<", to)


def show_parties(parties: list[dict[str, Any]], to: TextIO) -> None:
    def row(party: dict[str, Any]) -> tuple[object, ...]:
        parts = f"{party['part_of_rows']:.1%}", f"{party['part_of_noise']:.1%}"
        if not (privacy := party["privacy"]):
            return party["party"], party["version"], f"{party['rows']:,}", *parts, "none: exact counts"
        unit = f"person of up to {n:,} row(s)" if (n := privacy["rows_per_person"]) else "row"
        noise = f"ε = {privacy['epsilon']:g}, δ = {privacy['delta']:g} for each {unit}"
        return party["party"], party["version"], f"about {party['estimated_rows']:,}", *parts, noise

    talk.show_table(("party", "version", "rows", "of rows", "of noise", "privacy"), map(row, parties), "<>>>><", to)


def show_survey(survey: Survey, to: TextIO) -> None:
    columns = describing.facts(survey)["columns"]
    rows = [(c["name"], "" if c["missing"] is None else c["missing"], c["holds"]) for c in columns]
    talk.show_table(("column", "missing", "what the survey holds"), rows, "<><", to)


def beside_json(as_json: bool) -> TextIO:
    """Where a table goes: it is the result, unless JSON is."""
    return sys.stderr if as_json else sys.stdout
