"""The `explain` and `bayes` commands."""

import json
from pathlib import Path

import polars as pl
import pytest

import tallybayes as tb


@pytest.fixture
def model_files(cli):
    """Write text.tb, table.tb and new.csv to the working directory of `cli`."""
    tb.TextNB().fit(["free prize", "see you", "you"], ["spam", "ham", "ham"]).save("text.tb")
    table = pl.DataFrame({"age": [1.5, 2.5, 7.5, 9.5] * 6, "city": ["=a", "=a", "b", "b"] * 6})
    tb.MixedNB({"age": "gaussian"}).fit(table, [0, 0, 1, 1] * 6).save("table.tb")
    table.write_csv("new.csv")


def test_explain_text_argument(cli, model_files):
    (row,) = cli("explain", "text.tb", "--text", "FREE prize zz", "--json").json
    assert (row["row"], row["predicted"], row["second"]) == (1, "spam", "ham")
    assert sum(line["log_odds"] for line in row["lines"]) == pytest.approx(row["log_odds"])
    assert "no evidence" in cli("explain", "text.tb", "--text", "").out
    (reversed_row,) = cli(
        "explain", "text.tb", "--text", "free prize", "--classes", "ham", "spam", "--json"
    ).json
    assert reversed_row["log_odds"] == pytest.approx(-row["log_odds"])


def test_explain_reads_standard_input(cli, model_files):
    lines = cli("explain", "text.tb", "-", "--json", stdin=b"free prize\n\nyou").out.splitlines()
    rows = [(row["row"], row["has_evidence"]) for row in map(json.loads, lines)]
    assert rows == [(1, True), (2, False), (3, True)]
    assert "city = b" in cli("explain", "table.tb", "-", stdin=b"age,city\n8,b\n").out


def test_explain_prints_the_first_twenty_rows(cli, model_files):
    result = cli("explain", "table.tb", "new.csv")
    assert result.out.count("total") == 20
    assert "20 of 24" in result.err


def test_explain_writes_selected_rows_with_formulas_escaped(cli, model_files):
    cli("explain", "table.tb", "new.csv", "--row", 24, "--row", 1, "-o", "explanation.csv")
    output = pl.read_csv("explanation.csv")
    assert output["row"].to_list() == [24] * 3 + [1] * 3
    assert "'=a" in output["value"]


def test_explain_prints_posterior_breakdown(cli, model_files):
    (breakdown,) = cli("explain", "table.tb", "new.csv", "--row", 3, "--worked", "--json").json
    assert breakdown["row"] == 3
    assert breakdown["prior"] == pytest.approx([0.5, 0.5])


def test_explain_without_data_lists_top_features(cli, model_files):
    assert cli("explain", "text.tb", "--top", 1, "--json").json[0]["value"] == "you"
    assert "prize" in cli("explain", "text.tb").out
    cli("explain", "table.tb", "-o", "top.csv")
    assert set(pl.read_csv("top.csv")["feature"]) == {"age", "city"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain table.tb --text hi", "reads a table"),
        ("explain table.tb new.csv --row 0", "from 1 to 24"),
        ("explain table.tb new.csv -o new.csv", "also an input"),
        ("explain table.tb new.csv --classes 0 7", 'no class "7"'),
        ("explain table.tb new.csv --worked -o x.csv", "neither"),
        ("explain table.tb --worked", "need rows"),
        ("explain table.tb --top 0", "must be a positive integer, got 0"),
        ("bayes", "Pass --prior"),
        ("bayes --prior a=0.5,a=0.5 --evidence a=1", "twice"),
        ("bayes --prior a=1 --evidence a=x", "takes a number"),
        ("bayes --prior a=1 --evidence a=1 -o a.txt", "must end in"),
    ],
)
def test_invalid_arguments_exit_with_code_2(cli, model_files, arguments, message):
    assert message in cli(*arguments.split(), code=2).err


def test_bayes_accepts_percentages(cli):
    rates = "--prevalence", "1%", "--sensitivity", "0.99", "--false-positive-rate", "5%"
    assert cli("bayes", *rates, "--json").json["posterior"]["ill"] == pytest.approx(1 / 6)


def test_bayes_accepts_full_width_punctuation_and_writes_a_figure(cli):
    evidence = "--evidence", "免费：S=0.8，N=0.1", "--evidence", "S=0.6,N=0.05"
    output = cli("bayes", "--prior", "S=0.3,N=0.7", *evidence, "-o", "rule.png").out
    assert "× 免费" in output
    assert "0.9763" in output
    assert Path("rule.png").read_bytes().startswith(b"\x89PNG")
