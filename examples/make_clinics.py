"""Writes the tutorial's three tables of invented patients into the current folder."""

import csv

import numpy as np

rng = np.random.default_rng(0)
for clinic, n, mean_age in [("north", 6000, 45), ("south", 4000, 60), ("east", 5000, 70)]:
    age, smoker = rng.normal(mean_age, 12, n).clip(18, 100).round(), rng.random(n) < 0.3
    glucose = rng.lognormal(1.8, 0.3, n).round(1)
    readmitted = (age - 60) / 10 + 5 * (np.log(glucose) - 1.8) + 1.5 * smoker + rng.logistic(0, 0.5, n) > 1
    columns = {
        "patient": [f"{clinic[0].upper()}{i:05}" for i in range(n)],
        "age": age.astype(int),
        "sex": rng.choice(["F", "M"] if clinic == "east" else ["female", "male"], n),
        "smoker": np.where(smoker, "yes", "no"),
        "glucose": np.where(rng.random(n) < 0.05, "", glucose.astype(str)),
        "outcome": np.where(readmitted, "readmitted", "recovered"),
    }
    with open(f"{clinic}.csv", "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
