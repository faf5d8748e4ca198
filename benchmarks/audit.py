"""How often the audit at a merge names and refuses a bad party, and an honest one. Needs --data."""

import warnings
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import arguments, dataset, table
from sklearn.cluster import KMeans

import tallyfly as tf
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.contribution import Contribution
from tallyfly.sums.counts import Counts
from tallyfly.sums.moment_payload import JointSums
from tallyfly.sums.moments import Moments
from tallyfly.sums.privacy import Privacy

RISK = ("adult", "calls", "churn", "crashes", "heart")
ARRAYS = ("breast_cancer", "letter", "satimage", "segment", "vehicle", "motionsense", "signals", "embeddings")
KINDS = {"motionsense": "wide rows", "embeddings": "wide rows", "signals": "signals"}
FACTORS = (2.2, 1 / 2.54, 10, 1 / 38.67, 1000)  # pounds, inches, millimetres, mmol/L, grams
FAULTS = ("units", "swapped", "flipped", "flood")
N_PARTIES = 10
PRIVACY = Privacy(1.0, 1e-6)


class Data(NamedTuple):
    plan: tf.Plan
    X: np.ndarray
    y: np.ndarray
    sites: np.ndarray | None
    numbers: dict  # the features that are measurements, and their names in messages


ANYONE = Contribution(party="anyone", version=0, privacy=None, rows=0, estimated_rows=None, digest="0" * 32)


class Party(NamedTuple):
    """As much of a share as the audit reads."""

    title: str
    contributions: tuple


def load(folder, name, way):
    model = tf.WiSARDClassifier(additive=False, random_state=0) if way == "cells" else tf.AdditiveClassifier()
    if name == "signals":
        name = "motionsense"
        model.set_params(signal_shape=None if way == "cells" else (6, 60))
    sized = {"epsilon": 1.0, "delta": 1e-6, "expected_rows": 20_000, "expected_parties": 10} if way == "noise" else {}
    if name in RISK:
        path = folder / "risk" / f"{name}.csv.gz"
        plan = tf.make_plan(model, schema=path.with_name(f"{name}.toml"), **sized)
        X, y = tf.read_table(path, plan)
        sites = pd.read_csv(path).get("site")
        names = [column.name for column in plan.columns for _ in range(column.n_features)]
    else:
        X, y, _, _ = dataset(name, folder)
        X = X.astype(float)
        plan = tf.make_plan(model, X, y, public=True, **sized)
        sites = np.load(folder / f"{name}.npz").get("subject_train")
        names = range(X.shape[1])
    numbers = {at: repr(names[at]) for at in range(X.shape[1]) if len(np.unique(X[:2000, at])) > 5}
    return Data(plan, X, y, None if sites is None else np.asarray(sites), numbers)


def noised(plan, sums, rng):
    """As a private share's, from NumPy: exact sampling would take most of the time."""
    kind = plan.payload_kind
    noise = kind.moment_noise(kind.noise(PRIVACY))
    arrays = sums.moments.arrays()
    for name, each in noise._asdict().items():
        arrays[name] = arrays[name] + rng.normal(0, each.deviation, len(arrays[name])).round().astype(int)
    return JointSums(sums.counts, Moments.from_arrays(sums.moments.layout, arrays, noise))


def audit(plan, tables, way, rng, copies=1):
    """Findings by party. The first party's rows count `copies` times."""
    parties = [Party(str(i), (replace(ANYONE, party=str(i)),)) for i in range(len(tables))]
    tables = [(np.tile(tables[0][0], (copies, 1)), np.tile(tables[0][1], copies)), *tables[1:]]
    all_sums = [plan.estimator(n_jobs=1).fit(X, y).model_.sums() for X, y in tables]
    if way == "noise":
        all_sums = [noised(plan, sums, rng) for sums in all_sums]
    moments = None if isinstance(all_sums[0], Counts) else reduce(Moments.plus, [sums.moments for sums in all_sums])
    with closing(Auditor(plan)) as auditor:
        for party, sums in zip(parties, all_sums, strict=True):
            auditor.note(party.contributions, sums)
        return auditor.findings(parties, moments)


def spoiled(data, X, y, fault, rng):
    """The table, and the words of which a finding must have one."""
    X = X.copy()
    first, second = rng.choice(list(data.numbers), 2, replace=False)
    if fault == "units":
        X[:, first] *= rng.choice(FACTORS)
        return (X, y), [data.numbers[first]]
    if fault == "swapped":
        X[:, [first, second]] = X[:, [second, first]]
        return (X, y), [data.numbers[first], data.numbers[second]]
    classes = np.array(data.plan.classes)
    return (X, np.roll(classes, 1)[np.searchsorted(classes, y)]), ["labels" if fault == "flipped" else "flood"]


def is_refused(faults):
    return any(fault.is_blatant for fault in faults)


def rates(name, data, way, n_rows, n_trials):
    """For each fault, and for an honest party: how often it is named, and refused."""
    rng = np.random.default_rng(0)
    named = Counter()
    refused = Counter()
    for fault in FAULTS * n_trials:
        tables = [(data.X[own], data.y[own]) for own in rng.integers(len(data.X), size=(N_PARTIES, n_rows))]
        tables[0], signs = spoiled(data, *tables[0], fault, rng)
        found = audit(data.plan, tables, way, rng, 100 if fault == "flood" else 1)
        faults = found.pop(0, [])
        words = " ".join(each.words for each in faults)
        named[fault] += bool(faults) if way == "cells" or name == "signals" else any(sign in words for sign in signs)
        refused[fault] += is_refused(faults)
        named["honest"] += len(found) / (N_PARTIES - 1) / len(FAULTS)
        refused["honest"] += sum(map(is_refused, found.values())) / (N_PARTIES - 1) / len(FAULTS)
    return np.array([(named[each], refused[each]) for each in [*FAULTS, "honest"]]) / n_trials


def bad_party_rows(sets, way, n_trials, is_sweep):
    n_rows = 2000 if way == "noise" else 200
    by_kind = defaultdict(list)
    for name, data in sets.items():
        kind = KINDS.get(name, "tables")
        by_kind[name if is_sweep else kind].append(rates(name, data, way, n_rows, n_trials))
    for title, found in by_kind.items():
        yield [f"{title}, {way}", *(f"{named:.0%} / {refused:.0%}" for named, refused in np.mean(found, axis=0))]


def honest_splits(data, rng):
    """Each kind of split, as every row's party."""
    n_parties = rng.choice([3, 4, 5, 10])
    some = rng.permutation(len(data.X))[:4000]
    X = np.nan_to_num(data.X[some])
    classes = np.unique(data.y[some], return_inverse=True)[1]
    anyone = rng.integers(n_parties, size=len(X))
    yield "one class each", some, classes + (classes.max() + 1) * rng.integers(2, size=len(X))
    mixes = rng.dirichlet([0.3] * n_parties, classes.max() + 1).cumsum(axis=1)
    yield "skewed classes", some, (rng.random((len(X), 1)) > mixes[classes]).sum(axis=1)
    ranks = X[:, rng.choice(list(data.numbers))].argsort().argsort()
    yield "sorted by a column", some, ranks * n_parties // len(X)
    yield "one unlike the rest", some, np.where(ranks < len(X) // n_parties, n_parties, anyone)
    yield "clusters", some, KMeans(n_parties, n_init=1, random_state=0).fit_predict(X / (X.std(axis=0) + 1e-9))
    yield (
        "1 to 50 rows, and one large",
        some,
        np.searchsorted(np.cumsum([1, 2, 3, 5, 10, 20, 50]), np.arange(len(X)), "right"),
    )
    if data.sites is not None:
        sites = np.unique(data.sites, return_inverse=True)[1]
        yield "real sites", np.arange(len(sites)), sites
        chosen = np.flatnonzero(np.isin(sites, rng.permutation(sites.max() + 1)[:3]))
        yield "three real sites", chosen, sites[chosen]


def honest_rows(sets, way, n_trials):
    counts = defaultdict(Counter)
    for data in sets.values():
        rng = np.random.default_rng(0)
        for _ in range(n_trials):
            for split, rows, owners in honest_splits(data, rng):
                tables = [(data.X[own], data.y[own]) for own in (rows[owners == each] for each in np.unique(owners))]
                found = audit(data.plan, tables, way, rng)
                n_refused = sum(map(is_refused, found.values()))
                counts[split].update(parties=len(tables), named=len(found), refused=n_refused)
    for split, count in counts.items():
        yield f"{split}, {way}", count["parties"], f"{count['named'] / count['parties']:.1%}", count["refused"]


if __name__ == "__main__":
    options = arguments(
        __doc__,
        trials={"type": int, "default": 20},
        sets={"nargs": "+", "default": [*RISK, *ARRAYS]},
        ways={"nargs": "+", "choices": ["moments", "cells", "noise"], "default": ["moments", "cells", "noise"]},
        sweep={"action": "store_true", "help": "each set by itself, and honest splits in every way"},
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    sets = {
        way: {name: load(options.data, name, way) for name in options.sets if way == "moments" or name in RISK}
        for way in options.ways
    }
    rows = (row for way in sets for row in bad_party_rows(sets[way], way, options.trials, options.sweep))
    table(["named / refused", *FAULTS, "an honest party"], rows)
    ways = options.ways if options.sweep else options.ways[:1]
    rows = (row for way in ways for row in honest_rows(sets[way], way, options.trials // 4))
    table(["honest splits", "parties", "named", "refused"], rows)
