"""A file or folder on object storage, with as much of `pathlib.Path` as fastmc uses. Arrow does the work."""

import contextlib
import fnmatch
import functools
import io
import os
import posixpath
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypeVar

from fastmc.errors import AccessDeniedError, InputError, StorageError

Task = TypeVar("Task")
Result = TypeVar("Result")

# Arrow's options for each scheme. By default, Google's client tries a silent server for 15 minutes.
SCHEMES = {"s3": "", "gs": "?retry_limit_seconds=10"}

_S3_TRIES = 5  # the pauses between them double; more outlast a longer outage, and report a dead server later
_REQUESTS_AT_ONCE = 8  # more hide more of the delay of each, and hold more data in memory
_READ_BUFFER_BYTES = 1 << 18  # a shorter read fetches this much, so that the next one needs no request
_UPLOAD_BYTES_AT_ONCE = 1 << 26  # Arrow sends them in parallel, from a copy in memory
_DENIED = (
    "The credentials are missing or wrong, or lack the permission. "
    "Set them as for your provider's tools, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)
# Arrow has one class for all failures, and gives the server's code only in the text.
_ADVICE_BY_CODE = {
    "ACCESS_DENIED": _DENIED,
    "PERMISSION_DENIED": _DENIED,
    "NETWORK_CONNECTION": "The server does not answer. Check the network, and AWS_ENDPOINT_URL if it is set.",
}


# While Arrow makes a client, all Python threads wait for the running requests. So only one thread makes it.
_connect_locks: dict[int, threading.Lock] = {}  # by process, because a fork may copy a lock that is held


class ObjectStatus(NamedTuple):
    st_size: int
    st_mtime: float  # by the server's clock


@dataclass(frozen=True, order=True)
class RemotePath:
    """Each method that looks at the storage makes a request. A folder exists while it holds something."""

    scheme: str
    path: str  # the bucket, and then the key
    _listed_info: Any = field(default=None, compare=False, repr=False)  # what a listing has told, as in `os.DirEntry`

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}"

    __fspath__ = __str__

    def __reduce__(self) -> Any:
        return RemotePath, (self.scheme, self.path)

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.scheme, f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.path)[1]

    @property
    def parent(self) -> "RemotePath":
        """A bucket is its own parent."""
        return RemotePath(self.scheme, posixpath.dirname(self.path) or self.path)

    @property
    def parents(self) -> list["RemotePath"]:
        return [] if self.parent == self else [self.parent, *self.parent.parents]

    def with_name(self, name: str) -> "RemotePath":
        return self.parent / name

    def exists(self) -> bool:
        return bool(self._info().type.name != "NotFound")

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def is_dir(self) -> bool:
        return bool(self._info().type.name == "Directory")

    def stat(self) -> ObjectStatus:
        info = self._info()
        if info.type.name == "NotFound":
            raise FileNotFoundError(f"{self}: there is no such file.")
        return ObjectStatus(info.size, info.mtime_ns / 1e9) if info.is_file else ObjectStatus(0, 0)

    def iterdir(self, recursive: bool = False) -> list["RemotePath"]:
        """The entries, sorted. They know their kind and size as of now. A missing folder has none."""
        from pyarrow.fs import FileSelector

        with self._requesting("listed") as storage:
            infos = storage.get_file_info(FileSelector(self.path, allow_not_found=True, recursive=recursive))
        return sorted(RemotePath(self.scheme, info.path.rstrip("/"), info) for info in infos)

    def glob(self, pattern: str) -> list["RemotePath"]:
        """The entries below this folder that match, by the rules of `glob.glob` with `recursive=True`."""
        name, _, rest = pattern.partition("/")
        if name == "**":  # one listing serves all the levels
            entries = self.iterdir(recursive=True)
            depth = self.path.count("/") + 1
            return [entry for entry in entries if _matches(entry.path.split("/")[depth:], pattern.split("/"))]
        matches = [entry for entry in self.iterdir() if _matches([entry.name], [name])]
        if not rest:
            return matches
        return [entry for folder in matches if folder.is_dir() for entry in folder.glob(rest)]

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        return io.BufferedReader(self.open_in_arrow(), _READ_BUFFER_BYTES)

    def open_in_arrow(self) -> Any:
        """An Arrow file with random access. Each read is a request."""
        with self._requesting("read") as storage:
            return storage.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open_in_arrow() as file, self._requesting("read"):
            return bytes(file.read())

    def read_range(self, start: int, n_bytes: int) -> bytes:
        """Fewer bytes come back if the file ends before."""
        with self.open_in_arrow() as file, self._requesting("read"):
            return bytes(file.read_at(n_bytes, min(start, file.size())))

    def write_bytes(self, content: bytes) -> None:
        """Write the file whole or not at all."""
        import pyarrow as pa

        self._write(pa.py_buffer(content))

    def upload(self, file: Path) -> None:
        """Copy a local file to this place, whole or not at all."""
        import pyarrow as pa

        with pa.memory_map(os.fsencode(file)) as mapped:
            self._write(mapped.read_buffer())

    def copy_from(self, source: "RemotePath") -> None:
        """The server makes the copy. S3 does that for up to 5 GB."""
        with self._requesting("written") as storage:
            storage.copy_file(source.path, self.path)

    def unlink(self, missing_ok: Literal[True] = True) -> None:
        with contextlib.suppress(FileNotFoundError), self._requesting("deleted") as storage:
            storage.delete_file(self.path)

    def remove_tree(self) -> None:
        with contextlib.suppress(FileNotFoundError), self._requesting("deleted") as storage:
            storage.delete_dir(self.path)

    def _write(self, content: Any) -> None:
        """Arrow's stream publishes what it has when it is closed or dropped, unless one of its own requests failed.

        So nothing else may fail while it is open: the content is ready, and Ctrl-C reaches only the main thread.
        """

        def send() -> None:
            with self._requesting("written") as storage, storage.open_output_stream(self.path, None) as stream:
                for start in range(0, content.size, _UPLOAD_BYTES_AT_ONCE):
                    stream.write(content[start : start + _UPLOAD_BYTES_AT_ONCE])
                    stream.flush()

        with ThreadPoolExecutor(1) as thread:
            thread.submit(send).result()

    def _info(self) -> Any:
        if self._listed_info is not None:
            return self._listed_info
        with self._requesting("reached") as storage:
            return storage.get_file_info(self.path)

    @contextlib.contextmanager
    def _requesting(self, verb: str) -> Iterator[Any]:
        """Yield Arrow's file system. A failure in the block gets a message with this address and the likely cause."""
        import pyarrow as pa

        settings = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_")))
        try:
            with _connect_locks.setdefault(os.getpid(), threading.Lock()):
                storage = _connect(self.scheme, self.path.partition("/")[0], settings, os.getpid())
            yield storage
        except FileNotFoundError:
            raise FileNotFoundError(f"{self}: there is no such file.") from None
        except (OSError, pa.ArrowException) as error:
            advice = next((advice for code, advice in _ADVICE_BY_CODE.items() if code in str(error)), "")
            error_class = AccessDeniedError if advice is _DENIED else StorageError
            raise error_class(f"{self} cannot be {verb}. {advice}".rstrip() + f" ({error})") from None


def at_once(request: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Make several requests at a time. They wait for the network, so their threads do not count as `n_jobs`."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(request, tasks))


@functools.lru_cache(maxsize=16)
def _connect(scheme: str, bucket: str, settings: frozenset[tuple[str, str]], process_id: int) -> Any:
    """Arrow reads the `settings` from the environment itself. A forked process must not share the connections."""
    from pyarrow.fs import FileSystem

    storage, _ = FileSystem.from_uri(f"{scheme}://{bucket}{SCHEMES[scheme]}")
    if scheme == "s3":
        storage = _s3_with_few_tries(storage.region)
    try:
        is_missing = storage.get_file_info(bucket).type.name == "NotFound"
    except OSError as error:
        if "_DENIED" not in str(error):
            raise
        is_missing = False  # a permission may cover only some folders of the bucket
    if is_missing:
        raise InputError(f"There is no bucket {scheme}://{bucket}. Check its name, or create it.")
    return storage


def _s3_with_few_tries(region: str) -> Any:
    """A file system from an address tries a hanging server for two minutes. Only such a one looks for the endpoint."""
    from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    return S3FileSystem(region=region, endpoint_override=endpoint, retry_strategy=AwsStandardS3RetryStrategy(_S3_TRIES))


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether the levels of a path match those of a pattern. No wildcard matches a leading dot."""
    if not names or not patterns:
        return not names and not patterns
    if names[0].startswith(".") and not patterns[0].startswith("."):
        return patterns[0] == "**" and _matches(names, patterns[1:])
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or _matches(names[1:], patterns) or len(names) == len(patterns) == 1
    return fnmatch.fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])
