"""Errors when a Dask cluster on the loopback interface fails during a job."""

import os
import threading

import pytest

from tallybayes.exceptions import InputError
from tallybayes.training.cluster import connect_cluster

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


def start_cluster(worker_count):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def test_partition_that_kills_every_worker_raises():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        start_cluster(1) as cluster,
        pytest.raises(
            InputError, match=r"Every worker that processed one partition .* more memory"
        ),
        connect_cluster(cluster.scheduler_address) as executor,
    ):
        executor.map(os._exit, [1])


def test_scheduler_without_workers_warns_and_its_shutdown_raises(caplog):
    with start_cluster(0) as cluster:
        shutdown_timer = threading.Timer(0.5, cluster.close)
        with (
            pytest.raises(InputError, match="disconnected or canceled the job"),
            connect_cluster(cluster.scheduler_address) as executor,
        ):
            shutdown_timer.start()
            executor.map(abs, [1])
        shutdown_timer.join()
    assert "Waiting for a worker to join" in caplog.text
