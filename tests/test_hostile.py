"""Files with a valid checksum and bad contents, as another party could write them."""

import hashlib
import json
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import zstandard
from cases import SMALL
from hypothesis import given, settings
from hypothesis import strategies as st
from test_privacy import BOUNDS, X, Y, small_model

import tallyfly as tf
from tallyfly.base import container, records
from tallyfly.sums.counts import Counts


def opened(data):
    opened = container.unwrap(data)
    header, payload = (zstandard.decompress(part) for part in (opened.packed_header, opened.payload))
    return opened.kind, json.loads(header), {name: x.copy() for name, x in safetensors.numpy.load(payload).items()}


def sealed(kind, header, arrays):
    header = header if isinstance(header, bytes) else zstandard.compress(json.dumps(header).encode())
    payload = arrays if isinstance(arrays, bytes) else container.pack(arrays)
    body = struct.pack("<8sH8sI", container.MAGIC, 1, kind.encode(), len(header)) + header + payload
    return body + hashlib.sha256(body).digest()


def forged(share, change, **contribution):
    """The share with `change` made to its table, and a header to match."""
    counts, table = share.decode(), share.counts
    change(table)
    if counts.noise:
        counts = Counts.from_noisy(table, counts.layout, counts.noise)
        contribution = {"estimated_rows": counts.n_rows} | contribution
    else:
        counts = replace(counts, places=np.flatnonzero(table), values=table[table != 0])
    part = replace(share.contributions[0], **{"digest": counts.digest()} | contribution)
    return tf.Share.of(share.header.kind, counts, share.fingerprint, (part,))


def add(amount, at=(0, 0)):
    return lambda table: table.__setitem__(at, table[at] + amount)


@pytest.mark.parametrize(
    ("epsilon", "change"),
    [
        (None, add(1)),
        (None, add(-(10**4))),
        (None, add(2**50)),
        (1, add(-(10**4))),
        (1, add(10**4)),
        (1, add(-300, np.s_[:])),
    ],
)
def test_impossible_counts_are_refused_by_file_and_party(epsilon, change, tmp_path):
    model = small_model()
    forged(model.share("mallory", epsilon, ledger=False), change).save(tmp_path / "m.share")
    with pytest.raises(tf.TallyflyError, match=r"m\.share \(from 'mallory'\)"):
        model.plan_.merge([model.share("alice", epsilon, ledger=False), tmp_path / "m.share"])


def test_a_share_cannot_understate_its_noise_or_its_rows():
    model = small_model(4, 8)
    noisy = model.share("a", 0.01, ledger=False)
    with pytest.raises(tf.TallyflyError, match="more than its noise explains"):
        model.plan_.merge([forged(noisy, add(0), privacy=replace(noisy.contributions[0].privacy, epsilon=1.0))])
    with pytest.raises(tf.TallyflyError, match="more rows than it states"):
        model.plan_.merge([forged(model.share("a", 1, ledger=False), add(10**4, np.s_[:]), estimated_rows=300)])


@pytest.mark.parametrize("privacy", [(0.01, 0), (1, 0), (30, 0), (1, 1e-6), (1e3, 1e-6)])
def test_honest_shares_always_pass(privacy):
    plan = tf.make_plan(tf.FlyNNClassifier(64, 4), **BOUNDS)
    for model in (small_model(), plan.estimator().fit(X[:1], Y[:1])):
        shares = [model.share(f"p{i}", *privacy, ledger=False) for i in range(30)]
        assert len(model.plan_.merge([sum(shares[:15]), *shares[15:]], max_rows=300).contributions_) == 30


def test_a_drowning_share_and_too_many_rows_are_refused():
    model = small_model()
    shares = [model.share("a", 5, ledger=False), model.share("b", None), model.share("flood", 1e-4, ledger=False)]
    with pytest.raises(tf.MergeError, match="'flood' brings far more noise than rows"):
        model.plan_.merge(shares)
    assert len(model.plan_.merge(shares, allow_noisy=True).contributions_) == 3
    with pytest.raises(tf.MergeError, match="'b' claims 300 rows"):
        model.plan_.merge(shares[:2], max_rows=299)


@pytest.fixture(scope="module")
def files():
    models = [make(n_rams=4) if name != "fly" else make(n_cells=32) for name, make in SMALL.items()]
    models = [tf.make_plan(model, **BOUNDS).estimator().fit(X, Y) for model in models]
    models += [tf.refine(models[2], [(X, Y)], 2), tf.FlyBloomFilter(32, 4, recovery=0.1).fit(X)]
    shares = [*(model.share("a", None) for model in models[:3]), models[0].share("a", 1, ledger=False)]
    models.append(models[0].plan_.merge(shares[-1:]))
    plans = {model.plan_.fingerprint: model.plan_ for model in models}
    return plans, [item.to_bytes() for item in (*models, *shares, tf.survey(X, Y))]


def mutate(document, data):
    """Replaces or removes one value, anywhere in a JSON document."""
    while True:
        key = data.draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
        if not isinstance(document[key], dict | list) or not document[key] or not data.draw(st.integers(0, 7)):
            break
        document = document[key]
    odd = [None, True, 0, 1, 2, -1, 63, 2**31, 2**63, 10**400, 0.5, 1e308, "", "\x1b[2J", "\ud800", [], [0], [[]], {}]
    document[key] = data.draw(st.sampled_from(odd))
    if not data.draw(st.integers(0, 9)):
        del document[key]


def use(data, plans):
    """Whatever opens must work; whatever does not must say so properly."""
    try:
        item = tf.load(data)
        if isinstance(item, tf.Share):
            item = plans.get(item.fingerprint, next(iter(plans.values()))).merge([item])
        elif isinstance(item, tf.Plan):
            item = item.estimator().fit(X[:9], Y[:9])
        elif not hasattr(item, "plan_"):
            item = tf.make_plan(SMALL["table"](), surveys=[item]).estimator().fit(X[:9], Y[:9])
        assert np.isfinite(item.novelty(X[:3])).all() and len(item.predict(X[:3])) == 3
    except tf.TallyflyError as error:
        assert str(error).isprintable()


fuzz = settings(max_examples=max(400, 10 * settings().max_examples))


@fuzz
@given(st.data())
def test_fuzzed_headers(files, data):
    kind, header, arrays = opened(data.draw(st.sampled_from(files[1])))
    mutate(header, data)
    use(sealed(kind, header, arrays), files[0])


@fuzz
@given(st.data())
def test_fuzzed_arrays(files, data):
    kind, header, arrays = opened(data.draw(st.sampled_from(files[1])))
    name = data.draw(st.sampled_from(sorted(arrays)))
    changes = [lambda x: x[..., 1:], lambda x: x[:0], np.ravel, np.flip, lambda x: x.astype(np.float16), np.zeros_like]
    changes += [lambda x: np.full_like(x, 255), lambda x: np.roll(x, 1), lambda x: np.repeat(x, 9, axis=0)]
    with np.errstate(over="ignore"):
        arrays[name] = data.draw(st.sampled_from(changes))(arrays[name])
    use(sealed(kind, header, arrays), files[0])


@fuzz
@given(st.data())
def test_fuzzed_plans(files, data):
    document = json.loads(data.draw(st.sampled_from(list(files[0].values()))).to_bytes())
    mutate(document["plan"], data)
    try:
        plan = records.conform(document["plan"], tf.Plan)
        document |= {"checksum": records.digest(plan), "fingerprint": plan.fingerprint}
    except tf.TallyflyError:
        pass
    use(json.dumps(document).encode(), files[0])


def test_bombs_and_absurd_sizes_are_refused_without_allocating(files):
    plans, (_, header, arrays) = files[0], opened(files[1][1])
    unsized = zstandard.ZstdCompressor(1, write_content_size=False).compress(np.zeros(2**29, np.uint8).data)
    bomb, huge = zstandard.compress(np.zeros(2**29, np.uint8).data, 1), json.loads(json.dumps(header))
    huge["plan"]["encoder"] |= {"n_rams": 2**10, "tuple_size": 30, "width": 2**20}
    huge["extent"] = {"n_cells": 2**30, "class_rows": [2**40] * 3}
    absurd = json.loads(json.dumps(huge))
    absurd["plan"]["classes"] = list(range(60_000))
    bad = [sealed("model", *parts) for parts in ((bomb, arrays), (header, bomb), (header, unsized), (huge, bomb))]
    bad += [sealed("model", absurd, arrays), sealed("share", opened(files[1][-3])[1], bomb), b"{" * 10**6]
    tracemalloc.start()
    for data in bad:
        with pytest.raises(tf.InvalidFileError):
            item = tf.load(data)
            plans[item.fingerprint].merge([item])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_an_honest_file_that_compresses_like_a_bomb_opens():
    zeros = {"values": np.zeros(2**25, np.uint8)}
    assert container.unpack(container.pack(zeros), 2**25)["values"].shape == (2**25,)
