"""People with several like rows, in no order: a model must be judged on people that it has not met."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss
from typer.testing import CliRunner

import tallyfly as tf
from tallyfly.cli.app import app
from tallyfly.planning.repeats import order_by_person

N_VISITS = 5
NAMES = [f"x{i}" for i in range(10)]


def visits(n_people, n_visits, seed):
    random = np.random.default_rng(seed)
    traits = random.normal(size=(n_people, len(NAMES)))
    outcomes = (traits[:, 0] - 0.5 * traits[:, 1] + random.logistic(size=n_people) > 1).astype(int)
    people = random.permutation(np.repeat(np.arange(n_people), n_visits))
    X = pd.DataFrame(traits[people] + 0.1 * random.normal(size=(len(people), len(NAMES))), columns=NAMES)
    return X, outcomes[people], people


def loss_on_new_people(model):
    X, y, _ = visits(3000, 1, seed=1)
    return brier_score_loss(y, model.predict_proba(X)[:, 1])


@pytest.fixture(scope="module")
def clinic():
    X, y, people = visits(700, N_VISITS, seed=0)
    cannot_memorise = loss_on_new_people(tf.AdditiveClassifier().fit(X, y))
    return X, y, people, cannot_memorise + 0.005


@pytest.mark.parametrize("rounds", [0, 10])
@pytest.mark.parametrize("family", [tf.WiSARDClassifier, tf.FlyNNClassifier])
def test_groups_keep_a_fit_from_memorising_people(clinic, family, rounds):
    X, y, people, good = clinic
    assert loss_on_new_people(family(refine_rounds=rounds).fit(X, y, groups=people, rows_per_person=N_VISITS)) < good
    assert loss_on_new_people(family(refine_rounds=rounds).fit(X, y)) > good


@pytest.mark.parametrize("in_a_folder", [False, True])
def test_a_column_of_ids_is_found_by_its_name(clinic, tmp_path, in_a_folder):
    X, y, people, good = clinic
    (tmp_path / "data").mkdir()
    table = tmp_path / "data/visits.csv"
    X.assign(id=range(len(X)), patient=people, y=y).to_csv(table, index=False)
    source = table.parent if in_a_folder else table
    words = ["fit", source, "--label", "y", "--set", "refine_rounds=10", "-o", tmp_path / "m.tally"]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert loss_on_new_people(tf.load(tmp_path / "m.tally")) < good


def test_the_weights_are_the_same_however_the_people_are_split(clinic):
    X, y, people, _ = clinic
    model = tf.FlyNNClassifier().fit(X, y)
    whole = tf.refine(model, [(X, y, people)], rounds=4)
    in_parts = tf.refine(model, [(X[i::2], y[i::2], people[i::2].astype(str)) for i in range(2)], rounds=4)
    assert np.array_equal(whole.weights_, in_parts.weights_)
    assert not np.array_equal(whole.weights_, tf.refine(model, [(X, y)], rounds=4).weights_)


def test_a_persons_rows_follow_their_first_and_others_stay():
    assert order_by_person(np.array([7, 0, 3, 7, 0, 3], np.uint64)).tolist() == [0, 3, 1, 2, 5, 4]


def intervals_in(results):
    return np.array([results["intervals"][name] for name in ("accuracy", "roc_auc", "brier", "calibration_slope")])


def test_copies_of_each_persons_row_make_no_interval_narrower(clinic, tmp_path):
    model = tf.AdditiveClassifier().fit(*clinic[:2])
    X, y, people = visits(400, 1, seed=2)
    once = model.evaluate(X, y)
    copies = np.tile(np.arange(len(X)), 4)
    table = X.iloc[copies], y[copies]
    model.save(tmp_path / "m.tally")
    table[0].assign(patient_id=people[copies], y=table[1]).to_csv(tmp_path / "t.csv", index=False)
    words = ["score", tmp_path / "m.tally", tmp_path / "t.csv", "--label", "y", "--json"]
    file = model.score_file(*table, "north", epsilon=None, groups=people[copies], rows_per_person=9)
    for results in (
        model.evaluate(*table, groups=people[copies]),
        json.loads(CliRunner().invoke(app, list(map(str, words))).stdout),
        tf.pool_scores(model, [file.to_bytes()]),
    ):
        assert (results["rows"], results["rows_per_person"]) == (1600, 4)
        assert sum(band["rows"] for band in results["calibration_table"]) == 1600
        assert intervals_in(results) == pytest.approx(intervals_in(once), abs=1e-3)
    assert np.ptp(intervals_in(model.evaluate(*table)), axis=1) == pytest.approx(
        np.ptp(intervals_in(once), axis=1) / 2, rel=0.05
    )


@pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
def test_a_private_score_file_tells_only_its_limit_on_a_persons_rows(clinic):
    X, y, people, _ = clinic
    model = tf.AdditiveClassifier().fit(X, y)
    file = model.score_file(X, y, "north", epsilon=5.0, groups=people, rows_per_person=7, ledger=False)
    assert file.header.layout.crowding == 1
    assert tf.pool_scores(model, [file])["rows_per_person"] == 7
