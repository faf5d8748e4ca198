"""Napoli et al.'s WiSARD aggregation experiment (ESANN 2023): ten memories, four parties, three runs. Needs --data.

They report the bleach that did best on the test rows. Here it is chosen on a fifth of the training rows.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import arguments, dataset, federate, table
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import train_test_split

import tallyfly as tf
from tallyfly.sums import packing

# thermometer, resolution, tuple size, bleaches; then their dict's score and kB, and count-min 50×2's size ÷ dict's
SETS = {
    "breast_cancer": ("distributive", 16, 16, (2, 5, 10), 0.95, 9.58, 2.61),
    "glass": ("distributive", 64, 24, (3, 5, 10, 15, 20), 0.64, 12.40, 4.83),
    "iris": ("distributive", 20, 16, (2, 5, 8, 10, 15), 0.96, 1.06, 5.86),
    "letter": ("linear", 32, 16, (3,), 0.86, 301.63, 1.15),  # the setting behind their published score
    "mnist": ("distributive", 16, 16, (40,), 0.91, 8975.11, 0.36),
    "motionsense": ("linear", 32, 32, (5, 10, 20), 0.63, 1448.64, 0.62),
    "satimage": ("linear", 20, 20, (5,), 0.87, 108.21, 0.83),
    "vehicle": ("distributive", 16, 16, (2, 5, 8, 10, 15), 0.69, 5.57, 4.03),
    "wine": ("distributive", 16, 16, (2, 5, 8, 10, 15), 0.96, 3.11, 5.22),
}
UNBALANCED = ("breast_cancer", "glass", "satimage", "wine")
SKETCHES = ((20, 2), (20, 3), (50, 2), (50, 3), (100, 3), (100, 5))
MEMORIES = {
    "dict": {"memory": "dict"},
    **{f"Bloom {fpr}": {"memory": "counting-bloom", "fpr": fpr, "capacity": 100} for fpr in (0.02, 0.05, 0.08)},
    **{f"{width}×{depth}": {"memory": "count-min", "width": width, "depth": depth} for width, depth in SKETCHES},
}


def score(name, model, X, y):
    predicted = model.predict(X)
    return f1_score(y, predicted, average="weighted") if name in UNBALANCED else accuracy_score(y, predicted)


def one_run(name, data, memory, seed):
    """The score, and the mean share's raw and compressed kB."""
    (X, y, X_test, y_test), (thermometer, resolution, tuple_size, bleaches) = data, SETS[name][:4]
    published = {"thermometer": thermometer, "n_rams": None, "bleach": bleaches[0], "random_state": seed}
    plan, best = tf.make_plan(tf.WiSARDClassifier(tuple_size, resolution, **published, **memory), X, y), bleaches[0]
    if len(bleaches) > 1:
        X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=seed, stratify=y)
        trial = plan.estimator().fit(X_fit, y_fit)
        best = max(bleaches, key=lambda bleach: score(name, trial.set_params(bleach=bleach), X_held, y_held))
    shares = federate(plan, X, y, seed)
    raw = [sum(array.nbytes for array in packing.to_arrays(share.decode()).values()) for share in shares]
    merged = plan.merge(shares).set_params(bleach=best)
    return score(name, merged, X_test, y_test), np.mean(raw) / 1e3, np.mean([len(s.to_bytes()) for s in shares]) / 1e3


def draw(results, path):
    figure, axes = plt.subplots(1, 2, figsize=(13, 4.4), sharey=True, layout="constrained")
    relative = results / results[:, :1]
    maps = (
        ("score ÷ dict's", relative[..., 0], "RdBu", 0.5),
        ("compressed size ÷ dict's", relative[..., 2], "RdBu_r", 2),
    )
    for axis, (title, values, colours, reach) in zip(axes, maps, strict=True):
        axis.imshow(np.log(values), cmap=colours, vmin=-2 * reach, vmax=2 * reach, aspect="auto")
        axis.set(title=title, yticks=range(len(SETS)), yticklabels=SETS)
        axis.set_xticks(range(len(MEMORIES)), MEMORIES, rotation=40, ha="right")
        for (row, column), value in np.ndenumerate(values):
            axis.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="small")
    figure.savefig(path, dpi=100)


def report(results):
    rows, sketch = [], list(MEMORIES).index("50×2")
    for name, (exact, small) in zip(SETS, results[:, [0, sketch]], strict=True):
        their_score, their_size, their_ratio = SETS[name][4:]
        loss = 1 - small[0] / exact[0]
        rows.append(
            [
                name,
                f"{exact[0]:.2f} ({their_score:.2f})",
                f"{exact[1]:,.1f} / {exact[2]:,.1f} ({their_size:,.1f})",
                f"{small[0]:.2f}",
                f"{small[1]:,.1f} / {small[2]:,.1f} ({their_size * their_ratio:,.1f})",
                f"{'yes' if loss <= 0.03 else 'no'}: {-loss:+.1%}",
            ]
        )
    sizes = "kB raw / compressed (theirs)"
    table(["set", "dict score (theirs)", f"dict {sizes}", "50×2 score", f"50×2 {sizes}", "loses at most 3%?"], rows)


if __name__ == "__main__":
    options, results = arguments(__doc__, chart={"type": Path, "default": Path("published-experiment.png")}), []
    for name in SETS:
        data = dataset(name, options.data)
        results.append(
            [np.mean([one_run(name, data, m, seed) for seed in range(3)], axis=0) for m in MEMORIES.values()]
        )
    report(np.array(results))
    draw(np.array(results), options.chart)
