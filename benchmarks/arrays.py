"""A million rows of 20 float32 features and two classes, against LightGBM. All have their default settings."""

import time

import lightgbm
import numpy as np
from common import arguments, seconds, table
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import tallyfly as tf

N_FEATURES = 20
N_HELD = 50_000


def made_up(n_rows):
    """Each class is two Gaussian clouds in half of the features. Returns rows to learn, and then rows to judge by."""
    X, y = make_classification(n_rows + N_HELD, N_FEATURES, n_informative=N_FEATURES // 2, random_state=0)
    X = np.ascontiguousarray(X, np.float32)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def measure(model, data, repeats):
    """Seconds to fit and to predict all rows, then accuracy and log loss on the others."""
    X, y, X_held, y_held = data
    fit = seconds(lambda: model.fit(X, y), repeats)
    predict = seconds(lambda: model.predict_proba(X), repeats)
    return fit, predict, model.score(X_held, y_held), log_loss(y_held, model.predict_proba(X_held))


def rows_beside_peer(data):
    peer_fit, peer_predict, accuracy, loss = measure(lightgbm.LGBMClassifier(verbose=-1), data, 2)
    yield ["LightGBM", f"{peer_fit:.2f}", f"{peer_predict:.2f}", f"{accuracy:.3f}", f"{loss:.3f}"]
    time.sleep(0.5)  # OpenMP's threads spin for a while after their last job
    for name, model in {"WiSARD": tf.WiSARDClassifier(), "FlyNN": tf.FlyNNClassifier()}.items():
        fit, predict, accuracy, loss = measure(model, data, 5)
        times = f"{fit:.2f} ({peer_fit / fit:.1f}×)", f"{predict:.2f} ({peer_predict / predict:.1f}×)"
        yield [name, *times, f"{accuracy:.3f}", f"{loss:.3f}"]


if __name__ == "__main__":
    n_rows = arguments(__doc__, rows={"type": int, "default": 1_000_000}).rows
    header = [f"{n_rows:,} × {N_FEATURES} float32", "fit, s", "predict_proba, s", "accuracy", "log loss"]
    table(header, rows_beside_peer(made_up(n_rows)))
