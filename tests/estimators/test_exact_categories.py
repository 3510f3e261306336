"""Strings that denote the same number are distinct categories."""

import polars as pl
import pytest

import tallybayes as tb

ESTIMATORS = [tb.AutoNB, tb.MixedNB, tb.TAN]


def make_frame(codes):
    return pl.DataFrame({"code": codes})


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_codes_that_differ_in_trailing_zeros_are_distinct(estimator):
    codes = ["250", "250.0", "250.00", "V58"]
    model = estimator().fit(make_frame(codes * 30), list("abcd") * 30)
    assert [model.predict(make_frame([code]))[0] for code in codes] == list("abcd")


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unseen_code_matches_an_equal_integer(estimator):
    model = estimator().fit(make_frame(["1", "2.0", "x"] * 30), list("bca") * 30)
    assert model.predict(make_frame(["1.0", "2"])).tolist() == ["b", "c"]
