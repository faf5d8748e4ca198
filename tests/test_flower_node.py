"""What a node sends, and refuses, whatever it is asked."""

import shutil

import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled
from federation import CLEAR, COLUMNS, PRIVATE, Federation, public_plan, write_toml

import tallyfly as tf
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.readiness import require_ready
from tallyfly.model.refinement.protocol import Request


@pytest.fixture
def no_noise(monkeypatch):
    """A private node's settings under which its counts can be read, which no real node would accept."""
    monkeypatch.setattr("tallyfly.sums.privacy.MOST_EPSILON", 1e9)
    return PRIVATE | {"epsilon": 1e9, "budget": 1e12}


@pytest.fixture
def fed(tmp_path):
    return Federation(tmp_path)


def refusal(reply):
    assert set(reply) <= {"party", "refused"}
    return reply["refused"].decode()


def schema_plan(classes, **columns):
    schema = {"label": "species", "classes": classes, "columns": columns or {"mass_g": {"bounds": [0, 9000]}}}
    return tf.make_plan(tf.WiSARDClassifier(n_rams=4, tuple_size=3), schema=schema)


def test_without_consent_or_budget_nothing_is_sent(fed):
    fed.node("a")
    for kind in ("hello", "survey", "share", "refine"):
        assert refusal(fed.ask("a", kind, no_privacy=b"true", epsilon=b"9")) == "NO_CONSENT"


def test_the_plan_must_keep_to_what_is_allowed(fed):
    for expected, settings in [
        ("COLUMNS", {"columns": COLUMNS[1:]}),
        ("CLASSES", {"classes": ["Auk", "Tern"]}),
        ("CLASSES", {"classes": None}),
        ("PLAN", {"plans": ["0" * 32]}),
        ("NO_LABEL", {"label": None}),
        ("TOO_LARGE", {"max_counts": 100}),
    ]:
        fed.node("a", table="absent.csv", **CLEAR, **settings)
        assert refusal(fed.ask("a")) == expected
    fed.node("a", columns=None, classes=None, plans=[fed.plan.fingerprint], **CLEAR)
    assert fed.ask("a")["share"] == fed.share("a").to_bytes()
    assert refusal(fed.ask("a", "survey")) == "NO_SURVEYS"


def test_label_aliases_cannot_bring_in_other_classes(fed):
    honest, crafted = schema_plan(["Auk", "Tern"]), schema_plan({"Auk": ["Grèbe"], "Tern": []})
    fed.node("a", columns=None, classes=None, plans=[honest.fingerprint], **PRIVATE)
    assert refusal(fed.ask("a", plan=crafted)) == "PLAN"


def test_an_absurd_plan_is_refused_unread(fed):
    fed.node("a", table="absent.csv", **PRIVATE)
    huge = tf.make_plan(tf.FlyNNClassifier(n_cells=2**22, n_active=8, fan_in=8), *labelled(birds()), public=True)
    assert refusal(fed.ask("a", plan=huge)) == "TOO_LARGE"


def test_a_survey_holds_only_the_allowed_columns(fed):
    fed.node("a", columns=["mass_g", "sex"], **CLEAR)
    assert [p.name for p in tf.load(fed.ask("a", "survey", labelled=b"yes")["survey"]).profiles] == ["mass_g", "sex"]
    fed.node("a", classes=["Auk"], **CLEAR)
    assert refusal(fed.ask("a", "survey", labelled=b"yes")) == "CLASSES"


def test_no_text_of_an_error_leaves(fed):
    fed.frames["a"].assign(species="secret").to_csv(fed.folder / "a.csv", index=False)
    assert fed.ask("a") == {"party": b"a", "refused": b"FAILED"} and "secret" in fed.said[-1]
    (fed.folder / "a.toml").write_text("secret")
    assert fed.ask("a") == {"refused": b"CONFIG"}
    assert refusal(fed.ask("b", **{"ask": b"rows"})) == "BAD_REQUEST"


def test_a_private_node_keeps_to_its_ledger(fed):
    fed.node("a", **PRIVATE | {"budget": 2})
    assert (refusal(fed.ask("a", "survey")), refusal(fed.ask("a", "refine"))) == ("NO_SURVEYS", "NO_REFINEMENT")
    assert refusal(fed.ask("a", plan=tf.make_plan(tf.WiSARDClassifier(), *labelled(birds())))) == "NOT_PRIVATE"
    first = fed.ask("a", epsilon=b"100")
    assert tf.load(first["share"]).contributions[0].privacy.epsilon == 1
    birds(50, 7).to_csv(fed.folder / "a.csv", index=False)
    assert fed.ask("a") == first
    assert "share" in fed.ask("a", plan=public_plan(random_state=1))
    assert refusal(fed.ask("a", plan=public_plan(random_state=2))) == "BUDGET"
    assert fed.ask("a") == first and tf.Ledger(fed.folder / "ledger.json").spent("a") == (2, 0)
    (fed.folder / "ledger.json").write_text("{}")
    assert refusal(fed.ask("a")) == "FAILED"


def test_a_missing_table_costs_nothing_and_is_not_blamed_on_the_ledger(fed):
    fed.node("a", table="absent.csv", **PRIVATE)
    assert refusal(fed.ask("a")) == "FAILED"
    assert fed.said[-1].startswith(f"refused: cannot read {fed.folder / 'absent.csv'}")
    assert tf.Ledger(fed.folder / "ledger.json").spent("a") == (0, 0)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_private_node_succeeds_whatever_its_values(fed, suffix):
    frame = fed.frames["a"]
    tables = [
        frame,
        frame[:0],
        frame.assign(species="Dodo"),
        frame.assign(island="Atlantis", mass_g="heavy", seen="01/02/2024", drift=np.inf, bill_mm="1e999", ringed="?!"),
        frame.assign(mass_g=["12%", "12", "1,234"] * 40, seen="9999-99-99", drift=1e308),
        pd.concat([frame, pd.DataFrame({"species": ["Total"], "mass_g": [1e6]})]),
    ]
    crafted = schema_plan(
        ["Auk"], island={"bounds": [0, 1]}, mass_g={"categories": ["3500"]}, drift={"kind": "boolean"}
    )
    headers = set()
    for i, table in enumerate(tables):
        path = fed.folder / f"t.{suffix}"
        table.to_csv(path, index=False) if suffix == "csv" else table.to_parquet(path)
        fed.node("a", table=path.name, **PRIVATE | {"budget": 2, "ledger": f"{i}.json"})
        for plan in (fed.plan, crafted):
            reply = fed.ask("a", plan=plan)
            assert set(reply) == {"party", "share"}, fed.said
            headers.add(tf.load(reply["share"]).contributions[0].privacy)
    assert len(headers) == 1


def test_one_row_changes_only_its_own_counts(fed, no_noise):
    fed.node("a", **no_noise)
    before = tf.load(fed.ask("a")["share"]).counts
    np.testing.assert_array_equal(before, fed.share("a").counts)
    with open(fed.folder / "a.csv", "a") as file:
        file.write('Auk,Skye,"4,5","1.000,5",x,male,True,31/01/2021\n')
    fed.node("a", version=1, **no_noise)
    assert np.abs(tf.load(fed.ask("a")["share"]).counts - before).sum() == fed.plan.layout.k


def test_text_in_a_workbook_does_not_change_how_its_other_cells_are_read(fed, no_noise):
    plan = schema_plan(
        ["Auk"], ringed={"bounds": [0, 1]}, seen={"categories": ["2021-01-31 06:00:00", "x"]}, drift={"bounds": [0, 2]}
    )
    rows = [{"species": "Auk", "ringed": True, "seen": pd.Timestamp("2021-01-31 06:00"), "drift": 1.234}] * 9
    counts = []
    for version, more in enumerate([[], [{"species": "Auk", "ringed": "lost", "seen": "lost", "drift": "1,5"}]]):
        pd.DataFrame(rows + more).to_excel(fed.folder / "a.xlsx", index=False)
        fed.node("a", table="a.xlsx", columns=["ringed", "seen", "drift"], version=version, **no_noise)
        counts.append(tf.load(fed.ask("a", plan=plan)["share"]).counts)
    assert (counts[0].sum(), np.abs(counts[1] - counts[0]).sum()) == (9 * plan.layout.k, plan.layout.k)


def test_a_private_node_reads_a_workbook_as_it_does_a_csv(fed, no_noise):
    fed.frames["a"].to_excel(fed.folder / "a.xlsx", index=False)
    fed.node("a", table="a.xlsx", **no_noise)
    np.testing.assert_array_equal(tf.load(fed.ask("a")["share"]).counts, fed.share("a").counts)


def test_a_person_is_limited_and_protected(fed, no_noise):
    fed.frames["a"].assign(who=["ann", "ann ", "0nan", "", "aB3", "Ab3"] * 20).to_csv(fed.folder / "a.csv", index=False)
    fed.node("a", person="who", rows_per_person=3, **no_noise)
    share = tf.load(fed.ask("a")["share"])
    assert share.counts.sum() == 6 * fed.plan.layout.k and share.contributions[0].privacy.rows_per_person == 3


def test_the_operator_hears_that_a_stored_share_was_sent(fed):
    fed.node("a", **PRIVATE)
    first = fed.ask("a")
    assert not any("not read again" in line for line in fed.said)
    assert fed.ask("a") == first and any("not read again" in line for line in fed.said)


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (lambda frame: frame.assign(species="Dodo"), {}, "no row that party 'a' could use"),
        (lambda frame: frame[:0], {}, "no row that party 'a' could use"),
        (lambda frame: frame.assign(who="NA"), {"person": "who"}, "a person in 'who'"),
        (lambda frame: frame.assign(who=["7", "007"] * 60), {"person": "who"}, "written in one way"),
        (lambda frame: frame.assign(mass_g="4,123"), {}, "'mass_g'.*decimal"),
        (lambda frame: frame.assign(patient=np.arange(120) // 4), {}, "names 30 people.*protect_rows"),
    ],
)
def test_a_table_is_checked_before_the_node_connects(fed, change, settings, cause):
    require_ready(NodeConfig.load(fed.node("a", **PRIVATE)))
    change(fed.frames["a"]).to_csv(fed.folder / "a.csv", index=False)
    with pytest.raises(tf.TallyflyError, match=cause):
        require_ready(NodeConfig.load(fed.node("a", **PRIVATE | settings)))


def test_a_plan_that_noise_would_drown_is_refused_whatever_the_rows(fed):
    large = public_plan(n_rams=128, tuple_size=9)
    for frame in (fed.frames["a"], fed.frames["a"][:0]):
        frame.to_csv(fed.folder / "a.csv", index=False)
        fed.node("a", **PRIVATE)
        assert refusal(fed.ask("a", plan=large)) == "DROWNED"
    fed.node("a", expected_rows=10**6, **PRIVATE)
    assert "share" in fed.ask("a", plan=large)


def test_a_finished_share_needs_no_table(fed):
    private = fed.plan.estimator().fit(*labelled(fed.frames["a"])).share("a", 1.0)
    private.save(fed.folder / "a.share")
    write_toml(fed.folder / "a.toml", party="a", share="a.share")
    assert fed.ask("a")["share"] == private.to_bytes()
    assert refusal(fed.ask("a", plan=public_plan(random_state=1))) == "OTHER_PLAN"
    assert refusal(fed.ask("a", "survey")) == "NO_SURVEYS"
    fed.share("a").save(fed.folder / "a.share")
    assert refusal(fed.ask("a")) == "NO_CONSENT"
    shutil.copy(fed.folder / "a.csv", fed.folder / "a.share")
    assert refusal(fed.ask("a")) == "FAILED"


def test_refinement_needs_its_own_consent_and_a_sound_message(fed):
    total = fed.share("a") + fed.share("b")
    sound = fed.plan.merge([total]).model_.problem().solver(2).request

    def ask(party, request):
        return fed.ask(party, "refine", total=total.to_bytes(), request=request)

    assert "slopes" in ask("a", sound.to_bytes())
    for faulty in (sound.levels[1:], sound.levels + 2**12):
        assert refusal(ask("a", Request(sound.asked, faulty).to_bytes())) == "BAD_REQUEST"
    assert refusal(ask("a", b"junk")) == "BAD_REQUEST" and refusal(ask("c", sound.to_bytes())) == "CHANGED"
    fed.node("a", no_privacy=True)
    assert refusal(ask("a", sound.to_bytes())) == "NO_REFINEMENT"


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"no_privacy": "false"}, "no_privacy must be true or false, not 'false'"),
        ({"epsilon": "1", "budjet": 1}, "unknown field 'budjet' .did you mean 'budget'"),
        ({"epsilon": 21, "budget": 99}, "protect no one"),
        ({"epsilon": 1}, "both epsilon and a total budget"),
        ({"epsilon": 0, "budget": 1}, "epsilon must be"),
        (PRIVATE | {"no_privacy": True}, "not both"),
        (PRIVATE | {"allow_refinement": True}, "not private"),
        ({"columns": None}, "list the columns"),
        ({"share": "a.share"}, "either share"),
        ({"plans": ["abc"]}, "whole fingerprints"),
    ],
)
def test_doubtful_settings_are_refused(fed, settings, match):
    with pytest.raises(tf.TallyflyError, match=rf"a\.toml: .*{match}"):
        NodeConfig.load(fed.node("a", **settings))
