"""Reaching a cluster's workers. Each cluster and port is one that the test opens on loopback."""

import shutil
import socket
import subprocess

import dask
import distributed
import pytest
from numpy.testing import assert_allclose

import fastmc
from fastmc import GS1MC, InputError
from tests.attacks.shops import shop
from tests.helpers import p_like

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return fastmc.prepare(shop(150, 100), tmp_path_factory.mktemp("connections") / "store")


@pytest.fixture
def port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def certificates(certificate, key):
    files = {"ca-file": certificate}
    for role in "client", "scheduler", "worker":
        files |= {f"{role}.cert": certificate, f"{role}.key": key}
    return dask.config.set({f"distributed.comm.tls.{name}": str(path) for name, path in files.items()})


def assert_fits(store, client):
    remote = GS1MC(max_iter=2).fit(store, client=client)
    local = GS1MC(max_iter=2).fit(store)
    assert_allclose(p_like(remote, store), p_like(local, store), atol=1e-4)


def test_an_adaptive_cluster_starts_a_worker_and_can_stop_it_afterwards(store):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as local:
        local.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1)
        with distributed.Client(local, set_as_default=False) as client:
            assert_fits(store, client)
            assert not client.futures


def test_tls_without_certificates(store, port, tmp_path):
    with pytest.raises(InputError, match=r"needs TLS certificates.*has none.*TLS__CA_FILE"):
        GS1MC().fit(store, client=f"tls://127.0.0.1:{port}")
    with certificates(tmp_path / "absent", tmp_path / "absent"), pytest.raises(InputError, match="cannot be read"):
        GS1MC().fit(store, client=f"tls://127.0.0.1:{port}")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_with_certificates_in_the_configuration(store, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=tmp_path, capture_output=True, check=True)
    with certificates(tmp_path / "cert.pem", tmp_path / "key.pem"):
        options = {"protocol": "tls://", "security": distributed.Security(), "processes": False}
        with distributed.LocalCluster(n_workers=1, **options, **LOOPBACK) as local:
            assert local.scheduler_address.startswith("tls://127.0.0.1")
            assert_fits(store, local.scheduler_address)


@pytest.mark.parametrize("address", ["tpc://127.0.0.1:{}", "tcp://127.0.0.1:{}x"])
def test_a_misspelt_address(store, port, address):
    with pytest.raises(InputError, match="is no scheduler's address"):
        GS1MC().fit(store, client=address.format(port))
