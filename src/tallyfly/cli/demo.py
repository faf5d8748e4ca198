"""`tallyfly demo`: four parties with unequal digits send one file each."""

import time

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tallyfly as tf

PARTIES = ("north", "east", "south", "west")


def run() -> None:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    owner = _deal(y)
    estimators = {"WiSARD": tf.WiSARDClassifier(image_shape=(8, 8)), "FlyNN": tf.FlyNNClassifier()}
    out = Console(highlight=False)
    out.print(f"{len(X):,} images of digits, held by four parties that each see mostly a few of the ten.")
    out.print(f"They agree on a plan from the pixels' bounds alone. Accuracy is on {len(X_test)} other images.")
    for name, estimator in estimators.items():
        plan = tf.make_plan(estimator, bounds=(np.zeros(64), np.full(64, 16)), classes=range(10), expected_rows=len(X))
        Console(stderr=True).print(f"Preparing {name}; the first run ever compiles its kernels.", style="dim")
        pooled = plan.estimator().fit(X, y).predict(X_test)

        table = Table("party", "rows", "accuracy", "bytes sent", "time", title=name, title_justify="left")
        for column in table.columns[1:]:
            column.justify = "right"
        sent = []
        for number, party in enumerate(PARTIES):
            start = time.perf_counter()
            own = owner == number
            local = plan.estimator().fit(X[own], y[own])
            sent.append(local.share(party, epsilon=None).to_bytes())
            took = time.perf_counter() - start
            table.add_row(f"{party} alone", *_figures(own.sum(), local.score(X_test, y_test), len(sent[-1]), took))
        start = time.perf_counter()
        merged = plan.merge(sent)
        took = time.perf_counter() - start
        predicted = merged.predict(X_test)
        table.add_row(
            "merged", *_figures(len(X), np.mean(predicted == y_test), sum(map(len, sent)), took), style="bold"
        )
        out.print(table)
        out.print(f"The merge agrees with pooled training on {np.sum(predicted == pooled)} of {len(X_test)} images.\n")


def _deal(y: np.ndarray) -> np.ndarray:
    """Each digit has a home party; one image in twenty goes to any party."""
    rng = np.random.default_rng(0)
    return np.where(rng.random(len(y)) < 0.05, rng.integers(len(PARTIES), size=len(y)), y % len(PARTIES))


def _figures(rows: int, accuracy: float, n_bytes: int, seconds: float) -> list[str]:
    return [f"{rows:,}", f"{accuracy:.3f}", f"{n_bytes:,}", f"{seconds * 1e3:,.0f} ms"]
