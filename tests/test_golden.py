"""Pins what decides a row's cells. If one of these changes, saved plans no longer count as they did."""

import hashlib

import naive
import numpy as np
import pytest

from tallyfly.devices import Cpu
from tallyfly.encoders import draws
from tallyfly.encoders.fly import FlyCircuit, FlyEncoder
from tallyfly.encoders.tuples import TupleCircuit, TupleEncoder
from tallyfly.rows.arrays import array_rows

X = (np.array([z % 2001 for z in naive.splitmix64(1, 70 * 12)])).reshape(70, 12).astype(float) / 700 - 1
X[::7, 3] = np.nan


def fly(**fields):
    usual = {"n_features": 12, "random_state": 7, "n_cells": 203, "n_active": 9, "fan_in": 5, "signed": True}
    return FlyCircuit(FlyEncoder(**usual | fields))


def tuples(**fields):
    usual = {"n_features": 12, "random_state": 7, "thermometer": "linear", "resolution": 3, "tuple_size": 7}
    usual |= {"n_rams": 11, "memory": "table", "width": 128, "thresholds": ((-0.3, 0.4, 1.1),)}
    return TupleCircuit(TupleEncoder(**usual | fields))


ENCODERS = {
    "binary": fly(signed=False),
    "standardised": fly(
        center="columns", centres=(0.1,) * 12, gains=(1.7,), reaches=(1.5,), offset=0.5, activation=2.0
    ),
    "balanced": fly(signed="balanced", center="rows", repeats=3, wired=(0, 2, 3, 11)),
    "published": tuples(n_rams=None),
    "hashed": tuples(tuple_size=40, width=96, ignore_zero=True),
    "weighted": tuples(weights=tuple(range(1, 13))),
    "windowed": tuples(image_shape=(3, 4), window=2),
    "dealt": tuples(weights=tuple(range(1, 13)), dealt=True, missing_levels=(2,), missing_wires=(20,)),
    "half balanced": fly(balance=0.5),
    "branched": fly(n_cells=816, fan_in=12, branches=4, offset=0.5, activation=2.0),
    "sketch": tuples(memory="count-min", width=50, depth=3),
    "dict": tuples(memory="dict", width=None, tuple_size=33),
}
DIGESTS = {
    "binary": "ccde5c049e4b3024",
    "standardised": "2fbb8d626d9309f7",
    "balanced": "ed4c8850497c8298",
    "published": "06107b37a5f4b006",
    "hashed": "036f8e843ecd7cb4",
    "weighted": "4bece6645a862645",
    "windowed": "141f1fe9003a735e",
    "dealt": "4d9673d029ae62b9",
    "half balanced": "302c3c3d92dbada9",
    "branched": "d27a318d9bef8159",
    "sketch": "2c9da07cbb3671f2",
    "dict": "fa466c924c47c437",
}


def digest_of(circuit):
    codes = Cpu(1).encode(circuit, array_rows(X), slice(0, len(X)))
    return hashlib.sha256(codes.astype("<i4").tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("name", ENCODERS)
def test_cells_never_change(name):
    assert digest_of(ENCODERS[name]) == DIGESTS[name]


def test_the_generator_is_splitmix64():
    assert draws.splitmix64(0, 1).tolist() == [0xE220A8397B1DCDAF]
    assert draws.splitmix64(2**64 - 5, 50).tolist() == list(naive.splitmix64(2**64 - 5, 50))
