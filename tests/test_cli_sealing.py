"""Keys, signing and sealing on the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest
from birds import ok, refused
from consortium import PARTIES, rows

import tallyfly as tf

SCHEMA = 'label = "y"\nclasses = [0, 1, 2]\n[columns]\n' + "".join(f"{c} = {{ bounds = [-4, 6] }}\n" for c in "abcd")
KEYHOLDERS = "--keyholder", "ethics.key.pub", "--keyholder", "registry.key.pub"
PARTY_KEYS = [word for party in PARTIES for word in ("--party-key", f"{party}.key.pub")]
PRIVATE = "--epsilon", 1, "--delta", 1e-6
SHARES = [f"{party}.share" for party in PARTIES]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.toml").write_text(SCHEMA)
    for seed, party in enumerate(PARTIES):
        X, y = rows(900, seed)
        pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(f"{party}.csv", index=False)
    for name in ("ethics", "registry", *PARTIES):
        ok("keygen", name, "-o", f"{name}.key")


def make_plan(*options):
    ok("plan", "--schema", "schema.toml", "--expected-rows", 2700, *options, "-o", "plan.json")


def sharing(party, *options):
    return "share", "plan.json", f"{party}.csv", "--party", party, *options, "-o", f"{party}.share"


def seal_all(*privacy):
    for party in PARTIES:
        ok(*sharing(party, *privacy, "--trust", "ethics.key.pub", "--key", f"{party}.key"))


def unsealing(keyholder, *files):
    return "unseal", "plan.json", *files, "--key", f"{keyholder}.key", "-o", f"{keyholder}.unseal"


def test_from_keys_to_a_model():
    make_plan(*KEYHOLDERS, *PARTY_KEYS, *PRIVATE)
    ok("share", "plan.json", "north.csv", "--check")
    assert "--trust" in refused(*sharing("north", *PRIVATE))
    assert "--key" in refused(*sharing("north", *PRIVATE, "--trust", "ethics.key.pub"))
    agreeing = "--trust", "ethics.key.pub", "--key", "north.key"
    assert "--epsilon 1.0 and --delta 1e-06" in refused(*sharing("north", "--no-privacy", *agreeing))
    seal_all(*PRIVATE)
    ok("envelopes", "plan.json", *SHARES, "-o", "all.envelopes")
    checked = json.loads(ok("unseal", "plan.json", *SHARES[:2], "--key", "ethics.key", "--check", "--json").out)
    assert checked["n_parties"] == 2
    ok(*unsealing("ethics", "all.envelopes"))
    assert "'registry'" in refused("merge", "plan.json", *SHARES, "ethics.unseal", "-o", "model.tally")
    ok(*unsealing("registry", *SHARES))
    listing = ok("merge", "plan.json", *SHARES, "ethics.unseal", "registry.unseal", "-o", "model.tally").out
    assert listing.count("sealed") == 3
    assert json.loads(ok("score", "model.tally", "east.csv", "--json").out)["accuracy"] > 0.8
    answer = Path("ethics.unseal").read_bytes()
    assert "opened before" in refused(*unsealing("ethics", *SHARES[:2]))
    ok(*unsealing("ethics", *SHARES))
    assert Path("ethics.unseal").read_bytes() == answer

    fingerprint = tf.load("ethics.key.pub").fingerprint
    for name, words in {
        "plan.json": [fingerprint, "If all the keyholders ('ethics', 'registry') collude", "ε = 1"],
        "model.tally": [fingerprint, "sealed", "ε = 1"],
        "north.share": ["unless all 2 keyholders collude", tf.load("north.key.pub").fingerprint],
        "all.envelopes": ["'east'", "nothing of their rows"],
        "ethics.unseal": [fingerprint, "3 sealed share(s)"],
        "ethics.key.pub": [fingerprint],
        "ethics.key": [fingerprint, "ethics.key.ledger"],
    }.items():
        shown = ok("inspect", name).out + ok("inspect", name, "--json").out
        assert all(word in shown for word in words), shown
        assert json.loads(Path("ethics.key").read_text())["secret"] not in shown


def test_with_no_noise_the_model_is_the_pooled_one():
    make_plan(*KEYHOLDERS, *PARTY_KEYS)
    seal_all("--no-privacy")
    assert "fewer than 3" in refused(*unsealing("ethics", *SHARES[:2]))
    ok(*unsealing("ethics", *SHARES))
    ok(*unsealing("registry", *SHARES))
    ok("merge", "plan.json", *SHARES, "ethics.unseal", "registry.unseal", "-o", "model.tally")
    pooled = pd.concat(pd.read_csv(f"{party}.csv") for party in PARTIES)
    expected = tf.load("plan.json").estimator().fit(pooled[list("abcd")], pooled["y"])
    assert (tf.load("model.tally").predict_proba(pooled) == expected.predict_proba(pooled)).all()
    assert "2 of them who collude" in ok("inspect", "plan.json").out


def test_signing_without_sealing():
    make_plan(*PARTY_KEYS, "--min-parties", 3)
    for party in PARTIES:
        ok(*sharing(party, "--no-privacy", "--key", f"{party}.key"))
    assert f"Signed by: east, fingerprint {tf.load('east.key.pub').fingerprint}" in ok("inspect", "east.share").out
    ok("merge", "plan.json", *SHARES, "-o", "model.tally")
    assert "at least 3 parties" in refused("merge", "plan.json", *SHARES[:2], "-o", "model.tally")
    assert "only signed shares" in refused("merge", "plan.json", *SHARES, "-o", "sum.share")
    assert "no keyholders" in refused(*unsealing("ethics", *SHARES))


def test_keys_are_kept_safe(monkeypatch):
    before = Path("ethics.key").read_bytes()
    assert "never overwritten" in refused("keygen", "ethics", "-o", "ethics.key")
    assert "a secret key" in refused("plan", "--schema", "schema.toml", "-o", "ethics.key")
    assert "stays with its owner" in refused("plan", "--schema", "schema.toml", "--keyholder", "ethics.key", "-o", "p")
    assert Path("ethics.key").read_bytes() == before
    assert "TALLYFLY_PASSPHRASE" in refused("keygen", "west", "-o", "west.key", "--passphrase")
    monkeypatch.setenv("TALLYFLY_PASSPHRASE", "a long phrase")
    ok("keygen", "west", "-o", "west.key", "--passphrase")
    make_plan("--party-key", "west.key.pub")
    signing = "share", "plan.json", "east.csv", "--party", "west", "--no-privacy", "--key", "west.key", "-o", "w.share"
    ok(*signing)
    monkeypatch.setenv("TALLYFLY_PASSPHRASE", "another")
    assert "passphrase is wrong" in refused(*signing)
