"""Options that specify the estimates give the textbook's posterior without `--model`."""

import polars as pl
import pytest

import tallybayes as tb


def test_laplace_smoothing_reproduces_li_hang_example_4_2(cli):
    columns = {
        "x1": [1] * 5 + [2] * 5 + [3] * 5,
        "x2": list("SMMSSSMMLLLMMLL"),
        "y": [-1, -1, 1, 1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, -1],
    }
    pl.DataFrame(columns).write_csv("a.csv")
    cli("train", "a.csv", "-y", "y", "--alpha", "1", "--prior-alpha", "1", "-o", "a.model")
    negative = 7 / 17 * 3 / 9 * 4 / 9
    positive = 10 / 17 * 4 / 12 * 2 / 12
    probabilities = tb.load("a.model").predict_proba({"x1": [2], "x2": ["S"]})
    assert probabilities[0, 0] == pytest.approx(negative / (negative + positive))
