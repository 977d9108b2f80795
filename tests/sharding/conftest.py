import contextlib
import logging

import distributed
import pytest


@contextlib.contextmanager
def workers_in_this_process(count):
    """They share its compiled kernels, and a test can patch their code."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with (
        distributed.LocalCluster(
            n_workers=count, threads_per_worker=1, memory_limit=0, silence_logs=logging.ERROR, **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def inner_client():
    with workers_in_this_process(3) as client:
        yield client


@pytest.fixture
def own_client():
    """One worker, for a test that changes the cluster."""
    with workers_in_this_process(1) as client:
        yield client
