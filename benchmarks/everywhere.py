"""Every public operation, for each family and memory, varying one axis at a time from a base of 10,000 × 20 floats."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from common import arguments, seconds, table

import tallyfly as tf

MEMORIES = ("dict", "count-min", "counting-bloom", "bloom")
MODELS = {
    "table": tf.WiSARDClassifier,
    **{memory: partial(tf.WiSARDClassifier, memory=memory) for memory in MEMORIES},
    "FlyNN": tf.FlyNNClassifier,
    "filter": tf.FlyBloomFilter,
}
AXES = {
    "base": {},
    "1 row": {"n": 1},
    "1,000 rows": {"n": 1000},
    "1,000,000 rows": {"n": 10**6},
    "4 columns": {"d": 4},
    "5,000 columns": {"d": 5000},
    "sparse, 100,000 columns": {"d": 100_000, "form": "sparse"},
    "2 classes": {"n_classes": 2},
    "1,000 classes": {"n_classes": 1000},
    "uint8": {"form": lambda X: (X * 30 + 128).clip(0, 255).astype(np.uint8)},
    "float64": {"form": lambda X: X.astype(np.float64)},
    "Fortran order": {"form": np.asfortranarray},
    "data frame": {"form": lambda X: pd.DataFrame(X).add_prefix("x")},
}
OPERATIONS = ("make_plan", "fit", "partial_fit", "forget", "predict", "predict_proba", "novelty", "observe")
OPERATIONS += ("refine", "share", "merge", "save", "load")


def generate(n=10_000, d=20, n_classes=10, form=np.asarray):
    """(a sample to plan from, the rows to work on)"""
    rng, total = np.random.default_rng(0), max(n, 10_000)
    y = rng.integers(n_classes, size=total)
    if form == "sparse":  # 50 words a row, from a Zipf law whose ranks depend on the class
        words = (rng.zipf(1.3, (total, 50)) * 7 + y[:, None] * rng.integers(2, size=(total, 50))) % d
        X = scipy.sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(total), 50), words.ravel())), (total, d))
    else:
        X = form(rng.standard_normal((total, d), np.float32) + rng.standard_normal((n_classes, d), np.float32)[y])
    return (X[:10_000], y[:10_000]), (X[:n], y[:n])


def timed(work):
    """Milliseconds; slow work is run fewer times."""
    try:
        first = seconds(work, 1)
        took = 1e3 * (first if first > 0.1 else seconds(work, 3 if first > 0.005 else 25))
    except (AttributeError, tf.TallyflyError):  # this model does not offer it
        return "–"
    return f"{took:,.0f}" if took >= 20 else f"{took:.2g}"


def time_all(make, sample, X, y):
    plan = tf.make_plan(make(), *sample)
    model, growing = plan.estimator().fit(X, y), plan.estimator().fit(*sample)
    share, saved = model.share("a", None).to_bytes(), model.to_bytes()
    works = {
        "make_plan": lambda: tf.make_plan(make(), *sample),
        "fit": lambda: plan.estimator().fit(X, y),
        "partial_fit": lambda: growing.partial_fit(X, y),
        "forget": lambda: growing.forget(X, y),
        **{name: lambda name=name: getattr(growing, name)(X) for name in OPERATIONS[4:8]},
        "refine": lambda: tf.refine(model, [(X, y)], rounds=1),
        "share": lambda: model.share("a", None).to_bytes(),
        "merge": lambda: plan.merge([share]),
        "save": model.to_bytes,
        "load": lambda: tf.load(saved),
    }
    for _ in range(28 if 1 < X.shape[0] < 10**6 else 0):  # `forget` may be timed more often than `partial_fit`
        growing.partial_fit(X, y)
    return [timed(works[name]) for name in OPERATIONS]


if __name__ == "__main__":
    choices = {"nargs": "*", "help": "only those whose names contain one of these"}
    options = arguments(__doc__, models={**choices, "default": MODELS}, axes={**choices, "default": AXES})
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    for name in (name for name in MODELS if any(part in name for part in options.models)):
        cases = ((axis, generate(**AXES[axis])) for axis in AXES if any(part in axis for part in options.axes))
        rows = ([axis, *time_all(MODELS[name], sample, *work)] for axis, (sample, work) in cases)
        table([f"{name}, ms", *OPERATIONS], rows)
    table(
        ["survey, ms", "1,000 rows", "1,000,000 rows"],
        [["", *(timed(lambda work=work: tf.survey(*work)) for _, work in map(generate, (1000, 10**6)))]],
    )
