"""A whole study on heart's four hospitals, through the command line: from a schema to a report. Needs --data."""

import contextlib
import io
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, table

from tallyfly.cli.app import app

SPLIT = "--holdout", "0.3", "--person", "patient"
KEYHOLDERS = "ethics", "registry"
TITLE = "Heart disease at four hospitals"
# Each party's ε, and whether shares are sealed.
WAYS = {"exact": (None, False), "ε = 1, sealed": (1, True), "ε = 1": (1, False), "ε = 4, sealed": (4, True)}


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        app(list(map(str, words)), standalone_mode=False)
    return out.getvalue()


def sent(command, held, sites, options, is_sealed):
    """Each site's file and, if they are sealed, the keyholders' answers."""
    files = [f"{site}.{command}" for site in sites]
    for site, file in zip(sites, files, strict=True):
        run(command, held, f"{site}.csv", "--party", site, *SPLIT, *options, "-o", file)
    answers = {name: f"{name}-{command}.unseal" for name in KEYHOLDERS if is_sealed}
    for name, answer in answers.items():
        run("unseal", "plan.json", *files, "--key", f"{name}.key", "-o", answer)
    return [*files, *answers.values()]


def study(frame, schema, epsilon, is_sealed, page=None):
    """The pooled figures, before and after calibrating, and the exact ones of the same rows."""
    sites = sorted(set(frame["site"]))
    frame.to_csv("all.csv", index=False)
    for site in sites:
        frame[frame["site"] == site].to_csv(f"{site}.csv", index=False)
    planned, sending = [], ["--no-privacy"]
    if epsilon:
        planned = ["--epsilon", epsilon, "--delta", 1e-6, "--expected-rows", 650]
        sending = ["--epsilon", epsilon, "--delta", 1e-6, "--rows-per-person", 1, "--ledger", "ledger.json"]
    if is_sealed:
        planned += ["--rows-per-person", 1]
        sending += ["--trust", "ethics.key.pub"]
        for name in KEYHOLDERS:
            run("keygen", name, "-o", f"{name}.key")
            planned += ["--keyholder", f"{name}.key.pub"]
    elif epsilon:
        planned += ["--expected-parties", len(sites)]
    run("plan", "--schema", schema, *planned, "-o", "plan.json")
    run("merge", "plan.json", *sent("share", "plan.json", sites, sending, is_sealed), "-o", "model.tally")
    groups = [] if epsilon else ["--by", "sex"]
    scores = sent("score", "model.tally", sites, [*sending, *groups], is_sealed)
    pooled = json.loads(run("report", "model.tally", *scores, "--json"))["performance"]
    run("calibrate", "model.tally", *scores, "--sensitivity", 0.9, "-o", "final.tally")
    run("report", "final.tally", *scores, "--title", TITLE, "-o", page or "report.html")
    exact, final = (
        json.loads(run("score", f"{name}.tally", "all.csv", *SPLIT, "--json")) for name in ("model", "final")
    )
    return pooled, exact, final


def in_new_folder(*settings):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return study(*settings)


def row_of(title, runs):
    pooled, exact, final = zip(*runs, strict=True)
    areas = np.array([[each["roc_auc"] for each in found] for found in (pooled, exact)], float)
    widths = [np.ptp(each["intervals"]["roc_auc"]) / 2 for each in pooled]
    figures = [areas[1].mean(), areas[0].mean(), np.abs(areas[0] - areas[1]).mean(), np.mean(widths)]
    figures += [np.mean([each["brier"] for each in found]) for found in (exact, final)]
    figures.append(np.mean([each["sensitivity"] for each in final]))
    return [title, len(runs), *(f"{figure:.3f}" for figure in figures)]


if __name__ == "__main__":
    options = arguments(
        __doc__, runs={"type": int, "default": 10}, pages={"type": Path, "help": "a folder to keep the reports in"}
    )
    schema = (options.data / "risk/heart.toml").resolve()
    frame = pd.read_csv(schema.with_suffix(".csv.gz")).assign(patient=lambda rows: rows.index)
    found = {}
    for number, (title, (epsilon, is_sealed)) in enumerate(WAYS.items()):
        page = options.pages and os.path.abspath(options.pages / f"report-{number}.html")
        found[title] = [
            in_new_folder(frame, schema, epsilon, is_sealed, page) for _ in range(options.runs if epsilon else 1)
        ]
    header = ["privacy", "runs", "true AUC", "AUC from the files", "its mean error", "its interval, ±", "Brier"]
    table([*header, "calibrated", "sensitivity, for .9"], (row_of(*each) for each in found.items()))
