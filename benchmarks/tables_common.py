"""The real table that the benchmarks of tables use."""

import pandas as pd


def penguins(folder):
    """Gorman and Palmer Station LTER's penguins. With no folder, they come from OpenML."""
    if folder is not None:
        return pd.read_csv(folder / "penguins.csv")
    from sklearn.datasets import fetch_openml

    return fetch_openml("penguins", version=1, as_frame=True).frame
