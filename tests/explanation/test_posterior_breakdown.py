"""Posterior breakdowns reproduce textbook examples."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb


@pytest.mark.parametrize(
    ("alpha", "prior", "likelihoods", "joint"),
    [
        (0, [6 / 15, 9 / 15], [[2 / 6, 3 / 9], [3 / 6, 1 / 9]], [1 / 15, 1 / 45]),
        (1, [7 / 17, 10 / 17], [[3 / 9, 4 / 12], [4 / 9, 2 / 12]], [28 / 459, 5 / 153]),
    ],
)
def test_breakdown_matches_li_hang_example(shared, alpha, prior, likelihoods, joint):
    table = tb.read_table(shared / "worked/li_hang.csv")
    model = tb.MixedNB(alpha=alpha, prior_alpha=alpha).fit(table.drop("y"), table["y"])
    breakdown = model.explain({"x1": 2, "x2": "S"}).worked()
    assert [factor.label for factor in breakdown.factors] == ["x1 = 2", "x2 = S"]
    assert_allclose(breakdown.prior, prior)
    assert_allclose(np.exp([factor.log_likelihoods for factor in breakdown.factors]), likelihoods)
    assert_allclose(breakdown.joint, joint)
    assert breakdown.calibrated is None


def test_breakdown_matches_watermelon_example(shared):
    table = tb.read_table(shared / "data/as-found/西瓜数据集3.0.csv")
    model = tb.MixedNB(alpha=0, ddof=1).fit(table.drop("好瓜"), table["好瓜"])
    breakdown = model.explain(table).worked()
    assert_allclose(np.exp(dict(breakdown.factors)["密度 = 0.697"]), [1.203, 1.959], rtol=1e-3)
    assert re.search(r"= joint +6.858e-05 +0.05238", repr(breakdown))
