"""The audit at a merge names a bad party and its column, refuses the blatant, and lets honest sites through."""

import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused
from federation import Federation

import tallyfly as tf
from tallyfly.sharing.audit import profiles

SCHEMA = {
    "label": "ill",
    "classes": [0, 1],
    "columns": {
        "weight": {"bounds": [0, 400], "typical": [50, 110]},
        "age": {"bounds": [0, 110], "typical": [30, 80]},
        "pressure": {"bounds": [0, 300], "typical": [100, 170]},
        "pulse": {"bounds": [20, 250], "typical": [50, 100]},
        "smokes": {"kind": "boolean"},
    },
}


def patients(n, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.35).astype(int)
    z = rng.normal(size=(4, n)) + np.outer([0.5, 1.0, 0.9, 0.3], y)
    numbers = {"weight": 75 + 12 * z[0], "age": 50 + 10 * z[1], "pressure": 130 + 14 * z[2], "pulse": 72 + 9 * z[3]}
    return pd.DataFrame(numbers | {"smokes": rng.random(n) < 0.2 + 0.2 * y}), y


def plan_of(estimator=None, **options):
    return tf.make_plan(tf.AdditiveClassifier() if estimator is None else estimator, schema=SCHEMA, **options)


def shares_of(plan, tables, epsilon=None, **options):
    return [plan.estimator().fit(*own).share(f"site {i}", epsilon, **options) for i, own in enumerate(tables)]


def verdict(plan, shares, **options):
    """The refusal or None, and the audit's warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            plan.merge(shares, **options)
        except tf.MergeError as error:
            return error, []
    return None, [str(each.message) for each in caught if "stands out" in str(each.message)]


def with_bad_first(plan, bad, seed=0, n_parties=10):
    return shares_of(plan, [bad, *(patients(200, 100 * seed + i) for i in range(1, n_parties))])


FAULTS = {
    "units": (lambda X, y: (X.assign(weight=X.weight * 2.2), y), "column 'weight'", False),
    "swapped": (lambda X, y: (X.assign(age=X.pressure.clip(0, 110), pressure=X.age), y), "'age'", None),
    "zeros": (lambda X, y: (X.assign(pressure=0.0), y), "column 'pressure' are at or past", True),
    "flipped": (lambda X, y: (X, 1 - y), "labels look flipped", True),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("n_parties", [3, 10])
def test_a_bad_party_is_named_and_no_other(fault, n_parties):
    spoil, words, is_blatant = FAULTS[fault]
    plan = plan_of()
    for seed in range(3):
        error, notes = verdict(plan, with_bad_first(plan, spoil(*patients(200, seed + 50)), seed, n_parties))
        (said,) = [str(error)] if error else notes
        assert "'site 0'" in said and words in said
        assert is_blatant in (None, bool(error))


def test_swapped_columns_are_refused_unless_the_party_is_allowed():
    plan = plan_of()
    X, y = patients(200, 0)
    shares = with_bad_first(plan, (X.assign(weight=X.pressure, pressure=X.weight), y))
    error, _ = verdict(plan, shares, allow_unusual="site 1")
    assert error.party == "site 0" and "'weight' and 'pressure' look swapped" in str(error)
    assert verdict(plan, shares, allow_unusual=["Site-0"]) == (None, [])
    assert verdict(plan, shares[::-1])[0].args == error.args


def test_columns_with_like_values_are_told_apart_by_their_correlations():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(2000, 2)), 4, axis=1) + 0.3 * rng.normal(size=(2000, 8))
    y = rng.integers(2, size=2000)
    plan = tf.make_plan(tf.AdditiveClassifier(), X, y)
    X[:200, [1, 6]] = X[:200, [6, 1]]
    _, (note,) = verdict(plan, shares_of(plan, zip(np.split(X, 10), np.split(y, 10), strict=True)))
    assert "'site 0'" in note and ("column 1 " in note or "column 6 " in note)


CELLS = [
    tf.WiSARDClassifier(additive=False, random_state=0),
    tf.WiSARDClassifier(memory="dict", random_state=0),
    tf.FlyNNClassifier(additive=False, random_state=0),
]


@pytest.mark.parametrize("estimator", [None, *CELLS])
def test_a_flood_is_named_but_refused_only_for_its_labels(estimator):
    plan = plan_of(estimator)
    X, y = patients(20_000, 0)
    error, (note,) = verdict(plan, with_bad_first(plan, (X, y)))
    assert error is None and "'site 0'" in note and "flood" in note and "labels" not in note
    for wrong in (1 - y, np.random.default_rng(0).permutation(y)):
        error, _ = verdict(plan, with_bad_first(plan, (X, wrong)))
        assert error.party == "site 0" and "flood" in str(error) and "labels" in str(error)


@pytest.mark.parametrize("estimator", CELLS)
def test_without_moments_only_the_party_is_named(estimator):
    plan = plan_of(estimator)
    error, (note,) = verdict(plan, with_bad_first(plan, FAULTS["units"][0](*patients(200, 0))))
    assert error is None and "'site 0'" in note and "weight" not in note


def honest_splits(X, y, n_parties, rng):
    anyone = rng.integers(n_parties, size=len(y))
    by_age = X.age.rank().to_numpy(int) * n_parties // (len(y) + 1)
    yield anyone
    yield y + 2 * (anyone // 2)
    yield np.where(anyone == 0, y, anyone + 1)
    yield by_age
    yield np.where(by_age == 0, n_parties, anyone)
    yield np.minimum(np.log2(np.arange(len(y)) + 1).astype(int), n_parties - 1)


@pytest.mark.parametrize("estimator", [None, CELLS[0]])
@pytest.mark.parametrize("n_parties", [2, 3, 4, 10])
def test_honest_parties_merge_to_the_pooled_model(estimator, n_parties):
    plan = plan_of(estimator)
    X, y = patients(3000, n_parties)
    pooled = plan.estimator().fit(X, y).predict_proba(X[:50])
    warnings.simplefilter("ignore", tf.TallyflyWarning)
    for owners in honest_splits(X, y, n_parties, np.random.default_rng(0)):
        shares = shares_of(plan, [(X[owners == each], y[owners == each]) for each in np.unique(owners)])
        for given in (shares, [sum(shares[:2]), *shares[2:]]):
            assert np.array_equal(plan.merge(given).predict_proba(X[:50]), pooled)


def test_like_parties_and_one_that_lacks_the_best_columns_are_not_named():
    plan = plan_of()
    X, y = patients(2000, 0)
    tables = [(X.assign(age=np.nan, pressure=np.nan), y), *(patients(20 + 10 * i, i) for i in range(1, 60))]
    assert verdict(plan, shares_of(plan, tables)) == (None, [])


@pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_noise_is_no_fault_and_hides_no_large_one(delta):
    plan = plan_of(epsilon=1.0, delta=delta, expected_rows=20_000, expected_parties=8)
    tables = [patients(n, n) for n in (1, 5, 30, 200, 4000, 4001, 4002, 4003)]
    shares = shares_of(plan, tables, 1.0, delta=delta, ledger=False)
    assert verdict(plan, shares) == (None, [])
    X, y = patients(40_000, 0)
    bad = plan.estimator().fit(X, 1 - y).share("bad", 1.0, delta, ledger=False)
    assert verdict(plan, [*shares, bad])[0].party == "bad"


def test_of_two_that_disagree_neither_is_refused():
    plan = plan_of()
    X, y = patients(500, 0)
    error, (note,) = verdict(plan, with_bad_first(plan, (X, 1 - y), n_parties=2))
    assert error is None and "may be the other's" in note


def test_memory_does_not_grow_with_the_parties_sums(monkeypatch):
    monkeypatch.setattr(profiles, "_MOST_BYTES_IN_MEMORY", 2**16)
    plan = plan_of(CELLS[0])
    (share,) = shares_of(plan, [patients(1, 0)])

    def peak(n_parties):
        named = [(replace(share.contributions[0], party=f"p{i}"),) for i in range(n_parties)]
        shares = [replace(share, header=replace(share.header, contributions=each)) for each in named]
        tracemalloc.start()
        plan.merge(shares)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(400) - peak(100) < 300 * 2 * 8 * profiles.N_FOLDS / 4


def test_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = plan_of()
    plan.save("plan.json")
    X, y = patients(300, 0)
    for i, share in enumerate(with_bad_first(plan, (X, 1 - y), n_parties=4)):
        share.save(f"{i}.share")
    merge = ["merge", "plan.json", *(f"{i}.share" for i in range(4)), "-o", "model.tally"]
    assert "--allow-unusual 'site 0'" in refused(*merge) and not (tmp_path / "model.tally").exists()
    ok(*merge, "--allow-unusual", "site 0")


def test_a_coordinator_leaves_out_a_blatant_party(tmp_path):
    fed = Federation(tmp_path)
    frame = fed.frames["b"]
    classes = fed.plan.classes
    rolled = dict(zip(classes, np.roll(classes, 1), strict=True))
    frame.assign(species=frame.species.map(rolled)).to_csv(tmp_path / "b.csv", index=False)
    fed.run(min_parties=2)
    assert fed.model == fed.expected("ac") and any("'b' is out" in line and "labels" in line for line in fed.said)
    assert len(fed.run(allow_unusual=["b"]).contributions_) == 3
