"""`fit`, `predict_proba` and one row's `predict_proba` on data frames, against LightGBM. Needs --data."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from common import arguments, seconds, table
from risk_tables import load, with_categories

import tallyfly as tf

TARGETS = "≥ 4×", "≥ 10×", "≥ 5×"
WIDE_SHAPE = 5000, 200


def for_lightgbm(X):
    """It takes no text, and no Polars categories, so its users must do this first."""
    if isinstance(X, pl.DataFrame):
        return X.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    is_ready = all(dtype == "category" or dtype.kind in "biuf" for dtype in X.dtypes)
    return X if is_ready else with_categories(X)


def our_times(model, X, y):
    """A `fit` solves the model, but a prediction is timed with it so that nothing can be left for later."""
    row = X[:1]
    return np.array(
        [
            seconds(lambda: model.fit(X, y).predict_proba(row)),
            seconds(lambda: model.predict_proba(X), 15),
            seconds(lambda: model.predict_proba(row), 201),
        ]
    )


def lightgbm_times(X, y):
    """The better of one thread and all. Its one row is ready beforehand."""
    row = for_lightgbm(X)[:1]
    times = []
    for n_jobs in (1, -1):
        model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=n_jobs)
        times.append(
            [
                seconds(lambda model=model: model.fit(for_lightgbm(X), y).predict_proba(row), 3),
                seconds(lambda model=model: model.predict_proba(for_lightgbm(X)), 3),
                seconds(lambda model=model: model.predict_proba(row), 31),
            ]
        )
    return np.min(times, axis=0)


def milliseconds(time):
    return f"{float(f'{1000 * time:.2g}'):g} ms"


def row_of(title, ours, theirs):
    return [title, *(f"{milliseconds(own)}, {other / own:.1f}×" for own, other in zip(ours, theirs, strict=True))]


def wide_frame():
    """Numbers, and a tenth as many categories."""
    rng = np.random.default_rng(0)
    n_rows, n_numbers = WIDE_SHAPE
    numbers = {f"x{i}": rng.normal(size=n_rows) for i in range(n_numbers)}
    categories = {f"c{i}": pd.Categorical(rng.choice(list("abcde"), n_rows)) for i in range(n_numbers // 10)}
    X = pd.DataFrame(numbers | categories)
    return X, X.x0 + X.x1 * X.x2 + (X.c0 == "a") + rng.logistic(size=n_rows) > 1


def rows_of_times(folder):
    X, y, _ = load(folder, "adult")
    categorical = with_categories(X)
    peer = lightgbm_times(categorical, y)
    yield ["LightGBM, adult with categories", *map(milliseconds, peer)]
    yield ["target for WiSARD on adult", *TARGETS]
    yield row_of("adult, pandas with categories", our_times(tf.WiSARDClassifier(), categorical, y), peer)
    frames = {"adult, pandas with text": (X, y), "adult, Polars with text": (pl.from_pandas(X), y)}
    frames["adult, pandas with objects"] = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)), y
    for name in ("crashes", "churn"):
        frames[f"{name}, pandas with text"] = load(folder, name)[:2]
    heart, outcome, _ = load(folder, "heart")
    frames["300 rows of heart"] = heart[::3][:300], outcome[::3][:300]
    frames["5,000 rows of 220 columns"] = wide_frame()
    for title, data in frames.items():
        yield row_of(title, our_times(tf.WiSARDClassifier(), *data), lightgbm_times(*data))
    yield row_of("FlyNN, adult with categories", our_times(tf.FlyNNClassifier(), categorical, y), peer)
    yield row_of("additive, adult with categories", our_times(tf.AdditiveClassifier(), categorical, y), peer)


def rows_of_other_work(folder):
    X, y, _ = load(folder, "adult")
    X = with_categories(X)
    model = tf.WiSARDClassifier().fit(X, y)
    peer = lightgbm.LGBMClassifier(verbose=-1).fit(X, y)
    some = X[:5000]
    ours = seconds(lambda: model.explain(some))
    theirs = seconds(lambda: peer.predict(some, pred_contrib=True), 1)
    yield ["`explain`, 5,000 rows", milliseconds(ours), f"{milliseconds(theirs)} (`pred_contrib`)"]
    row = X[:1]
    for title, each in (("", model), (", `additive=False`", tf.WiSARDClassifier(additive=False).fit(X, y))):
        time = seconds(lambda each=each: each.partial_fit(row, y[:1]).predict(row), 51)
        yield [f"`partial_fit` of one row, then `predict`{title}", milliseconds(time), ""]


if __name__ == "__main__":
    options = arguments(__doc__)
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    table(
        ["time, and how many times LightGBM's speed", "`fit`", "`predict_proba`", "one row"],
        rows_of_times(options.data),
    )
    table(["on adult", "WiSARD", "LightGBM"], rows_of_other_work(options.data))
