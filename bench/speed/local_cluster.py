"""Dask workers on this machine, and the bytes that they move. Nothing else may use the loopback interface meanwhile."""

from contextlib import contextmanager

import dask
import psutil
from distributed import Client, LocalCluster


@contextmanager
def warm_cluster(n_workers, warm_up):
    """One-thread workers, whose kernels `warm_up(client=...)` has loaded. The scheduler is in this process."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        # Dask would close a worker for good if it is restarting again 15 s after an earlier kill.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=n_workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        warm_up(client=client)
        yield client


def moved_bytes(function):
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    function()
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
