"""The flags for calibration, decision rules, balancing and validation."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes import jobs


@pytest.fixture
def loan_arguments(examples):
    return examples / "loans.csv", "-y", "defaulted", "--model", "mixed"


@pytest.mark.parametrize(
    ("flags", "wrap"),
    [
        ("", lambda model: model),
        ("--calibrate", tb.Calibrated),
        ("--calibration isotonic", lambda model: tb.Calibrated(model, "isotonic")),
        ("--balance weights", tb.Balanced),
        ("--balance priors", lambda model: tb.Decision(model, priors="balanced")),
        ("--threshold yes=0.2", lambda model: tb.Decision(model, threshold=0.2)),
        (
            "--cost yes:no=5 --unsure 0.6",
            lambda model: tb.Decision(model, costs={"yes": 5}, unsure_below=0.6),
        ),
        (
            "--calibrate --recall yes=0.9 --confidence 0.8",
            lambda model: tb.Decision(tb.Calibrated(model), recall=0.9, confidence=0.8),
        ),
    ],
)
def test_wrapper_flags_match_python_estimators(cli, loan_arguments, flags, wrap):
    cli("train", *loan_arguments, *flags.split())
    table = pl.read_csv(loan_arguments[0])
    model = wrap(tb.MixedNB()).fit(table.drop("defaulted"), table["defaulted"])
    predictions = pl.DataFrame(cli("predict", "model.tb", loan_arguments[0], "--json").json)
    assert predictions["predicted"].to_list() == model.predict(table).tolist()
    np.testing.assert_allclose(predictions["p_yes"], model.predict_proba(table)[:, 1])
    accuracy = cli("evaluate", "model.tb", loan_arguments[0], "--json").json["accuracy"]
    assert accuracy == pytest.approx((predictions["predicted"] == table["defaulted"]).mean())


def test_prediction_flags_extend_the_saved_decision_rule(cli, loan_arguments):
    cli("train", *loan_arguments, "--threshold", "yes=0.2")
    flags = "--prior", "yes=0.5", "--prior", "no=0.5"
    predictions = pl.DataFrame(cli("predict", "model.tb", loan_arguments[0], *flags, "--json").json)
    expected = tb.Decision(tb.load("model.tb").estimator_, priors="balanced").predict_proba(
        pl.read_csv(loan_arguments[0])
    )
    np.testing.assert_allclose(predictions["p_yes"], expected[:, 1])
    assert ((predictions["predicted"] == "yes") == (predictions["p_yes"] >= 0.2)).all()
    assert (
        "accuracy_when_answered"
        in cli("evaluate", "model.tb", loan_arguments[0], "--unsure", "0.8").out
    )


def test_unreachable_precision_target_writes_no_model(cli, loan_arguments):
    assert "support 0." in cli("train", *loan_arguments, "--precision", "yes=0.999", code=2).err
    assert not Path("model.tb").exists()


def test_update_warns_of_stale_calibration(cli, loan_arguments):
    cli("train", *loan_arguments, "--calibrate")
    pl.read_csv(loan_arguments[0]).head(100).write_csv("more.csv")
    assert "stale" not in cli("update", "model.tb", "more.csv").err
    assert "stale" in cli("forget", "model.tb", "more.csv").err


@pytest.mark.parametrize("flags", [[], ["--cv", "loo"], ["--holdout", "0.3"], ["--group", "who"]])
@pytest.mark.slow
def test_duplicate_texts_do_not_leak_across_folds(cli, flags):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(5000, size=8)) for _ in range(150)]
    table = pl.DataFrame({"text": texts * 3, "label": [0, 1] * 225, "who": np.arange(450) // 2})
    (table if "--group" in flags else table.drop("who")).write_csv("a.csv")
    cli("report", "a.csv", "-y", "label", "--model", "multinomial", *flags)
    assert json.loads(Path("out/summary.json").read_text("utf-8"))["metrics"]["accuracy"] < 0.7


@pytest.mark.slow
def test_group_column_defines_folds_and_is_not_a_feature(cli):
    rng = np.random.default_rng(0)
    person_ids = np.repeat(np.arange(60), 5)
    features = {f"h{n}": rng.integers(25, size=60)[person_ids].astype(str) + "x" for n in range(4)}
    pl.DataFrame(features | {"person": person_ids, "y": person_ids % 2}).write_csv("a.csv")
    flags = "a.csv", "-y", "y", "--model", "categorical", "--json"
    assert cli("report", *flags, "--drop", "person").json["metrics"]["accuracy"] > 0.8
    summary = cli("report", *flags, "--group", "person", "--repeats", "2").json
    assert summary["metrics"]["accuracy"] < 0.65
    assert "person" not in [column["name"] for column in summary["data"]["columns"]]


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--calibration platt", "'--calibration' parameter must be one of 'temperature'"),
        ("--unsure 3", "'--unsure-below' parameter"),
        ("--cost yes=3 --threshold yes=0.2", "--threshold and --cost are mutually exclusive"),
        ("--balance x", "one of 'weights', 'priors', 'smote'. Got"),
        ("--balance priors --prior yes=.9 --prior no=.1", "cannot be combined with --prior"),
    ],
)
def test_errors_name_the_flag(cli, loan_arguments, flags, expected_message):
    assert expected_message in cli("train", *loan_arguments, *flags.split(), code=2).err


def test_unknown_rule_parameter_is_rejected(cli, loan_arguments):
    cli("train", *loan_arguments)
    with pytest.raises(tb.InputError, match=r'"cost" is not a parameter.*Did you mean "costs"'):
        jobs.predict("model.tb", loan_arguments[0], rule={"cost": 1})
