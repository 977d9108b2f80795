"""An S3-compatible server on loopback, for tests and benchmarks."""

import http.client
import itertools
import os
import socket
import threading
from typing import NamedTuple

_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class Request(NamedTuple):
    method: str
    path: str  # "/bucket/key"
    query: str
    n_bytes: int  # of a ranged read; otherwise 0


class S3Server:
    """moto's server, on a thread. It starts with the first bucket, and until then its port refuses connections.

    In a `with` block, the environment sends every S3 client of this process and its children there, and nowhere else.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self._port = self._socket.getsockname()[1]
        self._server = None
        self._numbers = itertools.count()
        self.requests = []
        self.allows = lambda request: True  # replace it to deny requests, or to look at the bucket before each

    def __enter__(self):
        self._old_environment = dict(os.environ)
        endpoint = f"http://127.0.0.1:{self._port}"
        os.environ.pop("AWS_PROFILE", None)
        os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(
            AWS_ENDPOINT_URL=endpoint,
            AWS_ENDPOINT_URL_S3=endpoint,
            AWS_ACCESS_KEY_ID="dummy",
            AWS_SECRET_ACCESS_KEY="dummy",
            AWS_REGION="us-east-1",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_CONFIG_FILE=os.devnull,
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        )
        return self

    def __exit__(self, *_):
        if self._server is not None:
            self._server.shutdown()
        self._socket.close()
        os.environ.clear()
        os.environ.update(self._old_environment)

    def new_bucket(self):
        """The address of an empty bucket."""
        if self._server is None:
            self._start()
        name = f"bucket-{os.getpid()}-{next(self._numbers)}"
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        connection.request("PUT", f"/{name}")
        assert connection.getresponse().status == 200
        connection.close()
        return f"s3://{name}"

    def _start(self):
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import WSGIRequestHandler, make_server

        class QuietHandler(WSGIRequestHandler):
            def log(self, *_):
                pass

        self._moto = create_backend_app("s3")
        self._lock = threading.Lock()
        self._socket.listen()
        options = {"threaded": True, "request_handler": QuietHandler, "fd": self._socket.fileno()}
        self._server = make_server("127.0.0.1", self._port, self._answer, **options)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def _answer(self, environ, start_response):
        first, _, last = environ.get("HTTP_RANGE", "bytes=1-0").removeprefix("bytes=").partition("-")
        request = Request(
            environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"], int(last) - int(first) + 1
        )
        self.requests.append(request)
        if not self.allows(request):
            start_response("403 Forbidden", [("Content-Type", "application/xml")])
            return [_DENIED]
        with self._lock:  # moto fails if a file is deleted while it is listed
            return list(self._moto(environ, start_response))
