"""The bytes of updates, beside whole shares of the same rows: one device on letter, then the swarm of examples/."""

import sys
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from common import arguments, dataset, table

import tallyfly as tf

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import swarm

N_UPDATES, UPDATE_ROWS = 10, 10
N_DEVICES, N_RECORDINGS, N_WINDOWS = 50, 30, 5
PLANS = {
    "the default": {},
    "`additive=False`": {"additive": False},
    "`additive=False, n_rams=32`": {"additive": False, "n_rams": 32},
}


def one_device(parameters, X, y, X_test, y_test):
    """The accuracy is that of the updates, merged with one more of all the other rows."""
    plan = tf.make_plan(tf.WiSARDClassifier(**parameters), X, y)
    local = plan.estimator()
    sent = []

    def send(rows):
        local.partial_fit(X[rows], y[rows])
        sent.append(local.share("drone-7", None, since=sent[-1] if sent else None).to_bytes())

    for at in range(N_UPDATES):
        send(slice(at * UPDATE_ROWS, (at + 1) * UPDATE_ROWS))
    whole = local.share("drone-7", None).to_bytes()
    send(slice(N_UPDATES * UPDATE_ROWS, None))
    first, tenth = len(sent[0]), len(sent[N_UPDATES - 1])
    accuracy = plan.merge(sent).score(X_test, y_test)
    return f"{first:,}", f"{tenth:,}", f"{tenth / first:.2f}", f"{len(whole):,}", f"{accuracy:.3f}"


class WholeShares(swarm.Device):
    """Sends all its counts each time, and keeps and relays only each party's latest."""

    def __init__(self, *given):
        super().__init__(*given)
        self.versions = {}

    def share(self):
        return self.local.share(self.name, epsilon=None, version=self.versions.get(self.name, -1) + 1)

    def news_for(self, neighbour):
        newer = (party for party, version in self.versions.items() if version > neighbour.versions.get(party, -1))
        return [self.messages[party] for party in newer]

    def keep(self, party, version, message):
        if version > self.versions.get(party, -1):
            self.versions[party] = version
            self.messages[party] = message

    def model(self):
        return self.plan.merge(self.messages.values())


def traffic(kind, plan, people, keeps_up):
    """The bytes sent until no device has news, and one device's model.

    A swarm that keeps up spreads each recording before the next. Otherwise it has one round for each.
    """
    devices = [kind(f"device {i}", plan, person) for i, person in enumerate(people)]
    rng = np.random.default_rng(1)
    n_bytes = 0
    with mock.patch.object(tf, "load", cache(tf.load)):  # or most of the run would go on opening the same bytes
        for n_left in reversed(range(N_RECORDINGS)):
            for device in devices:
                device.record()
            rounds = iter(lambda: swarm.gossip(devices, rng), 0)
            n_bytes += sum(rounds) if keeps_up or not n_left else next(rounds)
    return n_bytes, devices[0].model()


def the_swarm(parameters, keeps_up):
    sizes = N_DEVICES, N_RECORDINGS, N_WINDOWS
    plan, people, X_test, _ = swarm.simulated(np.random.default_rng(0), *sizes, **parameters)
    pooled = swarm.pooled_model(plan, people).predict_proba(X_test)
    in_updates, updated = traffic(swarm.Device, plan, people, keeps_up)
    in_shares, merged = traffic(WholeShares, plan, people, keeps_up)
    are_pooled = all(np.array_equal(model.predict_proba(X_test), pooled) for model in (updated, merged))
    return f"{in_updates / 1e6:,.0f}", f"{in_shares / 1e6:,.0f}", f"{in_updates / in_shares:.2f}", are_pooled


if __name__ == "__main__":
    letter = dataset("letter", arguments(__doc__).data)
    table(
        ["plan for letter", "first ten rows, bytes", "tenth update", "÷ first", "tenth whole share", "accuracy"],
        ([name, *one_device(parameters, *letter)] for name, parameters in PLANS.items()),
    )
    title = f"{N_DEVICES} devices, {N_RECORDINGS} recordings of {N_WINDOWS} rows"
    runs = [("the default", True), ("`additive=False`", True), ("`additive=False`", False)]
    table(
        [title, "keeping up", "updates, MB", "whole shares, MB", "ratio", "both give the pooled model"],
        ([name, keeps_up, *the_swarm(PLANS[name], keeps_up)] for name, keeps_up in runs),
    )
