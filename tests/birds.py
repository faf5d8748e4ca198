"""A seeded table with every kind of column, and the ways to save and run it."""

import contextlib
import io
import sys
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from tallyfly.cli.app import main


def birds(n=150, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n)
    frame = pd.DataFrame(
        {
            "species": np.array(["Auk", "Grèbe", "Tern"])[kind],
            "island": np.array(["Skye", "Mull", "Île"])[(kind + (rng.random(n) < 0.2)) % 3],
            "bill_mm": (40 + 6 * kind + rng.normal(0, 2, n)).round(1),
            "mass_g": (3500 + 600 * kind + rng.normal(0, 200, n)).round(),
            "drift": rng.normal(0, 4000, n).round(2),
            "sex": rng.choice(["male", "female"], n),
            "ringed": rng.random(n) < 0.5,
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(100 * kind + rng.integers(0, 200, n), "D"),
        }
    )
    for name in ("bill_mm", "sex", "seen"):
        frame[name] = frame[name].mask(rng.random(n) < 0.05)
    return frame


def labelled(frame):
    return frame.drop(columns="species"), frame["species"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """The command line, in this process."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["tallyfly", *map(str, arguments)]),
        mock.patch("signal.signal"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def ok(*arguments):
    result = run(*arguments)
    assert result.status == 0, result.err
    return result


def refused(*arguments):
    """The one line of the error."""
    result = run(*arguments)
    errors = [line for line in result.err.splitlines() if not line.startswith("note: ")]
    assert result.status != 0 and not result.out and len(errors) == 1 and errors[0].startswith("error: "), result
    return errors[0]
