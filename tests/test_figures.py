"""`score`'s figures are scikit-learn's, and say no more than the rows support."""

import json

import numpy as np
import pytest
from birds import birds, labelled, ok, refused
from patients import patients
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import tallyfly as tf
from tallyfly.judging.results import results_of
from tallyfly.judging.scorecard import Scorecard


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = patients(500, 0)
    fitted = tf.AdditiveClassifier().fit(rows.drop(columns="outcome"), rows["outcome"])
    fitted.save("m.tally")
    return fitted


def scored(frame, *options):
    frame.to_csv("t.csv", index=False)
    return json.loads(ok("score", "m.tally", "t.csv", *options, "--json").out)


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_two_classes_match_scikit_learn(model, positive):
    rows = patients(400, 1)
    found = scored(rows, "--positive", positive)
    truth = rows["outcome"] == positive
    risks = model.predict_proba(rows)[:, ["ill", "well"].index(positive)]
    wanted = {
        "roc_auc": metrics.roc_auc_score(truth, risks),
        "pr_auc": metrics.average_precision_score(truth, risks),
        "brier": metrics.brier_score_loss(truth, risks),
        "log_loss": metrics.log_loss(truth, risks),
        "sensitivity": metrics.recall_score(truth, risks > 0.5),
        "specificity": metrics.recall_score(~truth, risks < 0.5),
        "observed_over_expected": truth.sum() / risks.sum(),
        "calibration_slope": LogisticRegression(C=1e9, tol=1e-9).fit(logit(risks)[:, None], truth).coef_[0, 0],
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert all(low < found[name] < high for name, (low, high) in found["intervals"].items())
    table = found["calibration_table"]
    assert len(table) == 10
    assert sum(band["rows"] * band["observed"] for band in table) == pytest.approx(truth.sum())
    assert sum(band["rows"] * band["predicted"] for band in table) == pytest.approx(risks.sum())


def test_many_classes_match_scikit_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tf.AdditiveClassifier().fit(birds()[["mass_g", "drift"]], birds()["species"])
    model.save("m.tally")
    X, y = labelled(birds(300, 1))
    found = scored(birds(300, 1))
    probabilities = model.predict_proba(X[["mass_g", "drift"]])
    is_of = y.to_numpy()[:, None] == model.classes_
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    assert found["brier"] == pytest.approx(((probabilities - is_of) ** 2).sum(axis=1).mean())
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(is_of, probabilities))
    assert "for two classes" in refused("score", "m.tally", "t.csv", "--positive", "Auk")


def test_the_slope_of_many_classes_is_their_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 1.5, (20_000, 5))
    truth = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    card = Scorecard(5)
    card.add(truth, 2 * scores, scores.argmax(axis=1))
    assert results_of(card.outcomes(), range(5), 4)["calibration_slope"] == pytest.approx(0.5, abs=0.02)


def test_each_group_is_scored_as_if_alone(model):
    rows = patients(300, 2).assign(ward=lambda frame: np.where(frame.index % 3, "10", "9"))
    rows.loc[:20, "ward"] = ""
    cases = {
        ("sex",): {"f": rows["sex"] == "f", "m": rows["sex"] == "m"},
        ("ward",): {"9": rows["ward"] == "9", "10": rows["ward"] == "10", "(missing)": rows["ward"] == ""},
        ("ward", "--by-value", "9"): {"9": rows["ward"] == "9", "(other)": rows["ward"] != "9"},
        ("age", "--by-cut", "60"): {"under 60": rows["age"] < 60, "60 and over": rows["age"] >= 60},
    }
    for options, wanted in cases.items():
        groups = scored(rows, "--by", *options)["groups"]
        assert list(groups) == list(wanted)
        for name, inside in wanted.items():
            assert groups[name] | {"unlabelled": 0} == scored(rows[inside])
    assert list(scored(rows.assign(ward=["North", "north ", "NORTH"] * 100), "--by", "ward")["groups"]) == ["North"]
    rows.assign(ward=rows.index).to_csv("t.csv", index=False)
    assert "--by-value" in refused("score", "m.tally", "t.csv", "--by", "ward")


@pytest.mark.parametrize("outcomes", [["ill", "well"], ["ill"], ["well"] * 40 + ["ill"] * 2])
def test_no_area_is_printed_from_two_patients(model, outcomes):
    assert scored(patients(len(outcomes), 3).assign(outcome=outcomes))["intervals"]["roc_auc"] is None
    (line,) = [line for line in ok("score", "m.tally", "t.csv").out.splitlines() if line.startswith("ROC AUC")]
    assert not any(map(str.isdigit, line))
