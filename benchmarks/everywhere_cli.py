"""Every command, varying one axis at a time from a CSV file of 10,000 rows × 20 numbers and 10 classes."""

import os
import tempfile

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from cli_speed import TALLYFLY, measure
from common import arguments, table
from everywhere import AXES, MEMORIES, generate

FAMILIES = {"table": "--model wisard", "FlyNN": "--model fly", "filter": "--model novelty"}
CASES = {name: (axis, "csv") for name, axis in AXES.items() if "form" not in axis}
CASES["1,000,000 rows, Parquet"] = AXES["1,000,000 rows"], "parquet"
COMMANDS = {
    "survey": "survey rows.{kind} --label y --no-privacy -o a.survey",
    "plan": "plan sample.{kind} --label y {model} -o plan.json",
    "fit": "fit rows.{kind} --label y {model} -o own.tally",
    "share": "share plan.json rows.{kind} --party a --no-privacy -o a.share",
    "merge": "merge plan.json a.share -o model.tally",
    "predict": "predict model.tally rows.{kind} -o out.csv",
    "predict --proba": "predict model.tally rows.{kind} --proba -o out.csv",
    "score": "score model.tally rows.{kind}",
    "inspect": "inspect model.tally",
}


def write(name, kind, X, y):
    rows = pa.table({**{f"x{i}": column for i, column in enumerate(X.T.astype(float).round(4))}, "y": y})
    (pyarrow.csv.write_csv if kind == "csv" else pyarrow.parquet.write_table)(rows, f"{name}.{kind}")


def time_all(model, kind, case):
    """Seconds for each command, from the start of its process."""
    for name, command in COMMANDS.items():
        needs_classes = "novelty" in model and name in ("predict --proba", "score")
        needs_more_rows = case == "1 row" and name == "fit"
        if needs_classes or needs_more_rows:
            yield "–"
        else:
            yield f"{measure(TALLYFLY + command.format(kind=kind, model=model).split())[0]:.1f}"


if __name__ == "__main__":
    choices = {"nargs": "*", "help": "only those whose names contain one of these"}
    options = arguments(__doc__, models={**choices, "default": [""]}, axes={**choices, "default": [""]})
    measure([*TALLYFLY, "warmup"])
    lines = {name: [] for name in (*FAMILIES, *MEMORIES) if any(part in name for part in options.models)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for case in (case for case in CASES if any(part in case for part in options.axes)):
            axis, kind = CASES[case]
            for name, rows in zip(("sample", "rows"), generate(**axis), strict=True):
                write(name, kind, *rows)
            for name in lines:
                if name in FAMILIES or case in ("base", "1,000,000 rows"):
                    model = FAMILIES.get(name, f"--set memory={name}")
                    lines[name].append([name, case, *time_all(model, kind, case)])
    table(["model", "seconds", *COMMANDS], (line for each in lines.values() for line in each))
