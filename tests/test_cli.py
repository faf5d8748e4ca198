import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled, ok, refused, run
from sklearn import metrics

import tallyfly as tf
from tallyfly.tables.formats import delimited

FIT = "fit", "all.csv", "--label", "species"
CLEAR = "--party", "a", "--no-privacy"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr("tallyfly.tables.batches.BATCH_VALUES", 1)
    frame = birds(300).assign(id=[f"B{i:03}" for i in range(300)])
    frame.to_csv("all.csv", index=False)
    return frame


@pytest.fixture
def model(frame):
    ok(*FIT, "-o", "m.tally")
    return tf.load("m.tally")


def predictions(*arguments):
    return pd.read_csv(io.StringIO(ok("predict", *arguments).out))


@pytest.mark.parametrize("family", ["wisard", "fly"])
def test_three_parties_equal_one(frame, family):
    names = ["a.csv", "b.parquet", "c.xlsx"]
    a, b, c = (part for _, part in frame.groupby("island"))
    a.iloc[:, ::-1].to_csv(names[0], sep=";", decimal=","), b.to_parquet(names[1]), c.to_excel(names[2], index=False)
    outputs = []
    for tables in (names, ["all.csv"]):
        for table in tables:
            ok("survey", table, "--label", "species", "--no-privacy", "-o", f"{table}.survey")
        assert "reveals" in ok("plan", *(f"{table}.survey" for table in tables), "--model", family, "-o", "p.json").err
        for table in tables:
            ok("share", "p.json", table, "--party", table, "--no-privacy", "--holdout", 0.3, "-o", f"{table}.share")
        ok("merge", "p.json", *(f"{table}.share" for table in tables[:2]), "-o", "region.share")
        ok("merge", "p.json", "region.share", *(f"{table}.share" for table in tables[2:]), "-o", "m.tally")
        outputs.append(ok("predict", "m.tally", "all.csv", "--proba").out)
    assert outputs[0] == outputs[1]
    score = json.loads(ok("score", "m.tally", "all.csv", "--holdout", 0.3, "--json").out)
    assert score["accuracy"] > 0.85 and score["rows"] + tf.load("m.tally").class_count_.sum() == 300


def test_fit_says_what_it_understood_and_left_out(frame):
    result = ok(*FIT, "--ignore", "Drift", "--set", "n_rams=16", "-o", "m.tally")
    assert "'id' is left out" in result.err and "reveals" in result.err
    assert "ringed   boolean" in result.out and "drift" not in result.out
    assert tf.load("m.tally").plan_.encoder.n_rams == 16


def test_predict_keeps_order_and_carries_an_id(frame, model):
    frame.assign(id=["=cmd()", *frame.id[1:]])[::-1].to_csv("new.csv", index=False)
    found = predictions("m.tally", "new.csv", "--id", "id", "--proba", "--novelty")[::-1]
    assert list(found) == ["id", "prediction", "p_Auk", "p_Grèbe", "p_Tern", "novelty"]
    assert found.id.tolist() == ["'=cmd()", *frame.id[1:]]
    assert found.prediction.tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(found.novelty, model.novelty(frame), atol=1e-7)


def test_a_long_id_from_a_workbook_keeps_its_digits(frame, model):
    frame[:3].assign(id=[123456789012345, 10**10, None]).to_excel("new.xlsx", index=False)
    lines = ok("predict", "m.tally", "new.xlsx", "--id", "id").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "123456789012345", "10000000000", ""]


def test_a_time_as_an_id_is_the_same_from_every_format(frame, model):
    times = ["2024-01-02 03:04:05", "2024-01-02 03:04:06"]
    new = frame[:2].assign(id=pd.to_datetime(times))
    new.to_csv("new.csv"), new.to_parquet("new.parquet"), new.to_excel("new.xlsx")
    for table in ("new.csv", "new.parquet", "new.xlsx"):
        assert predictions("m.tally", table, "--id", "id").id.tolist() == times


@pytest.mark.parametrize(("output", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_awkward_text_survives_the_output(frame, output, separator):
    frame = frame.assign(species=frame.species.replace({"Auk": 'a,"b"', "Tern": "=鳥"}))
    frame.to_csv("all.csv", index=False)
    frame[:7].assign(id=["a,b", '"q"', "", " é ", "a\tb\n", "-5", "+44 1"]).to_csv("new.csv", index=False)
    ok(*FIT, "--set", "n_rams=16", "-o", "m.tally")
    ok("predict", "m.tally", "new.csv", "--id", "id", "--proba", "-o", output)
    found, model = pd.read_csv(output, sep=separator, keep_default_na=False), tf.load("m.tally")
    assert list(found) == ["id", "prediction", "p_=鳥", "p_Grèbe", 'p_a,"b"']
    assert found.id.tolist() == ["a,b", '"q"', "", " é ", r"a\tb\n", "-5", "'+44 1"]
    assert found.prediction.tolist() == [label.replace("=", "'=") for label in model.predict(frame[:7])]
    np.testing.assert_allclose(found.iloc[:, 2:], model.predict_proba(frame[:7]), rtol=1e-7)


def test_predict_says_when_it_skips_an_empty_row(frame, model):
    frame.reindex([0, -1, 1, -1]).to_csv("new.csv", index=False)
    result = ok("predict", "m.tally", "new.csv")
    assert len(result.out.splitlines()) == 3 and "1 empty row(s)" in result.err


def test_score_agrees_with_scikit_learn(model):
    X, y = labelled(birds(200, seed=1))
    y = y.mask(np.arange(200) % 5 == 0, "Auk")
    X.assign(species=y).to_csv("test.csv")
    score, predicted = json.loads(ok("score", "m.tally", "test.csv", "--json").out), model.predict(X)
    assert score["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    assert [score[name] for name in ("balanced_accuracy", "roc_auc", "majority_baseline")] == pytest.approx(
        [
            metrics.balanced_accuracy_score(y, predicted),
            metrics.roc_auc_score(y, model.predict_proba(X), multi_class="ovr"),
            y.value_counts(normalize=True).max(),
        ],
        abs=1e-3,
    )
    assert [c["f1"] for c in score["per_class"]] == pytest.approx(metrics.f1_score(y, predicted, average=None))
    assert f"{score['accuracy']:.3f}  (majority" in ok("score", "m.tally", "test.csv").out


@pytest.mark.parametrize("person", [None, "owner"])
def test_the_holdout_stays_as_a_table_grows(frame, model, person):
    from tallyfly.tables.batches import Batches
    from tallyfly.tables.holdout import Holdout
    from tallyfly.tables.selection import Selection

    def held_out(table):
        selection = Selection(person, Holdout(0.3, held_out=True), carry=["id"])
        return {i for batch in Batches.open(table, model.plan_, selection=selection) for i in batch.carried[0]}

    frame = frame.assign(owner=np.arange(300) // 3)
    frame[:150].astype({"owner": float}).sample(frac=1, random_state=0).to_csv("early.csv")
    later = held_out(frame)
    assert held_out("early.csv") == later & set(frame.id[:150]) and 60 < len(later) < 120
    assert not person or (frame.id.isin(later).groupby(frame.owner).nunique() == 1).all()


def test_check_shows_rates_and_writes_nothing(frame, model, tmp_path):
    frame.assign(sex=["x"] * 30 + ["male"] * 210 + [""] * 60, mass_g=[1e6] * 3 + [4000] * 297).to_csv("new.csv")
    report = json.loads(ok("share", "m.tally", "new.csv", "--check", "--json", *CLEAR, "-o", "a.share").out)
    rates = {c["name"]: (c["missing"], c["unknown"], c["out_of_bounds"]) for c in report["columns"]}
    assert (rates["sex"], rates["mass_g"]) == ((0.2, 0.1, 0), (0, 0, 0.01)) and not (tmp_path / "a.share").exists()


def test_a_mostly_unknown_column_is_refused_before_anything_is_written(frame, model, tmp_path):
    frame.assign(sex=["male"] * 100 + ["M"] * 200).to_csv("new.csv")
    before = set(tmp_path.iterdir())
    for command in (["share", *CLEAR, "-o", "a.share"], ["predict"], ["predict", "-o", "out.csv"], ["score"]):
        assert "column 'sex' are unknown" in refused(*command, "m.tally", "new.csv")
    assert set(tmp_path.iterdir()) == before
    assert "66.7%" in run("share", "m.tally", "new.csv", "--check").out
    assert "count as missing" in ok("predict", "m.tally", "new.csv", "--allow-unknown", "sex").err


def test_novelty_needs_no_label(frame):
    frame.drop(columns="species").to_csv("plain.csv", index=False)
    frame[:1].assign(bill_mm=500, mass_g=-9000).to_csv("odd.csv")
    ok("fit", "plain.csv", "--model", "novelty", "-o", "m.tally")
    assert predictions("m.tally", "odd.csv").prediction[0] == "outlier"
    ok("share", "m.tally", "plain.csv", *CLEAR, "-o", "a.share")
    for calibration, columns in [((), ["novelty"]), (("--calibrate", "plain.csv"), ["prediction", "novelty"])]:
        ok("merge", "m.tally", "a.share", *calibration, "-o", "joint.tally")
        assert list(predictions("joint.tally", "odd.csv")) == columns


def test_the_outliers_are_those_that_python_flags():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)).round(3), columns=list("abc"))
    rows.to_csv("plain.csv", index=False)
    ok("fit", "plain.csv", "--model", "novelty", "-o", "m.tally")
    flagged = predictions("m.tally", "plain.csv").prediction == "outlier"
    assert flagged.sum() == 20 and flagged.tolist() == (tf.load("m.tally").predict(rows) < 0).tolist()


def test_a_setting_that_needs_rows_gets_a_note(frame, model):
    ok(*FIT, "--model", "novelty", "-o", "novelty.tally")
    more = "novelty.tally", "all.csv", "--set", "contamination=0.5"
    assert "--calibrate" in ok("predict", *more).err and not ok("predict", *more, "--calibrate", "all.csv").err
    assert (predictions(*more, "--calibrate", "all.csv").prediction == "outlier").sum() == 150

    ok(*FIT, "--set", "refine_rounds=2", "--set", "n_rams=16", "-o", "refined.tally")
    bleached = "score", "refined.tally", "all.csv", "--set", "bleach=3"
    assert "refine_rounds=0" in ok(*bleached).err and not ok(*bleached, "--set", "refine_rounds=0").err

    ok("share", "m.tally", "all.csv", *CLEAR, "-o", "a.share")
    assert "not refined" in ok("merge", "m.tally", "a.share", "--set", "refine_rounds=2", "-o", "joint.tally").err


def test_inspect_tells_what_each_file_reveals(model, tmp_path):
    ok("survey", "all.csv", "--label", "species", "--no-privacy", "-o", "a.survey")
    ok("plan", "all.csv", "--label", "species", "--public", "--set", "n_rams=8", "--set", "width=16", "-o", "p.json")
    ok("share", "p.json", "all.csv", *CLEAR, "-o", "a.share")
    for name, kind in [("a.survey", "survey"), ("p.json", "plan"), ("a.share", "share"), ("m.tally", "model")]:
        facts = json.loads(ok("inspect", name, "--json").out)
        assert facts["kind"] == kind and facts["reveals"] in ok("inspect", name).out
        assert ("no privacy" in facts["reveals"]) == (kind != "plan") and "B001" not in str(facts)
    ok("inspect", "m.tally", "--images", "m.png")
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")


def test_text_from_a_table_cannot_drive_the_terminal(frame):
    frame.assign(species=frame.species + "\x1b[2J[bold]").to_csv("all.csv", index=False)
    results = [ok(*FIT, "-o", "m.tally"), ok("inspect", "m.tally")]
    for result in results + [ok(command, "m.tally", "all.csv") for command in ("predict", "score")]:
        assert "\x1b" not in result.out + result.err and "[bold]" in result.out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit all.csv -o x", "--label"),
        ("fit all.csv --label kind -o x", "no column 'kind'"),
        ("fit all.csv --label species --category Species -o x", "'species' is the label"),
        ("plan schema.toml -o x", "say --schema"),
        ("fit all.csv --label drift -o x", "measurement"),
        ("fit all.csv --label species --set size=3 -o x", "tuple_size"),
        ("fit all.csv --label species --holdout 30 -o x", "fraction"),
        ("fit all.csv --label species -o ./all.csv", "also an input"),
        ("fit nowhere.csv --label species -o x", "cannot read nowhere.csv"),
        ("fit all.csv --label species -o no/x", "folder"),
        ("fit --frobnicate", "--frobnicate"),
        ("survey all.csv --label species -o x", "--no-privacy"),
        ("plan -o x", "--schema"),
        ("plan m.tally -o x", "model, not a survey"),
        ("share m.tally all.csv --party a -o x", "--epsilon"),
        ("share m.tally all.csv --party a --epsilon 1 --no-privacy -o x", "one of"),
        ("predict all.csv m.tally", "is a table"),
        ("predict m.tally all.csv -o m.tally", "also an input"),
        ("merge m.tally all.csv -o x", "all.csv"),
    ],
)
def test_a_refusal_is_one_line(model, tmp_path, command, cause):
    assert cause in refused(*command.split()) and not (tmp_path / "x").exists()


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 1)])
def test_ctrl_c_or_a_full_disk_leaves_no_partial_file(model, tmp_path, monkeypatch, fault, status):
    def fail(*_):
        raise fault

    before = set(tmp_path.iterdir())
    monkeypatch.setattr("tallyfly.tables.csv_output.CsvOutput.write", fail)
    assert run("predict", "m.tally", "all.csv", "-o", "out.csv").status == status and set(tmp_path.iterdir()) == before


def test_help_shows_its_brackets_plainly():
    assert " [required]" in ok("export", "--help").out


def test_help_imports_nothing_slow():
    script = "import sys, tallyfly.cli.app; sys.exit(bool({'numpy', 'pyarrow', 'rich.console'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
