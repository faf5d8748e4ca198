"""How time and memory grow with rows and threads, and what choosing "auto" settings costs."""

import json
import resource
import subprocess
import sys

import numpy as np
from common import arguments, dataset, federate, seconds, table

import tallyfly as tf

FAMILIES = {"WiSARD": tf.WiSARDClassifier, "FlyNN": tf.FlyNNClassifier}


def generate(n_rows, n_columns=20, n_classes=10):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n_rows, n_columns), np.float32), rng.integers(n_classes, size=n_rows, dtype=np.int16)
    centres = rng.standard_normal((n_classes, n_columns), np.float32) / 2
    for start in range(0, n_rows, 2**14):
        X[start : start + 2**14] += centres[y[start : start + 2**14]]
    return X, y


def growth():
    (X, y), rows = generate(10**6), []
    hasher = tf.FlyHash(8192, 32, 6).fit(X)
    works = {"FlyHash.transform": lambda n, n_jobs: hasher.set_params(n_jobs=n_jobs).transform(X[:n])}
    for name, kind in FAMILIES.items():
        model = kind().fit(X[:100_000], y[:100_000])
        works[f"{name} fit"] = lambda n, n_jobs, m=model: m.plan_.estimator(n_jobs=n_jobs).fit(X[:n], y[:n])
        works[f"{name} plan and fit"] = lambda n, n_jobs, kind=kind: kind(n_jobs=n_jobs).fit(X[:n], y[:n])
        works[f"{name} predict"] = lambda n, n_jobs, m=model: m.set_params(n_jobs=n_jobs).predict(X[:n])
    for name, work in works.items():
        cases = (10**5, 1), (10**5, 2), (10**6, 2)
        one, two, many = (
            seconds(lambda case=case, work=work: work(*case), 15 if case[0] < 10**6 else 3) for case in cases
        )
        rows.append([name, f"{two * 1e3:.0f}", f"{one / two:.2f}×", f"{many / two:.1f}×"])
    table(["work", "100,000 rows, ms", "two threads against one", "1,000,000 rows take"], rows)


def choosing():
    def times(kind, X, y):
        plan = tf.make_plan(kind(), X, y)
        by_rule = seconds(lambda: tf.make_plan(kind(), X, classes=plan.classes), 5)  # with no labels, nothing is tried
        by_trial, counting = (
            seconds(lambda: tf.make_plan(kind(), X, y), 5),
            seconds(lambda: plan.estimator().fit(X, y), 5),
        )
        fit, choice = by_rule + counting, by_trial - by_rule
        return f"{fit * 1e3:.0f}", f"{choice * 1e3:.0f}", f"{choice / fit:.2f}"

    tables = (((d, n), generate(100_000, d, n)) for d, n in ((20, 2), (20, 10), (16, 26), (784, 10)))
    rows = ([name, *shape, *times(kind, *data)] for shape, data in tables for name, kind in FAMILIES.items())
    table(["100,000 rows", "columns", "classes", "fit with no choosing, ms", "choosing, ms", "ratio"], rows)


def overhead(family, n_rows):
    """Peak megabytes beyond the input, the model, the output, and the process once its kernels are loaded."""
    FAMILIES[family]().fit(*generate(50)).predict(generate(50)[0])
    X, y = generate(n_rows)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model = FAMILIES[family]().fit(X, y)
    needed = model.tally_.buffer.nbytes + model.predict(X).nbytes
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3 - needed / 1e6


def memory():
    def in_process(*case):
        return json.loads(subprocess.check_output([sys.executable, __file__, "--overhead", *map(str, case)]))

    sizes = 10**5, 10**6, 5 * 10**6
    rows = [[name, *(f"{in_process(name, n):.0f}" for n in sizes)] for name in FAMILIES]
    table(["MB beyond input, model and output", *(f"{n:,} rows" for n in sizes)], rows)


def four_parties(folder):
    (X, y, X_test, y_test), rows = dataset("mnist", folder), []
    sources = {
        "bounds": {"bounds": (np.zeros(784), 255), "classes": range(10)},
        "1,000 rows": {"X": X[:1000], "y": y[:1000]},
    }
    for name, model in ("WiSARD", tf.WiSARDClassifier(image_shape=(28, 28))), ("FlyNN", tf.FlyNNClassifier()):
        for source, given in sources.items():
            plan = tf.make_plan(model, **given)
            shares = [share.to_bytes() for share in federate(plan, X, y, 0)]
            predicted, pooled = plan.merge(shares).predict(X_test), plan.estimator().fit(X, y).predict(X_test)
            figures = f"{np.mean(predicted == y_test):.4f}", f"{max(map(len, shares)) / 1e3:,.0f}"
            rows.append([name, source, *figures, (predicted == pooled).all()])
    table(["four-party MNIST", "plan from", "accuracy", "largest share, kB", "equals pooled"], rows)


if __name__ == "__main__":
    parts = {"memory": memory, "growth": growth, "choosing": choosing, "parties": lambda: four_parties(options.data)}
    options = arguments(__doc__, overhead={"nargs": 2, "help": "(used by the memory part)"}, only={"choices": parts})
    if options.overhead:
        print(overhead(options.overhead[0], int(options.overhead[1])))
    else:
        for part in [options.only] if options.only else parts:
            parts[part]()
