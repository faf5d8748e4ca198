"""Accuracy with default settings: penguins federated by island, and tables of categories with missing values."""

import warnings

import numpy as np
import pandas as pd
from common import arguments, dataset, table
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from tables_common import penguins

import tallyfly as tf

MODELS = {"WiSARD": tf.WiSARDClassifier, "FlyNN": tf.FlyNNClassifier}
MISSING = 0.1
MOST_ROWS = 6000


def federate(make, parties):
    plan = tf.make_plan(make(), surveys=[tf.survey(party, label="species") for party in parties])
    models = [plan.estimator().fit(party, party["species"]) for party in parties]
    return plan.merge([model.share(str(number), epsilon=None) for number, model in enumerate(models)])


def by_island(frame, repeats):
    for name, make in MODELS.items():
        scores, agree = [], True
        for seed in range(repeats):
            train, test = train_test_split(frame, test_size=0.3, random_state=seed, stratify=frame["species"])
            predicted = federate(make, [party for _, party in train.groupby("island")]).predict(test)
            agree &= (predicted == federate(make, [train]).predict(test)).all()
            scores.append(np.mean(predicted == test["species"]))
        yield name, f"{np.mean(scores):.3f}", f"{min(scores):.3f}", "yes" if agree else "NO"


def as_categories(X, rng, levels=5):
    """Each column cut into bins with names in no order, and some values dropped."""
    columns = {}
    for number, values in enumerate(X.T):
        bins = np.searchsorted(np.quantile(values, np.arange(1, levels) / levels), values)
        names = rng.permutation([f"level {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"[:levels]])
        columns[f"c{number}"] = pd.Series(names[bins]).mask(rng.random(len(X)) < MISSING)
    return pd.DataFrame(columns)


def category_tables(folder):
    rng = np.random.default_rng(0)
    sources = {load.__name__[5:]: load(return_X_y=True) for load in (load_breast_cancer, load_wine, load_digits)}
    if folder is not None:
        sources |= {name: dataset(name, folder)[:2] for name in ("letter", "satimage", "segment", "vehicle")}
    draws = rng.random((4000, 16))
    sources["a rule on 3 of 16"] = draws, ((draws[:, 0] > 0.6) & (draws[:, 1] < 0.6)) | (draws[:, 2] > 0.8)
    sources["votes of 8 of 16"] = draws, draws[:, :8] @ np.arange(1, 9) + rng.normal(0, 1, 4000) > 18
    for name, (X, y) in sources.items():
        yield name, as_categories(X[:MOST_ROWS], rng), y[:MOST_ROWS]


def against_a_forest(folder, repeats):
    for name, X, y in category_tables(folder):
        one_hot, scores = pd.get_dummies(X), []
        for seed in range(repeats):
            train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed, stratify=y)
            rivals = [(RandomForestClassifier(random_state=0), one_hot), *((make(), X) for make in MODELS.values())]
            scores.append([m.fit(rows.iloc[train], y[train]).score(rows.iloc[test], y[test]) for m, rows in rivals])
        forest, *ours = np.mean(scores, axis=0)
        yield name, f"{len(X):,} × {X.shape[1]}", f"{forest:.3f}", *(f"{x:.3f} ({x - forest:+.3f})" for x in ours)


if __name__ == "__main__":
    options = arguments(__doc__, repeats={"type": int, "default": 5})
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    header = ["penguins by island", "mean accuracy (target .97)", "lowest", "same as one party"]
    table(header, by_island(penguins(options.data), 2 * options.repeats))
    header = ["table of categories", "size", "random forest", *(f"{name} (target −.02)" for name in MODELS)]
    table(header, against_a_forest(options.data, options.repeats))
