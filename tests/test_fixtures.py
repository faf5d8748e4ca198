"""Files that earlier versions wrote must open whole and predict the same. Add to them; never regenerate them.

Each folder with an expected.json has, for each name in it, a model, and perhaps the plan and the share behind that.
"""

import json
import shutil

import numpy as np
import pytest
from birds import ok, refused
from conftest import ROOT

import tallyfly as tf
from tallyfly.base import container
from tallyfly.engines.folder.place import Finished, Place
from tallyfly.model.refinement.protocol import Request, digest_of
from tallyfly.sharing.release import Sender
from tallyfly.sharing.rounds import RoundSender, require_answers
from tallyfly.sharing.sealing.sealed_sum import SealedSum

FIXTURES = ROOT / "tests/fixtures"
BIRDS = FIXTURES / "format-1/birds.csv"
ROUNDS = FIXTURES / "rounds-1"
UPDATES = FIXTURES / "updates-1"
EXPECTED = {
    f"{listing.parent.name}/{name}": answers
    for listing in sorted(FIXTURES.glob("*/expected.json"))
    for name, answers in json.loads(listing.read_text("utf-8")).items()
}
PARTIES = "north", "south"
HOLDERS = "ethics", "registry"


def table_for(plan):
    if plan.columns:
        return tf.read_table(BIRDS, plan)
    waves = np.load(FIXTURES / "moments-1/waves.npy")
    return waves[:, :-1], waves[:, -1]


def assert_answers_as(name, model):
    X, _ = table_for(model.plan_)
    X = X[: len(EXPECTED[name])]
    answers = model.predict_proba(X) if model.plan_.classes else model.decision_function(X)
    np.testing.assert_allclose(answers, EXPECTED[name], rtol=1e-5, atol=1e-9)
    return answers


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_predicts_as_it_did(name):
    model = tf.load(FIXTURES / f"{name}.tally")
    saved_again = tf.load(model.to_bytes())
    np.testing.assert_array_equal(assert_answers_as(name, model), assert_answers_as(name, saved_again))


@pytest.mark.parametrize("name", [name for name in EXPECTED if (FIXTURES / f"{name}.share").exists()])
def test_a_share_merges_under_its_plan(name):
    plan, share, model = (tf.load(FIXTURES / f"{name}.{suffix}") for suffix in ("json", "share", "tally"))
    merged = plan.merge([share])
    assert plan.payload_kind.digest(merged.model_.sums()) == plan.payload_kind.digest(model.model_.sums())
    np.testing.assert_array_equal(model.tally_.export().dense(), share.counts)
    if plan.classes:
        assert_answers_as(name, merged)
    if not share.is_private:
        counted = plan.estimator().fit(*table_for(plan)).model_
        assert plan.payload_kind.digest(counted.sums()) == share.contributions[0].digest


def test_a_share_keeps_its_signature_and_its_privacy():
    folder = FIXTURES / "moments-1"
    assert (tf.load(folder / "signed.share").header.signature.key,) == tf.load(
        folder / "signed.json"
    ).protection.parties
    privacy = tf.load(folder / "people.share").contributions[0].privacy
    assert (privacy.epsilon, privacy.delta, privacy.rows_per_person) == (20, 0, 2)


def test_a_partys_own_model_gives_the_private_share_that_it_gave():
    folder = FIXTURES / "moments-1"
    model = tf.load(folder / "own.tally")
    assert model.class_count_.sum() == 40
    again = model.share("north", 20, ledger=False)
    assert again.contributions == tf.load(folder / "own-private.share").contributions
    assert again.contributions[0].privacy.rows_per_person == 2


def test_a_sum_of_shares_keeps_each_partys_part():
    folder = FIXTURES / "moments-1"
    model = tf.load(folder / "curves.json").merge([folder / "sum.share"])
    parts = [(part.party, part.version, part.rows, part.split.fraction) for part in model.contributions_]
    assert parts == [("north", 0, 63, 0.25), ("south", 3, 80, 0)]
    assert model.class_count_.tolist() == [41, 50, 52]


def test_a_score_file_keeps_its_groups():
    folder = FIXTURES / "moments-1"
    (division,) = tf.pool_scores(tf.load(folder / "curves.tally"), folder / "by-island.score")["divisions"]
    groups = division["groups"]
    assert [groups[name]["rows"] for name in ("Mull", "Skye", "Île")] == [26, 26, 28]
    assert groups["Île"]["accuracy"] == pytest.approx(27 / 28)


@pytest.mark.parametrize(("folder", "by_class"), [("format-1", False), ("moments-1", True)])
def test_a_survey_still_plans(folder, by_class):
    survey = tf.load(FIXTURES / folder / "birds.survey")
    plan = tf.make_plan(tf.WiSARDClassifier(), surveys=[survey])
    assert survey.n_rows == 80 and plan.classes == ("Auk", "Grèbe", "Tern") and len(plan.columns) == 7
    assert survey.by_class == by_class
    if by_class:
        assert plan == tf.make_plan(tf.WiSARDClassifier(), surveys=[tf.survey(BIRDS, label="species")])


@pytest.mark.parametrize("suffix", ["tally", "share", "survey", "score", "answer", "unseal", "envelopes", "pub"])
def test_inspect_describes_every_file(suffix):
    paths = list(FIXTURES.rglob(f"*.{suffix}"))
    assert paths
    for path in paths:
        assert json.loads(ok("inspect", path, "--json").out)["reveals"] in ok("inspect", path).out


def test_inspect_names_the_files_that_only_a_refinement_reads():
    assert "a request in a round of refinement" in refused("inspect", ROUNDS / "exact/round-2.request")


def test_a_ledger_remembers():
    assert tf.Ledger(FIXTURES / "format-1/ledger").spent("a") == (20, 1e-6)


class SecondRound:
    """Of a refinement through a folder, as it stood once every answer had come."""

    def __init__(self, kind):
        self.folder = ROUNDS / kind
        self.model = tf.load(self.folder / "model.tally").model_
        self.plan = self.model.plan
        self.problem = self.model.agreed_problem()
        self.request = self.request_of(2)
        self.kind = self.problem.kind.answering(digest_of((self.folder / "round-2.request").read_bytes()))
        self.answers = [tf.load(self.folder / f"{party}.answer") for party in PARTIES]

    def request_of(self, number):
        return Request.from_bytes((self.folder / f"round-{number}.request").read_bytes(), self.problem.kind)

    def total(self):
        if not self.plan.protection.is_sealed:
            return self.kind.sum_of(answer.decode() for answer in self.answers)
        total = SealedSum(self.plan)
        for answer in self.answers:
            total.add(answer)
        return total.opened([tf.load(self.folder / f"{name}.unseal") for name in HOLDERS]).decode()


@pytest.mark.parametrize(("kind", "n_rounds"), [("exact", 8), ("private", 4)])
def test_a_refinement_goes_on_from_its_state_and_its_answers(kind, n_rounds):
    saved = SecondRound(kind)
    for answer, counted in zip(saved.answers, saved.model.contributions, strict=True):
        require_answers(answer, saved.plan, saved.kind, counted)
    solver = saved.problem.solver(n_rounds)
    solver.restore(container.unwrap((saved.folder / "round-2.state").read_bytes()).payload)
    np.testing.assert_array_equal(solver.request.levels, saved.request.levels)
    solver.step(saved.total())
    third = saved.request_of(3)
    assert solver.request.asked.unit == pytest.approx(third.asked.unit, rel=1e-4)
    np.testing.assert_allclose(solver.request.levels, third.levels, atol=1)


def test_a_request_gets_the_answer_that_it_got():
    saved = SecondRound("exact")
    rows, labels = tf.read_table(ROUNDS / "north.csv", saved.plan)
    answer = saved.model.participant(saved.problem, np.asarray(rows), np.asarray(labels)).answer(saved.request)
    then = saved.answers[0].decode()
    assert np.abs(then.slopes).max() > 1000
    np.testing.assert_allclose(answer.slopes, then.slopes, atol=2)  # a row's error is rounded from a float


def test_a_folder_says_that_its_refinement_has_finished(tmp_path):
    shutil.copy(ROUNDS / "exact/finished.request", tmp_path / "request")
    fingerprint = tf.load(ROUNDS / "exact/model.tally").plan_.fingerprint
    assert Place(tmp_path, print).current(fingerprint) == Finished(fingerprint)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("exact", [0.2127744, 0.49483725, 0.0092878]), ("private", [0.66736154, 0.5577568, 0.41201287])],
)
def test_a_refined_model_predicts_as_it_did(kind, expected):
    model = tf.load(ROUNDS / kind / "refined.tally")
    X, _ = tf.read_table(ROUNDS / "north.csv", model)
    assert model.is_refined_ and model.predict_proba(X[:3])[:, 1] == pytest.approx(expected, rel=1e-5)


def test_both_ledgers_give_back_what_they_released(tmp_path, monkeypatch):
    """The key protects nothing."""
    monkeypatch.chdir(shutil.copytree(ROUNDS / "private", tmp_path / "private"))
    saved = SecondRound("private")
    ledger = tf.Ledger("ledger.json")
    assert ledger.spent("north") == (8, 1e-6)
    key = tf.Key.load((saved.folder / "ethics.key").read_bytes())
    sender = Sender.checked("north", 8, 1e-6, ledger=ledger, trust=key.public)
    party = RoundSender(saved.plan, sender, counts=ledger.releases()[0].counts)
    again = party.answer(saved.kind, 2, lambda: pytest.fail("the round was answered already"))
    assert again.masked == saved.answers[0].masked
    assert key.unseal(saved.plan, saved.answers) == tf.load("ethics.unseal")
    with pytest.raises(tf.TallyflyError, match="opened before"):
        key.unseal(saved.plan, saved.answers[:1])


def test_a_sealed_score_file_gives_its_figures():
    folder = ROUNDS / "private"
    answers = [folder / f"{name}-score.unseal" for name in HOLDERS]
    results = tf.pool_scores(tf.load(folder / "refined.tally"), [folder / "north.score", *answers])
    assert results["roc_auc"] == pytest.approx(0.71202097)


@pytest.mark.parametrize("kind", ["clear", "private", "sealed"])
def test_updates_and_a_new_class_merge_to_their_model(kind):
    expected = json.loads((UPDATES / "probabilities.json").read_text("utf-8"))
    plan = tf.load(UPDATES / ("sealed.json" if kind == "sealed" else "wider.json"))
    sent = sorted(UPDATES.glob(f"{kind}-*"))
    merged = plan.merge(sent, take_out=sent[:1] if kind == "clear" else ())
    saved = tf.load(UPDATES / f"{kind}.tally")
    assert merged.contributions_ == saved.contributions_
    for model in merged, plan.merge([saved]):
        np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected[kind], rtol=1e-6, atol=1e-9)


def test_a_device_and_its_ledger_go_on_from_their_updates():
    wider = tf.load(UPDATES / "plan.json").with_classes(["jog"])
    assert wider == tf.load(UPDATES / "wider.json")
    device = tf.load(UPDATES / "device.tally").partial_fit([[0, 0, 0, 0]], ["jog"])
    assert device.share("north", None, version=3, since=UPDATES / "clear-1.share").contributions[0].rows == 41
    update = device.share("north", None, since=UPDATES / "clear-2.share")
    assert wider.merge([UPDATES / "clear.tally", update]).class_count_.sum() == 81
    assert tf.Ledger(UPDATES / "ledger").spent("north") == (8, 0)
