import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_privacy import X, Y, small_model

import tallyfly as tf
from tallyfly.errors import BudgetError


@pytest.fixture
def ledger(tmp_path):
    return tf.Ledger(tmp_path / "ledger.json")


def test_the_same_release_is_free_in_another_run(ledger):
    first = small_model().share("a", 1, ledger=ledger).to_bytes()
    assert small_model().share("a", 1, ledger=tf.Ledger(ledger.path)).to_bytes() == first
    assert ledger.spent("a") == (1, 0)


def test_any_other_release_needs_budget(ledger):
    small_model().share("a", 1, ledger=ledger)
    for model, party, version in [
        (small_model().partial_fit(X, Y), "a", 0),
        (small_model(), "a", 1),
        (small_model(n_rams=5), "a", 0),
        (small_model(), "A", 0),
    ]:
        for budget in (None, 1.4):
            with pytest.raises(BudgetError, match=r"spent epsilon 1.*1\.5"):
                model.share(party, 0.5, version=version, ledger=ledger, budget=budget)
    small_model().share("a", 0.5, 1e-6, version=1, ledger=ledger, budget=1.5)
    small_model(n_rams=6).share("b", 3, ledger=ledger)
    assert (ledger.spent("a"), ledger.spent("b")) == ((1.5, 1e-6), (3, 0))


def test_racing_releases_keep_to_the_budget(ledger):
    def released(version):
        try:
            return bool(small_model().share("a", 1, version=version, ledger=tf.Ledger(ledger.path), budget=3))
        except BudgetError:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(released, range(8))) == 3 == ledger.spent("a")[0]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text(""),
        lambda path: path.write_text(path.read_text()[:-9]),
        lambda path: path.write_text(path.read_text().replace('"epsilon": 1.0', '"epsilon": 0.1')),
        lambda path: path.unlink(),
    ],
)
def test_a_spoiled_ledger_refuses(ledger, spoil):
    small_model().share("a", 1, ledger=ledger)
    spoil(ledger.path)
    with pytest.raises(tf.TallyflyError, match="ledger"):
        small_model().share("b", 1, ledger=ledger, budget=100)


def test_no_share_appears_unless_it_is_recorded(ledger, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(tf.TallyflyError, match="No space"):
        small_model().share("a", 1, ledger=ledger)
    assert not list(ledger.path.parent.rglob("*.share"))
