"""`tallybayes.posterior`."""

import math
import pickle

import pytest

import tallybayes as tb

TEST_RATES = {"prevalence": 0.01, "sensitivity": 0.99, "false_positive_rate": 0.05}
UNIFORM = {"a": 0.5, "b": 0.5}


def test_diagnostic_test_equals_explicit_prior_and_likelihood():
    result = tb.posterior(**TEST_RATES)
    assert result == pytest.approx({"ill": 1 / 6, "well": 5 / 6})
    assert result.evidence == pytest.approx(0.0594)
    assert result == tb.posterior({"ill": 0.01, "well": 0.99}, {"well": 0.05, "ill": 0.99})


def test_repeated_tests_equal_sequential_updates():
    expected = tb.posterior(tb.posterior(**TEST_RATES), {"ill": 0.01, "well": 0.95})
    assert tb.posterior(**TEST_RATES, results=["positive", "negative"]) == pytest.approx(expected)


def test_pickling_preserves_attributes():
    result = tb.posterior(**TEST_RATES)
    assert pickle.loads(pickle.dumps(result)).joint == result.joint


def test_likelihoods_of_two_observations_multiply():
    result = tb.posterior({"S": 0.3, "N": 0.7}, {"S": 0.8, "N": 0.1}, {"S": 0.6, "N": 0.05})
    assert result.joint == pytest.approx({"S": 0.144, "N": 0.0035})
    assert result.log_joint == pytest.approx({"S": -1.9379419794061366, "N": -5.654992310486769})
    assert result["S"] == pytest.approx(0.9762711864406779)


def test_small_densities_do_not_underflow():
    evidence = [{"a": 1e-6, "b": 1e-6}] * 100 + [{"a": 3, "b": 1}]
    result = tb.posterior(UNIFORM, *evidence, densities=True)
    assert result["a"] == pytest.approx(0.75)
    assert result.log_evidence == pytest.approx(100 * math.log(1e-6) + math.log(2))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([UNIFORM], {}, "at least one"),
        ([{"a": 0.5, "b": 0.6}, UNIFORM], {}, "sums to 1.1"),
        ([UNIFORM, {"a": 0.5}], {}, "one for each hypothesis"),
        ([UNIFORM, {"a": 99, "b": 5}], {}, "from 0 to 1"),
        ([UNIFORM, {"a": math.nan, "b": 1}], {}, "from 0 to 1"),
        ([UNIFORM, {"a": math.inf, "b": 1}], {"densities": True}, "non-negative density"),
        ([UNIFORM, [0.5, 0.5]], {}, "must be a dict"),
        ([UNIFORM, {"a": 0, "b": 0}], {}, "impossible"),
        ([UNIFORM, UNIFORM], {"names": ["x", "y"]}, "1 name"),
        ([UNIFORM], TEST_RATES, "cannot be combined with prior"),
        ([], {"prevalence": 0.1}, "all three"),
        ([], TEST_RATES | {"results": "maybe"}, "positive"),
    ],
)
def test_invalid_arguments_raise_input_error(args, kwargs, message):
    with pytest.raises(tb.InputError, match=message):
        tb.posterior(*args, **kwargs)
