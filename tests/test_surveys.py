"""Plans with no sample: from surveys, and from a schema."""

import re

import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.base import limits
from tallyfly.tables.columns.histogram import Histogram

families = pytest.mark.parametrize("make", [tf.WiSARDClassifier, tf.FlyNNClassifier, tf.FlyBloomFilter])


@given(st.lists(st.floats(allow_infinity=False), max_size=60), st.integers(2, 9), st.randoms())
def test_a_histogram_is_the_same_for_any_split(values, most, random):
    whole, parts = Histogram(most).including(np.array(values)), [Histogram(most)] * 3
    for value in values:
        i = random.randrange(3)
        parts[i] = parts[i].including(np.array([value]))
    np.testing.assert_equal(vars(parts[2] + (parts[0] + parts[1])), vars(whole))
    assert whole.is_sound and whole.n == np.count_nonzero(~np.isnan(values))


@given(
    st.integers(0, 99),
    st.sampled_from([60, 3000]),
    st.lists(st.floats(0, 1), max_size=3),
    st.sampled_from(list(birds())),
)
def test_surveys_give_the_same_plan_for_any_split(seed, n, cuts, order):
    frame = birds(n, seed)
    parts = np.split(frame.sort_values(order).index.to_numpy(), sorted({1, *(1 + int(cut * (n - 2)) for cut in cuts)}))
    surveys = [
        tf.survey(frame.loc[part].sample(frac=1, axis=1, random_state=len(part)), label="species") for part in parts
    ]
    model = (tf.WiSARDClassifier, tf.FlyNNClassifier)[seed % 2]()
    pooled = tf.make_plan(model, surveys=[tf.survey(*labelled(frame))])
    assert tf.make_plan(model, surveys=[survey.to_bytes() for survey in surveys]).fingerprint == pooled.fingerprint


@families
def test_parties_merge_to_one_party_holding_every_row(make):
    frame, (X, y) = birds(300), labelled(birds(seed=1))
    parts = {island: labelled(part) for island, part in frame.groupby("island")}
    plan = tf.make_plan(make(), surveys=[tf.survey(*part) for part in parts.values()])
    merged = plan.merge([plan.estimator().fit(*part).share(name, None) for name, part in parts.items()])
    np.testing.assert_array_equal(merged.novelty(X), plan.estimator().fit(*labelled(frame)).novelty(X))
    np.testing.assert_array_equal(merged.novelty(X), merged.novelty(tf.read_table(X, plan)[0]))
    assert not plan.is_public and (not plan.classes or merged.score(X, y) > 0.85)


def test_surveys_of_arrays_give_the_samples_thresholds(digits):
    X, y = digits[:2]
    model = tf.WiSARDClassifier(8, 5, n_rams=8)
    plan = tf.make_plan(model, surveys=[tf.survey(X[:9], y[:9]), tf.survey(X[9:], y[9:])])
    assert plan.columns is None and plan.classes == tuple(range(10))
    assert plan.encoder.thresholds == tf.make_plan(model, X, classes=range(10)).encoder.thresholds


def test_a_frame_with_no_names_is_surveyed_as_an_array():
    X = np.random.default_rng(0).random((40, 3)) < 0.3
    survey = tf.survey(pd.DataFrame(X), label=0)
    assert [profile.numbers.counts[1] for profile in survey.profiles] == X[:, 1:].sum(axis=0).tolist()
    assert survey.label_counts["1"] == X[:, 0].sum()
    with pytest.raises(tf.TallyflyError, match="table with names"):
        tf.survey(X, categorical=[1])


def test_surveys_weigh_features_as_a_sample_does():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 900)
    told = np.where(rng.random(900) < 0.7, y, rng.integers(0, 3, 900))
    frame = pd.DataFrame(
        {
            "a_noise": rng.random(900),
            "b_number": told + rng.random(900),
            "c_date": pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * told + rng.integers(0, 99, 900), "D"),
            "d_truth": told == 0,
            "e_kind": np.where(told == 1, "x", rng.choice(["y", "z"], 900)),
            "f_missing": np.where(told == 2, np.nan, rng.random(900)),
        }
    )
    surveys = [tf.survey(frame[y == label], y[y == label]).to_bytes() for label in range(3)]
    weights = np.array(tf.make_plan(tf.WiSARDClassifier(), surveys=surveys).encoder.weights)
    tried = np.array(tf.make_plan(tf.WiSARDClassifier(14), frame, y).encoder.weights)
    assert weights.argmin() == 0 and np.corrcoef(weights, tried)[0, 1] > 0.98


def test_a_sum_with_an_older_survey_goes_without_counts_by_class():
    older = tf.load(ROOT / "tests/fixtures/format-1/birds.survey")
    newer = tf.survey(ROOT / "tests/fixtures/format-1/birds.csv", label="species")
    assert newer.by_class and not tf.load((newer + older).to_bytes()).by_class
    plans = (tf.make_plan(tf.FlyNNClassifier(), surveys=pair) for pair in ([newer, older], [older, older]))
    assert len({plan.fingerprint for plan in plans}) == 1


def test_a_survey_resolves_a_narrow_column():
    X = 48.85 + np.random.default_rng(0).normal(0, 0.01, (20_000, 1))
    cuts = tf.make_plan(tf.WiSARDClassifier(3, 3), surveys=tf.survey(X), classes=[0]).encoder.thresholds[0]
    np.testing.assert_allclose(cuts, np.quantile(X, [0.25, 0.5, 0.75]), atol=1e-4)


def test_a_survey_holds_no_names():
    with pytest.warns(tf.TallyflyWarning, match="'who' is left out"):
        survey = tf.survey(birds().assign(who=[f"Ann {i}" for i in range(150)]), label="species")
    assert not tf.load(survey.to_bytes()).profiles[-1].texts
    with pytest.raises(tf.TallyflyError, match="lacks column 'who'; survey again"):
        tf.make_plan(tf.WiSARDClassifier(), surveys=survey, keep="who")


@pytest.mark.parametrize("spoil", ["n_text", "counts", "keys", "labels", "by class"])
def test_a_survey_that_does_not_add_up_is_refused(spoil):
    survey = tf.survey(*labelled(birds()))
    if spoil == "labels":
        survey.label_counts["Auk"] += 1
    elif spoil == "by class":
        survey.profiles[1].numbers_by_class.counts[0, 0] += 1000
    elif spoil == "n_text":
        survey.profiles[0].n_text += 1
    else:
        getattr(survey.profiles[1].numbers, spoil)[3] = 0
    with pytest.raises(tf.InvalidFileError):
        tf.load(survey.to_bytes())


@families
def test_the_schema_in_the_docs_makes_a_public_plan(make, tmp_path):
    (tmp_path / "s.toml").write_text(re.search(r"```toml\n(.*?)```", (ROOT / "docs/schema.md").read_text(), re.S)[1])
    (tmp_path / "t.csv").write_text(
        "Sex,age,glucose,cholesterol,smoker,admitted,outcome\nF,-999,5.5,2,yes,1970-01-03,0\n"
    )
    plan = tf.load(tf.make_plan(make(), schema=tmp_path / "s.toml").to_bytes())
    X, y = tf.read_table(tmp_path / "t.csv", plan)
    np.testing.assert_equal(X, [[np.nan, 5.5, 2, 1, 0, 1, 2]])
    assert plan.is_public and (y is None or y.tolist() == ["recovered"])


def test_a_schemas_cuts_and_typical_range_place_the_thresholds():
    columns = {"a": {"cuts": [1, 5]}, "b": {"bounds": [0, 1e6], "typical": [10, 20]}}
    plan = tf.make_plan(tf.WiSARDClassifier(2, 4), schema={"classes": [0, 1], "columns": columns})
    cuts, typical = plan.encoder.thresholds
    assert cuts == (1, 1, 5, 5) and 10 < min(typical) < max(typical) < 20


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, "needs bounds"),
        ({"bound": [0, 1]}, "unknown field 'bound'"),
        ({"bounds": [1, 0]}, "low end first"),
        ({"bounds": [0, np.inf]}, "finite"),
        ({"bounds": [0, 1], "cuts": [2]}, "within its bounds"),
        ({"categories": ["a", "a"]}, "twice"),
        ({"categories": {"a": "x", "b": ["x"]}}, "'x' stands for both"),
        ({"kind": "date", "bounds": [0, 1]}, "not a finite date"),
    ],
)
def test_a_faulty_schema_names_the_column(entry, cause):
    with pytest.raises(tf.TallyflyError, match=f"column 'c'.*{cause}"):
        tf.make_plan(tf.WiSARDClassifier(), schema={"classes": [0, 1], "columns": {"c": entry}})


@pytest.mark.filterwarnings("ignore::tallyfly.errors.TallyflyWarning")
@pytest.mark.parametrize("n", [1, 6, 20])
def test_a_survey_of_few_rows_holds_no_names(n):
    names = [f"Given{chr(65 + i)}" for i in range(n)]
    personal = {
        **dict.fromkeys(["name_first", "LastName", "name of patient", "fname", "doctor_name", "name_nurse"], names),
        "telephone": 5550100100 + np.arange(n),
        "c1": [f"(555) 010-01{i:02}" for i in range(n)],
        "c2": [f"p{i // 4}@example.org" for i in range(n)],
    }
    if n > 1:
        personal["c3"] = [f"Ann {chr(65 + i)}ry" for i in range(n)]
    innocent = {"phone": "yes", "name_length": np.arange(n), "mobile_minutes": np.arange(n), "band": "1000-2000"}
    survey = tf.load(tf.survey(pd.DataFrame(personal | innocent)).to_bytes())
    assert [profile.name for profile in survey.profiles if profile.n_present] == list(innocent)


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE"), (0, 1)])
def test_boolean_labels_from_csv_and_parquet_are_two_classes(words, tmp_path):
    x = np.linspace(0, 1, 60)
    pd.DataFrame({"x": x, "y": [words[0]] * 50 + [words[1]] * 10}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"x": x, "y": x > 0.2}).to_parquet(tmp_path / "b.parquet")
    paths = sorted(tmp_path.iterdir())
    plan = tf.make_plan(tf.WiSARDClassifier(), surveys=[tf.survey(path, label="y") for path in paths])
    assert repr(plan.classes) == "(False, True)"
    assert [tf.read_table(path, plan)[1].sum() for path in paths] == [10, 48]


def test_a_survey_may_be_larger_than_a_header(tmp_path, monkeypatch):
    X = np.random.default_rng(0).random((500, 4))
    tf.survey(X).save(tmp_path / "north.survey")
    monkeypatch.setattr(limits, "MAX_HEADER_BYTES", (tmp_path / "north.survey").stat().st_size // 2)
    assert tf.make_plan(tf.FlyBloomFilter(64), surveys=[tmp_path / "north.survey"]).encoder.n_features == 4
