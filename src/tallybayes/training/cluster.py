"""Connecting to or starting a Dask cluster, and reporting its failures."""

import logging
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec

lazy from distributed import Client, KilledWorker
lazy from distributed.comm import CommClosedError

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.training.executors import DaskExecutor

_CONNECT_TIMEOUT_SECONDS = 15
# Polars is imported first, because importing it installs its own SIGINT handler.
_WORKER_PRELOAD = "import polars, signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connect_cluster(address: str) -> Iterator[DaskExecutor]:
    """Yield an executor on the Dask scheduler at `address`, or on a new cluster for "local"."""
    if find_spec("distributed") is None:
        raise InputError("training.cluster.not_installed")
    try:
        if address == "local":
            client = _start_local_cluster()
        else:
            client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            "training.cluster.unreachable", address=address, reason=str(error)
        ) from None
    with client:
        try:
            if not client.nthreads():
                message = Message("training.cluster.no_workers", address=address)
                logging.getLogger("tallybayes").warning(message)
            yield DaskExecutor(client)
        except KilledWorker:
            raise InputError("training.cluster.workers_killed") from None
        except CancelledError, CommClosedError:
            raise InputError("training.cluster.disconnected", address=address) from None


def _start_local_cluster() -> Client:
    # Dask cannot stop workers that are still starting.
    with _ignore_sigint():
        return Client(
            host="127.0.0.1",
            threads_per_worker=1,
            dashboard_address=None,
            # Even without a dashboard the scheduler binds a port, and its default may be in use.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            # The client reports errors and Ctrl-C once, and stops the workers.
            silence_logs=logging.CRITICAL,
            preload=[_WORKER_PRELOAD],
        )


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
