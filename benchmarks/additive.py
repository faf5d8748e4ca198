"""Accuracy and cost of the default blend, beside the cells alone and the additive part alone. Needs --data."""

import numpy as np
from common import TABLES, arguments, dataset, seconds, table
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import tallyfly as tf

MODELS = {
    "WiSARD": lambda seed: tf.WiSARDClassifier(random_state=seed),
    "its cells": lambda seed: tf.WiSARDClassifier(additive=False, random_state=seed),
    "FlyNN": lambda seed: tf.FlyNNClassifier(random_state=seed),
    "FlyNN's cells": lambda seed: tf.FlyNNClassifier(additive=False, random_state=seed),
    "additive": lambda seed: tf.AdditiveClassifier(),
}
FEW_ROWS = 5


def with_few_rows(data, seed):
    X, y, X_test, y_test = data
    rng = np.random.default_rng(seed)
    kept = np.concatenate([rng.choice(np.flatnonzero(y == label), FEW_ROWS, replace=False) for label in np.unique(y)])
    return X[kept], y[kept], X_test, y_test


def accuracies(data_for, peer, n_seeds):
    runs = []
    for seed in range(n_seeds):
        X, y, X_test, y_test = data_for(seed)
        runs.append([make(seed).fit(X, y).score(X_test, y_test) for make in (*MODELS.values(), peer)])
    return np.mean(runs, axis=0)


def accuracy(folder, n_seeds):
    def forest(seed):
        return RandomForestClassifier(random_state=seed, n_jobs=-1)

    def logistic(seed):
        return LogisticRegression(C=10, max_iter=1000)

    rows = {name: accuracies(lambda _, name=name: dataset(name, folder), forest, n_seeds) for name in TABLES}
    rows["**nine tables**"] = np.mean(list(rows.values()), axis=0)
    embeddings = dataset("embeddings", folder)
    rows["embeddings"] = accuracies(lambda _: embeddings, logistic, n_seeds)
    rows["five rows a class"] = accuracies(lambda seed: with_few_rows(embeddings, seed), logistic, 3 * n_seeds)
    header = ["accuracy", *MODELS, "forest, or logistic on embeddings"]
    table(header, [[name, *(f"{score:.3f}" for score in row)] for name, row in rows.items()])


def costs(model, data):
    X, y, X_test, _ = data
    fit = seconds(lambda: model.fit(X, y))
    predict = seconds(lambda: model.predict(X_test))
    one = seconds(lambda: model.predict(X_test[:1]), 101)
    size = len(model.share("a", None).to_bytes())
    stream = seconds(lambda: model.partial_fit(X[:1], y[:1]).predict(X_test[:1]))
    return [1e3 * fit, 1e3 * predict, 1e3 * one, 1e3 * stream, size / 1e3]


def cost(folder):
    cases = [(name, {}) for name in ("iris", "breast_cancer", "satimage", "letter", "embeddings", "mnist")]
    rows = []
    for name, params in [*cases, ("mnist", {"image_shape": (28, 28)})]:
        data = dataset(name, folder)
        blended, alone = (costs(tf.WiSARDClassifier(additive=each, **params), data) for each in ("auto", False))
        title = ", ".join([name, *params])
        rows.append([title, *(f"{both:,.2f} / {cells:,.2f}" for both, cells in zip(blended, alone, strict=True))])
    header = ["WiSARD: default / cells alone", "fit, ms", "predict", "one row", "learn and predict one", "share, kB"]
    table(header, rows)


if __name__ == "__main__":
    options = arguments(
        __doc__, seeds={"type": int, "default": 5}, cost={"action": "store_true", "help": "not accuracy"}
    )
    if options.cost:
        cost(options.data)
    else:
        accuracy(options.data, options.seeds)
