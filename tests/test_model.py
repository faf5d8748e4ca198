"""The plain model under the estimators, and the room that shares have for other kinds of sums."""

import inspect
import pickle
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from birds import birds, refused
from test_privacy import X, Y, small_model

import tallyfly as tf
from tallyfly.base import container
from tallyfly.devices import batching
from tallyfly.model.making import new_model
from tallyfly.model.scorers import VoteScorer
from tallyfly.plans.families import FAMILIES
from tallyfly.sharing import header
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.merge import add_up
from tallyfly.sums.payload import PayloadKind, Total
from tallyfly.sums.privacy import Sensitivity


def test_a_model_does_its_whole_job_without_scikit_learn_or_arrow():
    script = """
import sys, numpy as np
from tallyfly.jobs.loading import open_any
from tallyfly.model.making import merged_model, new_model
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from
from tallyfly.plans.settings import Settings
from tallyfly.sharing.release import Sender

X = np.random.default_rng(0).random((200, 3))
y = (X[:, 0] > 0.5).astype(int)
settings = Settings("wisard").changed({"n_rams": 8, "refine_rounds": 3})
plan = plan_from(Basis.of_bounds(settings, ([0] * 3, [1] * 3)), settings, classes=[0, 1])
own = open_any(new_model(plan).fit(X, y).to_bytes())
merged = merged_model(plan, [own.share(Sender("a")).to_bytes()])
assert own.is_refined and min(np.mean(model.predict(X) == y) for model in (own, merged)) > 0.8
assert not {"sklearn", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


def test_the_commands_do_not_import_scikit_learn(tmp_path):
    birds().to_csv(tmp_path / "b.csv", index=False)
    script = """
import sys
from tallyfly.cli.app import app
for line in [
    "fit b.csv --label species -o own.tally", "share own.tally b.csv --party a --no-privacy -o a.share",
    "merge own.tally a.share -o m.tally", "predict m.tally b.csv --proba", "score m.tally b.csv", "inspect m.tally",
]:
    app(line.split(), standalone_mode=False)
assert "tallyfly.model.model" in sys.modules and "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_an_estimator_has_its_familys_parameters(family):
    parameters = inspect.signature(getattr(tf, family.estimator_name)).parameters
    assert {name: each.default for name, each in parameters.items()} == {**family.defaults, "plan": None}


def test_the_scorer_can_be_read():
    estimator = tf.WiSARDClassifier(3, n_rams=4, readout="bayes").fit(X, Y)
    scorer = estimator.model_.scorer()
    assert isinstance(scorer, VoteScorer) and scorer.voting.readout.kind == "bayes"
    expected = scorer.voting.evidence(estimator.responses(X)) * scorer.sharpness + scorer.offsets
    np.testing.assert_allclose(estimator.decision_function(X), expected)


def test_a_digest_must_be_that_of_the_counts():
    model = small_model()
    share = model.share("a", None)
    renamed = replace(share.contributions[0], digest="0" * 32)
    with pytest.raises(tf.InvalidFileError, match=r"'a'.*digest"):
        model.plan_.merge([replace(share, header=replace(share.header, contributions=(renamed,)))])


def test_a_merge_error_says_which_party():
    model = small_model()
    for shares, options in [
        ([small_model(5).share("b", None)], {}),
        ([model.share("b", None)], {"max_rows": 9}),
        ([model.share("b", None), small_model().partial_fit(X, Y).share("b", None)], {}),
    ]:
        with pytest.raises(tf.MergeError) as caught:
            model.plan_.merge(shares, **options)
        assert pickle.loads(pickle.dumps(caught.value)).party == "b"


def test_an_error_names_options_as_its_caller_does(tmp_path):
    (tmp_path / "t.csv").write_text("a;y\n1.234;0\n")
    plan = tf.make_plan(
        tf.WiSARDClassifier(), schema={"label": "y", "classes": [0, 1], "columns": {"a": {"cuts": [2]}}}
    )
    plan.save(tmp_path / "plan.json")
    with pytest.raises(tf.TallyflyError, match="`decimal=','`") as caught:
        tf.read_table(tmp_path / "t.csv", plan)
    assert "--" not in str(caught.value).rpartition("t.csv")[2]
    assert "--decimal ," in refused("share", tmp_path / "plan.json", tmp_path / "t.csv", "--check")


def test_load_can_insist_on_a_kind():
    model = small_model()
    assert tf.load(model.plan_.to_bytes(), tf.Plan) == model.plan_
    with pytest.raises(tf.InvalidFileError, match="holds a WiSARDClassifier, not a Share"):
        tf.load(model.to_bytes(), tf.Share)


@dataclass(frozen=True)
class Bins:
    n: int


class HistogramTotal(Total):
    sums = 0

    def add(self, sums):
        self.sums = self.sums + sums

    def export(self, noise):
        return self.sums


class HistogramKind(PayloadKind):
    tag = "histogram"
    layout_record = extent_record = Bins
    sensitivity = Sensitivity.of_ones(1)
    sections = to_vector = from_vector = None  # only sealing needs them

    def with_noise(self, sums, privacy, n_threads):
        return privacy.release(sums, self.sensitivity, n_threads)

    def extent(self, sums):
        return Bins(len(sums))

    def to_arrays(self, sums):
        return {"bins": sums}

    def most_bytes(self, extent, noise):
        return 8 * extent.n

    def from_arrays(self, arrays, extent, noise):
        return container.array(arrays, "bins", np.int64, self.layout.n)

    def digest(self, sums):
        return sums.astype(np.uint8).tobytes().hex().ljust(32, "0")

    def n_rows(self, sums):
        return int(sums.sum())

    def doubt_in_rows(self, noise):
        return noise.bound(self.layout.n, 1e-9)

    def mean_entry(self, n_rows):
        return n_rows / self.layout.n

    def new_total(self):
        return HistogramTotal()


def test_another_kind_of_sums_needs_only_to_be_listed(monkeypatch):
    kind, fingerprint = HistogramKind(Bins(3)), small_model().plan_.fingerprint

    def file_of(party, sums):
        facts = {"rows": int(sums.sum()), "estimated_rows": None, "digest": kind.digest(sums)}
        part = Contribution(party=party, version=0, privacy=None, **facts)
        return tf.Share.of(kind, sums, fingerprint, (part,)).to_bytes()

    with monkeypatch.context() as patch:
        patch.setitem(header.PAYLOAD_KINDS, kind.tag, HistogramKind)
        files = [file_of("a", np.array([1, 2, 3])), file_of("b", np.array([0, 5, 1]))]
        assert (tf.load(files[0]) + tf.load(files[1])).decode().tolist() == [1, 7, 4]
        assert add_up(files * 2, fingerprint, kind)[0].export(None).tolist() == [1, 7, 4]
        with pytest.raises(tf.MergeError, match="shape that its plan gives"):
            small_model().plan_.merge(files)
    with pytest.raises(tf.InvalidFileError, match=r"'histogram'.*upgrade"):
        tf.load(files[0])


@pytest.mark.parametrize("n_batches", [1, 40])
def test_a_filter_that_keeps_its_cells_fits_as_one_that_learns_and_then_calibrates(n_batches, monkeypatch):
    rows = np.random.default_rng(0).random((400, 3))
    plan = tf.make_plan(tf.FlyBloomFilter(256, 8), rows)
    in_steps = new_model(plan)
    in_steps.learn(rows)
    in_steps.calibrate(rows)
    monkeypatch.setattr(batching, "BATCH_BYTES", 4 * 8 * len(rows) // n_batches)
    assert new_model(plan).fit(rows).to_bytes() == in_steps.to_bytes()


@pytest.mark.parametrize("recovery", [0, 0.01])
def test_a_filter_gives_predictions_and_novelty_together_as_it_does_apart(recovery):
    rng = np.random.default_rng(0)
    model = tf.FlyBloomFilter(256, 8, recovery=recovery).fit(rng.random((400, 3)))
    rows = rng.random((300, 3)) * 1.2
    predictions, novelty = model.model_.predictions_and_novelty(rows)
    assert set(predictions) == {-1, 1}
    np.testing.assert_array_equal(predictions, model.predict(rows))
    np.testing.assert_array_equal(novelty, model.novelty(rows))
