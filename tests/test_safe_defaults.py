"""What must not leak, or come out wrong, when no one has set anything."""

import errno
import json
import os
import stat
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from birds import birds, labelled, ok, refused, run
from conftest import ROOT
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from test_privacy import BOUNDS, X, Y, small_model

import tallyfly as tf
from tallyfly.base import files


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_fitting_again_draws_no_new_noise():
    assert len({small_model().share("a", 1).to_bytes() for _ in range(3)}) == 1
    assert tf.Ledger().spent("a") == (1, 0)
    with pytest.raises(tf.BudgetError):
        small_model().partial_fit(X, Y).share("a", 1)


def test_an_experiment_keeps_no_ledger_and_says_so():
    first, second = (small_model().share("a", 1, ledger=False) for _ in range(2))
    assert (first.counts != second.counts).any() and not tf.Ledger().releases()
    first.save("a.share")
    assert "no ledger limits" in ok("inspect", "a.share").out


def test_an_experiments_draw_is_never_passed_off_as_a_release():
    model = small_model()
    model.share("a", 1, ledger=False)
    assert not model.share("a", 1).contributions[0].experiment


@pytest.mark.parametrize("name", ["clinic a", "clinic_a", "Clinic–A", "CLINIC.A", "clinica"])
def test_a_name_spelled_another_way_is_the_same_party(name):
    small_model().share("clinic-a", 1)
    with pytest.raises(tf.BudgetError, match="'clinic-a'"):
        small_model().partial_fit(X, Y).share(name, 1)


def test_the_same_counts_under_any_name_spend_from_one_budget():
    small_model().share("north", 1)
    with pytest.raises(tf.BudgetError, match="'north'"):
        small_model().share("somewhere else", 1)
    small_model().share("somewhere else", 1, budget=2)
    with pytest.raises(tf.BudgetError):
        small_model(5).share("north", 1, budget=2)
    for name, n_rams in [("site 1-2", 6), ("site 12", 7)]:
        small_model(n_rams).share(name, 1)
    assert [tf.Ledger().spent(name)[0] for name in ("north", "site 12")] == [2, 1]


@pytest.mark.parametrize("privacy", [(20.5, 0), (1, 0.9), (1, 0.0011)])
def test_privacy_that_protects_no_one_is_only_an_experiment(privacy):
    with pytest.raises(tf.TallyflyError, match="protect no one"):
        small_model().share("a", *privacy)
    share = tf.load(small_model().share("a", *privacy, ledger=False).to_bytes())
    assert not share.is_private and not small_model().plan_.merge([share]).is_private_


def test_a_partys_delta_is_limited_in_all():
    small_model().share("a", 1, 6e-4)
    with pytest.raises(tf.BudgetError, match=r"delta of 0\.0012"):
        small_model().share("a", 1, 6e-4, version=1, budget=9)


@pytest.mark.parametrize("failing_write", range(3))
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("is_written", [False, True])
def test_a_retry_gives_the_share_wherever_the_first_try_ended(failing_write, failure, is_written, monkeypatch):
    calls, replace_file = iter(range(9)), os.replace

    def failing(draft, target):
        if next(calls) != failing_write:
            return replace_file(draft, target)
        if is_written:
            replace_file(draft, target)
        raise failure

    with monkeypatch.context() as patch, pytest.raises((tf.TallyflyError, KeyboardInterrupt)):
        patch.setattr(os, "replace", failing)
        small_model().share("a", 1)
    assert small_model().share("a", 1) == small_model().share("a", 1)
    assert tf.Ledger().spent("a") == (1, 0)


def test_a_folder_that_cannot_be_synced_keeps_a_ledger(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    assert small_model().share("a", 1).is_private and tf.Ledger().spent("a") == (1, 0)


def test_epsilon_is_not_spent_on_a_plan_that_it_would_drown():
    large = tf.make_plan(tf.WiSARDClassifier(10, n_rams=64), **BOUNDS).estimator().fit(X, Y)
    with pytest.raises(tf.TallyflyError, match=r"drown.*expected_rows.*allow_noisy"):
        large.share("a", 1)
    assert not tf.Ledger().releases()
    assert large.share("a", 1, allow_noisy=True).is_private


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such permissions")
def test_what_reveals_rows_is_for_its_owner_alone():
    model = small_model()
    private, clear = model.share("a", 1), model.share("a", None)
    secret = [model, clear, tf.survey(X, Y), model.plan_.merge([clear])]
    public = [model.plan_, private, model.plan_.merge([private])]
    umask = os.umask(0o022)
    try:
        for number, item in enumerate(public):
            item.save(str(number))
            assert stat.S_IMODE(os.stat(str(number)).st_mode) == 0o644
        for number, item in enumerate(secret):  # the first three replace public files
            item.save(str(number))
            assert stat.S_IMODE(os.stat(str(number)).st_mode) == 0o600
        with files.replacing("predictions.csv") as draft:
            assert stat.S_IMODE(os.stat(draft).st_mode) == 0o600
    finally:
        os.umask(umask)


@pytest.mark.parametrize("estimator", [tf.WiSARDClassifier(), tf.FlyNNClassifier(), tf.FlyBloomFilter()])
def test_weights_cannot_be_taken_for_people(estimator):
    with pytest.raises(TypeError):
        estimator.fit(X, Y, np.ones(len(X)))
    with pytest.warns(tf.TallyflyWarning, match="270 of 300 are left out"):
        estimator.fit(X, Y, groups=np.arange(300) // 10)


def test_routing_brings_people_to_the_splitter_and_to_fit():
    estimator, params = small_model().plan_.estimator(), {"groups": np.arange(300) // 10, "rows_per_person": 2}
    with sklearn.config_context(enable_metadata_routing=True):
        folds = cross_validate(estimator, X, Y, cv=GroupKFold(3), params=params, return_estimator=True)
        search = GridSearchCV(estimator, {"decay": [0.1, 0.9]}, cv=GroupKFold(3)).fit(X, Y, **params)
        unlimited = estimator.set_fit_request(groups=False)
        whole = cross_validate(unlimited, X, Y, cv=GroupKFold(3), params={"groups": Y}, return_estimator=True)
    assert [fold.class_count_.sum() for fold in folds["estimator"] + whole["estimator"]] == [40] * 3 + [200] * 3
    assert search.best_estimator_.share("a", 1).contributions[0].privacy.rows_per_person == 2


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
@pytest.mark.parametrize("sizing", [{}, {"epsilon": 1, "expected_rows": 3000}], ids=["large", "small"])
@pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
def test_one_table_cannot_count_under_two_names(kind, sizing):
    plan = tf.make_plan(kind(), **BOUNDS, **sizing)

    def share(name, rows):
        return plan.estimator().fit(X[rows], Y[rows]).share(name, None)

    a, b, c, d = share("a", np.s_[:200]), share("b", np.s_[:200]), share("c", np.s_[200:]), share("d", np.s_[250:])
    for add in (lambda: plan.merge([a, c, b]), lambda: a + b, lambda: plan.merge([a + c, b + d])):
        with pytest.raises(tf.MergeError, match="'a' and 'b' have exactly the same counts"):
            add()
    small = [share(f"phone {i}", np.s_[:3]) for i in range(5)]
    assert plan.merge([a, *small]).class_count_.sum() == 215


def test_merging_knows_a_party_as_the_ledger_does():
    model, more = small_model(), small_model().partial_fit(X, Y)
    assert model.plan_.merge([model.share("va", None), model.share("VA", None)]).class_count_.sum() == 300
    with pytest.raises(tf.MergeError, match="two different shares"):
        model.plan_.merge([model.share("va", None), more.share("V-A", None)])
    with pytest.warns(tf.TallyflyWarning, match="version 1 of party 'va' replaces its 0"):
        merged = model.plan_.merge([model.share("va", None), more.share("VA", None, version=1)])
    assert merged.class_count_.sum() == 600


def test_a_merge_does_not_report_rounds_that_it_never_ran():
    plan = tf.make_plan(tf.WiSARDClassifier(3, n_rams=4, refine_rounds=5), **BOUNDS)
    own = plan.estimator().fit(X, Y)
    with pytest.warns(tf.TallyflyWarning, match="not refined"):
        merged = plan.merge([own.share("a", None)])
    assert (merged.refine_rounds, tf.load(own.to_bytes()).refine_rounds) == (0, 5)
    assert tf.load(merged.set_params(refine_rounds=3).to_bytes()).refine_rounds == 0


def test_inspect_credits_no_party_with_rows_that_were_forgotten():
    plan = small_model().plan_
    a, b = (plan.estimator().fit(X[i::2], Y[i::2]).share(name, None) for i, name in enumerate("ab"))
    plan.merge([a]).forget(X[:20:2], Y[:20:2]).save("one.tally")
    plan.merge([a, b]).forget(X[:20], Y[:20]).partial_fit(X[:50], Y[:50]).save("two.tally")
    one, two = (json.loads(ok("inspect", name, "--json").out) for name in ("one.tally", "two.tally"))
    assert [party["rows"] for party in one["parties"] + two["parties"]] == [140, None, None]
    shown = ok("inspect", "two.tally").out
    assert "at most 150" in shown and "Forgotten since the merge: 20 rows" in shown


def test_inspect_tells_estimates_from_counts_and_numbers_no_class():
    model = small_model()
    model.plan_.merge([model.share("a", 5)]).save("m.tally")
    model.share("a", None).save("a.share")
    assert "Rows by class: 0 about" in ok("inspect", "m.tally").out
    assert "class 1" not in ok("inspect", "a.share").out
    assert "Rows by class: 0 100, 1 100, 2 100" in ok("inspect", "a.share", "--plan", "m.tally").out


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
def test_a_table_with_nothing_to_learn_is_refused(kind):
    days = np.random.default_rng(0).integers(1, 3000, len(X))
    for rows, labels, cause in [(X, Y * 0, "only one class"), (X * 0 + 7, Y, "all alike"), (X, days, "measurement")]:
        with pytest.raises(tf.TallyflyError, match=cause):
            kind().fit(rows, labels)
    assert small_model().plan_.estimator().fit(X * 0, Y * 0).class_count_.tolist() == [300, 0, 0]


def test_predictions_are_spelled_as_their_headers_are():
    frame = pd.DataFrame(X, columns=list("abcd"))
    tf.WiSARDClassifier().fit(frame, Y.astype(float)).save("m.tally")
    frame.assign(Prediction="x").to_csv("t.csv", index=False)
    header, first, *_ = ok("predict", "m.tally", "t.csv", "--proba").out.splitlines()
    assert header == "prediction,p_0,p_1,p_2" and first[:2] in ("0,", "1,", "2,")
    assert "two columns of that name" in refused("predict", "m.tally", "t.csv", "--id", "Prediction")


@pytest.fixture
def visits():
    frame = birds(400).assign(patient=[f"P{i // 4}" for i in range(400)])
    frame.to_csv("t.csv", index=False)
    tf.make_plan(tf.WiSARDClassifier(3, n_rams=8), *labelled(birds(99, 1)), public=True).save("plan.json")
    return frame


def test_a_private_share_of_people_with_many_rows_needs_a_choice(visits):
    share = "share", "plan.json", "t.csv", "--epsilon", 1, "-o", "a.share", "--party", "a"
    for checking in ((), ("--check",)):
        result = run(*share, *checking)
        assert result.status and "--person patient and --rows-per-person" in result.err
    assert not tf.Ledger().releases()
    assert "any one row" in ok(*share, "--protect-rows").err
    assert "any one person" in ok(*share, "--person", "patient", "--rows-per-person", 2, "--budget", 2).err


def rows_scored(*options):
    return json.loads(ok("score", *options, "--json").out)["rows"]


@pytest.mark.parametrize("used", [(), ("--holdout", 0.3), ("--holdout", 0.3, "--person", "patient")])
def test_score_holds_out_only_what_a_party_did(visits, used):
    ok("fit", "t.csv", "--label", "species", *used, "-o", "own.tally")
    ok("share", "plan.json", "t.csv", "--party", "a", "--no-privacy", *used, "-o", "a.share")
    ok("merge", "plan.json", "a.share", "-o", "merged.tally")
    for model in ("own.tally", "merged.tally"):
        assert rows_scored(model, "t.csv") == 400
        for asked in [("--holdout", 0.3), ("--holdout", 0.3, "--person", "patient"), ("--holdout", 0.4)]:
            if asked == used:
                assert rows_scored(model, "t.csv", *asked) == 400 - tf.load(model).class_count_.sum()
            else:
                assert "no party used --holdout" in refused("score", model, "t.csv", *asked)


def test_parties_that_split_differently_are_told_apart(visits):
    for party, fraction in [("a", 0.2), ("b", 0.3)]:
        ok("share", "plan.json", "t.csv", "--party", party, "--no-privacy", "--holdout", fraction, "-o", party)
    ok("merge", "plan.json", "a", "b", "-o", "m.tally")
    assert "kept back only by 'b'" in ok("score", "m.tally", "t.csv", "--holdout", 0.3).err
    assert "'a' used --holdout 0.2" in refused("score", "m.tally", "t.csv", "--holdout", 0.3, "--party", "a")


def test_saving_a_table_again_moves_no_row_across():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    frame.to_csv("t.csv", index=False)
    frame.to_excel("t.xlsx", index=False)
    frame.astype(dict.fromkeys("abcd", "float32")).to_parquet("t.parquet")
    ok("fit", "t.csv", "--label", "y", "--holdout", 0.3, "-o", "m.tally")
    scores = {ok("score", "m.tally", f"t.{form}", "--holdout", 0.3).out for form in ("csv", "xlsx", "parquet")}
    assert len(scores) == 1


def test_a_model_that_recorded_no_split_accepts_any():
    folder = ROOT / "tests/fixtures/format-1"
    assert 0 < rows_scored(folder / "table.tally", folder / "birds.csv", "--holdout", 0.5) < 80


def test_a_code_for_no_value_is_part_of_a_split_by_rows():
    pd.DataFrame(np.where(X < 0.3, -999, X), columns=list("abcd")).assign(y=Y).to_csv("t.csv", index=False)
    split = "--holdout", 0.3
    ok("fit", "t.csv", "--label", "y", *split, "--missing", -999, "-o", "m.tally")
    assert "--missing -999" in refused("score", "m.tally", "t.csv", *split)
    assert rows_scored("m.tally", "t.csv", *split, "--missing", -999) == 300 - tf.load("m.tally").class_count_.sum()


def test_a_class_that_is_wholly_held_out_is_still_a_class():
    labels = np.where(np.arange(300) < 290, Y, 3 + np.arange(300) % 10)
    pd.DataFrame(X, columns=list("abcd")).assign(y=labels).to_csv("t.csv", index=False)
    ok("fit", "t.csv", "--label", "y", "--holdout", 0.5, "-o", "m.tally")
    assert 0 in tf.load("m.tally").class_count_ and rows_scored("m.tally", "t.csv", "--holdout", 0.5)


@pytest.mark.parametrize(
    ("column", "doubtful", "telling"), [("w", "1.100", "0,5"), ("day", "01/02/2024", "31/01/2024")]
)
def test_rows_that_settled_how_others_are_read_cannot_be_private(column, doubtful, telling):
    bounds = {"w": [0, 2000], "day": ["2020-01-01", "2030-01-01"]}[column]
    schema = {"label": "y", "classes": [0, 1], "columns": {column: {"bounds": bounds}}}
    plan = tf.make_plan(tf.WiSARDClassifier(), schema=schema, epsilon=1, expected_rows=5000)
    frame = pd.DataFrame({column: [doubtful] * 9 + [telling], "y": [0, 1] * 5})
    model = plan.estimator().fit(frame[[column]], frame.y)
    assert model.share("a", None).parties == ("a",)
    for each in (model, tf.load(model.to_bytes()), plan.estimator().fit(frame[[column]], frame.y, groups=range(10))):
        with pytest.raises(tf.TallyflyError, match="worked out from the rows"):
            each.share("a", 1)
    with pytest.raises(tf.TallyflyError, match="could have"):
        tf.read_table(frame, plan)
    assert plan.estimator().fit(*tf.read_table(frame, plan, decimal=",", date_order="dmy")).share("a", 1).is_private


def test_a_second_draw_is_paid_for_though_its_record_first_failed(monkeypatch):
    ledger, replace_file = tf.Ledger(), os.replace
    first = small_model().share("a", 1)
    next(ledger.path.parent.rglob("*.share")).unlink()

    def failing(draft, target):
        if target == str(ledger.path):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace_file(draft, target)

    with monkeypatch.context() as patch, pytest.raises(tf.TallyflyError):
        patch.setattr(os, "replace", failing)
        small_model().share("a", 1, budget=2)
    assert small_model().share("a", 1, budget=2) != first and ledger.spent("a") == (2, 0)
