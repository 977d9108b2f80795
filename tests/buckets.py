"""Files in a bucket of the tests' own server, by way of Arrow alone."""

import functools
from pathlib import Path

import pyarrow.fs


@functools.cache
def _storage():
    """Arrow makes no new client while a request is open, and the server's own hooks read files too."""
    return pyarrow.fs.FileSystem.from_uri("s3://any")[0]


def put(address, content):
    storage, path = _storage(), address.removeprefix("s3://")
    with storage.open_output_stream(path, None) as stream:
        stream.write(content if isinstance(content, bytes) else content.encode())
    return address


def files_in(address):
    """The content of each file below an address, by its relative path."""
    storage, path = _storage(), address.removeprefix("s3://")
    infos = storage.get_file_info(pyarrow.fs.FileSelector(path, allow_not_found=True, recursive=True))
    files = sorted(info.path for info in infos if info.is_file)
    return {file.removeprefix(f"{path}/"): storage.open_input_file(file).read() for file in files}


def upload(folder, address):
    for file in Path(folder).rglob("*"):
        if file.is_file():
            put(f"{address}/{file.relative_to(folder)}", file.read_bytes())
    return address


def download(address, folder):
    folder.mkdir()
    for name, content in files_in(address).items():
        (folder / name).write_bytes(content)
    return folder
