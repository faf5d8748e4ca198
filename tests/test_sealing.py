"""What a sealed sum opens to, what its files show, and what a party and a merge refuse."""

import itertools
import subprocess
import sys
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from conftest import ROOT
from consortium import BOUNDS, NO_NOISE, PARTIES, PRIVACY, Consortium, flipped, rows, vector_of, with_seal
from scipy import stats

import tallyfly as tf
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.residues import Residues
from tallyfly.sharing.sealing.seal import bound_to
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.vectors import drawn_noise, split

pytestmark = pytest.mark.filterwarnings(
    "ignore:the rows are too few", "ignore:a plan small enough", "ignore:with no noise"
)
LAPLACE = {"epsilon": 1.0, "delta": 0.0}
ESTIMATORS = {
    "cells and moments": lambda: tf.WiSARDClassifier(n_rams=8, tuple_size=4, additive=True),
    "cells": lambda: tf.WiSARDClassifier(n_rams=8, tuple_size=4, additive=False, ignore_zero=True),
    "sketch": lambda: tf.WiSARDClassifier(n_rams=8, tuple_size=9, memory="count-min", width=20, depth=2),
    "moments": tf.AdditiveClassifier,
    "fly": lambda: tf.FlyNNClassifier(n_cells=200, n_active=8),
    "filter": lambda: tf.FlyBloomFilter(n_cells=200, n_active=8),
}


@pytest.fixture
def group():
    return Consortium()


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("most_rows", [None, 2**33])
def test_with_no_noise_any_subset_opens_to_the_pooled_sums(kind, most_rows):
    group = Consortium(ESTIMATORS[kind](), NO_NOISE, max_total_rows=most_rows)
    shares = dict(zip(PARTIES, group.shares(ledger=False), strict=True))
    assert shares["north"].seal.conditions.bits == 64 or not most_rows
    for subset in [*itertools.combinations(PARTIES, 2), PARTIES]:
        merged = tf.load(group.merged([shares[party].to_bytes() for party in subset]).to_bytes())
        assert np.array_equal(vector_of(merged, False), vector_of(group.fitted(*subset), False))
        assert [part.party for part in merged.contributions_] == sorted(subset)
        assert not merged.is_private_ and not merged.model_.n_forgotten


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("privacy", [PRIVACY, LAPLACE])
def test_with_noise_every_kind_opens_to_a_private_model(kind, privacy):
    group = Consortium(ESTIMATORS[kind](), privacy)
    merged = tf.load(group.merged(group.shares()).to_bytes())
    assert merged.is_private_ and merged.model_.n_rows == pytest.approx(2100, rel=0.75)
    X, y = rows(500, 9)
    if kind == "filter":
        assert merged.novelty(X).shape == (500,)
    elif privacy is PRIVACY:
        assert merged.score(X, y) > 0.6


def noise_in_deviations(vector, exact, conditions):
    """Of one keyholder's draw, for each section."""
    noise = split(vector - exact, conditions.sections)
    return {
        each.name: noise[each.name] / conditions.privacy.noise(each.sensitivity).deviation
        for each in conditions.sections
    }


@pytest.mark.parametrize("privacy", [PRIVACY, LAPLACE])
@pytest.mark.parametrize("n_parties", [1, 30])
def test_the_noise_is_one_draw_for_each_keyholder(privacy, n_parties):
    group = Consortium(tf.WiSARDClassifier(n_rams=64, tuple_size=5, additive=True), privacy)
    local = group.fitted("north")
    shares = [local.share(f"p{i}", **privacy, trust=group.a, ledger=False) for i in range(n_parties)]
    merged = group.merged(shares)
    conditions = shares[0].seal.conditions
    noise = noise_in_deviations(vector_of(merged, True), n_parties * vector_of(local, True), conditions)
    assert np.mean(noise["counts"] ** 2) == pytest.approx(2, rel=0.2)
    assert 0.5 < np.mean(np.append(noise["sums"], noise["products"]) ** 2) < 8
    one_draw = group.plan.payload_kind.noise(conditions.privacy)
    assert merged.tally_.noise.variance == pytest.approx(2 * one_draw.variance)


@pytest.mark.parametrize("kind", ["cells and moments", "cells"])
def test_a_keyholder_draws_just_what_a_private_party_would(kind):
    group = Consortium(ESTIMATORS[kind]())
    payload_kind = group.plan.payload_kind
    privacy = Privacy(**PRIVACY)
    with mock.patch.object(Privacy, "release", side_effect=lambda table, *_: table) as release:
        payload_kind.with_noise(group.fitted("north").model_.sums(), privacy, 1)
        by_party = [(call.args[0].size, call.args[1]) for call in release.call_args_list]
        release.reset_mock()
        drawn_noise(payload_kind.sections(True), privacy, 1)
        assert [(call.args[0].size, call.args[1]) for call in release.call_args_list] == by_party


def test_one_honest_keyholder_leaves_the_full_noise():
    group = Consortium(tf.WiSARDClassifier(n_rams=64, tuple_size=5))
    shares = group.shares()
    conditions = shares[0].seal.conditions
    seen, masks = Residues(conditions), Residues(conditions)
    for share in shares:
        seen.add_bytes(share.masked)
        masks.add_stream(group.b.signer.secret.seed_in(share.seal.envelope(1), bound_to(share.seal.binding, 1)))
    seen.subtract_bytes(masks.to_bytes())
    assert np.abs(seen.vector()).mean() > 2**28
    seen.subtract_bytes(group.a.unseal(group.plan, shares).values)
    noise = noise_in_deviations(seen.vector(), vector_of(group.fitted(*PARTIES), True), conditions)
    assert np.mean(noise["counts"] ** 2) == pytest.approx(1, rel=0.15)
    assert not seen.discrepancies().any()  # so the totals tell nothing more


@pytest.mark.parametrize("privacy", [PRIVACY, NO_NOISE])
def test_the_files_of_very_different_tables_cannot_be_told_apart(privacy):
    group = Consortium(tf.WiSARDClassifier(n_rams=64, tuple_size=5), privacy, signed=True)
    files = []
    for table in (rows(50_000, 0), (np.zeros((1, 4)), [1])):
        group.tables["north"] = table
        share = group.share("north", ledger=False)
        files.append(share.to_bytes())
        counts = np.bincount(np.frombuffer(share.masked, np.uint8), minlength=256)
        assert stats.chisquare(counts).pvalue > 1e-9
    n_random = len(share.seal.data) + len(share.masked) + 32
    assert len(files[0]) == len(files[1]) and files[0][:-n_random] == files[1][:-n_random]


def test_the_ledger_is_charged_at_sealing_and_gives_the_same_file(group):
    first = group.share("north")
    assert tf.Ledger().spent("north") == (1.0, 1e-6)
    assert group.share("north").to_bytes() == first.to_bytes()
    with pytest.raises(tf.BudgetError):
        group.share("north", version=1)
    assert group.share("north", version=1, budget=2).masked != first.masked


def test_with_no_noise_the_same_file_costs_nothing():
    exact = Consortium(privacy=NO_NOISE)
    assert exact.share("north").to_bytes() == exact.share("north").to_bytes()
    assert tf.Ledger().spent("north") == (0, 0)
    Consortium().share("north")


def test_a_late_party_is_a_second_sum_with_noise_of_its_own(group):
    first, late = group.shares("north", "south"), group.shares("east")
    files = [*first, *group.answers(first), *late, *group.answers(late)]
    early, both = group.merged(first), group.plan.merge(files[::-1])
    assert np.array_equal(vector_of(both, True), vector_of(early, True) + vector_of(group.merged(late), True))
    assert both.tally_.noise.variance == pytest.approx(2 * early.tally_.noise.variance)
    passed_on = tf.load(early.model_.total().to_bytes())
    assert group.plan.merge([passed_on, *late, *group.answers(late)]).to_bytes() == both.to_bytes()


def test_no_party_is_replaced_in_an_opened_sum(group):
    first, again = group.shares(), [group.share("north", version=1, budget=2)]
    with pytest.raises(tf.MergeError, match="'north' is in both"):
        group.plan.merge([*first, *group.answers(first), *again, *group.answers(again)])


def test_a_keyholder_needs_only_the_envelopes(group):
    shares = group.shares()
    batches = [tf.Envelopes.of(group.plan, some).to_bytes() for some in (shares[:2], shares[2:])]
    assert sum(map(len, batches)) < len(shares[0].to_bytes())
    assert group.a.unseal(group.plan, batches) == group.a.unseal(group.plan, shares)


def test_a_plan_is_sized_for_its_keyholders_and_not_its_parties():
    group = Consortium(tf.WiSARDClassifier())
    assert group.new_plan(expected_parties=1000) == group.plan == tf.load(group.plan.to_bytes())
    unsealed = group.new_plan(keyholders=None, expected_parties=2)
    assert unsealed.payload_kind == group.plan.payload_kind and unsealed.fingerprint != group.plan.fingerprint
    assert group.plan.protection.max_total_rows == 600_000
    assert group.new_plan(keyholders=[group.b, group.a]) == group.plan


@pytest.mark.parametrize("privacy", [PRIVACY, NO_NOISE])
def test_a_sealed_share_keeps_to_a_byte_budget(privacy):
    assert (
        1000 < len(Consortium(tf.WiSARDClassifier(), privacy, max_share_bytes=6000).share("north").to_bytes()) <= 6000
    )


def test_plans_that_would_not_protect_are_refused(group):
    renamed = replace(group.a.public, name="another")
    parties = [tf.Key.generate(party).public for party in PARTIES]
    for options, why in [
        ({"keyholders": [group.a]}, "two or more"),
        ({"keyholders": [group.a, group.a]}, "one key twice"),
        ({"keyholders": [group.a, renamed]}, "one key twice"),
        ({"keyholders": [group.a, tf.Key.generate("Ethics")]}, "one name twice"),
        ({"keyholders": [group.a, 5]}, "takes public keys"),
        (NO_NOISE, "hidden only among other real parties"),
        (NO_NOISE | {"parties": parties, "min_parties": 1}, "2 or more"),
        ({"parties": parties, "min_parties": 4}, "never be met"),
        ({"keyholders": None, "rows_per_person": 2}, "each party chooses"),
        ({"max_total_rows": 2**48}, "no modulus holds"),
    ]:
        with pytest.raises(tf.InvalidValueError, match=why):
            group.new_plan(**options)
    with pytest.raises(tf.InvalidValueError, match="not declared public"):
        tf.make_plan(tf.WiSARDClassifier(), *rows(300, 0), epsilon=1, keyholders=group.keyholders)
    for memory in ("dict", "bloom"):
        with pytest.raises(tf.InvalidValueError, match=f"a {memory} memory"):
            Consortium(tf.WiSARDClassifier(memory=memory), NO_NOISE)


def test_a_party_refuses_what_it_did_not_agree_to_and_spends_nothing(group):
    unsealed = group.new_plan(keyholders=None)
    for options, why in [
        ({"trust": None}, "name one that you trust"),
        ({"trust": tf.Key.generate("ethics").public}, "not among this plan's keyholders"),
        ({"plan": unsealed}, "would not be sealed"),
        ({"plan": unsealed, **NO_NOISE}, "would not be sealed"),
        ({"epsilon": 0.5}, "fixes the privacy"),
        ({"delta": 0.0}, "fixes the privacy"),
        (NO_NOISE, "fixes the privacy"),
    ]:
        with pytest.raises(tf.InvalidValueError, match=why):
            group.share("north", **options)
    with pytest.raises(tf.InvalidValueError, match="add no noise"):
        Consortium(privacy=NO_NOISE).share("north", **PRIVACY)
    assert not tf.Ledger().releases()


def test_with_no_noise_a_party_confirms_the_others():
    group = Consortium(privacy=NO_NOISE)
    with pytest.warns(tf.TallyflyWarning, match="among 'east', 'south' alone"):
        group.share("north")
    with pytest.raises(tf.InvalidValueError, match="among 'east' alone"):
        group.share("north", trust=[group.a, group.keys["south"]])
    with pytest.raises(tf.InvalidValueError, match="name one that you trust"):
        group.share("north", trust=list(group.keys.values()))
    with warnings.catch_warnings(action="error"):
        group.share("south", trust=[group.a, *group.keys.values()])
        group.share("north", plan=group.new_plan(min_parties=3), trust=[group.a, group.keys["south"]])


def test_a_sealed_experiment_is_not_private(group):
    assert group.share("north").is_private and not group.share("north", ledger=False).is_private


def test_a_fingerprint_covers_all_that_decides_how_a_party_reads(group):
    schema = {"label": "ill", "classes": ["no", "yes"], "columns": {"age": {"bounds": [0, 110]}}}
    plan = group.new_plan(bounds=None, classes=None, schema=schema)
    for changed in (
        replace(plan, label_column=replace(plan.label_column, missing=("no",))),
        replace(plan, label_column=replace(plan.label_column, name="sex")),
        replace(plan, columns=(replace(plan.columns[0], bounds=(0.0, 50.0)),)),
    ):
        assert changed.fingerprint != plan.fingerprint


def test_the_plan_fixes_the_rows_of_each_person(group):
    X, y = rows(600, 0)
    for_people = group.new_plan(rows_per_person=2)

    def sealed_privacy(plan, **people):
        local = plan.estimator().fit(X, y, **people)
        return local.share("north", **PRIVACY, trust=group.a, ledger=False).seal.conditions.privacy

    people = np.arange(600) // 3
    assert sealed_privacy(for_people, groups=people, rows_per_person=1).rows_per_person == 2
    assert sealed_privacy(group.plan, groups=people, rows_per_person=1).rows_per_person is None
    for plan, most in [(for_people, 3), (group.plan, 2)]:
        with pytest.raises(tf.InvalidValueError, match="this plan's noise hides"):
            sealed_privacy(plan, groups=people, rows_per_person=most)
    with pytest.raises(tf.InvalidValueError, match="say whose each row is"):
        sealed_privacy(for_people)


def test_merge_refuses_answers_that_do_not_open_these_shares(group):
    shares = group.shares(ledger=False)
    a, b = group.answers(shares)
    fewer = group.answers(shares[:2])
    unsealed = group.fitted("east", plan=group.new_plan(keyholders=None)).share("east", None)
    forged = replace(unsealed, header=replace(unsealed.header, fingerprint=group.plan.fingerprint))
    impostor = replace(b, keyholder=tf.Key.generate("registry").public)
    for files, why in [
        (shares, "answers of their keyholders are missing: 'ethics', 'registry'"),
        ([*shares, a], "answer of keyholder 'registry' .* is missing"),
        ([*shares, a, a], "for the same shares"),
        ([*shares, *fewer], "'east' is in no keyholder's answer"),
        ([*shares[:2], a, b], "different set of shares"),
        ([*shares, a, fewer[1]], "different sets of shares"),
        ([a, b], "none is here"),
        ([*shares, shares[0], a, b], "'north' is given twice"),
        ([*shares, a, replace(b, values=flipped(b.values, 0))], "'registry'.* was altered"),
        ([*shares, a, impostor], "not one of the plan's keyholders"),
        ([replace(shares[0], masked=flipped(shares[0].masked, 9)), *shares[1:], a, b], "'north' was altered"),
        ([*shares[:2], *fewer, forged], "is not sealed"),
    ]:
        with pytest.raises(tf.MergeError, match=why):
            group.plan.merge([each.to_bytes() for each in files])
    for files in (shares, [shares[0].to_bytes()]):
        with pytest.raises(tf.InvalidValueError, match="sealed"):
            group.new_plan(keyholders=None).merge(files)


@pytest.mark.parametrize("privacy", [PRIVACY, NO_NOISE])
@pytest.mark.parametrize("most_rows", [None, 2**33])
@pytest.mark.parametrize("largest", [2**20, 2**62])
def test_a_garbage_share_loses_the_sum(privacy, most_rows, largest):
    group = Consortium(privacy=privacy, max_total_rows=most_rows)
    size = len(vector_of(group.fitted("east"), privacy is PRIVACY))
    garbage = group.crafted("east", np.random.default_rng(0).integers(-largest, largest, size), group.keys.get("east"))
    with pytest.raises(tf.MergeError, match=r"must seal again.* pay their epsilon again"):
        group.merged([*group.shares("north", "south"), garbage])


def test_random_bytes_for_sums_fail_the_checks(group):
    with mock.patch.object(Residues, "to_bytes", lambda self: np.random.default_rng(0).bytes(len(self._bytes))):
        garbage = group.share("east")
    with pytest.raises(tf.MergeError, match="fails its checks"):
        group.merged([group.share("north"), garbage])


@pytest.mark.parametrize("kind", ["cells and moments", "cells"])
@pytest.mark.parametrize("privacy", [PRIVACY, NO_NOISE])
def test_an_overrun_is_refused(kind, privacy):
    group = Consortium(ESTIMATORS[kind](), privacy, max_total_rows=100)
    shares = group.shares("north", "south")
    assert shares[0].seal.conditions.bits == 32
    with pytest.raises(tf.MergeError, match="overruns the plan's max_total_rows of 100"):
        group.merged(shares)
    assert group.merged(shares, max_rows=5000).model_.n_rows > 600
    vector = vector_of(group.fitted("east"), privacy is PRIVACY) * 2**25
    wrapping = [group.crafted(party, vector, group.keys.get(party)) for party in ("north", "south")]
    with pytest.raises(tf.MergeError, match="overruns its modulus"):
        group.merged(wrapping, max_rows=2**31 - 1)


def test_the_modulus_holds_the_noise_too(group):
    bits = [Conditions.of_counts(group.new_plan(epsilon=e, delta=0, max_total_rows=100), False).bits for e in (1, 1e-7)]
    assert bits == [32, 64]


@pytest.mark.parametrize("is_sealed", [True, False])
def test_a_plan_that_lists_parties_takes_only_their_signatures(is_sealed):
    group = Consortium(signed=True, **{} if is_sealed else {"keyholders": None})
    trust = group.a.public if is_sealed else None
    shares = group.shares(trust=trust)
    east, another = shares[2], group.keys["south"]
    if is_sealed:
        unsigned, by_another = group.crafted("east"), group.crafted("east", key=another)
        altered = [
            with_seal(east, origin=replace(east.seal.origin, version=1)),
            with_seal(east, data=flipped(east.seal.data, 120)),
            replace(east, masked=flipped(east.masked, 0)),
        ]
        answers = group.answers(shares)
    else:
        unsigned = replace(east, header=replace(east.header, signature=None))
        by_another = east.signed_by(another.signer)
        renumbered = replace(east.header, contributions=(replace(east.contributions[0], version=1),))
        altered = [replace(east, header=renumbered), replace(east, payload=shares[0].payload)]
        answers = []
    assert len(group.plan.merge([each.to_bytes() for each in [*shares, *answers]]).contributions_) == 3
    cases = [(unsigned, "is not signed"), (by_another, "signed by another"), *((each, "altered") for each in altered)]
    for bad, why in cases:
        files = [*shares[:2], bad.to_bytes()]
        with pytest.raises(tf.MergeError, match=rf"'east'.*{why}") as refusal:
            group.a.unseal(group.plan, files) if is_sealed else group.plan.merge(files)
        assert refusal.value.party == "east"
        with pytest.raises(tf.MergeError, match="'east'"):
            group.plan.merge([*files, *answers])
    with pytest.raises(tf.MergeError, match="no party can have signed"):
        group.plan.merge([group.plan.merge([*shares, *answers]).model_.total()])


def test_a_party_cannot_spend_on_a_share_that_would_be_refused():
    group = Consortium(signed=True)
    for key, why in [(None, "only signed shares"), (group.keys["south"], "lists the key"), (group.a.public, "secret")]:
        with pytest.raises(tf.InvalidValueError, match=why):
            group.share("north", key=key)
    with pytest.raises(tf.InvalidValueError, match="none is named 'west'"):
        group.fitted("north").share("west", **PRIVACY, trust=group.a, key=tf.Key.generate("west"))
    assert not tf.Ledger().releases()


def test_federate_runs_the_whole_protocol_as_an_experiment():
    group = Consortium(signed=True)
    first, second = (tf.federate(group.plan, group.tables, **PRIVACY, keyholders=group.keyholders) for _ in range(2))
    assert first.plan_ == group.plan and first.score(*rows(500, 9)) > 0.8
    assert not np.array_equal(vector_of(first, True), vector_of(second, True))
    assert all(part.experiment for part in first.contributions_) and not tf.Ledger().releases()
    with pytest.raises(tf.InvalidValueError, match="must be the plan's"):
        tf.federate(group.plan, group.tables, **PRIVACY, keyholders=[group.a])
    unsealed = tf.federate(group.new_plan(keyholders=None), group.tables, **PRIVACY)
    assert unsealed.tally_.noise.variance > 0 and not unsealed.contributions_[0].opened


def test_federate_refines_and_takes_filters_and_people():
    group = Consortium(tf.WiSARDClassifier(n_rams=8, tuple_size=4, refine_rounds=3), NO_NOISE)
    model = tf.federate(group.plan, group.tables, None, keyholders=group.keyholders)
    X, _ = rows(100, 9)
    assert model.is_refined_ and np.allclose(model.predict_proba(X), group.fitted(*PARTIES).predict_proba(X))
    filters = Consortium(ESTIMATORS["filter"](), NO_NOISE)
    tables = {party: X for party, (X, _) in filters.tables.items()}
    assert tf.federate(filters.plan, tables, None, keyholders=filters.keyholders).model_.n_rows == 2100
    people = Consortium(privacy={"epsilon": 20.0, "delta": 1e-6}, rows_per_person=2)
    tables = {"north": (*rows(4000, 0), np.arange(4000) // 4)}
    model = tf.federate(people.plan, tables, **people.privacy, keyholders=people.keyholders)
    assert model.model_.n_rows == pytest.approx(2000, abs=200)


def test_fitting_needs_no_cryptography_and_sealing_no_opendp(group, tmp_path):
    group.plan.save(tmp_path / "plan.json")
    group.a.public.save(tmp_path / "a.pub")
    code = f"""
import sys, numpy as np, tallyfly as tf
X, y = np.random.default_rng(0).normal(size=(90, {len(BOUNDS[0])})), np.arange(90) % 3
local = tf.load("plan.json").estimator().fit(X, y)
assert "cryptography" not in sys.modules
local.share("north", 1.0, 1e-6, trust="a.pub").save("north.share")
assert "opendp" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_saved_sealed_files_still_open():
    """They pin what is masked, bound and signed. The keys protect nothing."""
    folder = ROOT / "tests/fixtures/sealed-1"
    plan = tf.load(folder / "plan.json")
    shares = sorted(folder.glob("*.share"))
    model = plan.merge([*shares, *folder.glob("*.unseal")])
    assert model.class_count_.tolist() == [3, 2]
    key = tf.Key.load((folder / "ethics.key").read_bytes(), "fixture")
    assert key.public == tf.load(folder / "ethics.key.pub")
    for given in (shares, folder / "all.envelopes"):
        assert key.unseal(plan, given) == tf.load(folder / "ethics.unseal")
