"""Estimators on Polars LazyFrames and Dask frames. Dask uses its threaded scheduler here."""

import narwhals as nw
import numpy as np
import pytest

import tallybayes as tb
from tallybayes.training import merging

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.fixture
def dd():
    dask_dataframe = pytest.importorskip("dask.dataframe")
    with pytest.importorskip("dask").config.set(scheduler="threads"):
        yield dask_dataframe


def partition_like_files(dd, frame, sizes):
    """Return a Dask frame whose partitions each have an index that starts at 0."""
    ends = np.cumsum(sizes)
    parts = [frame[end - size : end].to_pandas() for size, end in zip(sizes, ends, strict=True)]
    return dd.from_map(lambda index: parts[index], range(len(parts)))


def assert_equals_in_memory_fit(model, table, sample_weight=None):
    expected = tb.GaussianNB().fit(table[["size"]], table["y"], sample_weight)
    np.testing.assert_allclose(model.class_count_, expected.class_count_)
    np.testing.assert_allclose(model.theta_, expected.theta_)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (tb.MixedNB(), ["n", "size", "late", "rating", "color", "member", "note"]),
        (tb.TextNB(), ["note"]),
        (tb.GaussianNB(), ["size", "late"]),
    ],
)
@pytest.mark.parametrize("label_type", ["name", "frame", "series"])
def test_polars_lazy_frame_equals_eager_frame(table, model, columns, label_type):
    X = table.select(columns)
    expected = model.fit(X, table["y"]).predict_proba(X)
    y = {"name": "y", "frame": table.lazy().select("y"), "series": table["y"]}[label_type]
    lazy_frame = (X.with_columns(table["y"]) if label_type == "name" else X).lazy()
    proba = model.fit(lazy_frame, y).predict_proba(table.lazy())
    np.testing.assert_allclose(proba, expected, atol=1e-9)
    assert model.partial_fit(lazy_frame, y).class_count_.sum() == 2 * table.height


@pytest.mark.parametrize("label_type", ["series", "frame"])
def test_labels_from_other_files_align_by_partition(dd, table, label_type):
    X = partition_like_files(dd, table[["size"]], [1000, 1000, 2000])
    y = partition_like_files(dd, table[["y"]], [1000, 1000, 2000])
    model = tb.GaussianNB().fit(X, y["y"] if label_type == "series" else y)
    assert_equals_in_memory_fit(model, table)


def test_labels_with_equal_index_are_repartitioned(dd, table):
    frame = table.to_pandas()
    X = dd.from_pandas(frame[["size"]], npartitions=3)
    y = dd.from_pandas(frame["y"], npartitions=5)
    weights = dd.from_pandas(frame["rating"] + 1, npartitions=3).to_dask_array()
    assert_equals_in_memory_fit(tb.GaussianNB().fit(X, y, weights), table, table["rating"] + 1)


def test_labels_stay_aligned_after_shuffle(dd, table):
    frame = partition_like_files(dd, table, [1000] * 4).shuffle("rating", ignore_index=True)
    assert_equals_in_memory_fit(tb.GaussianNB().fit(frame[["size"]], frame["y"]), table)


@pytest.mark.parametrize("label_sizes", [[1000, 3000], [1000, 1000, 2000]])
def test_misaligned_labels_raise(dd, table, label_sizes):
    X = partition_like_files(dd, table[["size"]], [2000, 2000])
    y = partition_like_files(dd, table[["y"]], label_sizes)
    with pytest.raises(tb.InputError, match="the partitions and the index of X"):
        tb.GaussianNB().fit(X, y["y"])


def test_lazy_predictions_ignore_later_updates(dd, table):
    model = tb.GaussianNB().fit(table[["size"]], table["y"])
    expected = model.predict_proba(table)
    lazy_proba = model.predict_proba(partition_like_files(dd, table, [4000]))
    model.partial_fit(table[["size"]], table["color"])
    np.testing.assert_allclose(lazy_proba.compute(), expected)


def test_threshold_preserves_label_dtype(dd, table):
    model = tb.Decision(tb.GaussianNB(), threshold=0.3).fit(table[["size"]], table["member"])
    predictions = model.predict(partition_like_files(dd, table, [0, 4000])).compute().to_numpy()
    np.testing.assert_array_equal(predictions, model.predict(table), strict=True)


def test_unnamed_column_of_mixed_objects(dd):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame([[1], ["a"], [None], [1]] * 5)
    y = pd.Series([0, 1, 1, 0] * 5)
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        model = tb.MixedNB().fit(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3))
    assert model.kinds_ == {0: "categorical"}
    np.testing.assert_allclose(model.predict_proba(X), tb.MixedNB().fit(X, y).predict_proba(X))


def test_narwhals_lazy_frame_is_unwrapped(table):
    lazy_frame = nw.from_native(table.lazy().select("size", "y"))
    model = tb.GaussianNB().fit(lazy_frame, "y")
    assert_equals_in_memory_fit(model, table)
    np.testing.assert_array_equal(model.predict(lazy_frame), model.predict(table))


@pytest.mark.parametrize("sample_weight", [2, [1, 0.5] * 2000])
def test_lazy_frame_accepts_scalar_and_list_weights(table, sample_weight):
    model = tb.GaussianNB().fit(table[["size"]].lazy(), table["y"], sample_weight)
    assert_equals_in_memory_fit(model, table, sample_weight)


def test_column_names_are_not_regular_expressions(table):
    lazy_frame = table[["size", "y"]].rename({"size": "^s$", "y": "^y$"}).lazy()
    model = tb.GaussianNB().fit(lazy_frame, "^y$")
    assert_equals_in_memory_fit(model, table)
    np.testing.assert_array_equal(model.predict(lazy_frame), model.predict(lazy_frame.collect()))


def test_prediction_error_in_later_batch_has_absolute_row(table):
    model = tb.GaussianNB().fit(table[["size"]], table["y"])
    invalid_table = table.with_columns(table["size"].clone().scatter(3600, np.inf))
    with pytest.raises(tb.InputError, match='column "size", row 3601'):
        model.predict(invalid_table.lazy())


def test_update_error_names_partition_and_leaves_model_unchanged(dd, table):
    model = tb.GaussianNB().fit(table[["size"]], table["y"])
    invalid_table = table.select(table["size"].clone().scatter(3600, np.inf), "y")
    with pytest.raises(tb.InputError, match='partition 1, column "size", row 1601'):
        model.partial_fit(partition_like_files(dd, invalid_table, [2000, 2000]), "y")
    assert_equals_in_memory_fit(model, table)


def test_empty_lazy_frame_raises(table):
    with pytest.raises(tb.InputError, match="0 sample"):
        tb.GaussianNB().fit(table.select("size", "y").head(0).lazy(), "y")


def test_resampling_rejects_lazy_frame(table):
    model = tb.Calibrated(tb.Balanced(tb.GaussianNB(), "smote"))
    with pytest.raises(tb.InputError, match="needs all rows in memory"):
        model.fit(table.select("size", "y").lazy(), "y")


def test_update_records_vocabulary_pruning(unbounded_vocabulary_table, monkeypatch, caplog):
    monkeypatch.setattr(merging, "MAX_TERM_COUNT", 1000)
    first_rows = unbounded_vocabulary_table.head(9)
    model = tb.TextNB().fit(first_rows[["text"]], first_rows["y"])
    model.partial_fit(unbounded_vocabulary_table.lazy(), "y")
    (diagnostic,) = merging.get_pruning_diagnostics(model._model)
    assert "exceeded 1,000" in diagnostic.text
    assert diagnostic.text in caplog.text
