"""Refinement through a folder, step by step and with real processes."""

import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused, run
from consortium import PARTIES, rows

import tallyfly as tf
from tallyfly.engines.folder.party import Party

SCHEMA = 'label = "y"\nclasses = [0, 1, 2]\n[columns]\n' + "".join(f"{c} = {{ bounds = [-4, 6] }}\n" for c in "abcd")
HOLDERS = "ethics", "registry"
SEALED = [word for name in HOLDERS for word in ("--keyholder", f"{name}.key.pub")]
SIGNED = [word for party in PARTIES for word in ("--party-key", f"{party}.key.pub")]
PRIVATE = "--epsilon", 1, "--delta", 1e-6
CLEAR = ("--no-privacy",)
TRUST = "--trust", "ethics.key.pub"
REFINE = "refine", "model.tally", "--folder", "drop", "-o", "refined.tally"
ROUNDS = 6
REFINING = "--set", f"refine_rounds={ROUNDS}", "--set", "n_rams=8", "--set", "tuple_size=6"
PATIENCE = 300


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drop").mkdir()
    Path("schema.toml").write_text(SCHEMA)
    for seed, party in enumerate(PARTIES):
        X, y = rows(900, seed)
        y = (y + (X[:, 3] > 1)) % 3
        pd.DataFrame(X.round(3), columns=list("abcd")).assign(y=y).to_csv(f"{party}.csv", index=False)
    for name in (*HOLDERS, *PARTIES):
        ok("keygen", name, "-o", f"{name}.key")


def merge(planning=(), sending=CLEAR):
    ok("plan", "--schema", "schema.toml", "--expected-rows", 50_000, *REFINING, *planning, "-o", "plan.json")
    sent = [f"{party}.share" for party in PARTIES]
    for party, share in zip(PARTIES, sent, strict=True):
        ok("share", "plan.json", f"{party}.csv", "--party", party, "--key", f"{party}.key", *sending, "-o", share)
    holders = HOLDERS if "--keyholder" in planning else ()
    for name in holders:
        ok("unseal", "plan.json", *sent, "--key", f"{name}.key", "-o", f"{name}.unseal")
    ok("merge", "plan.json", *sent, *(f"{name}.unseal" for name in holders), "-o", "model.tally")


def answering(party, sending=CLEAR, table=None):
    signing = "--party", party, "--key", f"{party}.key"
    return "answer", "plan.json", table or f"{party}.csv", "--folder", "drop", *signing, *sending


def unsealing(name):
    return "unseal", "plan.json", "--folder", "drop", "--key", f"{name}.key"


def each_once(sending=CLEAR, parties=PARTIES, holders=(), options=()):
    for party in parties:
        ok(*answering(party, sending), "--once")
    said = ok(*REFINE, "--once", *options).err
    if holders:
        for name in holders:
            ok(*unsealing(name), "--once")
        said += ok(*REFINE, "--once").err
    return said


def finish(**sides):
    for _ in range(ROUNDS + 1):
        each_once(**sides)
    return tf.load("refined.tally")


def in_one_process():
    model = tf.load("model.tally")
    refined = tf.refine(model, [tf.read_table(f"{party}.csv", model) for party in PARTIES], ROUNDS)
    assert refined.weights_.any()
    return refined


def answer_of(party):
    (path,) = Path("drop").glob(f"*-{party}-*.answer")
    return path


def test_step_by_step_despite_bad_files():
    merge(SIGNED)
    assert "Waiting for a request" in ok(*answering("north"), "--once").err
    Path("drop/request").write_bytes(b"left from something else")
    Path("drop/notes.txt").write_text("foreign")
    assert "passed over" in ok(*answering("north"), "--once").err
    ok(*REFINE, "--once")
    ok(*answering("north"), "--once")
    stale = answer_of("north").read_bytes()
    assert "'east' in round 1" in each_once(parties=PARTIES[:2])
    assert "'east' in round 1" in refused(*REFINE, "--timeout", 0.1, "--rounds", ROUNDS, "-o", "other.tally")
    assert "round 1 of" in each_once()

    for party in PARTIES:
        ok(*answering(party), "--once")
    sound = answer_of("north").read_bytes()
    for bad in (
        stale,
        sound[: len(sound) // 2],
        b"",
        answer_of("south").read_bytes(),
        Path("north.share").read_bytes(),
    ):
        answer_of("north").write_bytes(bad)
        said = ok(*REFINE, "--once").err
        assert "passed over" in said and "of 'north' in round 2" in said
    pd.read_csv("north.csv")[1:].to_csv("fewer.csv", index=False)
    answer_of("north").unlink()
    assert "not the clear share of fewer.csv" in ok(*answering("north", table="fewer.csv"), "--once").err
    assert not list(Path("drop").glob("*north*"))
    assert finish().to_bytes() == in_one_process().to_bytes()
    assert "finished" in ok(*answering("north")).err and not list(Path("drop").glob("*north*"))


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_files_take_the_folders_permissions_and_no_link_is_followed():
    merge()
    Path("drop").chmod(0o770)
    Path("own.txt").write_text("kept")
    Path("drop/request").symlink_to(Path("own.txt").resolve())
    ok(*REFINE, "--once")
    each_once()
    assert {stat.S_IMODE(path.lstat().st_mode) for path in Path("drop").iterdir()} == {0o660}
    assert stat.S_IMODE(Path("refined.tally.state").stat().st_mode) == 0o600
    assert Path("own.txt").read_text() == "kept"


def test_a_party_must_choose_how_it_answers():
    merge()
    assert "--no-privacy" in refused(*answering("north", ()))
    assert "--keyholder" in refused(*answering("north", PRIVATE))
    ok(*REFINE, "--once")
    assert "no share of 'west'" in ok(*answering("north"), "--party", "west", "--once").err


def test_sealed_rounds_are_exact():
    merge([*SEALED, *SIGNED], (*CLEAR, *TRUST))
    assert finish(sending=(*CLEAR, *TRUST), holders=HOLDERS).to_bytes() == in_one_process().to_bytes()


def test_with_noise_a_party_may_miss_a_round_and_a_lost_state_costs_nothing():
    sending = *PRIVATE, *TRUST
    merge([*SEALED, *PRIVATE], sending)
    assert "--epsilon" in refused(*answering("north", (*CLEAR, *TRUST)))
    assert "has no share" in refused(*answering("north", sending), "--ledger", "another.json")
    assert "leave out --rounds" in refused(*REFINE, "--rounds", 50)
    ok(*REFINE, "--once")
    each_once(sending, holders=HOLDERS)
    second = Path("drop/request").read_bytes()
    Path("refined.tally.state").unlink()
    for path in Path("drop").iterdir():
        path.unlink()
    ok(*REFINE, "--once")
    each_once(sending, holders=HOLDERS)
    assert Path("drop/request").read_bytes() == second

    assert "without 'east'" in each_once(sending, PARTIES[:2], options=("--timeout", 0))
    assert "round 2 of" in each_once(sending, holders=HOLDERS)  # the late answer changes no list
    model = finish(sending=sending, holders=HOLDERS)
    assert model.is_private_ and model.is_refined_ and tf.Ledger().spent("east") == (1.0, 1e-6)
    assert run("score", "refined.tally", "east.csv").status == 0


def test_private_rounds_come_only_from_the_share_that_paid():
    sending = *PRIVATE, *TRUST
    merge([*SEALED, *PRIVATE], sending)
    assert f"{ROUNDS} rounds of refinement" in " ".join(ok("inspect", "plan.json").out.split())
    ok(*REFINE, "--once")
    assert "not the rows" in refused(*answering("north", sending, table="south.csv"), "--once")
    assert "not the rows" in refused(*answering("north", sending), "--holdout", 0.2, "--once")
    assert "real share" in refused(*answering("north", sending), "--experiment", "--once")
    again = "--party", "north", "--key", "north.key", *sending, "--version", 1
    ok("share", "plan.json", "north.csv", *again, "--budget", 2, "-o", "again.share")
    assert "--version 0" in ok(*answering("north", sending), "--version", 1, "--once").err
    assert not list(Path("drop").glob("*north*"))

    ok(*answering("north", sending), "--once")
    tf.load("model.tally").set_params(class_prior="uniform").save("model.tally")
    Path("other").mkdir()
    ok("refine", "model.tally", "--folder", "other", "-o", "other.tally", "--once")
    assert "is spent" in ok(*answering("north", sending), "--folder", "other", "--once").err
    assert not list(Path("other").glob("*north*"))


def test_a_table_that_grows_while_a_party_waits_gives_no_private_answer(monkeypatch):
    sending = *PRIVATE, *TRUST
    merge([*SEALED, *PRIVATE], sending)
    ok(*REFINE, "--once")
    table = Path("north.csv").read_text()
    step = Party.step

    def step_with_one_more_row(party):
        Path("north.csv").write_text(table + "0,0,0,0,1\n")
        return step(party)

    with monkeypatch.context() as growing:
        growing.setattr(Party, "step", step_with_one_more_row)
        assert "has changed" in refused(*answering("north", sending), "--once")
    assert not list(Path("drop").glob("*north*"))
    Path("north.csv").write_text(table)
    assert "Answered round 1" in ok(*answering("north", sending), "--once").err


def test_adding_a_class_allows_no_experiment_after_a_real_share():
    sending = *PRIVATE, *TRUST
    ok("plan", "--schema", "schema.toml", "--expected-rows", 50_000, *SEALED, *PRIVATE, *REFINING, "-o", "first.json")
    first = tf.load("first.json")
    first.with_classes([3]).save("plan.json")
    ok("share", "plan.json", "north.csv", "--party", "north", *sending, "-o", "north.share")
    for plan in first, first.with_classes([4]):
        plan.save("plan.json")
        assert "real share" in refused(*answering("north", sending), "--experiment", "--once")


def test_real_processes_outlast_a_kill():
    sending = *CLEAR, *TRUST
    merge([*SEALED, *SIGNED], sending)
    expected = in_one_process()
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "tallyfly", *map(str, arguments), "--timeout", str(PATIENCE)]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return started[-1]

    try:
        others = [start(*answering(party, sending)) for party in PARTIES] + [start(*unsealing(n)) for n in HOLDERS]
        doomed = start(*REFINE)
        deadline = time.monotonic() + PATIENCE
        while not Path("refined.tally.state").exists():
            assert doomed.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        doomed.kill()
        doomed.wait()
        for process in (start(*REFINE), *others):
            _, said = process.communicate(timeout=PATIENCE)
            assert process.returncode == 0, said
    finally:
        for process in started:
            process.kill()
            process.communicate()
    np.testing.assert_array_equal(tf.load("refined.tally").weights_, expected.weights_)


@pytest.mark.parametrize("planning", [(), (*SEALED, *PRIVATE)])
def test_any_file_of_a_run_can_be_given_to_inspect(planning):
    sending = (*PRIVATE, *TRUST) if planning else CLEAR
    merge(planning, sending)
    ok(*REFINE, "--once")
    each_once(sending)
    assert "reveals" in ok("inspect", answer_of("north")).out
    assert "it is a request" in refused("inspect", "drop/request")
    refused("merge", "plan.json", answer_of("north"), "-o", "wrong.tally")
    for path in Path("drop").iterdir():
        run("inspect", path, "--json")
