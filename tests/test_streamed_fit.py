"""`fit` and `plan` on a table that is larger than its excerpt."""

import os

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused

import tallyfly as tf
from tallyfly.jobs import answering
from tallyfly.jobs.folders import FilePart
from tallyfly.tables import excerpt
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats import delimited
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.sample import sample_batches
from tallyfly.tables.selection import Selection

pytestmark = pytest.mark.filterwarnings("ignore:only one row has the class")

N_ROWS = 3000
FIT = "fit", "all.csv", "--label", "kind", "-o", "m.tally"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """Sorted by class, with one row that no excerpt is likely to hold."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr("tallyfly.tables.batches.BATCH_VALUES", 1)
    monkeypatch.setattr(excerpt, "MOST_VALUES", 1)
    monkeypatch.setattr(excerpt, "LEAST_ROWS", 300)
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=N_ROWS))
    frame = pd.DataFrame(
        {
            "depth": np.sort(rng.normal(size=N_ROWS)).round(4),
            "mass": rng.normal(y, 0.5).round(2),
            "site": rng.choice(["east", "west"], N_ROWS),
            "kind": np.array(["auk", "grebe", "tern"])[y],
        }
    )
    frame.loc[1500, ["mass", "site", "kind"]] = 40.0, "north", "skua"
    frame.to_csv("all.csv", index=False)
    return frame


def test_an_excerpt_is_bounded_fair_and_in_order(frame):
    batches = sample_batches(open_table("all.csv", Reading()), "kind", Choices(), Selection(), True)
    found = excerpt.excerpt_of(batches)
    depths = found.rows.values[0]
    assert (len(depths), found.n_rows) == (300, N_ROWS) and (np.diff(depths) >= 0).all()
    assert np.abs(np.histogram(depths, frame.depth.quantile([0, 0.25, 0.5, 0.75, 1]))[0] - 75).max() < 25
    assert "skua" not in found.labels and "skua" in found.classes
    assert found.ends[:, 1].tolist() == [frame.mass.min(), 40]


def test_a_plan_knows_what_only_the_whole_table_shows(frame):
    ok("plan", "all.csv", "--label", "kind", "-o", "p.json")
    whole = tf.make_plan(tf.WiSARDClassifier(), "all.csv", label="kind")
    plan = tf.load("p.json")
    assert (plan.columns, plan.classes, plan.label) == (whole.columns, whole.classes, "kind")


@pytest.mark.parametrize("family", ["wisard", "fly", "additive"])
@pytest.mark.parametrize("has_one_class_in_sight", [False, True])
def test_it_gives_what_plan_share_and_merge_give(frame, family, has_one_class_in_sight):
    if has_one_class_in_sight:
        frame.assign(kind=frame.kind.where(frame.kind == "skua", "auk")).to_csv("all.csv", index=False)
    ok(*FIT, "--model", family)
    ok("plan", "all.csv", "--label", "kind", "--model", family, "-o", "p.json")
    ok("share", "p.json", "all.csv", "--party", "a", "--no-privacy", "-o", "a.share")
    ok("merge", "p.json", "a.share", "-o", "merged.tally")
    fitted, merged = tf.load("m.tally"), tf.load("merged.tally")
    X = frame.drop(columns="kind")
    assert fitted.plan_.fingerprint == merged.plan_.fingerprint
    assert fitted.class_count_[list(fitted.classes_).index("skua")] == 1
    np.testing.assert_array_equal(fitted.predict_proba(X), merged.predict_proba(X))


@pytest.mark.parametrize("kept_bytes", [0, 2**28])
@pytest.mark.parametrize("family", ["wisard", "fly"])
def test_it_counts_and_refines_as_in_memory(frame, family, kept_bytes, monkeypatch):
    monkeypatch.setattr(answering, "KEPT_BYTES", kept_bytes)
    feed = FilePart.feed
    readings = []
    monkeypatch.setattr(FilePart, "feed", lambda *arguments: readings.append(1) or feed(*arguments))
    ok(*FIT, "--model", family, "--set", "refine_rounds=4")
    streamed = tf.load("m.tally")
    X = frame.drop(columns="kind")
    in_memory = streamed.plan_.estimator().fit(X, frame.kind)
    assert streamed.is_refined_ and streamed.score(X, frame.kind) > 0.95
    np.testing.assert_array_equal(streamed.predict_proba(X), in_memory.predict_proba(X))
    assert len(readings) == 2 if kept_bytes else len(readings) > 2


@pytest.mark.parametrize("recovery", [0, 0.002])
def test_a_filter_gets_the_threshold_that_it_would_in_memory(frame, recovery):
    ok(*FIT, "--model", "novelty", "--set", f"recovery={recovery}")
    streamed = tf.load("m.tally")
    X = frame.drop(columns="kind")
    in_memory = streamed.plan_.estimator().fit(X)
    assert streamed.offset_ == pytest.approx(in_memory.offset_)
    np.testing.assert_allclose(streamed.decision_function(X), in_memory.decision_function(X), atol=1e-9)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting_for_it():
    os.mkfifo("pipe.csv")
    assert "not a regular file" in refused("fit", "pipe.csv", *FIT[2:])


def test_held_out_rows_stay_out():
    assert ok(*FIT, "--holdout", 0.3).err.count("are held out") == 1
    assert 0.65 < tf.load("m.tally").class_count_.sum() / N_ROWS < 0.75
    ok("score", "m.tally", "all.csv", "--holdout", 0.3)


def test_one_unlike_row_is_variety_and_none_is_not(frame):
    frame.assign(depth=0.5, site="east", mass=frame.mass == 40).to_csv("all.csv", index=False)
    ok(*FIT)
    frame.assign(depth=0.5, site="east", mass=1.5).to_csv("all.csv", index=False)
    assert "all alike" in refused(*FIT)
