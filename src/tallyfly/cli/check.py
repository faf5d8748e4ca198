"""`tallyfly share --check`: how each column of a table fits a plan."""

from collections import Counter

from tallyfly.base.matching import listed
from tallyfly.cli import talk
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.reader import ColumnReader

_RATES = ("missing", "unknown", "out_of_bounds")


def show_check(batches: Batches, as_json: bool) -> None:
    """Shows the rates first, and then refuses whatever `share` would."""
    class_rows = Counter(dict.fromkeys(batches.classes.tolist() if batches.label else (), 0))
    for batch in talk.watched(batches.unjudged(), f"Checking {batches.table.title}"):
        class_rows.update([] if batch.y is None else batch.y.tolist())
    columns = list(map(_rates, batches.readers))
    if as_json:
        counts = {"rows": batches.n_rows, "unlabelled": batches.n_unlabelled, "held_out": batches.n_other_side}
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
        talk.show(f"{batches.n_rows:,} rows can be used" + f": {by_class}" * bool(by_class))
    batches.judge()
    talk.say("Nothing was written.")


def _rates(reader: ColumnReader) -> dict:
    counts = reader.n_missing, reader.n_unknown, reader.n_outside
    return {
        "name": reader.column.name,
        "kind": reader.column.kind,
        **{rate: count / max(reader.n_rows, 1) for rate, count in zip(_RATES, counts, strict=True)},
        "unknown_values": [text for text, _ in reader.unknown.most_common()],
    }


def _percent(rate: float) -> str:
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.1%}"
