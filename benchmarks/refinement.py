"""Refinement beside the one-file model: accuracy and calibration by the number of rounds, and bytes. Needs --data."""

import warnings

import numpy as np
import risk_tables
from accuracy import calibration_error
from common import TABLES, arguments, dataset, table
from sklearn.metrics import brier_score_loss, roc_auc_score

import tallyfly as tf

FAMILIES = {"wisard": tf.WiSARDClassifier, "fly": tf.FlyNNClassifier}
IMAGES = {"image_shape": (28, 28)}
ROUNDS = 15


def risk_table(folder, name):
    X, y, _ = risk_tables.load(folder, name)
    cut = len(X) * 3 // 4
    return X[:cut], y[:cut], X[cut:], y[cut:]


def risk_figures(model, X, y):
    risk = model.predict_proba(X)[:, 1]
    return roc_auc_score(y == "yes", risk), brier_score_loss(y == "yes", risk)


def class_figures(model, X, y):
    right = model.predict(X) == y
    return right.mean(), calibration_error(model.predict_proba(X), right)


def after_each(rounds, model, data, figures):
    X, y, *test = data
    return [figures(model.set_params(refine_rounds=n).fit(X, y), *test) for n in (0, *rounds)]


def show(title, results, rounds):
    if len(results) > 1:
        results["**mean**"] = np.mean(list(results.values()), axis=0)
    rows = [[name, *(risk_tables.joined(each, 4) for each in found)] for name, found in results.items()]
    table([title, "one file", *(f"{n} rounds" for n in rounds)], rows)


def risk(options, family):
    results = {
        name: after_each(options.rounds, FAMILIES[family](), risk_table(options.data, name), risk_figures)
        for name in risk_tables.NAMES
    }
    show(f"{family}: AUC / Brier", results, options.rounds)


def tables(options, family, names=TABLES):
    params = IMAGES if (family, names) == ("wisard", ["mnist"]) else {}
    results = {
        name: after_each(options.rounds, FAMILIES[family](**params), dataset(name, options.data), class_figures)
        for name in names
    }
    show(f"{family}: accuracy / calibration error", results, options.rounds)


def mnist(options, family):
    tables(options, family, ["mnist"])


def round_bytes(model, X, y):
    """The mean request and answer, of a party that has all the rows."""
    fitted = tf.make_plan(model.set_params(refine_rounds=ROUNDS), X, y).estimator(refine_rounds=0).fit(X, y).model_
    problem = fitted.problem()
    party = fitted.participant(problem, X, y)
    solver = problem.solver(ROUNDS)
    sizes = []
    while solver.request:
        sums = party.answer(solver.request)
        sizes.append([len(solver.request.to_bytes()), len(problem.kind.pack(sums))])
        solver.step(sums)
    return [f"{size / 1e3:,.0f}" for size in np.mean(sizes, axis=0)]


def sizes(options, family):
    rows = []
    for name in ("breast_cancer", "satimage", "letter", "mnist"):
        model = FAMILIES[family](**(IMAGES if (family, name) == ("wisard", "mnist") else {}))
        rows.append([name, *round_bytes(model, *dataset(name, options.data)[:2])])
    table([family, "request, kB", "answer, kB"], rows)


PARTS = {part.__name__: part for part in (risk, tables, mnist, sizes)}

if __name__ == "__main__":
    options = arguments(
        __doc__,
        parts={"nargs": "+", "choices": PARTS, "default": list(PARTS)},
        families={"nargs": "+", "choices": FAMILIES, "default": ["wisard"]},
        rounds={"nargs": "+", "type": int, "default": [ROUNDS]},
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    for family in options.families:
        for part in options.parts:
            PARTS[part](options, family)
