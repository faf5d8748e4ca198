"""A membership-inference attack on one party's share, with and without noise.

The attacker knows the plan, a candidate row with its label, and other rows from the same population. It compares
the candidate's counts and moments in the share with those that the other rows lead it to expect.
An AUC of .5 is guessing.
"""

import numpy as np
from common import arguments, dataset, table
from sklearn.metrics import roc_auc_score, roc_curve

import tallyfly as tf
from tallyfly.devices import Cpu
from tallyfly.devices.terms import terms_of
from tallyfly.rows.arrays import array_rows

MEMBERS = 4000


def attack_on_cells(share, plan, X, y, X_known, y_known):
    """A likelihood-ratio test for one more row in each of the candidate's cells."""
    device, part = Cpu(None), share.contributions[0]
    known = plan.estimator().fit(X_known, y_known).share("known", epsilon=None).counts
    cells, labels = device.encode(plan.circuit, array_rows(X), slice(0, len(X))), np.searchsorted(plan.classes, y)
    expected, found = (known[cells, labels] + 0.5) * MEMBERS / len(X_known), share.counts[cells, labels]
    if part.privacy is None:
        return np.log((found + 1e-9) / expected).sum(axis=0)
    return ((found - expected - 0.5) / (expected + part.noise(plan.payload_kind).variance)).sum(axis=0)


def attack_on_moments(share, plan, X, y, X_known, y_known):
    """The same test on the sums and the products, along the terms' principal axes, where they are about independent."""
    moments = share.decode().moments
    known = plan.estimator().fit(X_known, y_known).share("known", epsilon=None).decode().moments
    energies, axes = np.linalg.eigh(known.product_matrix() / len(X_known))
    energies = np.maximum(energies, 1e-9 * energies[-1])
    terms = terms_of(plan.additive.circuit, array_rows(X), slice(0, len(X))) @ axes
    labels = np.searchsorted(plan.classes, y)

    means = known.sums / known.class_rows[:, None] @ axes
    class_rows = np.maximum(moments.class_rows, 1)[:, None]
    excess = moments.sums @ axes - class_rows * means
    variance = class_rows * energies + moments.noise.sums.variance
    own = terms - means[labels]
    from_sums = (own * (excess[labels] - own / 2) / variance[labels]).sum(axis=1)

    excess = axes.T @ moments.product_matrix() @ axes - MEMBERS * np.diag(energies)
    variance = MEMBERS * np.outer(energies, energies) + moments.noise.products.variance
    agreement = (terms @ (excess / variance) * terms).sum(axis=1)
    size = (terms**2 @ (1 / variance) * terms**2).sum(axis=1)
    return from_sums + (agreement - size / 2) / 2


def one_case(data, model, epsilon, sized_for):
    X, y, X_test, y_test = data
    hints = {"epsilon": sized_for, "delta": 1e-6, "expected_rows": MEMBERS}
    plan = tf.make_plan(model, bounds=(np.zeros(784), 255), classes=np.unique(y), **hints)
    share = (
        plan.estimator().fit(X[:MEMBERS], y[:MEMBERS]).share("victim", epsilon, 1e-6 if epsilon else 0, ledger=False)
    )
    candidates, is_member = slice(2 * MEMBERS), np.arange(2 * MEMBERS) < MEMBERS
    evidence = share, plan, X[candidates], y[candidates], X[2 * MEMBERS :], y[2 * MEMBERS :]
    suspicions = [attack_on_cells(*evidence)]
    if plan.additive:
        suspicions.append(attack_on_moments(*evidence))
        suspicions.append(sum(suspicions))
    suspicion = max(suspicions, key=lambda each: roc_auc_score(is_member, each))
    false_alarms, caught, _ = roc_curve(is_member, suspicion)
    figures = roc_auc_score(is_member, suspicion), caught[false_alarms <= 0.01].max()
    return [f"{x:.3f}" for x in (*figures, plan.merge([share]).score(X_test, y_test))]


if __name__ == "__main__":
    data = dataset("mnist", arguments(__doc__).data)
    X, y = (part[np.random.default_rng(0).permutation(len(part))] for part in data[:2])
    models = {"WiSARD": tf.WiSARDClassifier(image_shape=(28, 28)), "FlyNN": tf.FlyNNClassifier()}
    cases = {"default plan, clear": (None, None), "plan for ε = 1, clear": (None, 1), "ε = 8": (8, 8), "ε = 1": (1, 1)}
    rows = [
        [family, title, *one_case((X, y, *data[2:]), model, *case)]
        for family, model in models.items()
        for title, case in cases.items()
    ]
    table(["model", "share", "attack's AUC", "members caught at 1% false alarms", "accuracy"], rows)
