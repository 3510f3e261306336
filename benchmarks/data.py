"""Benchmark inputs: synthetic data, and the public data sets in `../shared/data`."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
THREAD_COUNT = os.process_cpu_count()

_executor = ThreadPoolExecutor(THREAD_COUNT)


def make_blobs(row_count, column_count, class_count):
    """Return `X` with one isotropic Gaussian cluster per class, and `y`."""
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    X = rng.standard_normal((row_count, column_count))
    X += rng.normal(scale=column_count**-0.5, size=(class_count, column_count))[y]
    return X, y


def make_category_codes(row_count, column_count, class_count, category_count=8):
    """Return `X` of uniform integer codes, and an independent `y`."""
    rng = np.random.default_rng(0)
    X = rng.integers(category_count, size=(row_count, column_count))
    y = rng.integers(class_count, size=row_count)
    return X, y


def make_vocabulary(size, rng):
    """Return `size` random words whose length grows with their rank."""
    letters = np.array(list("etaoinshrdlucmfw"))
    return ["".join(rng.choice(letters, 2 + rank.bit_length() // 3)) for rank in range(size)]


def make_texts(row_count, words_per_text):
    """Return texts whose word frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    vocabulary = make_vocabulary(30_000, rng)
    ranks = (len(vocabulary) ** rng.random((row_count, words_per_text))).astype(int) - 1
    return [" ".join(map(vocabulary.__getitem__, row)) for row in ranks.tolist()]


def make_mixed_frame(row_count):
    """Return a Polars frame of six numeric and four categorical columns, and `y`."""
    X, y = make_blobs(row_count, 6, 3)
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(X, [f"x{index}" for index in range(6)])
    for category_count in 2, 5, 12, 40:
        codes = (rng.zipf(1.5, row_count) + y) % category_count
        values = np.char.add("level ", codes.astype(str))
        frame = frame.with_columns(pl.Series(f"category{category_count}", values))
    return frame, y


def load_table(name):
    """Return a public tabular data set as a Polars frame."""
    return pl.read_parquet(DATA_DIRECTORY / "tables" / f"{name}.parquet")


@cache
def load_corpus(name):
    """Return the texts and labels of a public text data set, as lists."""
    frame = pl.read_parquet(DATA_DIRECTORY / "text" / f"{name}.parquet")
    return frame["text"].to_list(), frame["label"].to_list()


def make_array_reader(*arrays):
    """Return a function that reads every byte of `arrays` once, on all cores."""
    partitions = []
    for array in arrays:
        raw_bytes = array.ravel(order="K").view(np.uint8)
        words = raw_bytes[: len(raw_bytes) // 8 * 8].view(np.int64)
        partitions += np.array_split(words, THREAD_COUNT)
    return lambda: list(_executor.map(np.bitwise_or.reduce, partitions))


def make_text_reader(texts):
    """Return a function that encodes `texts` as UTF-8, which holds the GIL."""
    return lambda: b"".join(map(str.encode, texts))
