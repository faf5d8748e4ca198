"""Accuracy of sealed sums, with two keyholders at ε = 1 and δ = 1e-6, among few parties and many. Needs --data."""

import warnings
from functools import partial

import numpy as np
import risk_tables
from common import arguments, dataset, table
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import tallyfly as tf
from tallyfly.sharing.sealing.sealed_sum import SealedSum

PRIVACY = {"epsilon": 1.0, "delta": 1e-6}
KEYHOLDERS = [tf.Key.generate("ethics"), tf.Key.generate("registry")]


def releases(plan, X, y, n_parties, n_releases):
    """Each party seals once. As that is an experiment, the keyholders open it again and again, with new noise."""
    total = SealedSum(plan)
    envelopes = []
    for first in range(n_parties):
        local = plan.estimator().fit(X[first::n_parties], y[first::n_parties])
        share = local.share(f"party {first}", **PRIVACY, trust=KEYHOLDERS[0], ledger=False)
        total.add(share)
        envelopes.append(tf.Envelopes.of(plan, share))
    for _ in range(n_releases):
        yield plan.merge([total.opened([key.unseal(plan, envelopes) for key in KEYHOLDERS])])


def models(estimator, known, X, y, n_parties, options):
    """Half of the releases are under each of two wirings."""
    for seed in range(2):
        sizes = {"expected_rows": len(X), "keyholders": KEYHOLDERS, **PRIVACY}
        plan = tf.make_plan(estimator(random_state=seed), **known, **sizes)
        yield from releases(plan, X, y, n_parties, options.releases // 2)


def accuracy_row(name, estimator, largest, n_parties, options):
    X, y, X_test, y_test = dataset(name, options.data)
    known = {"bounds": ([0] * X.shape[1], [largest] * X.shape[1]), "classes": np.unique(y)}
    scores = [model.score(X_test, y_test) for model in models(estimator, known, X, y, n_parties, options)]
    return [name, f"{n_parties:,}", f"{np.mean(scores):.4f}", f"{min(scores):.3f} to {max(scores):.3f}"]


def risk_scores(name, n_parties, options):
    """On the last quarter of the table."""
    X, y, schema = risk_tables.load(options.data, name)
    cut = len(X) * 3 // 4
    truth = y[cut:] == "yes"
    fitted = models(tf.WiSARDClassifier, {"schema": schema}, X[:cut], y[:cut], n_parties, options)
    odds = [model.decision_function(X[cut:]) for model in fitted]
    return np.mean([(roc_auc_score(truth, each), brier_score_loss(truth, expit(each))) for each in odds], axis=0)


def risk_row(n_parties, options):
    scores = [risk_scores(name, n_parties, options) for name in risk_tables.NAMES]
    return [n_parties, *(risk_tables.joined(each, 3) for each in scores), risk_tables.joined(np.mean(scores, 0), 4)]


if __name__ == "__main__":
    sets = ["letter", "mnist", "risk"]
    options = arguments(
        __doc__, releases={"type": int, "default": 10}, sets={"nargs": "+", "choices": sets, "default": sets}
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    for_images = partial(tf.WiSARDClassifier, image_shape=(28, 28))
    cases = [("letter", tf.WiSARDClassifier, 15, 100), ("mnist", for_images, 255, 4), ("mnist", for_images, 255, 1000)]
    rows = (accuracy_row(*case, options) for case in cases if case[0] in options.sets)
    table(["set", "parties", "mean accuracy", "range"], rows)
    if "risk" in options.sets:
        table(["parties: AUC / Brier", *risk_tables.NAMES, "mean"], (risk_row(n, options) for n in (5, 100)))
