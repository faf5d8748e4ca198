"""Default models on MNIST against scikit-learn's random forest and faiss's exact search, on all cores."""

import time
from itertools import cycle
from pathlib import Path

import faiss
import numpy as np
from common import arguments, dataset, seconds, table
from sklearn.ensemble import RandomForestClassifier

import tallyfly as tf


class NearestNeighbour:
    def fit(self, X, y):
        self.index, self.labels = faiss.IndexFlatL2(X.shape[1]), y
        self.index.add(X.astype(np.float32))
        return self

    def predict(self, X):
        return self.labels[self.index.search(X.astype(np.float32), 1)[1][:, 0]]


def measure(model, data, repeats):
    """Seconds to fit, to predict, to predict one row, and to learn then predict one; and the accuracy."""
    X, y, X_test, y_test = data
    time.sleep(0.5)  # the last model's threads may still be spinning
    fit, predict = seconds(lambda: model.fit(X, y), repeats), seconds(lambda: model.predict(X_test), repeats)
    accuracy, rows = np.mean(model.predict(X_test) == y_test), cycle(slice(i, i + 1) for i in range(1000))
    one, learn = seconds(lambda: model.predict(X_test[next(rows)]), 50), np.nan
    if hasattr(model, "partial_fit") and not model.refine_rounds:
        learn = seconds(lambda: model.partial_fit(X[row := next(rows)], y[row]).predict(X[row]), 200)
    return fit, predict, one, learn, accuracy


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, axis = plt.subplots(figsize=(6.4, 3.3), layout="constrained")
    for name, (fit, predict, *_, accuracy) in results.items():
        ours = "WiSARD" in name or "FlyNN" in name
        axis.semilogx(fit + predict, accuracy, "o", color="C0" if ours else "grey")
        axis.annotate(
            name,
            (fit + predict, accuracy),
            (0, -13 if "faiss" in name else 6),
            textcoords="offset points",
            ha="center",
            size="small",
        )
    axis.set(xlabel="seconds to fit 60,000 MNIST images and predict 10,000", ylabel="accuracy")
    axis.margins(0.2)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    options, images = arguments(__doc__, chart={"type": Path}), {"image_shape": (28, 28)}
    models = {
        "WiSARD": (tf.WiSARDClassifier(**images), 5),
        "WiSARD, no image_shape": (tf.WiSARDClassifier(), 5),
        "WiSARD, 15 rounds": (tf.WiSARDClassifier(**images, refine_rounds=15), 1),
        "FlyNN": (tf.FlyNNClassifier(), 3),
        "FlyNN, 15 rounds": (tf.FlyNNClassifier(refine_rounds=15), 1),
        "random forest": (RandomForestClassifier(n_jobs=-1, random_state=0), 1),
        "faiss 1-NN": (NearestNeighbour(), 1),
    }
    data = dataset("mnist", options.data)
    results = {name: measure(model, data, repeats) for name, (model, repeats) in models.items()}
    forest = np.array(results["random forest"])[[0, 1, 2, 2]]
    rows = [
        [
            name,
            *(f"{t * 1e3:,.2f} ({peer / t:.3g}×)" if t > 0 else "" for t, peer in zip(row, forest, strict=False)),
        ]
        for name, row in results.items()
    ]
    table(["ms (× the forest)", "fit", "predict", "predict one row", "learn and predict one"], rows)
    if options.chart:
        draw(results, options.chart)
