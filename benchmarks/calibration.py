"""Held-out log loss after calibration: `python -m benchmarks.calibration`."""

import numpy as np
import polars as pl
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import tallybayes as tb
from benchmarks.data import DATA_DIRECTORY
from benchmarks.timing import print_header, print_row

TARGET_NAMES = "class", "Class", "label", "income", "survived"
METHODS = "temperature", "sigmoid", "isotonic"


def compute_log_losses(path):
    """Return the test log loss of the uncalibrated model, the peer, and each of `METHODS`."""
    frame = pl.read_parquet(path).drop("split", "name", "ticket", "boat", "body", strict=False)
    target = next(name for name in TARGET_NAMES if name in frame)
    frame = frame.filter(pl.len().over(target) >= 8)
    X = frame.drop(target).to_pandas()
    y = frame[target].to_numpy()
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=0
    )
    models = [tb.MixedNB(), CalibratedClassifierCV(tb.MixedNB())]
    models += [tb.Calibrated(tb.MixedNB(), method) for method in METHODS]
    return [log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test)) for model in models]


def main():
    """Print the log losses on every public table and corpus, and their means."""
    print_header("Data set", "MixedNB", "CalibratedClassifierCV", *METHODS)
    paths = sorted(DATA_DIRECTORY.glob("t*/*.parquet"))
    losses = {path.stem: compute_log_losses(path) for path in paths}
    losses["Mean"] = np.mean(list(losses.values()), axis=0)
    for name, values in losses.items():
        print_row(name, *(f"{value:.3f}" for value in values))


if __name__ == "__main__":
    main()
