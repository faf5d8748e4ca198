"""One-pass WiSARD under `max_share_bytes`, with four parties. Needs --data."""

import numpy as np
from common import arguments, dataset, federate, table

import tallyfly as tf

BUDGETS = {"mnist": 100_000, "letter": 75_000, "satimage": 20_000, "motionsense": 150_000}


def one_run(name, data, seed):
    model = tf.WiSARDClassifier(image_shape=(28, 28) if name == "mnist" else None, random_state=seed)
    plan = tf.make_plan(model, *data[:2], max_share_bytes=BUDGETS[name], expected_parties=4)
    shares = federate(plan, *data[:2], seed)
    return plan.merge(shares).score(*data[2:]), max(len(share.to_bytes()) for share in shares)


if __name__ == "__main__":
    folder, rows = arguments(__doc__).data, []
    for name, budget in BUDGETS.items():
        data = dataset(name, folder)
        scores, sizes = zip(*(one_run(name, data, seed) for seed in range(5)), strict=True)
        rows.append([name, f"{budget / 1e3:.0f}", f"{max(sizes) / 1e3:.1f}", f"{np.mean(scores):.3f}"])
    table(["set", "budget, kB", "largest share, kB", "accuracy, mean of 5 seeds"], rows)
