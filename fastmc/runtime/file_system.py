"""Calls to the operating system that not every system, file system or user may make."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

_CANNOT_SYNC = errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EROFS
_UNCHANGED = -1


def copy_owner(old: Path, new: Path) -> None:
    """As far as this process may. Anybody can keep a group of their own, but only root can keep an owner."""
    if sys.platform != "win32":
        status = old.stat()
        with contextlib.suppress(OSError):
            os.chown(new, _UNCHANGED, status.st_gid, follow_symlinks=False)
        with contextlib.suppress(OSError):
            os.chown(new, status.st_uid, _UNCHANGED, follow_symlinks=False)


def copy_owner_and_mode(old: Path, new: Path) -> None:
    copy_owner(old, new)
    with contextlib.suppress(PermissionError):  # a Dask worker owns the file, or the file system has no modes
        new.chmod(stat.S_IMODE(old.stat().st_mode))


def sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is synced."""
    try:
        handle = os.open(folder, os.O_RDONLY)
    except PermissionError:  # on Windows, or where a folder may be written but not listed
        return
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
    finally:
        os.close(handle)


@contextlib.contextmanager
def exclusive_lock(file: Path) -> Iterator[None]:
    """Wait until no other job holds this lock. The file exists only while it is held, or after a kill.

    Its folder is made if it is missing. Unlike a lock on a folder, a lock on a file also holds across NFS.
    """
    while True:
        file.parent.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                handle = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
                stack.callback(os.close, handle)
                _wait_for_lock(handle)
                if not os.path.samestat(os.fstat(handle), file.stat()):
                    continue
            except FileNotFoundError:  # the last holder has removed the file, or even the folder
                continue
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    file.unlink()
            return


def _wait_for_lock(handle: int) -> None:
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):  # the file system has no locks
            fcntl.flock(handle, fcntl.LOCK_EX)


@contextlib.contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
    """Yield whether this process could lock the folder. The lock ends with the block, or with the process."""
    with contextlib.ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = True
        yield is_locked
