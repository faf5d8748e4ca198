"""The published WiSARD against wisardpkg, on the same bits. docs/benchmarks.md says how to install the peer.

Our times include making the plan and the thermometer's bits; the peer is handed its bits ready-made.
"""

import time

import numpy as np
import wisardpkg
from common import arguments, dataset, seconds, table

import tallyfly as tf


def peer(bits, y, test_bits, tuple_size):
    train, test = wisardpkg.DataSet(), wisardpkg.DataSet()
    for row, label in zip(bits, y, strict=True):
        train.add(row.tolist(), str(label))
    for row in test_bits:
        test.add(row.tolist())
    runs = []
    for _ in range(3):
        model, start = wisardpkg.Wisard(tuple_size), time.perf_counter()
        model.train(train)
        trained = time.perf_counter()
        predicted = model.classify(test)
        runs.append((trained - start, time.perf_counter() - trained, np.array(predicted).astype(y.dtype)))
    fits, predicts, predictions = zip(*runs, strict=True)
    return np.median(fits), np.median(predicts), np.array(predictions)


def compare(name, folder, resolution, tuple_size):
    X, y, X_test, y_test = dataset(name, folder)
    published = {"thermometer": "linear", "n_rams": None, "memory": "dict", "bleach": "rising"}
    model = tf.WiSARDClassifier(tuple_size, resolution, **published)
    fit, predict = seconds(lambda: model.fit(X, y), 15), seconds(lambda: model.predict(X_test), 15)
    accuracy = np.mean([model.set_params(random_state=seed).fit(X, y).score(X_test, y_test) for seed in range(3)])

    thresholds = np.array(model.plan_.encoder.thresholds)
    bits, test_bits = ((rows[:, :, None] > thresholds).reshape(len(rows), -1).view(np.uint8) for rows in (X, X_test))
    peer_fit, peer_predict, predictions = peer(bits, y, test_bits, tuple_size)
    return [
        f"{name}, {resolution}, {tuple_size}",
        f"{fit * 1e3:.1f} / {peer_fit * 1e3:,.0f} ({peer_fit / fit:.0f}×)",
        f"{predict * 1e3:.1f} / {peer_predict * 1e3:,.0f} ({peer_predict / predict:.0f}×)",
        f"{accuracy:.4f} / {np.mean(predictions == y_test):.4f}",
    ]


if __name__ == "__main__":
    folder = arguments(__doc__).data
    rows = [compare("mnist", folder, 4, 28), compare("letter", folder, 32, 16)]
    table(["set, thermometer, tuple", "fit, ms: ours / wisardpkg", "predict, ms", "accuracy, mean of 3"], rows)
