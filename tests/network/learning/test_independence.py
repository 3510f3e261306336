"""`independence_test`, against SciPy."""

import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from tallybayes.network import independence_test


@pytest.mark.parametrize(("method", "power"), [("g", 0), ("chi2", 1)])
def test_statistics_match_scipy(diamond, mask_values, method, power):
    _, samples = diamond
    frame = mask_values(samples, 0.1)

    def run_scipy_test(rows):
        return chi2_contingency(pd.crosstab(rows.b, rows.c), correction=False, lambda_=power)

    expected = run_scipy_test(frame)
    marginal = independence_test(frame, "b", "c", method=method)
    assert marginal[:3] == pytest.approx((expected.statistic, expected.dof, expected.pvalue))

    conditional = independence_test(frame, "b", "c", ["a"], method=method)
    statistics = [run_scipy_test(stratum).statistic for _, stratum in frame.groupby("a")]
    assert conditional.statistic == pytest.approx(sum(statistics))
    assert conditional.degrees_of_freedom == 2
    assert conditional.rows == len(frame[["a", "b", "c"]].dropna())

    copies = {f"a{index}": frame.a for index in range(70)}
    redundant = independence_test(frame.assign(**copies), "b", "c", list(copies), method=method)
    assert redundant == pytest.approx(conditional)
