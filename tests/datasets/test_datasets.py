"""Downloads come from a server on loopback, which stands in for GroupLens in every test."""

import hashlib
import http.server
import io
import threading
import zipfile
from types import SimpleNamespace

import pytest

from fastmc import InputError
from fastmc.datasets import movielens
from support.datasets import data_folder
from tests.helpers import triples

TEXTS = {"100k": "1\t7\t5\t881250949\n2\t7\t1\t881250950\n", "1m": "1::7::5::881250949\n2::7::1::881250950\n"}
EXPECTED = [(1, 7, 5), (2, 7, 1)]


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    served = SimpleNamespace(files={}, asked=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            self.send_response(200 if self.path in served.files else 404)
            self.end_headers()
            self.wfile.write(served.files.get(self.path, b""))

        def log_message(self, *_):
            pass

    for size, (_, file) in movielens._MOVIELENS.items():
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(f"ml-{size}/README", "terms")
            archive.writestr(f"ml-{size}/{file}", TEXTS[size])
        served.files[f"/ml-{size}.zip"] = content.getvalue()
        monkeypatch.setitem(movielens._MOVIELENS, size, (hashlib.md5(content.getvalue()).hexdigest(), file))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        threading.Thread(target=host.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(movielens, "_GROUPLENS", f"http://127.0.0.1:{host.server_port}")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        host.shutdown()


@pytest.mark.parametrize("size", TEXTS)
def test_it_is_downloaded_once_and_in_silence(server, monkeypatch, tmp_path, capfd, caplog, size):
    monkeypatch.setenv("FASTMC_DATA", str(tmp_path / "empty"))
    with caplog.at_level("INFO", "fastmc"):
        assert [triples(movielens.load_movielens(size)) for _ in range(2)] == [EXPECTED] * 2
    assert server.asked == [f"/ml-{size}.zip"]
    assert capfd.readouterr() == ("", "")
    assert "Downloading" in caplog.text
    assert (tmp_path / f"cache/fastmc/ml-{size}/README").read_text() == "terms"


def test_a_failed_download_leaves_nothing_and_can_be_tried_again(server, monkeypatch, tmp_path):
    monkeypatch.delenv("FASTMC_DATA", raising=False)
    whole = server.files.pop("/ml-100k.zip")
    for message in "404", "MD5":
        with pytest.raises(OSError, match=f"could not be downloaded.*{message}"):
            movielens.load_movielens(cache=tmp_path)
        assert not list(tmp_path.iterdir())
        server.files["/ml-100k.zip"] = whole[:-1]
    server.files["/ml-100k.zip"] = whole
    assert triples(movielens.load_movielens(cache=tmp_path)) == EXPECTED


@pytest.mark.parametrize(("size", "shape"), [("100k", (100_000, 943, 1682)), ("1m", (1_000_209, 6040, 3706))])
def test_a_local_copy_needs_no_download(server, size, shape):
    data_folder()
    ratings = movielens.load_movielens(size)
    assert (len(ratings), len(ratings.users), len(ratings.items)) == shape
    assert server.asked == []


def test_another_size_is_refused():
    with pytest.raises(InputError, match='size must be "100k" or "1m"'):
        movielens.load_movielens("25m")


def test_an_address_is_no_cache_folder(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="not memory://"):
        movielens.load_movielens(cache="memory://bucket/cache")
    assert server.asked == []
    assert list(tmp_path.iterdir()) == []
