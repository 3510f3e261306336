"""Jobs on files that are read in batches."""

import gzip
import os
from functools import partial

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes import jobs
from tallybayes.exceptions import InputError
from tallybayes.jobs import evaluation
from tallybayes.model.prediction import PROBABILITY
from tallybayes.tables import large_files
from tallybayes.training import merging

pytestmark = pytest.mark.usefixtures("small_batches")

OUTPUT_READERS = {
    "csv": partial(pl.read_csv, infer_schema_length=None),
    "parquet": pl.read_parquet,
    "jsonl": partial(pl.read_ndjson, infer_schema_length=None),
}


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "m.tb"


def write_input(table, file_format, directory):
    """Write `table` and return its path. "glob" varies the column order, with an empty file."""
    if file_format == "glob":
        for index, part in enumerate([*table.iter_slices(1500), table.head(0)]):
            columns = part.columns[::-1] if index % 2 else part.columns
            part.select(columns).write_csv(directory / f"part{index}.csv")
        return str(directory / "part*.csv")
    path = directory / f"rows.{file_format}"
    if file_format == "csv.gz":
        path.write_bytes(gzip.compress(("A title\n\n" + table.write_csv(separator=";")).encode()))
    elif file_format == "jsonl":
        table.write_ndjson(path)
    else:
        getattr(table, f"write_{file_format}")(path)
    return str(path)


@pytest.mark.parametrize("file_format", ["csv", "csv.gz", "parquet", "jsonl", "glob"])
def test_naive_bayes_equals_in_memory_fit(table, file_format, tmp_path, model_path):
    source = write_input(table, file_format, tmp_path)
    assert large_files.find_streamed_files(source)
    model, row_count, diagnostics = jobs.train(source, "y", model_path, model="mixed")
    expected = tb.MixedNB().fit(table.drop("n", "y"), table["y"])
    assert row_count == table.height
    assert model.get_column_kinds() == expected.kinds_
    assert {"row_number", "sampled"} <= {diagnostic.code for diagnostic in diagnostics}
    expected_proba = expected.predict_proba(table)
    np.testing.assert_allclose(tb.load(model_path).predict_proba(table), expected_proba, atol=1e-9)

    for suffix, read_output in OUTPUT_READERS.items():
        output = tmp_path / f"p.{suffix}"
        assert jobs.predict_to(model_path, source, output)[0] == table.height
        predictions = read_output(output)
        assert predictions["note"].to_list() == table["note"].to_list()
        np.testing.assert_allclose(predictions["p_b"], expected_proba[:, 1], atol=1e-9)
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(".p.")]


@pytest.mark.parametrize(
    ("model_name", "estimator", "columns"),
    [
        ("gaussian", tb.GaussianNB(), ["size", "rating"]),
        ("complement", tb.TextNB("complement"), ["note"]),
    ],
)
@pytest.mark.parametrize("file_format", ["parquet", "glob"])
def test_data_independent_likelihoods_need_one_pass(
    table, model_name, estimator, columns, file_format, tmp_path, model_path, monkeypatch
):
    source = write_input(table.select(*columns, "y"), file_format, tmp_path)
    monkeypatch.setattr("tallybayes.training.streaming.count_source", None)
    model = jobs.train(source, "y", model_path, model=model_name).model
    X = table[columns]
    expected_proba = estimator.fit(X, table["y"]).predict_proba(X)
    np.testing.assert_allclose(model.compute_scores(X, PROBABILITY), expected_proba, atol=1e-9)


@pytest.mark.parametrize(
    ("model_name", "settings"),
    [(None, {}), ("tan", {}), ("mixed", {"weighting": "tfidf", "calibrate": "isotonic"})],
)
def test_structure_is_fitted_on_sample_of_all_batches(
    table, model_name, settings, tmp_path, model_path
):
    source = write_input(table, "csv", tmp_path)
    model = jobs.train(source, "y", model_path, model=model_name, settings=settings).model
    assert model.class_totals[1].tolist() == table["y"].value_counts().sort("y")["count"].to_list()
    assert jobs.evaluate(model_path, source).metrics["accuracy"] > 0.97


def test_column_that_varies_in_one_row_is_kept(table, tmp_path, model_path):
    frame = table.select("size", "y", once=pl.col("n") == 3333, never=pl.lit(1))
    model = jobs.train(write_input(frame, "csv", tmp_path), "y", model_path, model="mixed").model
    assert model.column_names == ("size", "once")


def test_label_variants_and_unlabeled_rows_merge_across_batches(table, tmp_path, model_path):
    label = pl.when(pl.col("n") % 29 == 0).then(pl.col("y") + "AT").otherwise(pl.col("y") + "at")
    is_labeled = pl.col("n").is_between(1000, 2199).not_()
    frame = table.select("size", "color", y=pl.when(is_labeled).then(label))
    source = write_input(frame, "csv", tmp_path)
    model, row_count, diagnostics = jobs.train(source, "y", model_path, model="mixed")
    assert model.classes.tolist() == ["aat", "bat", "cat"]
    assert row_count == model.class_totals[1].sum() == 2800
    expected_text = "Skipped 1,200 row(s) without a label, the first at row 1002."
    assert expected_text in [diagnostic.text for diagnostic in diagnostics]


@pytest.mark.parametrize(
    ("file_format", "value", "message"),
    [
        ("csv", "tall", 'rows.csv, column "size", row 3602: "tall" is not a number'),
        ("csv.gz", "tall", 'rows.csv.gz, column "size", row 3604: "tall"'),
        ("jsonl", "tall", 'rows.jsonl, column "size", line 3601: "tall"'),
        ("glob", "tall", 'part2.csv, column "size", row 602: "tall"'),
        ("parquet", np.inf, 'rows.parquet, column "size", row 3601'),
        ("parquet", 1e200, 'rows.parquet, column "size", row 3601'),
    ],
)
def test_error_in_later_batch_names_file_and_row(
    table, file_format, value, message, tmp_path, model_path
):
    sizes = table["size"].cast(type(value)).clone().scatter(3600, value)
    source = write_input(table.with_columns(sizes), file_format, tmp_path)
    with pytest.raises(InputError, match=message):
        jobs.train(source, "y", model_path, model="mixed")
    assert not model_path.exists()


def test_files_without_rows_raise(table, tmp_path, model_path):
    for name in "a.csv", "b.csv":
        table.select("size", "y").head(0).write_csv(tmp_path / name)
    source = str(tmp_path / "?.csv")
    tb.GaussianNB().fit(table[["size"]], table["y"]).save(model_path)
    for run_job in (
        partial(jobs.train, source, "y", model_path),
        partial(jobs.update, model_path, source, "y"),
        partial(jobs.evaluate, model_path, source, "y"),
        partial(jobs.predict, model_path, source),
        partial(jobs.predict_to, model_path, source, tmp_path / "out.csv"),
    ):
        with pytest.raises(InputError, match=r"a\.csv: the table has no rows"):
            run_job()


def test_streamed_update_forget_and_evaluate(table, tmp_path, model_path, monkeypatch):
    source = write_input(table, "csv", tmp_path)
    tb.MixedNB().fit(table[::80].drop("n", "y"), table["y"][::80]).save(model_path)
    initial_proba = tb.load(model_path).predict_proba(table)

    exact_metrics = jobs.evaluate(model_path, source, "y").metrics
    monkeypatch.setattr(evaluation, "MAX_SAMPLED_SCORE_COUNT", 3000)
    sampled_metrics, dataset = jobs.evaluate(model_path, source, "y")
    assert "sampled" in [diagnostic.code for diagnostic in dataset.diagnostics]
    for name in "accuracy", "f1", "log_loss", "brier", "rows":
        assert sampled_metrics[name] == pytest.approx(exact_metrics[name])
    assert sampled_metrics["roc_auc"] == pytest.approx(exact_metrics["roc_auc"], abs=0.01)

    assert jobs.update(model_path, source, "y").model.class_totals[1].sum() == table.height + 50
    jobs.forget(model_path, source, "y")
    np.testing.assert_allclose(tb.load(model_path).predict_proba(table), initial_proba, atol=1e-9)


@pytest.mark.parametrize("model_name", ["multinomial", None])
def test_unbounded_vocabulary_keeps_most_frequent_terms(
    unbounded_vocabulary_table, model_name, tmp_path, model_path, monkeypatch
):
    monkeypatch.setattr(merging, "MAX_TERM_COUNT", 1000)
    source = write_input(unbounded_vocabulary_table, "parquet", tmp_path)
    model, _, diagnostics = jobs.train(source, "y", model_path, model=model_name)
    assert "exceeded 1,000 terms" in diagnostics[-1].text
    statistics = model.statistics[0]
    term_counts = getattr(statistics, "document_frequencies", statistics)
    assert len(term_counts.keys) <= 1000
    assert jobs.evaluate(model_path, source).metrics["accuracy"] > 0.95


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_failed_write_preserves_existing_output(table, error, tmp_path, model_path, monkeypatch):
    source = write_input(table, "csv", tmp_path)
    jobs.train(source, "y", model_path, model="mixed")
    output = tmp_path / "p.csv"
    output.write_text("earlier")

    def raise_error(_):
        raise error

    monkeypatch.setattr(os, "fsync", raise_error)
    with pytest.raises((KeyboardInterrupt, InputError)):
        jobs.predict_to(model_path, source, output)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.tb", "p.csv", "rows.csv"]
    assert output.read_text() == "earlier"


@pytest.mark.parametrize("row_count", [300, 4000])
@pytest.mark.parametrize("renaming", [{"member": "*"}, "^{}$".format], ids=["wildcard", "regex"])
def test_column_names_are_not_patterns(
    table, row_count, renaming, tmp_path, model_path, monkeypatch
):
    monkeypatch.setattr(large_files, "CHUNK_BYTES", 15_000 if row_count > 300 else 1 << 20)
    table = table[:: table.height // row_count].drop("note").with_columns(n=pl.int_range(pl.len()))

    def train_and_evaluate(frame):
        source = write_input(frame, "parquet", tmp_path)
        diagnostics = jobs.train(source, frame.columns[-1], model_path, model="mixed").diagnostics
        codes = [diagnostic.code for diagnostic in diagnostics]
        return codes, jobs.evaluate(model_path, source).metrics

    assert train_and_evaluate(table) == train_and_evaluate(table.rename(renaming))
