"""`tallyfly share --check`: how each column of a table fits a plan."""

from collections.abc import Sequence

from tallyfly.base.matching import listed
from tallyfly.cli import talk
from tallyfly.rows.labels import Label
from tallyfly.tables.batches import BatchSource
from tallyfly.tables.columns.report import ColumnReport

_RATES = ("missing", "unknown", "out_of_bounds")


def show_check(batches: BatchSource, classes: Sequence[Label], as_json: bool) -> None:
    """Shows the rates first, and then refuses whatever `share` would."""
    for _ in talk.watched(batches.unjudged(), f"Checking {batches.report.title}"):
        pass
    report = batches.report
    class_rows = {label: report.class_rows[label] for label in classes}
    columns = list(map(_rates, report.columns))
    if as_json:
        counts = {"rows": report.n_rows, "unlabelled": report.n_unlabelled, "held_out": report.n_other_side}
        talk.show_json(counts | {"class_rows": class_rows, "columns": columns})
    else:
        talk.show_table(
            ("column", "kind", "missing", "unknown", "out of bounds", ""),
            [
                (c["name"], c["kind"], *(_percent(c[rate]) for rate in _RATES), listed(c["unknown_values"], 4))
                for c in columns
            ],
            "<<>>><",
        )
        by_class = ", ".join(f"{label} {count:,}" for label, count in class_rows.items())
        talk.show(f"{report.n_rows:,} rows can be used" + f": {by_class}" * bool(by_class))
    report.judge()
    talk.say("Nothing was written.")


def _rates(reader: ColumnReport) -> dict:
    counts = reader.n_missing, reader.n_unknown, reader.n_outside
    return {
        "name": reader.column.name,
        "kind": reader.column.kind,
        **{rate: count / max(reader.n_rows, 1) for rate, count in zip(_RATES, counts, strict=True)},
        "unknown_values": [text for text, _ in reader.unknown.most_common()],
    }


def _percent(rate: float) -> str:
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.1%}"
