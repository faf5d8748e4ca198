"""The report says what the files do, stands alone, and takes no one's text as markup."""

import json
import os
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from birds import birds, ok, refused
from birds import labelled as labelled_birds
from patients import SCHEMA, labelled, patients

import tallyfly as tf

NASTY = "\"'><script>x</script><img src=x>{{7*7}}"
TAGS = (
    "html head meta title style body header section h1 h2 h3 p span em b small code dl dt dd div ul li figure "
    "figcaption table thead tbody tr th td svg g line text polyline circle rect"
)


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.source = Path(path).read_text("utf-8")
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data

    def assert_inert(self):
        assert self.tags <= set(TAGS.split())
        assert not {name for name in self.attributes if name in ("src", "href", "style") or name.startswith("on")}
        assert not any(word in self.source for word in ("url(", "@import", "://", "nan,", ",nan", ">None<"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(epsilon):
    plan = tf.make_plan(tf.WiSARDClassifier(), schema=SCHEMA, epsilon=epsilon, expected_rows=4000, expected_parties=2)
    sites = {"north": patients(2500, 0), "south": patients(1500, 1)}
    sites["south"].loc[:999, "marker"] = np.nan
    model = plan.merge([plan.estimator().fit(*labelled(rows)).share(name, epsilon) for name, rows in sites.items()])
    options = {"by": "sex", "budget": epsilon and 2 * epsilon}
    return model, [
        model.score_file(*labelled(patients(600, len(sites[name]))), name, epsilon, **options) for name in sites
    ]


def test_the_page_and_the_json_agree_with_the_files():
    model, files = study(None)
    model.save("m.tally")
    files[0].save("north.score")
    files[1].save("south.score")
    command = "report", "m.tally", "north.score", "south.score", "--positive", "ill"
    facts = json.loads(ok(*command, "--json", "-o", "report.html").out)
    assert "ROC AUC" in ok(*command, "-o", "report.json").out
    assert facts == json.loads(Path("report.json").read_text())
    assert facts == json.loads(json.dumps(tf.report(model, files, positive="ill")))
    assert tf.pool_scores(model, files, positive="ill").items() <= facts["performance"].items()
    columns = {column["name"]: column for column in facts["columns"]}
    assert [columns[name]["missing"] for name in ("age", "marker")] == pytest.approx([0, 0.25])
    effects = columns["marker"]["curve"]["lines"][0]["effects"]
    assert effects[-1] > 0 > effects[0]
    line = facts["performance"]["roc"][0]
    area = np.trapezoid(line["true_positives"], line["false_positives"])
    assert area == pytest.approx(facts["performance"]["roc_auc"], abs=0.002)
    page = Page()
    page.assert_inert()
    for words in (
        f"{facts['performance']['roc_auc']:.3f}",
        "By site",
        "By sex",
        "25.0%",
        "Confidential",
        *facts["limits"],
    ):
        assert words in page.text
    assert any("kept out of training" in limit for limit in facts["limits"])
    assert os.name == "nt" or not Path("report.html").stat().st_mode & 0o077
    assert "score file first" in refused("report", "m.tally", "t.csv", "--json")


def test_privacy_is_claimed_only_where_every_file_has_it():
    model, files = study(2.0)
    facts = tf.report(model, files, "report.html")
    assert facts["private"] and facts["parties"][0]["in_all"]["epsilon"] == 4
    assert "ε at most 4" in Page().text and "Confidential" not in Page().text
    exact = model.score_file(*labelled(patients(200, 7)), "west", None)
    facts = tf.report(model, [*files, exact], "report.html")
    assert not facts["private"] and "or none, came from west" in Page().text
    assert facts["performance"]["divisions"][0]["parties"] == ["north", "south"]


def test_the_score_files_behind_a_calibration_are_counted():
    model, _ = study(2.0)
    rows = labelled(patients(600, 8))
    weak = model.score_file(*rows, "north", 17.0, budget=50)
    final = tf.load(tf.calibrate(model, [weak, model.score_file(*rows, "west", 1.0, ledger=False)]).to_bytes())
    later = final.score_file(*rows, "north", 2.0, budget=50)
    for files, epsilon in (([], 19), ([weak], 19), ([later], 21)):
        facts = tf.report(final, files, "report.html")
        assert facts["parties"][0]["in_all"]["epsilon"] == epsilon and facts["private"] == (epsilon <= 20)
        assert "files of west are marked as experiments" in Page().text
    final.save("m.tally")
    assert "ε = 19," in (said := ok("inspect", "m.tally").out) and "an experiment" in said


def test_text_stays_text():
    rows = patients(400, 0)
    rows["sex"] = NASTY + rows["sex"]
    rows["outcome"] = NASTY + rows["outcome"]
    X = rows.drop(columns="outcome").rename(columns={"age": f"{NASTY}age", "sex": f"{NASTY}\u202esex"})
    model = tf.AdditiveClassifier().fit(X, rows["outcome"].rename(NASTY))
    files = [model.score_file(X[i::2], rows["outcome"][i::2], f"{NASTY}{i}", None, by=X.columns[2]) for i in range(2)]
    tf.report(tf.calibrate(model, files), files, "report.html", title=f"</title>{NASTY}")
    page = Page()
    page.assert_inert()
    assert page.text.count(NASTY) > 15 and "\u202e" not in page.source


@pytest.mark.parametrize("n_scored", [0, 2, 300])
@pytest.mark.parametrize(
    "model", [tf.WiSARDClassifier(), tf.WiSARDClassifier(readout="bayes"), tf.FlyNNClassifier(refine_rounds=2)], ids=str
)
def test_any_classifier_has_a_report(model, n_scored):
    model.fit(*labelled_birds(birds()))
    files = [model.score_file(*labelled_birds(birds(n_scored, 1)), "a", None, by="ringed")] if n_scored else []
    tf.report(model, files, "report.json")
    tf.report(model, files, "report.html")
    page = Page()
    page.assert_inert()
    assert "bill_mm" in page.text and ("By class" in page.text) == bool(n_scored)
