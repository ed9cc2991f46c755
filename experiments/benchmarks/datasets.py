"""Shuffled, standardised tables: from the data folder, or else bundled and generated ones."""

from pathlib import Path

import numpy as np
import pandas as pd

FILES = {"adult": "adult_train", "california": "california_housing", "protein": "protein_casp"}


def load(folder: Path | None, name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """X and y. Classes become ±1, the first half against the rest; numbers are standardised."""
    table = _without_folder(name) if folder is None else _read(folder, name)
    table = table.sample(frac=1, random_state=0)[:rows]
    X, y = pd.get_dummies(table.iloc[:, :-1], dtype=float), table.iloc[:, -1]
    X = X.fillna(X.median()).to_numpy(float)
    X = X[:, X.std(0) > 0]
    if pd.api.types.is_float_dtype(y) or y.nunique() > 30:
        y = ((y - y.mean()) / y.std()).to_numpy(float)
    else:
        classes = sorted(y.unique())
        y = np.where(y.isin(classes[: len(classes) // 2]), 1.0, -1.0)
    return np.ascontiguousarray((X - X.mean(0)) / X.std(0)), y


def _read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{FILES.get(name, name)}.csv.gz")


def _without_folder(name: str) -> pd.DataFrame:
    from sklearn import datasets  # only here, so that it is in no other case's peak memory

    X, y = {
        "digits": lambda: datasets.load_digits(return_X_y=True),
        "clusters": lambda: datasets.make_classification(
            15_000, 20, n_informative=8, n_clusters_per_class=4, flip_y=0.05, random_state=0
        ),
        "friedman": lambda: datasets.make_friedman1(30_000, noise=1.0, random_state=0),
    }[name]()
    return pd.DataFrame(X).assign(target=y)
