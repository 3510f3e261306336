import numpy as np
import polars as pl
import pytest

from tallybayes import jobs


@pytest.fixture
def clean_frame():
    """Return 600 rows, labeled by `y`, that no check reports."""
    row_count = 600
    rng = np.random.default_rng(0)
    class_indices = rng.integers(2, size=row_count)
    columns = {
        "height": rng.normal(170 + 5 * class_indices, 8),
        "salary": rng.normal(50_000, 9000, row_count).astype(int),
        "color": rng.choice(["red", "green", "blue"], row_count),
        "size": rng.choice(["S", "M", "L"], row_count),
        "y": np.array(["no", "yes"])[class_indices],
    }
    return pl.DataFrame(columns)


@pytest.fixture
def get_diagnostics(tmp_path):
    """Return a function that inspects a frame and returns the diagnostic records by code."""

    def inspect_frame(frame, **kwargs):
        frame.write_csv(tmp_path / "data.csv")
        records = jobs.inspect(tmp_path / "data.csv", "y", **kwargs)["notes"]
        return {record["code"]: record for record in records}

    return inspect_frame
