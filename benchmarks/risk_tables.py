"""Discrimination and calibration on five noisy two-class tables, for each way of making a plan. Needs --data."""

import tomllib
import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import arguments, table
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

import tallyfly as tf

NAMES = ("adult", "calls", "churn", "crashes", "heart")
FAMILIES = {"wisard": tf.WiSARDClassifier, "fly": tf.FlyNNClassifier, "additive": tf.AdditiveClassifier}
PARTIES = 5
FOLDS = 5
PRIVACY = {"epsilon": 1.0, "delta": 1e-6}


def load(folder, name):
    """The schema's columns, the outcomes, and the schema's path."""
    schema = folder / "risk" / f"{name}.toml"
    frame = pd.read_csv(schema.with_suffix(".csv.gz"))
    return frame[list(tomllib.loads(schema.read_text())["columns"])], frame["outcome"], schema


def parties_of(X, y):
    return [(X.iloc[first::PARTIES], y.iloc[first::PARTIES]) for first in range(PARTIES)]


def plain_fit(model, X, y, schema):
    return model.fit(X, y)


def from_schema(model, X, y, schema):
    return tf.make_plan(model, schema=schema).estimator().fit(X, y)


def from_surveys(model, X, y, schema):
    surveys = [tf.survey(*own) for own in parties_of(X, y)]
    return tf.make_plan(model, surveys=surveys).estimator().fit(X, y)


def with_noise(model, X, y, schema):
    plan = tf.make_plan(model, schema=schema, expected_rows=len(X), expected_parties=PARTIES, **PRIVACY)
    fitted = [plan.estimator().fit(*own) for own in parties_of(X, y)]
    return plan.merge([own.share(f"party {i}", **PRIVACY, ledger=False) for i, own in enumerate(fitted)])


def refined(model, X, y, schema):
    return model.set_params(refine_rounds=15).fit(X, y)


def sealed(model, X, y, schema):
    keys = [tf.Key.generate(name) for name in ("ethics", "registry")]
    plan = tf.make_plan(model, schema=schema, expected_rows=len(X), keyholders=[key.public for key in keys], **PRIVACY)
    parties = {f"party {i}": own for i, own in enumerate(parties_of(X, y))}
    return tf.federate(plan, parties, **PRIVACY, keyholders=keys)


def sealed_with_rounds(model, X, y, schema):
    return sealed(model.set_params(refine_rounds=5), X, y, schema)


def boosting(model, X, y, schema):
    return HistGradientBoostingClassifier(random_state=model.random_state).fit(with_categories(X), y)


def with_categories(X):
    return X.astype({name: "category" for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"})


WAYS = {
    "plain fit": plain_fit,
    "15 rounds": refined,
    "schema": from_schema,
    "surveys": from_surveys,
    "own noise": with_noise,
    "sealed": sealed,
    "sealed, 5 rounds": sealed_with_rounds,
}
USUAL_CASES = [*(("wisard", way) for way in WAYS), ("fly", "plain fit"), ("fly", "sealed"), ("additive", "plain fit")]


def log_odds(way, model, data, is_test):
    X, y, schema = data
    fitted = way(model, X[~is_test], y[~is_test], schema)
    return fitted.decision_function(with_categories(X[is_test]) if way is boosting else X[is_test])


def on_last_quarter(way, model, data):
    """ROC AUC and Brier score."""
    is_test = np.arange(len(data[0])) >= len(data[0]) * 3 // 4
    odds = log_odds(way, model, data, is_test)
    truth = data[1][is_test] == "yes"
    return roc_auc_score(truth, odds), brier_score_loss(truth, expit(odds))


def cross_validated(way, model, data):
    """The mean risk over the prevalence, the calibration slope, and the Brier score over that of the prevalence."""
    truth = (data[1] == "yes").to_numpy()
    odds = np.empty(len(truth))
    for fold in range(FOLDS):
        is_test = np.arange(len(truth)) * FOLDS // len(truth) == fold
        odds[is_test] = log_odds(way, model, data, is_test)
    slope = LogisticRegression(C=1e9).fit(odds[:, None], truth).coef_[0, 0]
    return expit(odds).mean() / truth.mean(), slope, brier_score_loss(truth, expit(odds)) / truth.var()


def joined(figures, digits):
    return " / ".join(f"{figure:.{digits}f}" for figure in figures)


def figures_row(title, way, family, tables, n_seeds):
    runs = [[on_last_quarter(way, family(random_state=seed), data) for data in tables] for seed in range(n_seeds)]
    means = np.mean(runs, axis=0)
    ratios, slopes, _ = np.transpose([cross_validated(way, family(), data) for data in tables])
    ranges = (f"{each.min():.2f}–{each.max():.2f}" for each in (ratios, slopes))
    return [title, *(joined(each, 3) for each in means), f"**{joined(means.mean(axis=0), 3)}**", *ranges]


def calibration_row(title, way, family, tables):
    return [title, *(joined(cross_validated(way, family(), data), 2) for data in tables)]


if __name__ == "__main__":
    options = arguments(
        __doc__,
        seeds={"type": int, "default": 3},
        families={"nargs": "+", "choices": FAMILIES, "help": "every way for these, and each table's calibration"},
        ways={"nargs": "+", "choices": WAYS, "default": list(WAYS)},
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    tables = [load(options.data, name) for name in NAMES]
    pairs = product(options.families, WAYS) if options.families else USUAL_CASES
    cases = [(f"{family}, {way}", WAYS[way], FAMILIES[family]) for family, way in pairs if way in options.ways]
    peer = "gradient boosting, pooled", boosting, tf.AdditiveClassifier
    header = ["AUC / Brier", *NAMES, "mean", "mean risk ÷ prevalence", "calibration slope"]
    table(header, (figures_row(*case, tables, options.seeds) for case in [*cases, peer]))
    if options.families:
        header = ["mean risk ÷ prevalence / slope / Brier ÷ the prevalence's", *NAMES]
        table(header, (calibration_row(*case, tables) for case in cases))
