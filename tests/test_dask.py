import os
import signal
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled, ok, refused
from distributed import Client, LocalCluster

import tallyfly as tf
from tallyfly.engines import dask as tfd


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def same_counts(a, b):
    return a.share("p", None).to_bytes() == b.share("p", None).to_bytes()


def chunked(X, y):
    return da.from_array(X, ((0, 1, 499, *[100] * 8), (40, 24))), da.from_array(y, 333)


@pytest.mark.parametrize(
    "estimator",
    [
        tf.WiSARDClassifier(n_rams=32, tuple_size=8),
        tf.WiSARDClassifier(n_rams=32, tuple_size=40, memory="dict"),
        tf.WiSARDClassifier(n_rams=32, tuple_size=8, memory="bloom"),
        tf.FlyNNClassifier(n_cells=512, n_active=8),
        tf.AdditiveClassifier(),
    ],
    ids=["table", "dict", "bloom", "fly", "additive"],
)
def test_arrays_give_the_single_machine_model(client, digits, estimator):
    X, y, X_test, _ = digits
    plan = tf.make_plan(estimator, X, y)
    model, local = tfd.fit(plan, *chunked(X, y), client=client), plan.estimator().fit(X, y)
    assert same_counts(model, local)
    methods = ["predict", "predict_proba", "predict_log_proba", "decision_function", "explain"]
    for method in [*methods, *(["novelty"] if plan.has_cells else [])]:
        lazy = getattr(tfd, method)(model, da.from_array(X_test, ((200, 0, 297), 64)))
        np.testing.assert_array_equal(lazy.compute(scheduler=client), getattr(local, method)(X_test))


@pytest.mark.filterwarnings("error::tallyfly.TallyflyWarning")
def test_a_frame_far_from_zero_is_answered_with_no_warning():
    rows = pd.DataFrame(np.random.default_rng(0).normal(1000, 1, (300, 3)), columns=list("abc"))
    model = tf.WiSARDClassifier().fit(rows, rows["a"] > 1000)
    lazy = dd.from_pandas(rows, npartitions=3)
    assert tfd.predict(model, lazy).compute().tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(tfd.explain(model, lazy).compute(), model.explain(rows))


def test_refinement_is_exact_and_needs_the_counted_rows(client, digits):
    X, y, *_ = digits
    plan = tf.make_plan(tf.WiSARDClassifier(n_rams=32, tuple_size=8), X, y)
    local, one_pass = plan.estimator(refine_rounds=3).fit(X, y), plan.estimator().fit(X, y)
    refined = tfd.refine(one_pass, *chunked(X, y), rounds=3, client=client)
    np.testing.assert_array_equal(refined.weights_, local.weights_)
    np.testing.assert_array_equal(tfd.fit(plan.estimator(refine_rounds=3), *chunked(X, y)).weights_, local.weights_)
    assert not one_pass.is_refined_
    with pytest.raises(tf.TallyflyError, match="not the 1,300 rows"):
        tfd.refine(one_pass, da.from_array(X[1:], 500), y[1:])


def test_a_refined_copy_keeps_its_own_record_of_people(digits):
    X, y, *_ = digits
    model = tf.WiSARDClassifier(n_rams=8).fit(X[:100], y[:100], groups=np.arange(100))
    refined = tfd.refine(model, da.from_array(X[:100], 50), y[:100], rounds=1)
    for learner in (model, refined.set_params(refine_rounds=0)):
        assert learner.partial_fit(X[100:102], y[100:102], groups=[0, "new"]).class_count_.sum() == 101


def _dying_once(block, marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return block


def test_a_killed_worker_changes_nothing(client, digits, tmp_path):
    X, y, *_ = digits
    plan, rows = tf.make_plan(tf.WiSARDClassifier(n_rams=32, tuple_size=8), X, y), da.from_array(X, (50, 64))
    scope = {"Path": Path, "os": os, "signal": signal}  # so that it travels by value: workers cannot import tests
    dying = type(_dying_once)(_dying_once.__code__, scope)
    fatal = rows[600:650].map_blocks(dying, str(tmp_path / "died"), meta=X[:0])
    model = tfd.fit(plan, da.concatenate([rows[:600], fatal, rows[650:]]), y, client=client)
    assert (tmp_path / "died").exists() and same_counts(model, plan.estimator().fit(X, y))


def test_noise_is_drawn_once_on_the_client(client, digits):
    X, y, *_ = digits
    plan = tf.make_plan(tf.WiSARDClassifier(n_rams=16, tuple_size=6, additive=False), X, y, public=True)
    model = tfd.fit(plan, *chunked(X, y), client=client)
    noise = model.share("p", epsilon=1.0).counts - model.share("p", None).counts
    assert 0.9 < noise.std() / (16 * 2**0.5) < 1.1


def test_frames_plan_alike_however_they_are_split(client):
    frame = birds(400)
    whole, split = (dd.from_pandas(frame, npartitions=n) for n in (1, 7))
    model = tfd.fit(tf.WiSARDClassifier(), split, "species", client=client)
    other = tfd.fit(tf.WiSARDClassifier(), whole.drop(columns="species"), whole["species"])
    local = model.plan_.estimator().fit(*labelled(frame))
    assert same_counts(model, other) and same_counts(model, local) and model.plan_.label == "species"
    predicted, odds = (method(model, split).compute(scheduler=client) for method in (tfd.predict, tfd.predict_proba))
    assert predicted.tolist() == local.predict(frame).tolist() and predicted.index.equals(frame.index)
    pd.testing.assert_frame_equal(odds, pd.DataFrame(local.predict_proba(frame), columns=list(local.classes_)))


def test_arrays_need_no_plan(digits):
    X, y, X_test, y_test = digits
    model = tfd.fit(tf.FlyNNClassifier(), *chunked(X, y))
    assert model.score(X_test, y_test) > 0.9 and same_counts(model, model.plan_.estimator().fit(X, y))


@pytest.mark.parametrize("contamination", [0.001, 0.05, 0.5])
def test_a_filter_gets_the_same_threshold(digits, contamination):
    X, y, *_ = digits
    plan = tf.make_plan(tf.FlyBloomFilter(contamination=contamination), X)
    assert tfd.fit(plan, chunked(X, y)[0]).offset_ == plan.estimator().fit(X).offset_


def test_unknown_categories_are_judged_over_all_partitions():
    frame = birds(200)
    plan = tf.make_plan(tf.WiSARDClassifier(), *labelled(frame))
    frame.loc[:19, "island"] = "Atlantis"
    with pytest.warns(tf.TallyflyWarning, match="20 of 200 values"):
        tfd.fit(plan, dd.from_pandas(frame, npartitions=10), "species")
    frame.loc[:149, "island"] = "Atlantis"
    with pytest.raises(tf.TallyflyError, match=r"150 of 200 values.*Atlantis"):
        tfd.fit(plan, dd.from_pandas(frame, npartitions=10), "species")


def test_lazy_answers_judge_unknown_categories_over_all_partitions():
    frame = birds(200)
    model = tf.WiSARDClassifier(n_rams=16).fit(*labelled(frame))
    frame.loc[:19, "island"] = "Atlantis"
    frame = frame.drop(index=30).reindex(range(200))  # a row with no values still gets its answer
    with pytest.warns(tf.TallyflyWarning):
        expected = model.predict(frame).tolist()
    for n_partitions in (1, 10):
        with pytest.warns(tf.TallyflyWarning, match="20 of 199 values"):
            lazy = tfd.predict(model, dd.from_pandas(frame, npartitions=n_partitions))
        assert lazy.compute().tolist() == expected
    frame["island"] = "Atlantis"
    for n_partitions in (1, 50):  # four rows alone are too few to judge
        with pytest.raises(tf.TallyflyError, match="200 of 200 values"):
            tfd.predict(model, dd.from_pandas(frame, npartitions=n_partitions))


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Folders of files whose indices restart, and a model of their rows."""
    folder = tmp_path_factory.mktemp("visits")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(540, 4)).round(3), columns=list("abcd"))
    frame["y"] = np.array(["low", "mid", "top"])[np.digitize(frame["a"], [-0.5, 0.5])]
    frame["id"] = np.arange(len(frame))
    frame["file"] = frame["id"] // 60
    for number, part in frame.groupby("file"):
        part.reset_index(drop=True).to_parquet(folder / f"{number}.parquet")
        part.to_csv(folder / f"{number}.csv", index=False)
    return folder, tf.WiSARDClassifier(n_rams=8, tuple_size=6).fit(frame[list("abcd")], frame["y"])


def opened(folder, kind):
    if kind == "csv":
        return dd.read_csv(folder / "*.csv")
    return dd.read_parquet(sorted(map(str, folder.glob("*.parquet"))))


VIEWS = {
    "whole": lambda v: v,
    "filtered": lambda v: v[v["b"] > 0],
    "emptied": lambda v: v[v["file"] % 3 == 1],
    "repartitioned": lambda v: v.repartition(npartitions=4),
    "projected": lambda v: v[["d", "c", "b", "a", "y", "id"]],
    "indexed": lambda v: v.set_index("file"),
    "merged": lambda v: v.merge(dd.from_dict({"file": range(9), "site": range(9)}, 3), on="file", broadcast=False),
    "shuffled": lambda v: v.shuffle("c", ignore_index=True),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_answers_land_on_their_own_rows(visits, kind, view):
    folder, model = visits
    v = VIEWS[view](opened(folder, kind))
    rows = v.compute().sort_values("id")
    for X in (v, v[list("abcd")]):
        both = v.assign(
            predict=tfd.predict(model, X),
            novelty=tfd.novelty(model, X),
            odds=tfd.predict_proba(model, X)["mid"],
            score=tfd.decision_function(model, X)["top"],
        )
        found = both.compute().sort_values("id")
        assert found["predict"].tolist() == model.predict(rows).tolist()
        np.testing.assert_array_equal(found["novelty"], model.novelty(rows))
        np.testing.assert_array_equal(found["odds"], model.predict_proba(rows)[:, 1])
        np.testing.assert_array_equal(found["score"], model.decision_function(rows)[:, 2])
        lazy = tfd.novelty(model, X)
        for narrow in (v.assign(p=lazy)[["id", "p"]], v[["id"]].assign(p=lazy)):
            np.testing.assert_array_equal(narrow.compute().sort_values("id")["p"], model.novelty(rows))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_labels_stay_with_their_own_rows(visits, kind, view):
    folder, model = visits
    v = VIEWS[view](opened(folder, kind))
    rows = v.compute()
    local = model.plan_.estimator(refine_rounds=1).fit(rows, rows["y"])
    for X in (v, v.drop(columns="y"), v[list("abcd")]):
        fitted = tfd.fit(model.plan_, X, v["y"])
        assert same_counts(fitted, local)
        np.testing.assert_array_equal(tfd.refine(fitted, X, v["y"], 1).weights_, local.weights_)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("view", ["whole", "emptied", "repartitioned"])
def test_arrays_are_paired_with_rows_by_position(visits, view):
    folder, model = visits
    v = VIEWS[view](opened(folder, "parquet"))
    rows = v.compute()
    local = model.plan_.estimator().fit(rows, rows["y"])
    X = v[list("abcd")]
    for y in (v["y"].to_dask_array(), da.from_array(rows["y"].to_numpy(str), 77), rows["y"].tolist()):
        assert same_counts(tfd.fit(model.plan_, X, y), local)
    for y in (v["y"], v["y"].to_dask_array()):
        assert same_counts(tfd.fit(model.plan_, X.to_dask_array(), y), local)


def test_labels_from_another_frame_are_right_or_refused(visits, client):
    folder, model = visits
    v = opened(folder, "parquet")
    X = v[list("abcd")]
    assert same_counts(tfd.fit(model.plan_, X, opened(folder, "csv")["y"], client=client), model)
    assert tfd.fit(tf.WiSARDClassifier(n_rams=8), v.drop(columns="y"), v["y"]).plan_.label == "y"
    for match, y in {
        "different rows": v[v["a"] > 0]["y"],
        "different rows;": v["y"].sample(frac=1, random_state=0),
        "9 partitions and y has 1": v["y"].repartition(npartitions=1),
        "540 rows and 539 labels": da.zeros(539),
    }.items():
        with pytest.raises(tf.TallyflyError, match=match):
            tfd.fit(model.plan_, X, y)
    for method in ("disk", "p2p"):
        with client.as_current(), pytest.raises(tf.TallyflyError, match="X is shuffled"):
            tfd.fit(model.plan_, X.shuffle("c", shuffle_method=method), da.zeros(540), client=client)


def test_bad_input_is_refused(digits):
    X, y, *_ = digits
    plan, rows, frame = tf.make_plan(tf.WiSARDClassifier(n_rams=8), X, y), da.from_array(X, (500, 64)), birds()
    shuffled = dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=2, sort=False)
    for match, arguments in {
        "Dask array or data frame": (plan, X, y),
        "inconsistent numbers": (plan, rows, da.from_array(y[1:])),
        "requires y": (plan, rows),
        "partition 2: row 7 has the unknown class": (plan, rows, np.where(np.arange(len(y)) == 1007, 10, y)),
        "no rows": (plan, rows[:0], y[:0]),
        "recovery": (tf.FlyBloomFilter(recovery=0.1), rows),
        "different rows": (tf.WiSARDClassifier(), dd.from_pandas(frame, npartitions=2), shuffled["species"]),
    }.items():
        with pytest.raises(tf.TallyflyError, match=match):
            tfd.fit(*arguments)


@pytest.fixture
def folder(tmp_path):
    """The rows of all.csv, in files of every kind; two have none."""
    frame, folder = birds(600), tmp_path / "parts"
    (folder / "later").mkdir(parents=True)
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame[:0].to_csv(folder / "0.csv", index=False)
    frame[:100][frame.columns[::-1]].to_csv(folder / "1.csv.gz", index=False)
    frame[100:500].to_parquet(folder / "2.parquet", row_group_size=50)
    frame[:0].to_parquet(folder / "3.parquet")
    frame[500:].to_csv(folder / "later" / "4.tsv", index=False, sep="\t")
    (folder / "_SUCCESS").touch()
    (folder / "_temporary").mkdir()
    frame[:9].to_parquet(folder / "_temporary" / "5.parquet")
    ok(
        "plan",
        tmp_path / "all.csv",
        "--label",
        "species",
        "--public",
        "--set",
        "n_rams=16",
        "-o",
        tmp_path / "plan.json",
    )
    return folder


def test_the_commands_treat_a_folder_as_its_rows(client, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tallyfly.jobs.folders.PART_ROWS", 100)
    monkeypatch.chdir(tmp_path)
    cluster, out = ("--scheduler", client.scheduler.address), tmp_path / "out"

    def written(*arguments):
        ok(*arguments, "-o", out)
        return out.read_bytes()

    share = "share", "plan.json", "--party", "p", "--no-privacy", "--holdout", 0.2
    expected = written(*share, "all.csv")
    for data in (
        ["parts"],
        ["parts", *cluster],
        ["parts/*", "parts/2.parquet", *cluster],
        ["parts/**/*.*"],
        ["all.csv", *cluster],
    ):
        assert written(*share, *data) == expected
    for options in (["--model", "novelty"], ["--set", "refine_rounds=2", "--set", "n_rams=16"]):
        fit = "fit", "parts", "--label", "species", *options
        assert written(*fit) == written(*fit, *cluster)
    out.rename("model.tally")
    predict = "predict", "model.tally", "--proba", "--id", "island"
    assert written(*predict, "all.csv") == written(*predict, "parts") == written(*predict, "parts", *cluster)

    private = "share", "plan.json", "--party", "p", "--epsilon", 1, "--ledger", "ledger.json", "parts"
    assert written(*private, *cluster) == written(*private)  # one release, found again in the ledger


def test_fit_passes_over_a_file_with_no_labelled_row(client, folder, tmp_path):
    fit = "fit", folder, "--label", "species", "--set", "n_rams=16", "-o", tmp_path / "m.tally"
    ok(*fit)
    expected = (tmp_path / "m.tally").read_bytes()
    birds(7).assign(species=None).to_csv(folder / "pending.csv", index=False)
    for cluster in ([], ["--scheduler", client.scheduler.address]):
        assert ok(*fit, *cluster).err.count("7 row(s)") == 1 and (tmp_path / "m.tally").read_bytes() == expected


def test_a_person_is_limited_across_files(folder, tmp_path):
    limit = "--person", "island", "--rows-per-person", 5
    share = "share", tmp_path / "plan.json", folder, "--party", "p", "--no-privacy", *limit, "-o", tmp_path / "p.share"
    ok(*share)
    assert tf.load(tmp_path / "p.share").contributions[0].rows == 15
    assert "leave out --scheduler" in refused(*share, "--scheduler", "tcp://127.0.0.1:1")


def test_faults_in_a_folder_are_named(client, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tallyfly.jobs.folders.PART_ROWS", 100)
    share = "share", tmp_path / "plan.json", "--party", "p", "--no-privacy", "-o", tmp_path / "p.share"
    assert "no Parquet or CSV file" in refused(*share, folder / "*.pq")
    assert "cannot reach a Dask scheduler" in refused(*share, folder, "--scheduler", "nonsense://")
    frame = birds(400)
    frame.loc[333, "species"] = "Dodo"
    frame.to_parquet(folder / "5.parquet", row_group_size=50)
    for cluster in ([], ["--scheduler", client.scheduler.address]):
        assert "5.parquet, row 334, column 'species': 'Dodo'" in refused(*share, folder, *cluster)
    assert not (tmp_path / "p.share").exists()
