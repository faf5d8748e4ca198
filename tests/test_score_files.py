"""Score files add up to the figures of pooled rows, and leave a party only as a share would."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from birds import birds, ok, refused
from conftest import ROOT
from patients import SCHEMA, labelled, patients

import tallyfly as tf
from tallyfly.judging.groups import Grouping
from tallyfly.judging.wording import TITLES
from tallyfly.sharing.spending import Release, total
from tallyfly.sharing.split import Split
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.score_payload import ScoreCounts

pytestmark = pytest.mark.filterwarnings("ignore:epsilon covers only")
SITES = {"north": patients(700, 1), "south": patients(300, 2, shift=1)}
ALL = pd.concat(SITES.values())
PLAN = tf.make_plan(tf.AdditiveClassifier(), schema=SCHEMA)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted = PLAN.estimator().fit(*labelled(patients(3000, 0)))
    fitted.save("m.tally")
    return fitted


def files_of(model, epsilon=None, **options):
    return [model.score_file(*labelled(rows), name, epsilon, **options) for name, rows in SITES.items()]


def assert_alike(pooled, exact):
    assert pooled["confusion_matrix"] == exact["confusion_matrix"]
    for name in TITLES.keys() & exact.keys():
        assert pooled[name] == pytest.approx(exact[name], abs=1e-3), name
        assert pooled["intervals"][name] == pytest.approx(exact["intervals"][name], abs=1e-3), name


def test_exact_files_give_the_figures_of_pooled_rows(model):
    files = files_of(model, by="sex")
    pooled = tf.pool_scores(tf.load("m.tally"), [file.to_bytes() for file in files * 2], positive="ill")
    exact = model.evaluate(*labelled(ALL), by="sex", positive="ill")
    assert_alike(pooled, exact)
    assert_alike(pooled["divisions"][0]["groups"]["f"], exact["groups"]["f"])
    assert_alike(pooled["sites"][1], model.evaluate(*labelled(SITES["south"]), positive="ill"))
    assert_alike(tf.pool_scores(model, sum(files), positive="ill"), exact)


def test_so_do_those_of_many_classes():
    rows = birds(900)
    X, y = rows[["mass_g", "drift"]], rows["species"]
    model = tf.AdditiveClassifier().fit(X[:300], y[:300])
    files = [model.score_file(X[300 + i :: 2], y[300 + i :: 2], f"site {i}", None) for i in range(2)]
    exact = model.evaluate(X[300:], y[300:])
    assert_alike(tf.pool_scores(model, files), exact)
    faint = tf.pool_scores(model, model.score_file(X[300:], y[300:], "a", 1e4, ledger=False))
    assert faint["confusion_matrix"] == exact["confusion_matrix"]
    assert faint["roc_auc"] == pytest.approx(exact["roc_auc"], abs=0.005)
    assert sum(band["rows"] for band in faint["calibration_table"]) == pytest.approx(600, abs=20)


@pytest.mark.parametrize("n_columns", [2, 3])
def test_one_row_moves_no_more_than_the_sensitivity(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, n_columns))
    model = tf.AdditiveClassifier().fit(X, X.argmax(axis=1))
    X[:10] *= 1e9
    y = rng.integers(n_columns, size=60)
    by = {"by_values": [0, 1]}
    moved = [model.score_file(X[[i]], y[[i]], "a", 1e6, by=[i % 3], ledger=False, **by) for i in range(60)]
    assert len({file.header.layout for file in moved}) == 1
    assert {file.counts.max() for file in moved} == {1}
    assert max(file.counts.sum() for file in moved) == moved[0].header.kind.sensitivity.l1


def test_noise_is_on_every_count_at_its_stated_size(model):
    rows = patients(50, 3)
    options = {"by": rows.index, "by_values": range(60), "ledger": False}
    exact = model.score_file(*labelled(rows), "a", 1e6, **options).counts
    with pytest.warns(tf.TallyflyWarning, match="noise outweighs"):
        file = model.score_file(*labelled(rows), "a", 1.0, 1e-6, **options)
    (part,) = file.contributions
    assert part.privacy == Privacy(1.0) and part.rows is None
    assert (file.counts - exact).var() == pytest.approx(part.noise(file.header.kind).whole_variance, rel=0.25)


def test_exact_and_private_files_add_up(model):
    files = [files_of(model)[0], files_of(model, 20.0)[1]]
    pooled = tf.pool_scores(model, files)
    assert pooled["noisy"] and not pooled["private"]
    assert pooled["roc_auc"] == pytest.approx(model.evaluate(*labelled(ALL))["roc_auc"], abs=0.003)


def test_files_are_tied_to_their_model(model):
    other = PLAN.estimator().fit(*labelled(patients(3000, 9)))
    for wrong in (other, tf.load("m.tally").set_params(class_prior="uniform")):
        with pytest.raises(tf.MergeError, match="another model"):
            tf.pool_scores(wrong, files_of(model))
    with pytest.raises(tf.MergeError, match="where a score file is wanted"):
        tf.pool_scores(model, [model.share("a", None)])
    with pytest.raises(tf.MergeError, match="where a share is wanted"):
        PLAN.merge(files_of(model))
    with pytest.raises(tf.MergeError, match="exactly the same counts"):
        tf.pool_scores(model, [model.score_file(*labelled(ALL), name, None) for name in "ab"])


def test_close_cuts_give_groups_of_their_own(model):
    groups = Grouping.of(model.plan.columns, "age", cuts=[50, 1234567, 1234568, 1234569]).fixed
    assert groups[:3] == ("under 50", "50 to under 1234567", "1234567 to under 1234568")
    assert len(set(groups)) == 6


def test_fixed_groups_must_agree_and_each_row_has_its_own(model):
    cuts = {"north": [50], "south": [50, 70]}
    files = [model.score_file(*labelled(SITES[name]), name, None, by="age", by_cuts=cuts[name]) for name in SITES]
    with pytest.raises(tf.MergeError, match="not the others'"):
        tf.pool_scores(model, files)
    by = np.array([True] + [1] * 999, object)
    assert model.evaluate(*labelled(ALL), by=by, by_values=[1])["groups"]["1"]["rows"] == 999


def test_a_private_file_says_when_its_model_is_not(model):
    with pytest.warns(tf.TallyflyWarning, match="covers only the rows that are scored"):
        files_of(model, 1.0)


def test_impossible_counts_are_refused(model):
    file = files_of(model)[0]
    values = file.counts
    values[0, :2] = -1, 1
    forged = tf.Share.of(file.header.kind, ScoreCounts(values), file.fingerprint, file.contributions)
    with pytest.raises(tf.InvalidFileError, match="negative"):
        tf.pool_scores(model, [forged])


def test_each_model_scored_spends_again(model):
    rows = labelled(ALL)
    first = model.score_file(*rows, "a", 1.0)
    assert model.score_file(*rows, "a", 1.0) == first
    other = tf.calibrate(model, threshold=0.3)
    with pytest.raises(tf.BudgetError):
        other.score_file(*rows, "a", 1.0)
    other.score_file(*rows, "a", 1.0, budget=2)
    assert tf.Ledger().spent("a") == (2, 0)


def test_only_a_split_by_person_keeps_epsilons_apart():
    def spent(shared, *scored):
        share = Release("a", "", 0, Privacy(1.0), "", split=shared)
        return total([share, *(Release("a", "", 0, Privacy(0.75), "", "model", split) for split in scored)])[0]

    fifth = Split(0.2, "id")
    assert spent(fifth, fifth) == spent(fifth, Split(0.1, "ID")) == 1
    assert spent(fifth, fifth, fifth) == 1.5
    for overlapping in (Split(0.3, "id"), Split(0.2, "other id"), Split(0.2), Split(), None):
        assert spent(fifth, overlapping) == 1.75
    assert spent(None, fifth) == spent(Split(0.2), Split(0.2)) == 1.75


def test_the_command_goes_by_the_partys_own_ledger(model):
    plan = tf.make_plan(tf.AdditiveClassifier(), schema=SCHEMA, epsilon=2.0, expected_rows=3000, expected_parties=1)
    plan.save("plan.json")
    patients(3000, 4).assign(patient=lambda rows: rows.index // 2).to_csv("t.csv", index=False)
    split = "--party", "a", "--holdout", 0.3, "--person", "patient"
    private = *split, "--epsilon", 2, "--rows-per-person", 1
    ok("share", "plan.json", "t.csv", *private, "-o", "a.share")
    ok("merge", "plan.json", "a.share", "-o", "m.tally")
    score = "score", "m.tally", "t.csv", "-o", "a.score"
    assert "--no-privacy" in refused(*score, *split)
    assert "needs -o" in refused("score", "m.tally", "t.csv", "--epsilon", 1)
    assert "--by-value" in refused(*score, *private, "--by", "patient")
    assert "patient" in refused(*score, "--party", "a", "--epsilon", 2)
    assert "--budget 4" in refused(*score, *private[:2], *private[4:])
    assert "has spent ε = 2," in ok(*score, *private, "--by", "sex").err
    facts = json.loads(ok("inspect", "a.score", "--json").out)
    assert facts["kind"] == "score file" and facts["groups"] == ["f", "m", "(missing)"]
    assert facts["parties"][0]["estimated_rows"] == pytest.approx(450, abs=90)
    assert "each person" in ok("inspect", "a.score").out
    assert "--budget 4" in refused(*score, *private)


def test_files_are_signed_where_the_plan_lists_its_parties():
    key = tf.Key.generate("north")
    model = tf.make_plan(tf.AdditiveClassifier(), schema=SCHEMA, parties=[key.public]).estimator().fit(*labelled(ALL))
    with pytest.raises(tf.InvalidValueError, match="signed"):
        model.score_file(*labelled(ALL), "north", None)
    file = model.score_file(*labelled(ALL), "north", None, key=key)
    assert tf.pool_scores(model, file.to_bytes())["rows"] == 1000
    unsigned = tf.Share.of(file.header.kind, file.decode(), file.fingerprint, file.contributions)
    with pytest.raises(tf.MergeError, match="not signed"):
        tf.pool_scores(model, [unsigned])


@pytest.mark.parametrize(("epsilon", "delta"), [(None, 0.0), (5.0, 1e-6)])
def test_files_are_sealed_where_the_plan_has_keyholders(epsilon, delta):
    holders = [tf.Key.generate(name) for name in ("ethics", "registry")]
    keys = {name: tf.Key.generate(name) for name in SITES}
    publics = {"keyholders": [key.public for key in holders], "parties": [key.public for key in keys.values()]}
    plan = tf.make_plan(
        tf.AdditiveClassifier(), schema=SCHEMA, epsilon=epsilon, delta=delta, expected_rows=900, **publics
    )
    model = plan.estimator().fit(*labelled(patients(900, 0)))
    with pytest.raises(tf.InvalidValueError, match="sealed to"):
        model.score_file(*labelled(ALL), "north", epsilon, delta, key=keys["north"])
    files = [
        model.score_file(*labelled(rows), name, epsilon, delta, trust=holders[0].public, key=keys[name])
        for name, rows in SITES.items()
    ]
    with pytest.raises(tf.MergeError, match="keyholders are missing"):
        tf.pool_scores(model, files)
    answers = [key.unseal(plan, [file.to_bytes() for file in files]) for key in holders]
    pooled = tf.pool_scores(model, files + answers)
    assert [site["parties"] for site in pooled["sites"]] == [list(SITES)]
    assert pooled["private"] == pooled["noisy"] == bool(epsilon)
    exact = model.evaluate(*labelled(ALL))["roc_auc"]
    assert pooled["roc_auc"] == pytest.approx(exact, abs=0.03 if epsilon else 0.001)
    with pytest.raises(tf.MergeError, match="kind of sums"):
        plan.merge(files + answers)


def test_intervals_cover_with_noise(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    simulation = runpy.run_path(str(ROOT / "benchmarks/intervals.py"))
    rng = np.random.default_rng(0)
    truth, scores = simulation["population"]((0.2, 1.9, 1.0, 2), rng)
    held = simulation["coverage"](truth, scores, simulation["exact_figures"](truth, scores), (800, 4, 1.0), 600, rng)
    for name, each in held.items():
        assert len(each) == 600 and 0.925 < np.mean(each) < 0.98, name


def test_saved_files_still_name_their_model_and_give_their_figures():
    folder = ROOT / "tests/fixtures/scored-1"
    model = tf.load(folder / "model.tally")
    areas = [tf.pool_scores(model, folder / name)["roc_auc"] for name in ("exact.score", "private.score")]
    assert areas == pytest.approx([0.75481663, 0.81139811])
    final = tf.load(folder / "calibrated.tally")
    assert final.threshold_ == pytest.approx(0.20965869)
    assert tf.pool_scores(final, folder / "exact.score")["scored_before_calibration"]
