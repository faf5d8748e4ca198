"""Cases in which a model could silently learn nothing, on real data and through the public interface. Needs --data."""

import warnings
from functools import partial

import numpy as np
from common import arguments, dataset, table
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestCentroid

import tallyfly as tf

FAMILIES = {"WiSARD": tf.WiSARDClassifier, "FlyNN": tf.FlyNNClassifier}
PRIVATE = {"epsilon": 1.0, "delta": 1e-6}
N_DRAWS = 10


def fitted(make, X, y, **source):
    return tf.make_plan(make(), **source, classes=np.unique(y)).estimator().fit(X, y)


def surveys_of(X, y):
    return [tf.survey(X[i::3], y[i::3]) for i in range(3)]


def recall(model, X, y, classes):
    predicted = model.predict(X)
    return np.mean([np.mean(predicted[y == label] == label) for label in classes])


def a_private_rare_class(make, options):
    X, y = make_classification(25_000, 12, n_informative=5, weights=[0.9], random_state=0)
    X, y, X_test, y_test = X[:20_000], y[:20_000], X[20_000:], y[20_000:]
    sizes = {"expected_rows": len(X), "expected_parties": 5}
    plan = tf.make_plan(make(), bounds=(X.min(axis=0), X.max(axis=0)), classes=[0, 1], **PRIVATE, **sizes)
    recalls = []
    for _ in range(N_DRAWS):
        parties = [plan.estimator().fit(X[i::5], y[i::5]) for i in range(5)]
        merged = plan.merge([party.share(f"party {i}", **PRIVATE, ledger=False) for i, party in enumerate(parties)])
        recalls.append(recall(merged, X_test, y_test, [1]))
    clear = recall(plan.estimator().fit(X, y), X_test, y_test, [1])
    yield "a 10% class, five private parties: recall", "no noise", np.mean(recalls), clear


def rare_and_late_classes(make, options):
    X, y, X_test, y_test = dataset("embeddings", options.data)
    runs = []
    for seed in range(options.choices):
        rare = np.random.default_rng(seed).choice(20, 4, replace=False)
        is_common = ~np.isin(y, rare)
        kept = np.concatenate([np.flatnonzero(is_common), *(np.flatnonzero(y == label)[:20] for label in rare)])
        cut = make().fit(X[kept], y[kept])
        late = tf.make_plan(make(), X[is_common], y[is_common], classes=range(20)).estimator().fit(X[kept], y[kept])
        priors = "uniform", None
        runs.append([recall(m.set_params(class_prior=p), X_test, y_test, rare) for m in (cut, late) for p in priors])
    means = np.mean(runs, axis=0)
    yield "four embedding classes of 20 rows: recall, uniform prior", "default prior", *means[:2]
    yield "the same, absent from the plan's sample", "default prior", *means[2:]


def one_row_of_a_new_class(make, options):
    X, y, X_test, y_test = dataset("letter", options.data)
    model = tf.make_plan(make(), X, y, classes=range(27)).estimator().fit(X, y)
    before = model.score(X_test, y_test)
    yield "letter, one row of a new class", "before", model.partial_fit(X[:1], [26]).score(X_test, y_test), before


def a_thousand_classes(make, options):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 1000, 23_000)
    X = rng.standard_normal((1000, 20))[y] + 1.5 * rng.standard_normal((len(y), 20))
    ours, peer = (m.fit(X[:20_000], y[:20_000]).score(X[20_000:], y[20_000:]) for m in (make(), NearestCentroid()))
    yield "1,000 overlapping classes of 20 rows", "nearest centroid", ours, peer


def noise_columns(make, options):
    X, y, X_test, y_test = dataset("vehicle", options.data)
    rng = np.random.default_rng(0)
    X, X_test = (np.hstack([rows, rng.standard_normal((len(rows), 40))]) for rows in (X, X_test))
    one_file = make().fit(X, y).score(X_test, y_test)
    surveyed = fitted(make, X, y, surveys=surveys_of(X, y)).score(X_test, y_test)
    yield "vehicle with 40 noise columns, from surveys", "one file", surveyed, one_file


def loose_bounds(make, options):
    rng = np.random.default_rng(0)
    X = rng.lognormal(10.5, 0.6, (6000, 3))
    y = np.log(X) @ [1, 0.5, 0] + rng.normal(0, 0.2, len(X)) > 15.75
    incomes = X[:4000], y[:4000], X[4000:], y[4000:]
    vectors = dataset("embeddings", options.data)
    for title, data, low, high in ("incomes within 0 to 1e7", incomes, 0, 1e7), ("unit vectors", vectors, -1, 1):
        X, y, X_test, y_test = data
        loose = fitted(make, X, y, bounds=(np.full(X.shape[1], low), high))
        yield f"loose bounds: {title}", "a sample", loose.score(X_test, y_test), make().fit(X, y).score(X_test, y_test)


def one_more_column(make, options):
    scores = []
    for n_columns in (41, 40):
        X = np.random.default_rng(0).uniform(-1, 1, (6000, n_columns))
        y = X.sum(axis=1) > 0
        scores.append(fitted(make, X[:4000], y[:4000], bounds=(-np.ones(n_columns), 1)).score(X[4000:], y[4000:]))
    yield "the sign of a sum of 41 columns, from bounds", "40 columns", *scores


def far_values(make, options):
    X, y, X_test, y_test = dataset("letter", options.data)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.002, 9999.0, X)
    surveyed = fitted(make, X, y, surveys=surveys_of(X, y)).score(X_test, y_test)
    yield "letter with 0.2% of values 9999, from surveys", "one file", surveyed, make().fit(X, y).score(X_test, y_test)


def missing_values(make, options):
    X, y, X_test, y_test = dataset("satimage", options.data)
    is_blank = np.random.default_rng(0).random(X_test.shape) < 0.15
    model = make().fit(X, y)
    blank, filled = (model.score(np.where(is_blank, fill, X_test), y_test) for fill in (np.nan, np.median(X, axis=0)))
    yield "satimage, 15% of values missing only in testing", "medians filled in", blank, filled


CASES = (
    a_private_rare_class,
    rare_and_late_classes,
    one_row_of_a_new_class,
    a_thousand_classes,
    noise_columns,
    loose_bounds,
    one_more_column,
    far_values,
    missing_values,
)


def results(options):
    settings = {"additive": False} if options.cells else {}
    for case in CASES:
        if options.only in case.__name__:
            by_family = [case(partial(kind, **settings), options) for kind in FAMILIES.values()]
            for found in zip(*by_family, strict=True):
                title, against = found[0][:2]
                yield title, against, *(f"{score:.3f} ({other:.3f})" for *_, score, other in found)


if __name__ == "__main__":
    options = arguments(
        __doc__,
        choices={"type": int, "default": 20, "help": "of the four rare classes"},
        cells={"action": "store_true", "help": "with no additive part"},
        only={"default": "", "help": "a part of a case's name"},
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    table(["case", "in brackets", *FAMILIES], results(options))
