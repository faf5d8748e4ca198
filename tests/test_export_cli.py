"""What users meet when they export: the command, the budget, their own names, and the header as a file."""

import json
import re
import shutil
import subprocess

import headers
import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled, ok, refused
from conftest import ROOT
from sklearn.metrics import log_loss, recall_score

import tallyfly as tf

USE = """
#include "model.h"
const char *use(const double *row, double *out) {
    model_probabilities(row, out);
    return model_class_name(model_predict(row));
}
"""
HOSTILE = [
    "a*/b",
    "/*",
    'say "x"',
    "it's",
    "what??/",
    "two\nlines",
    "end\\",
    "Grèbe 鳥",
    "nul\0x",
    "\u202eflip",
    "{{ 7 }}",
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def reader(digits):
    return tf.WiSARDClassifier(12, n_rams=64, image_shape=(8, 8)).fit(*digits[:2])


@pytest.fixture
def bird_files():
    birds(200).to_csv("birds.csv", index=False)
    birds(90, seed=1).to_csv("new.csv", index=False)
    ok("fit", "birds.csv", "--label", "species", "--set", "n_rams=32", "-o", "birds.tally")


def sizes(*command):
    """Of what is read only, and of what is written."""
    subprocess.run([*command, "-o", "built"], check=True)
    text, data, zeros = map(int, subprocess.check_output(["size", "built"]).splitlines()[1].split()[:3])
    return text, data + zeros


def test_the_header_fits_and_has_nothing_writable_and_no_import(reader, tmp_path):
    (tmp_path / "use.c").write_text(USE)
    facts = reader.export("model.h", max_bytes=30_000)
    flash, ram = sizes("gcc", "-std=c99", "-Os", "-ffreestanding", "-fno-stack-protector", "-c", "use.c")
    assert facts["table_bytes"] < flash <= facts["bytes"] <= 30_000 and ram == 0
    assert not subprocess.check_output(["nm", "--undefined-only", "built"])


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs Debian's gcc-arm-none-eabi")
@pytest.mark.parametrize("level", ["-Os", "-O2"])
@pytest.mark.parametrize("is_fly", [False, True])
def test_it_fits_a_bare_cortex_m4(reader, tmp_path, level, is_fly):
    (tmp_path / "use.c").write_text(USE)
    model = tf.FlyNNClassifier(additive=False).fit(*labelled(birds())) if is_fly else reader
    facts = model.export("model.h", max_bytes=30_000)
    bare = ["-mcpu=cortex-m4", "-ffreestanding", "-nostdlib", "-e", "use"]
    flash, ram = sizes("arm-none-eabi-gcc", *headers.WARNINGS, level, *bare, "use.c", "-lgcc")
    assert flash <= facts["bytes"] <= 30_000
    assert ram < 4  # the linker pads to a word


def test_the_cost_is_that_of_the_built_header_and_its_rows_change_nothing(reader, digits, tmp_path):
    X, y = digits[2:]
    reader.export("blind.h", max_bytes=20_000)
    (tmp_path / "blind.h").rename("blind")
    facts = reader.export("model.h", max_bytes=20_000, X=X, y=y)
    assert (tmp_path / "blind").read_bytes() == (tmp_path / "model.h").read_bytes()
    program = headers.build_all(tmp_path, ["model"], [*headers.SANITISED, "-DMODEL_VALUE=uint8_t"])
    found = headers.answers(program, "model", X, 10, np.uint8)
    both = reader.predict(X), found.predicted
    rarest = np.bincount(y).argmin()
    assert facts["units"][1] < facts["units"][0] == 64
    assert facts["cost"] == {
        "rows": len(X),
        "agreement": np.mean(both[0] == both[1]),
        "accuracy": [np.mean(each == y) for each in both],
        "rarest_class": rarest,
        "rarest_recall": [recall_score(y, each, average=None)[rarest] for each in both],
        "log_loss": pytest.approx([log_loss(y, reader.predict_proba(X)), log_loss(y, found.probabilities)]),
    }
    assert facts["cost"]["agreement"] > 0.97


def test_a_budget_that_the_whole_model_fits_changes_nothing(reader, tmp_path):
    n_bytes = reader.export("whole.h")["bytes"]
    reader.export("model.h", max_bytes=n_bytes)
    assert (tmp_path / "whole.h").read_bytes() == (tmp_path / "model.h").read_bytes()


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier, tf.AdditiveClassifier, tf.FlyBloomFilter])
def test_a_refusal_names_the_least_that_works_and_writes_nothing(kind, tmp_path):
    model = kind().fit(*labelled(birds()))
    with pytest.raises(tf.InvalidValueError, match="does not fit in `max_bytes=100`") as refusal:
        model.export("model.h", max_bytes=100)
    least = int(re.search(r"takes ([\d,]+) bytes", str(refusal.value))[1].replace(",", ""))
    with pytest.raises(tf.InvalidValueError, match="does not fit"):
        model.export("model.h", max_bytes=least - 1)
    assert not list(tmp_path.iterdir())
    assert model.export("model.h", max_bytes=least)["bytes"] == least


def test_names_stay_text(tmp_path):
    rng = np.random.default_rng(0)
    y = np.array([*HOSTILE, "x" * 5000] * 10, object)
    X = pd.DataFrame({name: rng.normal(size=len(y)) for name in HOSTILE})
    X["model_kind */ #error"] = pd.Categorical(rng.choice(HOSTILE[:5], len(y)))
    model = tf.AdditiveClassifier().fit(X, y)
    model.export("model.h", name="bird")
    source = """
#include <stdio.h>
#include "model.h"
int main(void) { for (int32_t n = -1; n <= BIRD_N_CLASSES; n++) puts(bird_class_name(n)); }
"""
    spelled = {"two\nlines": r"two\nlines", "nul\0x": r"nul\x00x", "\u202eflip": r"\u202eflip"}
    for compiler in headers.SANITISED, headers.FUSED:
        names = headers.output_of(headers.build(tmp_path, source, compiler)).decode().splitlines()
        assert names == ["", *(spelled.get(name, name) for name in model.classes_.tolist()), ""]
    text = (tmp_path / "model.h").read_text("utf-8")
    assert "'Grèbe 鳥'" in text and "'model_kind " in text and "'{{ 7 }}'" in text
    assert text.replace("\n", "").isprintable() and max(map(len, text.splitlines())) < 4095


@pytest.mark.parametrize("name", ["", "9lives", "a b", "a;", "_a", "a__b", "a_", "é", "a\n", "x" * 25, None])
def test_a_name_must_suit_c(reader, name):
    with pytest.raises(tf.InvalidValueError, match="`name=`"):
        reader.export("model.h", name=name)


@pytest.mark.parametrize(
    ("flags", "second", "fault"), [([], "other.h", "redefin"), (["-Ofast"], "model.h", "fast-math")]
)
def test_what_would_answer_wrongly_does_not_compile(tmp_path, flags, second, fault):
    tf.AdditiveClassifier().fit(*labelled(birds())).export("model.h")
    tf.AdditiveClassifier().fit(*labelled(birds(seed=1))).export("other.h")
    (tmp_path / "both.c").write_text(f'#include "model.h"\n#include "{second}"\n')
    done = subprocess.run(["gcc", "-fsyntax-only", *flags, "both.c"], capture_output=True, text=True)
    assert done.returncode and fault in done.stderr


def test_a_model_of_one_class_or_no_rows(tmp_path):
    X, y = labelled(birds())
    models = {
        "one": tf.WiSARDClassifier(n_rams=8).partial_fit(X, ["Auk"] * len(X), classes=["Auk", "Tern"]),
        "none": tf.WiSARDClassifier(n_rams=8, memory="dict").fit(X, y).forget(X, y),
    }
    for name, model in models.items():
        model.export(f"{name}.h", name=name, max_bytes=12_000)
    program = headers.build_all(tmp_path, list(models))
    for name, model in models.items():
        found = headers.answers(program, name, np.zeros((1, 7)), len(model.classes_))
        np.testing.assert_allclose(found.probabilities, model.predict_proba(X[:1]))


def test_a_saved_model_gives_one_header_however_it_is_opened(reader, digits, tmp_path):
    reader.save("model.tally")
    models = reader, tf.load("model.tally"), tf.load("model.tally", tf.PlainModel)
    facts = [each.export(f"{n}.h", max_bytes=20_000, X=digits[2], y=digits[3]) for n, each in enumerate(models)]
    assert facts[0] == facts[1] == facts[2]
    assert len({path.read_bytes() for path in tmp_path.glob("*.h")}) == 1


def test_rows_that_cannot_measure_the_cost_leave_no_header(reader, digits, tmp_path):
    X, y = digits[2:]
    for given, fault in [({"y": y}, "needs `X=`"), ({"X": X[:, 1:]}, "63"), ({"X": X, "y": y + 1}, "unknown class")]:
        with pytest.raises(tf.InvalidValueError, match=fault):
            reader.export("model.h", **given)
    assert not list(tmp_path.iterdir())


def test_the_command_says_what_it_cost(bird_files, tmp_path):
    told = ok("export", "birds.tally", "new.csv", "--max-bytes", 10_000, "--name", "birds", "-o", "birds.h")
    assert re.search(
        r"(?s)on 90 rows.*accuracy +[01]\.\d+ +[01]\.\d+.*rarest class.*log loss.*same prediction", told.out
    )
    assert "not protected by noise" in told.err and (tmp_path / "birds.h").stat().st_mode & 0o077 == 0
    assert re.search(r"'island', a category's code\n.* 0: 'Mull'", (tmp_path / "birds.h").read_text("utf-8"))
    birds(50).drop(columns="species").to_csv("unlabelled.csv", index=False)
    facts = json.loads(ok("export", "birds.tally", "unlabelled.csv", "--json", "-o", "birds.h").out)
    assert facts["cost"] == {"rows": 50, "agreement": 1.0}


def test_the_command_refuses_and_leaves_the_old_header(bird_files, tmp_path):
    (tmp_path / "birds.h").write_text("old")
    birds().drop(columns="mass_g").to_csv("narrow.csv", index=False)
    assert "--max-bytes 500" in refused("export", "birds.tally", "--max-bytes", 500, "-o", "birds.h")
    assert "--max-bytes" in refused("export", "birds.tally", "--max-bytes", 0, "-o", "birds.h")
    assert "--name" in refused("export", "birds.tally", "--name", "my model", "-o", "birds.h")
    assert "mass_g" in refused("export", "birds.tally", "narrow.csv", "-o", "birds.h")
    assert "table" in refused("export", "birds.tally", "--label", "species", "-o", "birds.h")
    assert "also an input" in refused("export", "birds.tally", "-o", "birds.tally")
    assert (tmp_path / "birds.h").read_text() == "old"


def test_a_merged_filter_gets_its_threshold_from_rows(tmp_path):
    folder = ROOT / "tests/fixtures/format-1"
    ok("merge", folder / "filter.json", folder / "filter.share", "-o", "merged.tally")
    assert "--calibrate" in ok("export", "merged.tally", "-o", "model.h").err
    assert "is_outlier" not in (tmp_path / "model.h").read_text("utf-8")
    told = ok("export", "merged.tally", folder / "birds.csv", "--calibrate", folder / "birds.csv", "-o", "model.h")
    assert "is_outlier" in (tmp_path / "model.h").read_text("utf-8") and "part flagged" in told.out


def test_a_shrunk_filter_warns_of_its_threshold_or_gets_its_own():
    birds().to_csv("birds.csv", index=False)
    ok("fit", "birds.csv", "--label", "species", "--model", "novelty", "-o", "filter.tally")
    exporting = "export", "filter.tally", "birds.csv", "--json", "-o", "model.h"
    assert "threshold" not in ok(*exporting).err
    kept = ok(*exporting, "--max-bytes", 30_000)
    own = ok(*exporting, "--max-bytes", 30_000, "--calibrate", "birds.csv")
    assert "--calibrate" in kept.err and "--calibrate" not in own.err
    flagged = [json.loads(told.out)["cost"]["flagged"][1] for told in (kept, own)]
    assert flagged[0] > 0.07 and flagged[1] == pytest.approx(0.05, abs=0.01)


def test_the_manual(tmp_path):
    page = (ROOT / "docs/export.md").read_text("utf-8")
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], {})
    program = headers.build(tmp_path, re.search(r"(?s)```c\n(.*?)```", page)[1])
    assert headers.output_of(program).startswith(b"setosa ")
