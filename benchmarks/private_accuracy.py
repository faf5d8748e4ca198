"""Accuracy of private shares under plans from bounds alone: the targets, or with --chart, a sweep. Needs --data."""

import time
import warnings

import numpy as np
from common import arguments, dataset, table
from sklearn.metrics import roc_auc_score

import tallyfly as tf


def estimators(X):
    shape = {"image_shape": (28, 28)} if X.shape[1] == 784 else {}
    return {"WiSARD": tf.WiSARDClassifier(**shape), "FlyNN": tf.FlyNNClassifier()}


def federate(model, data, n_parties, epsilon, delta):
    """The merged model, and the slowest party's seconds to make its share."""
    X, y = data[:2]
    # Pixels' bounds are known beforehand. For tables, the training range stands in for an expert's bounds.
    bounds = (np.zeros(784), 255) if X.shape[1] == 784 else (X.min(axis=0), X.max(axis=0))
    hints = {"epsilon": epsilon, "delta": delta, "expected_rows": len(X), "expected_parties": n_parties}
    plan, shares, times = tf.make_plan(model, bounds=bounds, classes=np.unique(y), **hints), [], []
    for party in range(n_parties):
        local, start = plan.estimator().fit(X[party::n_parties], y[party::n_parties]), time.perf_counter()
        shares.append(local.share(f"party {party}", epsilon=epsilon, delta=delta, ledger=False))
        times.append(time.perf_counter() - start)
    return plan.merge(shares), max(times)


def targets(folder, n_releases):
    mnist, letter = dataset("mnist", folder), dataset("letter", folder)
    pairs = [(X[np.isin(y, (3, 8))], y[np.isin(y, (3, 8))]) for X, y in (mnist[:2], mnist[2:])]
    first_two = np.unique(letter[1])[:2]
    two_letters = letter[0], np.isin(letter[1], first_two), letter[2], np.isin(letter[3], first_two)
    cases = [
        ("MNIST 3 against 8", sum(pairs, ()), 2, 0.25, 0.0),
        ("MNIST 3 against 8", sum(pairs, ()), 2, 1.0, 0.0),
        ("MNIST", mnist, 4, 1.0, 1e-6),
        ("letter, two classes against the rest: ROC AUC", two_letters, 5, 1.0, 1e-6),
    ]
    rows = []
    for title, data, *privacy in cases:
        scores, slowest = [], 0
        for model in estimators(data[0]).values():
            runs = [federate(model.set_params(random_state=seed), data, *privacy) for seed in range(n_releases)]
            slowest = max(slowest, *(took for _, took in runs))
            if "AUC" in title:
                scores.append(np.mean([roc_auc_score(data[3], run.decision_function(data[2])) for run, _ in runs]))
            else:
                scores.append(np.mean([run.score(*data[2:]) for run, _ in runs]))
        rows.append([title, *privacy, *(f"{score:.3f}" for score in scores), f"{slowest:.1f}"])
    table(["task", "parties", "ε", "δ", "WiSARD", "FlyNN", "slowest share, s"], rows)


def chart(folder, path):
    import matplotlib.pyplot as plt

    epsilons, (figure, axes) = (0.25, 1, 4), plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
    warnings.simplefilter("ignore", tf.TallyflyWarning)  # some of the sweep has too few rows, on purpose
    for name, axis in zip(("mnist", "letter", "motionsense"), axes, strict=True):
        data = dataset(name, folder)
        for (family, model), style in zip(estimators(data[0]).items(), ("o-", "s--"), strict=True):
            for colour, n_parties in enumerate((1, 4, 16)):
                scores = [federate(model, data, n_parties, epsilon, 1e-6)[0].score(*data[2:]) for epsilon in epsilons]
                axis.semilogx(epsilons, scores, style, color=f"C{colour}", label=f"{family}, {n_parties}")
        axis.set(title=name, xlabel="ε (δ = 1e-6)", xticks=epsilons, xticklabels=epsilons, ylim=(0, 1))
        axis.minorticks_off()
    axes[0].set(ylabel="accuracy")
    axes[0].legend(title="model, parties", ncols=2, fontsize="small")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    options = arguments(__doc__, releases={"type": int, "default": 10}, chart={"help": "where to draw the sweep"})
    chart(options.data, options.chart) if options.chart else targets(options.data, options.releases)
