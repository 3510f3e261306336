"""Fixtures that make a few thousand rows take the code paths of a large input."""

import numpy as np
import polars as pl
import pytest

from tallybayes.tables import large_files
from tallybayes.training import frame_sources, sampling

ROW_COUNT = 4000


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(large_files, "CHUNK_BYTES", 15_000)
    monkeypatch.setattr(frame_sources, "BATCH_BYTES", 15_000)
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROW_COUNT", 900)


@pytest.fixture(scope="session")
def table():
    """A table sorted by label, so that later batches bring new classes, categories and words."""
    rng = np.random.default_rng(0)
    class_indices = np.sort(rng.integers(3, size=ROW_COUNT))
    texts = [
        " ".join(f"w{rank + 7 * class_index}" for rank in rng.zipf(1.6, 9))
        for class_index in class_indices
    ]
    row_indices = np.arange(ROW_COUNT)
    colors = np.array(["red", "blue", "gray", "teal"])
    return pl.DataFrame(
        {
            "n": row_indices,
            "size": rng.normal(3 * class_indices),
            "late": pl.Series(rng.normal(class_indices)).set(pl.Series(row_indices < 900), None),
            "rating": rng.integers(3, size=ROW_COUNT) + class_indices,
            "color": colors[class_indices + rng.integers(2, size=ROW_COUNT)],
            "member": rng.random(ROW_COUNT) < 0.3 + 0.2 * class_indices,
            "note": [f'"so",\n{text}' if i % 5 == 0 else text for i, text in enumerate(texts)],
            "y": np.array(["a", "b", "c"])[class_indices],
        }
    )


@pytest.fixture(scope="session")
def unbounded_vocabulary_table(table):
    """Texts that each contain a unique term."""
    return table.select("y", text=pl.col("note") + " u" + pl.col("n").cast(pl.String))
