"""The conditional probability tables in the report of a semi-naive model."""

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes.reporting.analysis import conditional_probabilities

pytestmark = pytest.mark.usefixtures("stub_figures")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    y = np.arange(150) % 2
    first = (rng.integers(0, 3, 150) + y) % 4
    second = (first + (rng.random(150) < 0.3) + y) % 3
    third = second + (first > 1)
    return pl.DataFrame(
        {
            "R & D": [f"a & {code}" for code in first],
            "b": [f"b{code}" for code in second],
            "c": [f"c{code}" if index % 9 else None for index, code in enumerate(third)],
            "y": y,
        }
    )


def run_report(frame, output_directory, model, **params):
    """Return the report and the rows of its probabilities.csv."""
    data = frame.write_csv().encode()
    report = tb.report(data, "y", output_directory, model=model, compare="none", cv=2, **params)
    return report, pl.read_csv(output_directory / "probabilities.csv").to_dicts()


def get_assignments(entry):
    """Return the (column, value) pairs of a CSV row, the child's first."""
    parents = [(entry.get(f"parent_{index}"), entry.get(f"value_{index}")) for index in (1, 2)]
    return ((entry["column"], entry["value"]), *(parent for parent in parents if parent[0]))


@pytest.mark.parametrize("model", ["tan", "spode", "kdb", "aode"])
def test_probabilities_are_smoothed_relative_frequencies(frame, tmp_path, model):
    report, entries = run_report(frame, tmp_path, model)
    for entry in entries:
        (column, value), *parents = get_assignments(entry)
        assert entry["levels"] == frame[column].drop_nulls().n_unique()
        for label in (0, 1):
            values = frame.filter(**dict(parents), y=label)[column].drop_nulls()
            assert entry[f"n_{label}"] == (values == value).sum()
            assert entry[f"of_{label}"] == len(values)
            expected = (entry[f"n_{label}"] + 1) / (len(values) + entry["levels"])
            assert entry[f"p_{label}"] == pytest.approx(expected)

    model_summary = report.summary["model"]
    conditionals = model_summary["conditionals"]
    assert conditionals["count"] == conditionals["written"] == len(entries)
    probabilities = {get_assignments(entry): [entry["p_0"], entry["p_1"]] for entry in entries}
    for listed in conditionals["lines"]:
        assignments = ((listed["column"], listed["level"]), *map(tuple, listed["given"]))
        assert listed["values"] == pytest.approx(probabilities[assignments])
        assert f">{listed['values'][0]:.4g}<" in report.html
    assert {importance["column"] for importance in model_summary["drivers"]} == {"R & D", "b", "c"}

    if model != "aode":  # the others' posterior is a product of the entries
        row = frame.row(1, named=True)
        joint = np.ones(2)
        for assignments, class_probabilities in probabilities.items():
            if all(row[column] == value for column, value in assignments):
                joint *= class_probabilities
        proba = tb.load(tmp_path / "model.tb").predict_proba(frame.drop("y")[1])[0]
        assert joint / joint.sum() == pytest.approx(proba)


def test_truncated_table_lists_most_frequent_entry_of_each_column(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(conditional_probabilities, "_MAX_LISTED_COUNT", 3)
    report, entries = run_report(frame, tmp_path, "tan")
    listed_entries = report.summary["model"]["conditionals"]["lines"]
    expected = {
        name: max(entry["n_0"] + entry["n_1"] for entry in entries if entry["column"] == name)
        for name in frame.columns[:-1]
    }
    assert {entry["column"]: entry["rows"] for entry in listed_entries} == expected
    assert "most frequent ones, 3 in all" in report.html


def test_rare_combinations_are_omitted_without_rows(frame, tmp_path):
    frame[1, "b"] = "Alice"
    report, entries = run_report(frame, tmp_path, "tan", rows=False)
    assert min(entry["n_0"] + entry["n_1"] for entry in entries) >= 5
    assert "Alice" not in report.html + str(report.summary) + str(entries)


def test_rerun_with_naive_model_removes_probabilities_file(frame, tmp_path):
    run_report(frame, tmp_path, "tan")
    tb.report(frame.write_csv().encode(), "y", tmp_path, model="mixed", compare="none", cv=2)
    assert not (tmp_path / "probabilities.csv").exists()
