"""Accuracy of sealed sums, with two keyholders at ε = 1 and δ = 1e-6, among few parties and many. Needs --data."""

import warnings
from functools import partial

import numpy as np
from common import arguments, dataset, table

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


def rounds_row(estimator, n_rounds, folder):
    X, y, X_test, y_test = dataset("mnist", folder)
    sizes = {"expected_rows": len(X), "keyholders": KEYHOLDERS, **PRIVACY}
    plan = tf.make_plan(estimator(refine_rounds=n_rounds), bounds=(0, 255), classes=range(10), **sizes)
    parties = {f"party {i}": (X[i::4], y[i::4]) for i in range(4)}
    model = tf.federate(plan, parties, **PRIVACY, keyholders=KEYHOLDERS)
    return [f"mnist, {n_rounds} private rounds", 4, f"{model.score(X_test, y_test):.4f}", "one run"]


if __name__ == "__main__":
    options = arguments(__doc__, releases={"type": int, "default": 4})
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    for_images = partial(tf.WiSARDClassifier, image_shape=(28, 28))
    cases = [("letter", tf.WiSARDClassifier, 15, 100), ("mnist", for_images, 255, 4), ("mnist", for_images, 255, 1000)]
    rows = [accuracy_row(*case, options) for case in cases]
    table(["set", "parties", "mean accuracy", "range"], [*rows, rounds_row(for_images, 40, options.data)])
