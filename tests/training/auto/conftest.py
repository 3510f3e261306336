"""Synthetic datasets for the tests of `AutoNB`."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer


def generate_dataset(row_count, seed=0):
    """Return a frame and labels that depend on a trend, an interaction, a category and a word."""
    rng = np.random.default_rng(seed)
    size, left, right, noise = rng.normal(size=(4, row_count))
    color = rng.choice(["red", "green", "blue"], row_count)
    sentiments = rng.choice([-1, 1], row_count)
    scores = size + 3 * np.sign(left * right) + 2 * (color == "red") + 1.5 * sentiments
    class_indices = np.digitize(scores + rng.normal(size=row_count), [-1, 2])
    filler_words = rng.choice([f"word{index}" for index in range(200)], (row_count, 5))
    notes = [
        " ".join([*words, "glad" if sentiment > 0 else "sad"])
        for words, sentiment in zip(filler_words, sentiments, strict=True)
    ]
    size[rng.random(row_count) < 0.1] = np.nan
    frame = pl.DataFrame(
        {
            "size": size,
            "left": left,
            "right": right,
            "noise": noise,
            "color": color,
            "constant": np.full(row_count, 2.5),
            "note": notes,
        }
    )
    return frame, np.array(["high", "low", "middle"])[class_indices]


@pytest.fixture(scope="session")
def make_dataset():
    return generate_dataset


@pytest.fixture(params=["table", "text", "both", "counts"])
def dataset(request):
    """`X` and `y` of 600 rows, for each type of input."""
    frame, y = generate_dataset(600)
    if request.param == "counts":
        return CountVectorizer().fit_transform(frame["note"]), y
    inputs = {"table": frame.drop("note"), "text": frame["note"].to_list(), "both": frame}
    return inputs[request.param], y
