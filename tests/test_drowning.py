from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import tallyfly as tf
from tallyfly.plans.drowning import drowning
from tallyfly.plans.readout import Kind, Readout
from tallyfly.sums.privacy import Privacy

families = pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
DIGITS = {"bounds": (np.zeros(64), 16), "classes": range(10)}


@families
@pytest.mark.parametrize("delta", [0.0, 1e-6])
def test_a_default_plan_drowns_few_rows_but_not_many(kind, delta):
    plan = tf.make_plan(kind(), **DIGITS)
    assert "`expected_rows=`" in drowning(plan, Privacy(1.0, delta), 1300)
    assert drowning(plan, Privacy(1.0, delta), 1_000_000) is None
    assert drowning(plan, Privacy(1.0, delta), 10) is None  # no plan would help
    assert drowning(plan, Privacy(1.0, delta, rows_per_person=1000), 1_000_000)


@families
@pytest.mark.parametrize("delta", [0.0, 1e-6])
def test_a_small_party_may_share_under_a_sized_plan(kind, delta):
    plan = tf.load(tf.make_plan(kind(), **DIGITS, epsilon=2.0, delta=delta, expected_rows=10**7).to_bytes())
    assert not any(drowning(plan, Privacy(2.0, delta), 2**power) for power in range(24))
    assert any(drowning(plan, Privacy(0.1, delta), 2**power) for power in range(24))
    assert replace(plan, sized_for_epsilon=None).fingerprint == plan.fingerprint


@pytest.mark.parametrize(("kind", "total_sharpness"), [(tf.WiSARDClassifier, 12), (tf.FlyNNClassifier, 8)])
def test_an_older_sized_plan_is_known_by_its_readout(kind, total_sharpness):
    plan = tf.make_plan(kind(), **DIGITS, epsilon=2.0, expected_rows=10**7)
    readouts = tuple(Readout(kind=kind, sharpness=total_sharpness / plan.layout.k) for kind in get_args(Kind))
    older = replace(plan, sized_for_epsilon=None, readouts=readouts)
    assert not any(drowning(older, Privacy(2.0), 2**power) for power in range(24))
