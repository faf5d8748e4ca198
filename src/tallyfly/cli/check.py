"""`tallyfly share --check`: how each column of a table fits a plan."""

from tallyfly.base.matching import listed
from tallyfly.cli import talk
from tallyfly.jobs.party import PartyJob
from tallyfly.model.bounds import require_inside
from tallyfly.tables.columns.report import ColumnReport

_RATES = ("missing", "unknown", "out_of_bounds")


def show_check(job: PartyJob, as_json: bool) -> None:
    """Shows the rates first, and then refuses whatever `share` would."""
    with talk.progress(f"Checking {job.title}") as advance:
        report, outside = job.check(advance)
    class_rows = {label: report.class_rows[label] for label in job.plan.classes or ()}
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
        talk.show(f"{report.n_rows:,} rows can be used" + (f": {by_class}" if by_class else ""))
    job.judge(report)
    require_inside(job.plan, outside, job.sender.allow_outside)
    job.sender.protecting(job.plan, job.rows_per_person).require_not_drowned(job.plan, report.n_rows)
    talk.say("Nothing was written.")


def _rates(found: ColumnReport) -> dict:
    counts = found.n_missing, found.n_unknown, found.n_outside
    return {
        "name": found.column.name,
        "kind": found.column.kind,
        **{rate: count / max(found.n_rows, 1) for rate, count in zip(_RATES, counts, strict=True)},
        "unknown_values": [text for text, _ in found.unknown.most_common()],
    }


def _percent(rate: float) -> str:
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.1%}"
