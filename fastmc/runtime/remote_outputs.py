"""Outputs on object storage. A file appears whole when its upload ends, but a folder cannot be renamed."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from fastmc.errors import InputError, StorageError
from fastmc.runtime.leases import leased
from fastmc.runtime.remote_path import RemotePath, at_once
from fastmc.runtime.scratch import temporary_folder

# It lies in a folder of parts while they are exchanged. As it is no Parquet, it stops every reader of *.parquet.
INCOMPLETE = "INCOMPLETE.parquet"
_INCOMPLETE_TEXT = b"fastmc is replacing the parts in this folder. If that job has ended, run it again.\n"


def check_writable(target: RemotePath) -> None:
    """Write a hidden file beside `target`. Nothing else shows whether that is permitted."""
    if target.parent == target:
        raise InputError(f"{target} is a whole bucket. Name a file or a folder in it.")
    probe = target.with_name(f".fastmc-{secrets.token_hex(8)}.part")
    try:
        probe.write_bytes(b"")
    except StorageError as error:
        raise StorageError(f"{target} is not writable: {error}") from None
    with contextlib.suppress(StorageError):  # a single file can be written without the permission to delete
        probe.unlink()


@contextlib.contextmanager
def uploading(target: RemotePath) -> Iterator[Path]:
    """Yield a private local file, which is uploaded if the block ends without an error."""
    handle, name = tempfile.mkstemp(".part", "fastmc-", temporary_folder())
    os.close(handle)
    scratch = Path(name)
    is_kept = False
    try:
        try:
            yield scratch
        except OSError as error:
            if error.errno and not error.filename:  # else a full disk would seem to be the bucket's
                error.filename = str(scratch.parent)
            raise
        try:
            target.upload(scratch)
        except StorageError as error:
            is_kept = True
            raise StorageError(f"{error} The finished result is kept as {scratch}.") from None
    finally:
        if not is_kept:
            scratch.unlink()


@contextlib.contextmanager
def replacing_parts(target: RemotePath, check: Callable[[], object]) -> Iterator[RemotePath]:
    """Yield a scratch folder, whose Parquet files take the place of all in `target` if the block ends without an error.

    `check` raises if the old folder may not be replaced.
    """
    with leased(target) as lease:
        yield lease.scratch
        lease.confirm()
        lease.keeps_scratch = True
        try:
            check()
            _exchange_parts(lease.scratch, target)
        except (InputError, StorageError) as error:
            advice = f"The finished result is kept as {lease.scratch}. Move it before you run the job again."
            raise type(error)(f"{error} {advice}") from None
        lease.keeps_scratch = False


def _exchange_parts(scratch: RemotePath, target: RemotePath) -> None:
    """At each step, a reader finds the old parts, or the new parts, or a file that it cannot read."""
    parts = scratch.glob("*.parquet")
    kept_names = {INCOMPLETE, *(part.name for part in parts)}
    (target / INCOMPLETE).write_bytes(_INCOMPLETE_TEXT)
    at_once(lambda part: (target / part.name).copy_from(part), parts)
    at_once(RemotePath.unlink, [file for file in target.iterdir() if file.is_file() and file.name not in kept_names])
    (target / INCOMPLETE).unlink()
