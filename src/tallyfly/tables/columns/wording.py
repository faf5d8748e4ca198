"""A plan's column, in words."""

from tallyfly.base.matching import listed
from tallyfly.rows.column import Column, date_text


def column_in_words(column: Column) -> str:
    if column.categories:
        return listed(column.categories, 8)
    if not column.bounds:
        return "true, false" if column.kind == "boolean" else ""
    return " to ".join(date_text(end) if column.kind == "date" else f"{end:.10g}" for end in column.bounds)
