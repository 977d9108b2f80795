import logging

import distributed
import pytest


@pytest.fixture(scope="module")
def inner_client():
    """Three workers in this process. They share its compiled kernels, and a test can patch their code."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with (
        distributed.LocalCluster(
            n_workers=3, threads_per_worker=1, memory_limit=0, silence_logs=logging.ERROR, **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client
