"""What a device can do with requirements-device.txt alone.

`make test-device` names a Python that has just those. Otherwise this one runs, with every other package hidden.
"""

import os
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from conftest import ROOT
from test_docs import blocks

import tallyfly as tf

REQUIREMENTS = [line for line in (ROOT / "requirements-device.txt").read_text().splitlines() if line[0] != "#"]
THEIR_OWN = ["llvmlite", "cffi", "_cffi_backend", "pycparser", "cloudpickle"]
HIDING = f"""
import sys
from importlib.machinery import PathFinder

class Installed(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        is_wanted = name.partition(".")[0] in {["tallyfly", *THEIR_OWN, *(x.split(">")[0] for x in REQUIREMENTS)]}
        return spec if is_wanted or not spec or "site-packages" not in str(spec.origin) else None

sys.meta_path[sys.meta_path.index(PathFinder)] = Installed
"""
START = """
import numpy as np, tallyfly as tf
X, y = np.load("X.npy"), np.load("y.npy")
plan = tf.load("plan.json")
"""
X = np.random.default_rng(0).normal(size=(3000, 6))
BOUNDS = [-4] * 6, [4] * 6
ESTIMATORS = {
    "wisard": tf.WiSARDClassifier(),
    "fly": tf.FlyNNClassifier(),
    "additive": tf.AdditiveClassifier(),
    "signal": tf.AdditiveClassifier(signal_shape=(1, 6)),
    "filter": tf.FlyBloomFilter(),
}


def on_device(code):
    python = os.environ.get("DEVICE_PYTHON")
    command = [python, "-I", "-c", code] if python else [sys.executable, "-c", HIDING + code]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def y(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = (X[:, 0] + X[:, 1] > 0).astype(int)
    np.save("X.npy", X)
    np.save("y.npy", labels)
    return labels


def planned(estimator, **options):
    classes = None if isinstance(estimator, tf.FlyBloomFilter) else [0, 1]
    plan = tf.make_plan(estimator, bounds=BOUNDS, classes=classes, expected_rows=len(X), **options)
    plan.save("plan.json")
    return plan


def test_its_packages_are_some_of_the_full_installs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(REQUIREMENTS) < set(project["dependencies"])


def test_the_example(y):
    planned(tf.WiSARDClassifier()).estimator().fit(X[:500], y[:500]).share("drone-8", None).save("drone-8.share")
    (code,) = blocks("docs/devices.md", "python")
    printed = on_device(code)
    model = tf.load("model.tally")
    assert model.class_count_.sum() == len(X) + 500
    assert printed.strip() == f"{model.predict(X[:1])} {model.predict_proba(X[:1])}"


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_it_counts_updates_merges_and_predicts_as_an_estimator_does(estimator, y):
    plan = planned(estimator)
    on_device(f"""{START}
own = tf.PlainModel(plan).partial_fit(X[:1000].tolist(), y[:1000].tolist())
first = own.share("a", epsilon=None)
update = own.partial_fit(X[1000:2000], y[1000:2000]).share("a", epsilon=None, version=1, since=first)
other = tf.PlainModel(plan).partial_fit(X[2000:], y[2000:]).share("b", epsilon=None)
tf.PlainModel.merge(plan, [tf.PlainModel.merge(plan, [first, other]), update]).save("model.tally")
model = tf.load("model.tally", tf.PlainModel)
np.save("answers.npy", model.predict_proba(X) if plan.classifies else model.novelty(X))
""")
    pooled = plan.estimator().fit(X, y)
    expected = pooled.predict_proba(X) if plan.classifies else pooled.novelty(X)
    np.testing.assert_allclose(np.load("answers.npy"), expected, atol=1e-9)


def test_it_signs_and_seals_and_merges_what_keyholders_open(y):
    keyholders = [tf.Key.generate("ethics"), tf.Key.generate("registry")]
    keyholders[0].save("ethics.key")
    on_device("import tallyfly as tf\nfor name in 'ab': tf.Key.generate(name).save(name + '.key')")
    keys = {"keyholders": [key.public for key in keyholders], "parties": ["a.key.pub", "b.key.pub"]}
    plan = planned(tf.WiSARDClassifier(), epsilon=2.0, delta=1e-6, **keys)
    on_device(f"""{START}
for name, own in (("a", slice(1500)), ("b", slice(1500, None))):
    model = tf.PlainModel(plan).partial_fit(X[own], y[own])
    model.share(name, 2.0, 1e-6, trust="ethics.key.pub", key=name + ".key").save(name + ".share")
""")
    for number, key in enumerate(keyholders):
        key.unseal(plan, ["a.share", "b.share"]).save(f"{number}.unseal")
    accuracy = on_device(f"""{START}
model = tf.PlainModel.merge(plan, ["a.share", "b.share", "0.unseal", "1.unseal"])
assert model.is_private_
print(np.mean(model.predict(X) == y))
""")
    assert float(accuracy) > 0.85


def test_a_refined_model_predicts(y):
    model = planned(tf.WiSARDClassifier(refine_rounds=3)).estimator().fit(X, y)
    model.save("model.tally")
    on_device(f"{START}np.save('answers.npy', tf.load('model.tally', tf.PlainModel).predict_proba(X))")
    np.testing.assert_allclose(np.load("answers.npy"), model.predict_proba(X), atol=1e-6)


def test_a_row_of_one_dimension_asks_for_no_package(y):
    planned(tf.WiSARDClassifier()).estimator().fit(X, y).save("model.tally")
    said = on_device(f"""{START}
for row in X[0], X[0].tolist():
    try:
        tf.load("model.tally", tf.PlainModel).predict(row)
    except tf.TallyflyError as error:
        print(error)
""")
    assert said.count("give [row] for one row") == 2 and "scikit-learn" not in said


def test_what_it_cannot_do_names_the_package_and_spends_nothing(y):
    planned(tf.WiSARDClassifier(), epsilon=2.0).estimator().fit(X, y).save("model.tally")
    packages = {
        "plan.estimator()": "scikit-learn",
        "tf.load('model.tally')": "scikit-learn",
        "tf.WiSARDClassifier": "scikit-learn",
        "tf.read_table('rows.csv', plan)": "pyarrow",
        "own.share('a', epsilon=2.0, ledger=ledger)": "opendp",
    }
    said = on_device(f"""{START}
own = tf.PlainModel(plan).partial_fit(X, y)
ledger = tf.Ledger("ledger")
for call in {list(packages)}:
    try:
        eval(call)
    except tf.MissingPackageError as error:
        print(error)
assert not any(ledger.spent("a"))
try:
    __import__("runpy").run_module("tallyfly", run_name="__main__")
except SystemExit as stop:
    print(stop)
""")
    for line, package in zip(said.splitlines(), [*packages.values(), "typer"], strict=True):
        assert f"needs {package}, which is not installed; run `pip install {package}`" in line
