"""Files and folders are written whole or not at all. What they may replace is for `io.writers.outputs` to say."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from fastmc.errors import InputError
from fastmc.runtime.locations import FilePath, is_mount_point, local_path

_SCRATCH = ".fastmc-{}.part"
_NOT_RENAMEABLE = errno.EBUSY, errno.EXDEV  # a mount point, or a folder of a container's image


def check_destination(path: FilePath) -> Path:
    """The file that writing to `path` would replace. Call it early, so that no long job is lost to a typo."""
    target = local_path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    _check_writable(path, target if is_mount_point(target) else target.parent)
    return target


def check_folder_destination(path: FilePath) -> Path:
    """The folder that writing to `path` would replace."""
    target = local_path(path)
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file. Name a folder to write.")
    _check_writable(path, target if _must_stay(target) else target.parent)
    return target


def folder_entries(folder: Path) -> list[Path]:
    """What replacing a folder would remove, by name. Scratch and a volume's own lost+found do not count."""
    entries = sorted(folder.iterdir()) if folder.exists() else []
    return [entry for entry in entries if entry.name != "lost+found" and not entry.match(_SCRATCH.format("*"))]


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once the block has ended well."""
    target = check_destination(path)
    is_beside = os.access(target.parent, os.W_OK)  # a mounted file may lie in a read-only folder
    scratch = _new_scratch(target.parent if is_beside else Path(tempfile.gettempdir()))
    with _removed_on_failure(path, scratch):
        scratch.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)  # the old file may be private
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
    with _kept_on_failure(path, scratch):
        _move_file(scratch, target)
    _sync_folder(target.parent)


@contextlib.contextmanager
def replacing_folder(path: FilePath, check: Callable[[], object]) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of `path` once the block has ended well. Its files must be synced.

    `check` raises if the old folder may not be replaced. It is called before the block and again after it.
    """
    check()
    target = check_folder_destination(path)
    mark = f"{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned(target.parent, mark)
    _remove_abandoned(target, "")
    scratch = _new_scratch(target if _must_stay(target) else target.parent, mark)
    with contextlib.ExitStack() as stack:
        with _removed_on_failure(path, scratch):
            scratch.mkdir()
            stack.enter_context(_locked(scratch))
            if target.exists():
                _copy_owner(target, scratch)
                scratch.chmod(target.stat().st_mode | 0o700)
            yield scratch
            remove_scratch_files(scratch)
            _sync_folder(scratch)
        with _kept_on_failure(path, scratch):
            check()
            _move_folder(scratch, target)


def make_folder(folder: Path) -> None:
    """With any missing parents. Synced files are lost in a power cut, too, if their new folder is."""
    missing = [one for one in (folder, *folder.parents) if not one.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for made in missing:
        _sync_folder(made.parent)


def remove_scratch_files(folder: Path, is_ours: Callable[[Path], bool] = Path.is_file) -> None:
    """What killed writers have left in a folder. In a shared one, `is_ours` spares the files of other jobs."""
    for file in folder.glob(_SCRATCH.format("*")):
        if is_ours(file):
            file.unlink(missing_ok=True)


def _must_stay(folder: Path) -> bool:
    """Whether a folder cannot or should not be renamed, so that its files are replaced instead."""
    if not folder.is_dir():
        return False
    if is_mount_point(folder) or (folder / "lost+found").exists() or not os.access(folder.parent, os.W_OK):
        return True
    return folder.samefile(os.curdir)  # the caller's shell would be left in a deleted folder


def _move_file(scratch: Path, target: Path) -> None:
    if target.exists():
        _copy_owner(target, scratch)
        _copy_mode(target, scratch)
    try:
        scratch.replace(target)
    except OSError as error:
        if error.errno not in _NOT_RENAMEABLE or not is_mount_point(target):
            raise
        with scratch.open("rb") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        scratch.unlink()


def _move_folder(scratch: Path, target: Path) -> None:
    if not target.exists():
        scratch.rename(target)
        _sync_folder(target.parent)
        return
    old_files = folder_entries(target)
    for file in scratch.iterdir():
        if old_files:
            old = target / file.name if (target / file.name).exists() else old_files[0]
            _copy_owner(old, file)
            _copy_mode(old, file)
        else:
            _copy_owner(target, file)
    if scratch.parent == target or not _swap_folders(scratch, target):
        _swap_files(scratch, target)


def _swap_folders(scratch: Path, target: Path) -> bool:
    """False if the old folder turns out not to be renameable. No portable call swaps two folders in one step."""
    aside = target.with_name(f"{target.name}.replaced-{secrets.token_hex(4)}")
    try:
        target.rename(aside)
        scratch.rename(target)
    except BaseException as error:
        if aside.exists() and not target.exists():
            aside.rename(target)
        elif isinstance(error, OSError) and error.errno in _NOT_RENAMEABLE and not aside.exists():
            return False
        raise
    _sync_folder(target.parent)
    shutil.rmtree(aside, ignore_errors=True)
    return True


def _swap_files(scratch: Path, target: Path) -> None:
    """The first file by name leaves first and arrives last, so it is there only while the folder is complete."""
    aside = _new_scratch(target)
    moves = [(file, aside / file.name) for file in folder_entries(target)]
    moves += [(file, target / file.name) for file in reversed(folder_entries(scratch))]
    aside.mkdir()
    done = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        aside.rmdir()
        raise
    _sync_folder(target)
    for leftover in scratch, aside:
        shutil.rmtree(leftover, ignore_errors=True)


def _copy_owner(old: Path, new: Path) -> None:
    """As far as this process may: anybody can keep a group of their own, and only root an owner."""
    if sys.platform != "win32":
        status = old.stat()
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(new, owner, group, follow_symlinks=False)


def _copy_mode(old: Path, new: Path) -> None:
    with contextlib.suppress(PermissionError):  # a worker's file, or a file system without modes
        new.chmod(stat.S_IMODE(old.stat().st_mode))


def _sync_folder(folder: Path) -> None:
    """Only then does a rename survive a power cut."""
    try:
        handle = os.open(folder, os.O_RDONLY)
    except PermissionError:  # on Windows, or where a folder may be written but not listed
        return
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EROFS):  # not every file system can
            raise
    finally:
        os.close(handle)


def _new_scratch(folder: Path, mark: str = "") -> Path:
    return folder / _SCRATCH.format(mark + secrets.token_hex(8))


def _remove_abandoned(folder: Path, mark: str) -> None:
    """The scratch folders of killed writers, which may be very large."""
    for scratch in folder.glob(_SCRATCH.format(f"{mark}*")):
        with _locked(scratch) as is_free:
            if is_free:
                shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def _removed_on_failure(path: FilePath, scratch: Path) -> Iterator[None]:
    """For the writing. A full disk names no file, and the scratch's name would tell the user nothing."""
    try:
        yield
    except BaseException as error:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            scratch.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno and str(error.filename or scratch).startswith(str(scratch)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


@contextlib.contextmanager
def _kept_on_failure(path: FilePath, scratch: Path) -> Iterator[None]:
    """For the last step, whose failure must not cost the finished work."""
    way_out = f"The finished result is kept as {scratch}. Move it before you run the job again."
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} {way_out}") from error
    except OSError as error:
        if not scratch.exists():
            raise
        raise OSError(error.errno, f"{path} could not be replaced: {error.strerror}. {way_out}") from error


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Whether this process could lock the folder. The lock ends with the block, or with the process."""
    with contextlib.ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = True
        yield is_locked


def _check_writable(path: FilePath, place: Path) -> None:
    if not place.exists() or (place.is_file() and place != local_path(path)):
        raise InputError(f"{path}: the folder {place} does not exist. Create it, or name another.")
    if not os.access(place, os.W_OK):
        raise InputError(f"{path}: {place} is not writable. Name another place.")
