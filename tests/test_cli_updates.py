"""Updates and new classes on the command line, where a party has its table and no model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused, run
from devices import ROWS, rows_of

import tallyfly as tf

SCHEMA = 'label = "y"\nclasses = ["sit", "walk"]\n[columns]\n' + "".join(
    f"{c} = {{bounds = [-4, 4]}}\n" for c in "abcd"
)
SMALL = "--set", "n_rams=12", "--set", "tuple_size=6"
CLEAR = ("--no-privacy",)
PRIVATE = "--epsilon", 1, "--allow-noisy"
JOGGING = 10, ("jog", "walk")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.toml").write_text(SCHEMA)
    make_plan(*SMALL)


def make_plan(*options):
    ok("plan", "--schema", "schema.toml", *options, "-o", "plan.json")


def frame_of(batches):
    X, y = map(np.concatenate, zip(*map(rows_of, batches), strict=True))
    return pd.DataFrame(X.round(3), columns=list("abcd")).assign(y=y)


def sharing(output, rows, *options, plan="plan.json", party="north"):
    """`rows` are a frame, or batches."""
    (rows if isinstance(rows, pd.DataFrame) else frame_of(rows)).to_csv(f"{party}.csv", index=False)
    return "share", plan, f"{party}.csv", "--party", party, *options, "-o", output


def digest_of(frame, plan="plan.json"):
    plan = tf.load(plan)
    fitted = plan.estimator().fit(frame[list("abcd")], frame["y"])
    return plan.payload_kind.digest(fitted.model_.sums())


def assert_holds(model_file, batches, plan="plan.json"):
    model = tf.load(model_file).model_
    assert model.plan.payload_kind.digest(model.sums()) == digest_of(frame_of(batches), plan)


@pytest.mark.parametrize("family", [SMALL, ("--model", "fly", "--set", "n_cells=128"), ("--model", "novelty")])
def test_a_table_grows_and_a_window_slides(family):
    make_plan(*family)
    ok(*sharing("0.share", [0], *CLEAR))
    ok("merge", "plan.json", "0.share", "-o", "0.tally")
    for at in 1, 2, 3:
        said = ok(*sharing(f"{at}.share", range(at + 1), *CLEAR, "--since", f"{at - 1}.share")).err
        assert f"from version {at - 1} to {at}, of {ROWS} rows" in said
        old = ("--take-out", f"{at - 2}.share") if at > 1 else ()
        ok("merge", "plan.json", f"{at - 1}.tally", f"{at}.share", *old, "-o", f"{at}.tally")
        assert_holds(f"{at}.tally", [at - 1, at])
    assert len(tf.load("3.tally").contributions_) == 1


def test_gaps_and_repeats_are_noticed():
    ok(*sharing("0.share", [0], *CLEAR))
    ok(*sharing("1.share", [0, 1], *CLEAR, "--since", "0.share"))
    ok(*sharing("2.share", [0, 1, 2], *CLEAR, "--since", "1.share"))
    assert "reaches only version 0" in refused("merge", "plan.json", "0.share", "2.share", "-o", "model.tally")
    ok("merge", "plan.json", "0.share", "1.share", "-o", "model.tally")
    assert "already" in ok("merge", "plan.json", "model.tally", "1.share", "2.share", "-o", "next.tally").err
    assert_holds("next.tally", range(3))
    assert "2 since 1" in ok("inspect", "2.share").out
    assert "also an input" in refused(*sharing("2.share", range(4), *CLEAR, "--since", "2.share"))
    assert "no shares" in refused("merge", "plan.json", "-o", "none.tally")


def test_a_table_in_another_order_needs_all_the_files_and_new_rows_alone_need_saying():
    ok(*sharing("0.share", [0], *CLEAR))
    ok(*sharing("1.share", [1, 0], *CLEAR, "--since", "0.share"))
    since = *CLEAR, "--since", "1.share"
    for batches in [2, 1, 0], [2]:
        assert "as --since or" in refused(*sharing("2.share", batches, *since))
    for batches in [1], [0, 1, 2]:
        assert "whole table with no --only-new" in refused(*sharing("2.share", batches, *since, "--only-new"))
    ok(*sharing("2.share", [2, 1, 0], *since, "--since", "0.share"))
    ok(*sharing("3.share", [3], *CLEAR, "--since", "2.share", "--only-new"))
    ok("merge", "plan.json", *(f"{at}.share" for at in range(4)), "-o", "model.tally")
    assert_holds("model.tally", range(4))


def test_new_rows_that_happen_to_cover_the_old_are_not_taken_for_them_in_silence():
    make_plan("--model", "additive")
    ok(*sharing("0.share", frame_of([0])[:3], *CLEAR))
    since = *CLEAR, "--since", "0.share"
    assert "--only-new" in ok(*sharing("1.share", range(1, 9), *since)).err
    assert "--only-new" not in ok(*sharing("1.share", range(9), *since)).err


def test_a_private_update_that_forgets_its_holdout_is_told_so():
    ok(*sharing("0.share", [0], *PRIVATE, "--holdout", 0.3))
    assert "held out other rows" in refused(*sharing("1.share", [0, 1], *PRIVATE, "--since", "0.share", "--budget", 2))


def test_an_update_of_another_history_than_the_models_is_named_as_one():
    ok(*sharing("0.share", [0], *CLEAR))
    ok(*sharing("south.share", [3], *CLEAR, party="south"))
    ok(*sharing("1.share", [0, 1], *CLEAR, "--since", "0.share"))
    ok(*sharing("restored.share", [0, 2], *CLEAR, "--since", "0.share"))
    ok("merge", "plan.json", "0.share", "1.share", "south.share", "-o", "model.tally")
    assert "another history" in refused("merge", "plan.json", "model.tally", "restored.share", "-o", "next.tally")


def test_an_update_holds_out_as_its_share_did():
    held = *CLEAR, "--holdout", 0.3
    ok(*sharing("0.share", [0], *held))
    assert "held out other rows" in refused(*sharing("1.share", [0, 1], *CLEAR, "--since", "0.share"))
    ok(*sharing("1.share", [0, 1], *held, "--since", "0.share"))
    ok(*sharing("whole.share", [0, 1], *held))
    assert (tf.load("0.share") + tf.load("1.share")).payload == tf.load("whole.share").payload


def test_a_private_update_counts_the_rows_that_were_added():
    ok(*sharing("0.share", [0], *PRIVATE))
    since = *PRIVATE, "--since", "0.share"
    assert "--budget 2, or --new-people if" in refused(*sharing("1.share", [0, 1], *since))
    assert "never a difference" in refused(*sharing("1.share", frame_of([0, 1])[1:], *since, "--new-people"))
    assert "count twice" in refused(*sharing("1.share", [0, 1], *since, "--new-people", "--only-new"))
    for output in "1.share", "again.share":
        said = ok(*sharing(output, [0, 1], *since, "--budget", 2)).err
        assert f"of {ROWS} rows" in said and "has spent ε = 2," in said
    assert Path("again.share").read_bytes() == Path("1.share").read_bytes()
    assert "ε = 2," in ok(*sharing("2.share", [0, 1, 2], *PRIVATE, "--since", "1.share", "--new-people")).err
    assert [release.counts for release in tf.Ledger().releases()] == [digest_of(frame_of([at])) for at in range(3)]
    listed = ok("merge", "plan.json", "0.share", "1.share", "2.share", "-o", "model.tally").out
    assert "ε = 2, δ = 0 for each row, if its new people are new" in listed


def test_a_person_s_limit_holds_over_the_whole_table():
    frame = frame_of([0, 1]).assign(who=np.random.default_rng(0).integers(25, size=2 * ROWS))
    limited = *PRIVATE, "--person", "who", "--rows-per-person", 2
    ok(*sharing("0.share", frame[:ROWS], *limited))
    ok(*sharing("1.share", frame, *limited, "--since", "0.share", "--budget", 2))
    kept = frame.groupby("who").head(2)
    assert tf.Ledger().releases()[-1].counts == digest_of(kept[kept.index >= ROWS])


def test_sealed_and_signed_updates_with_a_new_class():
    for name in "ethics", "registry", "north", "south":
        ok("keygen", name, "-o", f"{name}.key")
    keys = ["--keyholder", "ethics.key.pub", "--keyholder", "registry.key.pub"]
    make_plan(*SMALL, *keys, "--party-key", "north.key.pub", "--party-key", "south.key.pub")
    ok("widen", "plan.json", "--class", "jog", "-o", "wider.json")
    tables = {"north": [0, JOGGING], "south": [1, 2]}

    def opened(at, plan):
        for party, batches in tables.items():
            since = ("--since", f"{party}0.share") if at else ()
            own = *CLEAR, "--trust", "ethics.key.pub", "--key", f"{party}.key", *since
            ok(*sharing(f"{party}{at}.share", batches[: at + 1], *own, plan=plan, party=party))
        shares = [f"{party}{at}.share" for party in tables]
        for name in "ethics", "registry":
            ok("unseal", plan, *shares, "--key", f"{name}.key", "-o", f"{name}{at}.unseal")
        return *shares, f"ethics{at}.unseal", f"registry{at}.unseal"

    ok("merge", "plan.json", *opened(0, "plan.json"), "-o", "0.tally")
    updates = opened(1, "wider.json")
    ok("envelopes", "wider.json", *updates[:2], "--onto", "0.tally", "-o", "next.envelopes")
    assert "does not follow" in refused("envelopes", "plan.json", "north0.share", "--onto", "0.tally", "-o", "again")
    assert "as --onto" in refused("merge", "wider.json", "0.tally", *updates, "-o", "1.tally")
    ok("merge", "wider.json", "--onto", "0.tally", *updates, "-o", "1.tally")
    assert_holds("1.tally", [0, 1, 2, JOGGING], "wider.json")
    assert "version 1, an update to version 0" in ok("inspect", "north1.share").out
    ok("widen", "plan.json", "--like", "north1.share", "-o", "same.json")
    assert tf.load("same.json") == tf.load("wider.json")


def test_parties_that_add_different_classes_agree():
    swimming = 11, ("sit", "swim")
    ok(*sharing("0.share", [0], *CLEAR))
    assert "add it with tallyfly widen" in refused(*sharing("1.share", [0, JOGGING], *CLEAR, "--since", "0.share"))
    ok("widen", "plan.json", "--class", "jog", "-o", "north.json")
    ok("widen", "plan.json", "--class", "swim", "-o", "south.json")
    ok(*sharing("1.share", [0, JOGGING], *CLEAR, "--since", "0.share", plan="north.json"))
    ok(*sharing("south.share", [swimming], *CLEAR, plan="south.json", party="south"))
    shares = "0.share", "1.share", "south.share"
    assert "'swim'; add them here too, with tallyfly widen" in refused("merge", "north.json", *shares, "-o", "m.tally")
    ok("widen", "north.json", "--like", "south.share", "-o", "both.json")
    ok("widen", "south.json", "--like", "north.json", "-o", "same.json")
    assert Path("both.json").read_bytes() == Path("same.json").read_bytes()
    ok("merge", "both.json", *shares, "-o", "model.tally")
    assert_holds("model.tally", [0, JOGGING, swimming], "both.json")
    assert json.loads(ok("inspect", "1.share", "--plan", "both.json", "--json").out)["classes"] == [
        "jog",
        "sit",
        "walk",
    ]
    make_plan("--model", "additive")
    assert "comes from this plan" in refused("widen", "plan.json", "--like", "both.json", "-o", "other.json")


def test_a_new_class_has_the_type_of_the_others():
    Path("schema.toml").write_text(SCHEMA.replace('"sit", "walk"', "0, 1"))
    make_plan(*SMALL)
    ok("widen", "plan.json", "--class", "7", "-o", "wider.json")
    assert tf.load("wider.json").classes == (0, 1, 7)
    assert "of the type" in refused("widen", "plan.json", "--class", "jog", "-o", "wider.json")
    assert "--class NAME" in refused("widen", "plan.json", "-o", "wider.json")


def test_a_party_answers_rounds_after_its_update():
    ok(*sharing("0.share", [0], *CLEAR))
    ok(*sharing("1.share", [0, 1], *CLEAR, "--since", "0.share"))
    ok("merge", "plan.json", "0.share", "1.share", "-o", "model.tally")
    Path("rounds").mkdir()
    run("refine", "model.tally", "--folder", "rounds", "--rounds", 2, "--once", "-o", "refined.tally")
    answering = "answer", "plan.json", "north.csv", "--folder", "rounds", "--party", "north", *CLEAR, "--once"
    assert "Answered round" in run(*answering, "--version", 1).err
