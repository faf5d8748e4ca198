"""The steps of a study beyond fitting and predicting, on a small table and a large one, through the public API."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import arguments, seconds, table

import tallyfly as tf

PRIVACY = {"epsilon": 1.0, "delta": 1e-6}
KEYHOLDERS = [tf.Key.generate("ethics"), tf.Key.generate("registry")]
N_ROUNDS = 4
# Rows, columns, parties, and how often each step is timed.
SIZES = [(1000, 10, 4, 7), (1_000_000, 20, 1000, 1)]


def generated(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + random.logistic(size=n_rows) > 1).astype(int)


def sending(X, y, n_parties):
    """Steps under a plan that is sized for noise."""
    known = {"bounds": ([-4] * X.shape[1], [4] * X.shape[1]), "classes": [0, 1], "expected_rows": len(X), **PRIVACY}
    open_plan = tf.make_plan(tf.WiSARDClassifier(), expected_parties=len(KEYHOLDERS), **known)
    plan = tf.make_plan(tf.WiSARDClassifier(), keyholders=KEYHOLDERS, **known)

    def send(plan, party, rows=slice(None), **options):
        return plan.estimator().fit(X[rows], y[rows]).share(party, ledger=False, **options).to_bytes()

    sealing = {"trust": KEYHOLDERS[0], **PRIVACY}
    yield "count all rows, and make a clear share", lambda: send(open_plan, "north", epsilon=None)
    yield "the same, with the party's own noise", lambda: send(open_plan, "north", **PRIVACY)
    yield "the same, sealed", lambda: send(plan, "north", **sealing)
    shares = [send(plan, f"party {i}", slice(i, None, n_parties), **sealing) for i in range(n_parties)]
    yield "unseal all parties' shares", lambda: KEYHOLDERS[0].unseal(plan, shares)
    answers = [key.unseal(plan, shares) for key in KEYHOLDERS]
    yield "merge them", lambda: plan.merge([*shares, *answers])


def judging(X, y, n_parties, folder):
    """Steps with a default model."""
    model = tf.WiSARDClassifier().fit(X, y)
    yield f"refine, in {N_ROUNDS} rounds", lambda: tf.refine(model, [(X, y)], N_ROUNDS)
    yield "`predict_proba`", lambda: model.predict_proba(X)
    yield "`explain`", lambda: model.explain(X)
    yield "`evaluate`", lambda: model.evaluate(X, y)
    n_sites = min(n_parties, 100)
    files = [model.score_file(X[i::n_sites], y[i::n_sites], f"site {i}", None).to_bytes() for i in range(n_sites)]
    yield "`report`, of at most 100 score files", lambda: tf.report(model, files, folder / "report.html")


def timed(n_rows, n_columns, n_parties, repeats):
    X, y = generated(n_rows, n_columns)
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for steps in (sending(X, y, n_parties), judging(X, y, n_parties, Path(folder))):
            found |= {title: f"{1e3 * seconds(work, repeats):,.1f}" for title, work in steps}
    return found


if __name__ == "__main__":
    arguments(__doc__)
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    columns = [timed(*size) for size in SIZES]
    header = ["ms", *(f"{rows:,} rows × {width}, {parties:,} parties" for rows, width, parties, _ in SIZES)]
    table(header, ([title, *(column[title] for column in columns)] for title in columns[0]))
