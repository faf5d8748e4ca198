"""Federated equals pooled, and a party counts once."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from cases import SMALL, classifiers, counts_of, labelled, seeds
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf


@given(classifiers, labelled(), seeds, st.integers(1, 6), st.booleans())
def test_any_split_in_any_tree_equals_one_fit(model, table, seed, n_parties, by_class):
    (X, y), rng = table, np.random.default_rng(seed)
    plan = tf.load(model.fit(X, y).plan_.to_bytes())
    owner = y % n_parties if by_class else rng.integers(n_parties, size=len(X))
    shares = [plan.estimator().fit(X[owner == i], y[owner == i]).share(f"p{i}", epsilon=None) for i in set(owner)]
    for _ in range(rng.integers(len(shares))):
        shares.append(shares.pop(rng.integers(len(shares))) + shares.pop(rng.integers(len(shares))))
    merged = plan.merge(share.to_bytes() for share in shares)
    assert counts_of(merged) == counts_of(model)
    np.testing.assert_array_equal(merged.decision_function(X), model.decision_function(X))
    np.testing.assert_array_equal(merged.novelty(X), model.novelty(X))


@pytest.fixture(scope="module", params=SMALL)
def parties(request, digits):
    """A plan, and a function from (party, version) to its share."""
    X, y = digits[:2]
    plan = tf.make_plan(SMALL[request.param](), X, y)

    def share(party, version=0, rows=None):
        own = slice("abc".index(party), rows or 30 * (version + 1), 3)
        return plan.estimator().fit(X[own], y[own]).share(party, epsilon=None, version=version)

    return plan, share


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), min_size=1, max_size=7))
@pytest.mark.filterwarnings("ignore:.*replaces its:tallyfly.TallyflyWarning")
def test_only_each_partys_latest_share_counts(parties, sent):
    plan, share = parties
    merged, latest = plan.merge(share(*offer) for offer in sent), dict(sorted(sent))
    assert {part.party: part.version for part in merged.contributions_} == latest
    assert merged.class_count_.sum() == sum(10 * (version + 1) for version in latest.values())
    assert counts_of(merged) == counts_of(plan.merge([sum(share(*offer) for offer in latest.items())]))


def test_other_overlaps_are_refused_by_name_in_any_order(parties):
    plan, share = parties
    both = share("a") + share("b")
    assert counts_of(plan.merge([both, share("b") + share("a")])) == counts_of(plan.merge([both]))
    assert (share("a") + (share("a", 1) + share("b"))).contributions[0].version == 1
    for clash in (
        [both, share("a")],
        [both, share("a", 1)],
        [both, share("a") + share("c")],
        [share("a"), share("a", 0, 9)],
    ):
        for order in itertools.permutations(clash):
            with pytest.raises(tf.MergeError, match="party 'a'"):
                plan.merge(order)


def test_a_merged_model_learns_on_but_never_shares(parties, digits):
    plan, share = parties
    merged = tf.load(plan.merge([share("a")]).partial_fit(digits[0][:5], digits[1][:5]).to_bytes())
    assert merged.class_count_.sum() == 15
    with pytest.raises(tf.TallyflyError, match="merged model cannot share"):
        merged.share("d", epsilon=None)


def test_another_plans_share_is_refused_by_file(parties, digits, tmp_path):
    plan, share = parties
    other = SMALL["fly"](random_state=1).fit(*digits[:2]).share("z", epsilon=None)
    other.save(tmp_path / "z.share")
    with pytest.raises(tf.MergeError, match=r"z\.share \(from 'z'\) was counted under another plan"):
        plan.merge([share("a"), tmp_path / "z.share"])
    with pytest.raises(tf.MergeError, match="another plan"):
        share("a") + other
    with pytest.raises(tf.MergeError, match="no shares"):
        plan.merge([])


def test_epsilon_has_no_default(digits):
    with pytest.raises(TypeError, match="epsilon"):
        SMALL["fly"]().fit(*digits[:2]).share("a")


def test_another_process_merges_the_files(parties, digits, tmp_path):
    (plan, share), (X, y, X_test, _) = parties, digits
    plan.save(tmp_path / "plan.json")
    np.save(tmp_path / "X.npy", X_test)
    for party in "abc":
        share(party, rows=len(X)).save(tmp_path / f"{party}.share")
    script = (
        "import glob, numpy as np, tallyfly as tf;"
        "np.save('p.npy', tf.load('plan.json').merge(glob.glob('*.share')).predict_proba(np.load('X.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), plan.estimator().fit(X, y).predict_proba(X_test))
