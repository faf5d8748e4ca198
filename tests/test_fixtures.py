"""Files that released versions wrote must open whole and predict the same. Add to them; never regenerate them."""

import json

import numpy as np
import pytest
from conftest import ROOT

import tallyfly as tf

FOLDER = ROOT / "tests/fixtures/format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


def answers(model):
    X, _ = tf.read_table(FOLDER / "birds.csv", model)
    return model.predict_proba(X[:8]) if model.plan_.classes else model.decision_function(X[:8])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_predicts_as_it_did(name):
    model = tf.load(FOLDER / f"{name}.tally")
    np.testing.assert_allclose(answers(model), EXPECTED[name], rtol=1e-6, atol=1e-9)
    np.testing.assert_array_equal(answers(tf.load(model.to_bytes())), answers(model))


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOLDER.glob("*.share"))])
def test_a_share_merges_under_its_plan(name):
    plan, share = tf.load(FOLDER / f"{name}.json"), tf.load(FOLDER / f"{name}.share")
    np.testing.assert_array_equal(plan.merge([share]).tally_.export().dense(), share.counts)
    np.testing.assert_array_equal(tf.load(FOLDER / f"{name}.tally").tally_.export().dense(), share.counts)
    if not share.is_private:
        again = plan.estimator().fit(*tf.read_table(FOLDER / "birds.csv", plan)).share("a", epsilon=None)
        assert again.contributions == share.contributions


def test_a_survey_still_plans():
    survey = tf.load(FOLDER / "birds.survey")
    plan = tf.make_plan(tf.WiSARDClassifier(), surveys=[survey])
    assert survey.n_rows == 80 and plan.classes == ("Auk", "Grèbe", "Tern") and len(plan.columns) == 7


def test_a_ledger_remembers():
    assert tf.Ledger(FOLDER / "ledger").spent("a") == (20, 1e-6)
