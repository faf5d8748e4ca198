"""Accuracy with default settings, beside scikit-learn's models and federated averaging. Needs --data."""

import numpy as np
from common import TABLES, arguments, dataset, table
from scipy.special import softmax
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallyfly as tf

NOVELTY = ("cardio", "pendigits", "satimage", "vowels")
PARTIES, FEDAVG_ROUNDS = 4, 50


def calibration_error(probabilities, right):
    confidence = probabilities.max(axis=1)
    return np.abs(np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - right)).sum() / len(right)


def ours(model, data):
    """(accuracy, calibration error) after one pass, and after refinement."""
    X, y, X_test, y_test = data
    for rounds in (0, 15):
        fitted = model.set_params(refine_rounds=rounds).fit(X, y)
        right = fitted.predict(X_test) == y_test
        yield right.mean(), calibration_error(fitted.predict_proba(X_test), right)


def federated_averaging(data, skewed, seed):
    """A logistic model: each round, each party takes one epoch of steps. Returns accuracy and a party's bytes sent."""
    (X, y, X_test, y_test), rng = data, np.random.default_rng(seed)
    classes, y = np.unique(y, return_inverse=True)
    X, X_test = X.astype(float), X_test.astype(float)  # float16 embeddings would overflow in scaling
    scaler = StandardScaler().fit(X)
    X, X_test = (np.column_stack([scaler.transform(rows).clip(-10, 10), np.ones(len(rows))]) for rows in (X, X_test))
    parts = np.array_split(np.argsort(y, kind="stable") if skewed else rng.permutation(len(y)), PARTIES)
    weights, step = np.zeros((X.shape[1], len(classes))), min(0.5, 20 / X.shape[1])
    for _ in range(FEDAVG_ROUNDS):
        local = np.tile(weights, (PARTIES, 1, 1))
        for own, part in zip(local, parts, strict=True):
            for batch in np.array_split(rng.permutation(part), -(-len(part) // 64)):
                errors = softmax(X[batch] @ own, axis=1) - np.eye(len(classes))[y[batch]]
                own -= step * X[batch].T @ errors / len(batch)
        weights = local.mean(axis=0)
    return np.mean(classes[(X_test @ weights).argmax(axis=1)] == y_test), FEDAVG_ROUNDS * weights.size * 4


def one_run(name, data, seed, with_peers):
    shape = {"image_shape": (28, 28)} if name == "mnist" else {}
    scores, notes = {}, {}
    for family, model in ("WiSARD", tf.WiSARDClassifier(**shape)), ("FlyNN", tf.FlyNNClassifier()):
        results = ours(model.set_params(random_state=seed), data)
        for stage, (accuracy, error) in zip(("one file", "15 rounds"), results, strict=True):
            scores[f"{family}, {stage}"], notes[f"{family}, {stage}"] = accuracy, error
    if with_peers:
        scaling = [] if name in ("mnist", "embeddings") else [StandardScaler()]
        peers = {"1-NN": make_pipeline(*scaling, KNeighborsClassifier(1))}
        peers["random forest"] = RandomForestClassifier(random_state=seed, n_jobs=-1)
        scores |= {title: peer.fit(*data[:2]).score(*data[2:]) for title, peer in peers.items()}
        for split in ("even", "skewed"):
            scores[f"FedAvg, {split}"], notes["FedAvg bytes"] = federated_averaging(data, split == "skewed", seed)
    return scores, notes


def mean_of(runs):
    return {key: np.mean([run[key] for run in runs]) for key in runs[0]}


def classification(folder, n_seeds, with_peers, is_sweep):
    scores = {}
    notes = {}
    for name in (*TABLES, "embeddings", "mnist"):
        data = dataset(name, folder)
        runs = [one_run(name, data, seed, with_peers) for seed in range(1 if name == "mnist" else n_seeds)]
        scores[name], notes[name] = map(mean_of, zip(*runs, strict=True))
    scores["**nine tables**"] = mean_of([scores[name] for name in TABLES])
    names = *TABLES, "**nine tables**", "embeddings", "mnist"
    table(["accuracy", *scores["iris"]], [[name, *(f"{x:.3f}" for x in scores[name].values())] for name in names])
    if is_sweep:
        rows = [[name, *(f"{x:.3f}" if x < 1 else f"{x:,.0f}" for x in row.values())] for name, row in notes.items()]
        table(["calibration error", *notes["iris"]], rows)


def novelty(folder, n_seeds):
    rows = []
    for name in NOVELTY:
        (X, _, X_test, y_test), runs = dataset(f"novelty_{name}", folder), []
        scale = StandardScaler().fit(X).transform
        distances = NearestNeighbors(n_neighbors=5).fit(scale(X)).kneighbors(scale(X_test))[0][:, -1]
        for seed in range(n_seeds):
            fly, forest = tf.FlyBloomFilter(random_state=seed).fit(X), IsolationForest(random_state=seed).fit(X)
            ranks = fly.novelty(X_test), -forest.score_samples(X_test), distances
            runs.append([*(roc_auc_score(y_test, x) for x in ranks), np.mean(fly.predict(X_test[y_test == 0]) < 0)])
        rows.append(np.mean(runs, axis=0))
    shown = zip((*NOVELTY, "**mean**"), (*rows, np.mean(rows, axis=0)), strict=True)
    header = ["ROC AUC", "FlyBloomFilter", "isolation forest", "5-NN distance", "our false alarms at contamination .05"]
    table(header, [[name, *(f"{x:.3f}" for x in row)] for name, row in shown])


if __name__ == "__main__":
    options = arguments(
        __doc__,
        seeds={"type": int, "default": 5},
        alone={"action": "store_true", "help": "no peers"},
        sweep={"action": "store_true", "help": "also calibration errors, and FedAvg's bytes"},
    )
    classification(options.data, options.seeds, not options.alone, options.sweep)
    novelty(options.data, options.seeds)
