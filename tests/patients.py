"""Seeded patients, whose risk is known."""

import numpy as np
import pandas as pd
from scipy.special import expit

SCHEMA = {
    "label": "outcome",
    "classes": ["ill", "well"],
    "columns": {"age": {"bounds": [10, 110]}, "marker": {"bounds": [-5, 5]}, "sex": {"categories": ["f", "m"]}},
}


def patients(n, seed, strength=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, n).round()
    marker = rng.normal(0, 1, n).round(2)
    ill = rng.random(n) < expit(strength * ((age - 65) / 12 + marker) + shift)
    columns = {"age": age, "marker": marker, "sex": rng.choice(["f", "m"], n), "outcome": np.where(ill, "ill", "well")}
    return pd.DataFrame(columns)


def labelled(frame):
    return frame.drop(columns="outcome"), frame["outcome"]
