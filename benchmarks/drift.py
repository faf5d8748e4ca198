"""A filter with recovery on streams that drift and streams that do not, with and without following them."""

from dataclasses import replace

import numpy as np
from common import TABLES, arguments, dataset, table
from sklearn.metrics import roc_auc_score

import tallyfly as tf

N_SAMPLE, N_STREAM, N_TEST, N_COLUMNS = 2000, 5000, 1000, 10
RECOVERY = 0.001
ALONG = np.linspace(0, 1, N_STREAM)[:, None]
SOME = np.arange(N_COLUMNS) < 3
DRIFTS = {  # the centre and the spread, at each row of the stream or at all
    "none": (0, 1),
    "a jump of 10 sd": (10, 1),
    "a jump of 1,000 sd": (1000, 1),
    "10 sd, gradually": (10 * ALONG, 1),
    "50 sd, gradually": (50 * ALONG, 1),
    "10 sd in three columns": (10 * SOME, 1),
    "ten times as wide": (0, 10),
    "a tenth as wide": (0, 0.1),
    "three columns ten times as wide": (0, 1 + 9 * SOME),
}


def staying(plan):
    """The same cells, with no following."""
    return replace(plan, encoder=replace(plan.encoder, spreads=None))


def auc(model, ordinary, odd):
    return roc_auc_score([0] * len(ordinary) + [1] * len(odd), model.novelty(np.vstack([ordinary, odd])))


def measured(model, ordinary, odd):
    flagged = [f"{np.mean(model.predict(rows) == -1):.0%}" for rows in (ordinary, odd)]
    return " / ".join([f"{auc(model, ordinary, odd):.3f}", *flagged])


def after_drift(name, centre, spread):
    rng = np.random.default_rng(0)
    centres, spreads = (np.broadcast_to(each, (N_STREAM, N_COLUMNS)) for each in (centre, spread))
    sample = rng.normal(size=(N_SAMPLE, N_COLUMNS))
    stream = rng.normal(centres, spreads)
    ordinary, odd = rng.normal(centres[-1], spreads[-1], (2, N_TEST, N_COLUMNS))
    odd += 6 * spreads[-1] * np.eye(N_COLUMNS)[rng.integers(N_COLUMNS, size=N_TEST)]
    estimator = tf.FlyBloomFilter(recovery=RECOVERY)
    sampled = tf.make_plan(estimator, sample)
    bounded = tf.make_plan(estimator, bounds=([-20] * N_COLUMNS, [20] * N_COLUMNS))
    models = [plan.estimator().fit(sample).partial_fit(stream) for plan in (staying(sampled), sampled, bounded)]
    models.append(estimator.fit(np.vstack([sample, stream])))
    return [name, *(measured(model, ordinary, odd) for model in models)]


def without_drift(name, folder):
    """The mean AUC for a class that was left out, over the first three."""
    X, y, X_test, y_test = dataset(name, folder)
    order = np.random.default_rng(0).permutation(len(X))[:N_STREAM]
    bounds = X.min(axis=0), X.max(axis=0)
    estimator = tf.FlyBloomFilter(recovery=RECOVERY)
    found = []
    for left_out in np.unique(y_test)[:3]:
        known = X[order][y[order] != left_out]
        ordinary = X_test[y_test != left_out][:N_TEST]
        odd = X_test[y_test == left_out][:N_TEST]
        sampled = tf.make_plan(estimator, known)
        bounded = tf.make_plan(estimator, bounds=bounds)
        plans = staying(sampled), sampled, staying(bounded), bounded
        found.append([auc(plan.estimator().fit(known), ordinary, odd) for plan in plans])
    return [name, *(f"{value:.3f}" for value in np.mean(found, axis=0))]


if __name__ == "__main__":
    options = arguments(__doc__)
    print("\nAUC on rows 6 sd off in one column / ordinary rows that `predict` flags / odd rows that it flags:")
    header = ["drift", "not following", "plan from a sample", "plan from bounds", "one `fit`"]
    table(header, (after_drift(name, *drift) for name, drift in DRIFTS.items()))
    if options.data:
        print("\nAUC on a class that was left out, with no drift:")
        header = ["table", "sample, not following", "sample", "bounds, not following", "bounds"]
        table(header, (without_drift(name, options.data) for name in (*TABLES, "mnist")))
