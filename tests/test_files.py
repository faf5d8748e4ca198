"""Files are data: they round-trip, damage is caught, and writing is all or nothing."""

import os

import numpy as np
import pytest
from cases import SMALL, classifiers, counts_of, labelled
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf


@given(classifiers, labelled(), st.sampled_from(["bayes", "decay", "bleach"]))
def test_a_model_round_trips(model, table, readout):
    loaded = tf.load(model.fit(*table).set_params(readout=readout).to_bytes())
    assert type(loaded) is type(model) and loaded.plan_ == model.plan_ and counts_of(loaded) == counts_of(model)
    np.testing.assert_array_equal(loaded.predict_proba(table[0]), model.predict_proba(table[0]))
    assert counts_of(loaded.partial_fit(*table)) == counts_of(model.partial_fit(*table))


@pytest.fixture(scope="module")
def saved(digits):
    model = SMALL["dict"]().fit(digits[0][:50, :6], digits[1][:50])
    return {
        "plan": model.plan_.to_bytes().strip(),
        "share": model.share("a", None).to_bytes(),
        "model": model.to_bytes(),
    }


@pytest.mark.parametrize("kind", ["plan", "share", "model"])
@given(data=st.data())
def test_damage_is_refused_or_harmless(saved, kind, data):
    flipped, at = bytearray(saved[kind]), data.draw(st.integers(0, len(saved[kind]) - 1))
    flipped[at] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(tf.InvalidFileError):
        tf.load(saved[kind][:at])
    try:
        opened = tf.load(flipped)
    except tf.InvalidFileError:
        return
    assert kind == "plan" and opened == tf.load(saved[kind])  # white space, or a digit beyond float64


def test_a_plan_survives_an_editor(saved):
    assert tf.load(b"\xef\xbb\xbf" + saved["plan"].replace(b"\n", b"\r\n")) == tf.load(saved["plan"])


def test_newer_versions_and_wrong_kinds_are_named(saved):
    for newer in (
        saved["plan"].replace(b'"version": 1', b'"version": 9'),
        saved["share"][:8] + b"\x09" + saved["share"][9:],
    ):
        with pytest.raises(tf.InvalidFileError, match=r"version 9.*upgrade"):
            tf.load(newer)
    with pytest.raises(tf.InvalidFileError, match="a survey, not a share"):
        tf.load(saved["plan"]).merge([ROOT / "tests/fixtures/format-1/birds.survey"])


def test_a_failed_write_leaves_the_old_file(saved, tmp_path, monkeypatch):
    path = tmp_path / "model.tally"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(tf.TallyflyError, match=r"model\.tally: No space"):
        tf.load(saved["model"]).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(tf.TallyflyError, match=r"cannot read .*absent\.share"):
        tf.load(tmp_path / "absent.share")
