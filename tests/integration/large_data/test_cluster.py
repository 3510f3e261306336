"""Training and prediction on a Dask cluster of worker processes on the loopback interface."""

import os
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import tallybayes as tb
from tallybayes import jobs
from tallybayes.tables import large_files
from tallybayes.training import sampling

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.slow]


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        cluster.get_client() as cluster_client,
    ):
        yield cluster_client


@pytest.fixture(autouse=True)
def small_batches_on_workers(client, small_batches):
    chunk_bytes = large_files.CHUNK_BYTES
    max_row_count = sampling.MAX_SAMPLE_ROW_COUNT

    def set_limits():
        large_files.CHUNK_BYTES = chunk_bytes
        sampling.MAX_SAMPLE_ROW_COUNT = max_row_count

    client.register_worker_callbacks(set_limits)


def partition_table(table):
    """Return a Dask frame with heterogeneous partitions, one of them empty, and its rows."""
    frame = dd.from_pandas(table.to_pandas(), npartitions=7)
    dask_frame = frame[(frame["n"] < 1100) | (frame["n"] >= 1800)]
    return dask_frame, table.filter(~pl.col("n").is_between(1100, 1799))


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (tb.GaussianNB(), ["size", "late"]),
        (tb.MultinomialNB(), ["n", "rating"]),
        (tb.ComplementNB(), ["n", "rating"]),
        (tb.BernoulliNB(), ["member", "size"]),
        (tb.CategoricalNB(), ["color", "rating"]),
        (tb.TextNB(), ["note"]),
        (tb.MixedNB(), ["size", "late", "color", "member", "note"]),
    ],
)
def test_naive_bayes_equals_in_memory_fit(table, model, columns):
    dask_frame, frame = partition_table(table)
    expected = clone(model).fit(frame[columns], frame["y"])
    model.fit(dask_frame[columns], dask_frame["y"])
    proba = model.predict_proba(dask_frame[columns]).compute()
    np.testing.assert_allclose(proba, expected.predict_proba(frame[columns]), atol=1e-9)
    predictions = model.predict(dask_frame[columns]).compute()
    assert predictions.tolist() == expected.predict(frame[columns]).tolist()


@pytest.mark.parametrize(
    "model",
    [
        tb.AutoNB(),
        tb.TAN(),
        tb.SPODE(),
        tb.AODE(),
        tb.KDB(),
        tb.Decision(tb.Calibrated(tb.MixedNB("quantile")), unsure_below=0.4),
    ],
)
def test_model_with_fitted_structure_counts_each_row_once(table, model):
    dask_frame, frame = partition_table(table)
    columns = ["size", "rating"]
    model.fit(dask_frame[[*columns, "y"]], "y")
    expected = model.empty().partial_fit(frame[columns], frame["y"])
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(frame), atol=1e-9)
    assert np.mean(model.predict(dask_frame).compute() == frame["y"].to_numpy()) > 0.85


def test_killed_worker_neither_loses_nor_repeats_rows(table, client, tmp_path):
    def kill_worker_in_counting_pass(partition, log_directory):
        # Each partition is computed twice: in the sampling pass and in the counting pass.
        first_row = partition["n"].iloc[0]
        log_file = Path(log_directory, str(first_row))
        calls = (log_file.read_text() if log_file.exists() else "") + "x"
        log_file.write_text(calls)
        if first_row == 2000 and calls == "xx":
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return partition

    frame = dd.from_pandas(table.to_pandas(), npartitions=8)
    frame = frame.map_partitions(kill_worker_in_counting_pass, str(tmp_path), meta=frame._meta)
    initial_pids = set(client.run(os.getpid).values())
    model = tb.MixedNB().fit(frame, "y")
    assert (tmp_path / "2000").read_text().startswith("xxx")
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != initial_pids
    expected = tb.MixedNB().fit(table.drop("y"), table["y"])
    assert model.class_count_.tolist() == expected.class_count_.tolist()
    np.testing.assert_allclose(model.predict_proba(table), expected.predict_proba(table), atol=1e-9)


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("model_name", ["mixed", "auto"])
def test_file_jobs_on_cluster_equal_local_jobs(
    table, client, file_format, model_name, tmp_path, monkeypatch
):
    source = str(tmp_path / f"rows.{file_format}")
    getattr(table, f"write_{file_format}")(source)
    address = client.scheduler.address
    local = jobs.train(source, "y", tmp_path / "local.tb", model=model_name)
    monkeypatch.setattr("tallybayes.jobs.sources.iter_chunks", None)  # the client must read no rows
    remote = jobs.train(source, "y", tmp_path / "remote.tb", model=model_name, cluster=address)
    assert (remote.row_count, remote.diagnostics) == (local.row_count, local.diagnostics)

    output = tmp_path / "predictions.parquet"
    jobs.predict_to(tmp_path / "remote.tb", source, output, cluster=address)
    expected = tb.load(tmp_path / "local.tb").predict_proba(table)
    np.testing.assert_allclose(pl.read_parquet(output)["p_c"], expected[:, 2], atol=1e-9)
