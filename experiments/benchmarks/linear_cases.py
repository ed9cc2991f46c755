"""The linear benchmark's data, and its objectives in NumPy, apart from every library."""

import functools
import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.benchmarks import datasets

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
SPARSE_FILES = {"a9a": "a9a_train.libsvm.gz", "w8a": "w8a.libsvm.gz"}
LEVELS = {"logistic": (1, 0.01), "hinge": (1, 0.01), "lasso": (0.1, 0.01)}


class Case(NamedTuple):
    """A problem without an intercept, since LIBLINEAR would penalise one."""

    folder: Path | None
    table: str
    loss: str
    level: float  # λ; for the lasso, λ/λmax

    @property
    def name(self) -> str:
        strength = f"λmax/{1 / self.level:g}" if self.loss == "lasso" else f"λ = {self.level:g}"
        return f"{self.table}, {self.loss}, {strength}"

    @property
    def tol(self) -> float:
        return 1e-5 if self.loss == "hinge" else 1e-6

    def data(self) -> tuple[Any, np.ndarray, float]:
        """X, y and λ."""
        X, y = _load(self.folder, self.table)
        return X, y, self.level * (abs(X.T @ y).max() if self.loss == "lasso" else 1)

    def gap(self, w: np.ndarray, z: np.ndarray | None) -> float:
        """The relative gap. Only the hinge needs a z; the others take theirs from w."""
        X, y, lam = self.data()
        t = X @ w
        if self.loss == "lasso":
            z = (y - t) / max(1, abs(X.T @ (y - t)).max() / lam)
            return 1 - (y @ z - z @ z / 2) / ((y - t) @ (y - t) / 2 + lam * abs(w).sum())
        if self.loss == "logistic":
            p = expit(-y * t)
            risk, entropy = (
                np.logaddexp(0, -y * t).sum(),
                -(xlogy(p, p) + xlogy(1 - p, 1 - p)).sum(),
            )
        else:
            p = np.clip(y * z, 0, 1)
            risk, entropy = np.maximum(0, 1 - y * t).sum(), p.sum()
        u = X.T @ (y * p)
        return 1 - (entropy - u @ u / (2 * lam)) / (risk + lam * w @ w / 2)


def tables(folder: Path | None) -> list[str]:
    real = [] if folder is None else ["adult", "a9a", "w8a", "sms_spam"]
    return [*real, *["fashion"] * (folder is not None and FASHION.is_dir()), "wide"]


def cases(folder: Path | None, table: str) -> list[Case]:
    return [Case(folder, table, loss, level) for loss in LEVELS for level in LEVELS[loss]]


def generated(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Features whose neighbours correlate at 0.6, and a noisy sum of up to 50 of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    used = rng.choice(d, min(d, 50), replace=False)
    return X, X[:, used] @ rng.normal(size=len(used)) / len(used) ** 0.5 + rng.normal(size=n) / 2


@functools.lru_cache(1)
def _load(folder: Path | None, table: str) -> tuple[Any, np.ndarray]:
    if table == "wide":
        X, y = generated(500, 20_000)
        return X, np.sign(y)
    if table == "fashion":
        pixels, labels = _bytes("train-images-idx3", 16), _bytes("train-labels-idx1", 8)
        return pixels.reshape(-1, 784) / 255, np.where(labels < 5, 1.0, -1.0)
    assert folder is not None
    if table in SPARSE_FILES:
        X, y = load_svmlight_file(folder / SPARSE_FILES[table])
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X, np.where(y > 0, 1.0, -1.0)
    if table == "sms_spam":
        texts, labels = pd.read_csv(folder / "sms_spam.csv.gz").to_numpy().T
        X = TfidfVectorizer().fit_transform(texts).sorted_indices()
        return X, np.where(labels == labels[0], -1.0, 1.0)
    return datasets.load(folder, table)


def _bytes(name: str, header: int) -> np.ndarray:
    with gzip.open(FASHION / f"{name}-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=header)
