"""Files and folders are written completely or not at all: first under a scratch name, and then renamed.

`io.writers.outputs` decides what they may replace. `remote_outputs` has the steps on object storage.
"""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from fastmc.errors import InputError
from fastmc.runtime import remote_outputs
from fastmc.runtime.file_system import copy_owner, copy_owner_and_mode, sync_folder, try_lock
from fastmc.runtime.locations import FilePath, Place, local_path, resolved
from fastmc.runtime.mounts import is_mount_point
from fastmc.runtime.remote_path import RemotePath

_SCRATCH_NAME = ".fastmc-{}.part"
_NOT_RENAMEABLE = errno.EBUSY, errno.EXDEV  # a mount point, or a folder of a container's image


def check_destination(path: FilePath) -> Place:
    """The file that writing to `path` would replace. Call it early, so that no long job is lost to a typo."""
    target = resolved(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    _check_writable(path, target, is_mount_point)
    return target


def check_folder_destination(path: FilePath) -> Place:
    """The folder that writing to `path` would replace."""
    target = resolved(path)
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file. Name a folder to write.")
    _check_writable(path, target, _must_stay_in_place)
    return target


def folder_entries(folder: Place) -> list[Place]:
    """What replacing a folder would remove, sorted by name. Scratch files and a volume's lost+found do not count."""
    entries: list[Place] = list(folder.iterdir()) if folder.exists() else []
    scratch_names = _SCRATCH_NAME.format("*")
    return sorted(entry for entry in entries if entry.name != "lost+found" and not fnmatch(entry.name, scratch_names))


def replacing(path: FilePath) -> contextlib.AbstractContextManager[Path]:
    """A local scratch file for a `with` block. It takes the place of `path` if the block ends without an error."""
    target = resolved(path)
    return remote_outputs.uploading(target) if isinstance(target, RemotePath) else _replacing_file(path, target)


@contextlib.contextmanager
def _replacing_file(path: FilePath, target: Path) -> Iterator[Path]:
    check_destination(path)
    is_folder_writable = os.access(target.parent, os.W_OK)  # a mounted file may lie in a read-only folder
    scratch = _new_scratch(target.parent if is_folder_writable else Path(tempfile.gettempdir()))
    with _removed_on_failure(path, scratch):
        scratch.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)  # the old file may be private
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
    with _kept_on_failure(path, scratch):
        _move_file(scratch, target)
    sync_folder(target.parent)


@contextlib.contextmanager
def replacing_folder(path: FilePath, check: Callable[[], object]) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of `path` if the block ends without an error.

    The caller must sync its files. `check` raises if the old folder may not be replaced. It is called before the
    block and again after it.
    """
    check()
    check_folder_destination(path)
    target = local_path(path)
    prefix = f"{zlib.crc32(os.fsencode(target.name)):08x}-"  # tells this target's scratch folders from others
    _remove_abandoned(target.parent, prefix)
    _remove_abandoned(target, "")
    scratch = _new_scratch(target if _must_stay_in_place(target) else target.parent, prefix)
    with contextlib.ExitStack() as stack:
        with _removed_on_failure(path, scratch):
            scratch.mkdir()
            stack.enter_context(try_lock(scratch))
            if target.exists():
                copy_owner(target, scratch)
                scratch.chmod(target.stat().st_mode | 0o700)
            yield scratch
            remove_scratch_files(scratch)
            sync_folder(scratch)
        with _kept_on_failure(path, scratch):
            check()
            _move_folder(scratch, target)


@contextlib.contextmanager
def scratch_folder(folder: Path, prefix: str = "") -> Iterator[Path]:
    """Yield a scratch folder inside `folder`. It goes when the block ends, and so do those of killed writers."""
    _remove_abandoned(folder, prefix)
    scratch = _new_scratch(folder, prefix)
    with _removed_on_failure(folder, scratch):
        scratch.mkdir(mode=0o700)
        with try_lock(scratch):
            yield scratch
            shutil.rmtree(scratch, ignore_errors=True)


def make_folder(folder: Place) -> None:
    """Create a folder and its missing parents, and sync them. Else a power cut could lose the files in it."""
    if isinstance(folder, RemotePath):  # there, a folder comes with its first file
        return
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for made in missing:
        sync_folder(made.parent)


def remove_scratch_files(folder: Place, is_ours: Callable[[Path], bool] = Path.is_file) -> None:
    """Remove what killed writers have left in a folder. `is_ours` protects the files of other jobs."""
    if isinstance(folder, RemotePath):  # a killed upload leaves no file
        return
    for file in folder.glob(_SCRATCH_NAME.format("*")):
        if is_ours(file):
            file.unlink(missing_ok=True)


def _must_stay_in_place(folder: Path) -> bool:
    """Whether a folder cannot or should not be renamed, so that its files are replaced instead."""
    if not folder.is_dir():
        return False
    if is_mount_point(folder) or (folder / "lost+found").exists() or not os.access(folder.parent, os.W_OK):
        return True
    return folder.samefile(os.curdir)  # the caller's shell would be left in a deleted folder


def _move_file(scratch: Path, target: Path) -> None:
    if target.exists():
        copy_owner_and_mode(target, scratch)
    try:
        scratch.replace(target)
    except OSError as error:
        if error.errno not in _NOT_RENAMEABLE or not is_mount_point(target):
            raise
        # A mounted file cannot be replaced, so it is overwritten.
        with scratch.open("rb") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        scratch.unlink()


def _move_folder(scratch: Path, target: Path) -> None:
    if not target.exists():
        scratch.rename(target)
        sync_folder(target.parent)
        return
    old_files = _local_entries(target)
    for file in scratch.iterdir():
        if (target / file.name).exists():
            copy_owner_and_mode(target / file.name, file)
        elif old_files:
            copy_owner_and_mode(old_files[0], file)
        else:
            copy_owner(target, file)
    is_inside = scratch.parent == target
    if is_inside or not _try_to_swap_folders(scratch, target):
        _swap_files(scratch, target)


def _try_to_swap_folders(scratch: Path, target: Path) -> bool:
    """Returns False if the old folder cannot be renamed. No portable call swaps two folders in one step."""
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
    sync_folder(target.parent)
    shutil.rmtree(aside, ignore_errors=True)
    return True


def _swap_files(scratch: Path, target: Path) -> None:
    """Replace the files one by one. The first by name leaves first and arrives last, so it marks a complete folder."""
    aside = _new_scratch(target)
    moves = [(file, aside / file.name) for file in _local_entries(target)]
    moves += [(file, target / file.name) for file in reversed(_local_entries(scratch))]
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
    sync_folder(target)
    for leftover in scratch, aside:
        shutil.rmtree(leftover, ignore_errors=True)


def _local_entries(folder: Path) -> list[Path]:
    return list(map(Path, folder_entries(folder)))


def _new_scratch(folder: Path, prefix: str = "") -> Path:
    return folder / _SCRATCH_NAME.format(prefix + secrets.token_hex(8))


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Remove the scratch folders of killed writers, which may be very large. A live writer holds a lock on its own."""
    for scratch in folder.glob(_SCRATCH_NAME.format(f"{prefix}*")):
        with try_lock(scratch) as is_free:
            if is_free:
                shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def _removed_on_failure(path: FilePath, scratch: Path) -> Iterator[None]:
    """If writing fails, remove the scratch. An error that names it, or no file at all, names `path` instead."""
    try:
        yield
    except BaseException as error:
        if scratch.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)
        else:
            scratch.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno:
            failed_file = Path(str(error.filename or scratch))
            if failed_file.is_relative_to(scratch):
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


@contextlib.contextmanager
def _kept_on_failure(path: FilePath, scratch: Path) -> Iterator[None]:
    """If the last step fails, keep the finished work and say where it is."""
    advice = f"The finished result is kept as {scratch}. Move it before you run the job again."
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} {advice}") from error
    except OSError as error:
        if not scratch.exists():
            raise
        raise OSError(error.errno, f"{path} could not be replaced: {error.strerror}. {advice}") from error


def _check_writable(path: FilePath, target: Place, stays_in_place: Callable[[Path], bool]) -> None:
    if isinstance(target, RemotePath):
        remote_outputs.check_writable(target)
        return
    place = target if stays_in_place(target) else target.parent
    if not place.exists() or (place.is_file() and place != target):
        raise InputError(f"{path}: the folder {place} does not exist. Create it, or name another.")
    if not os.access(place, os.W_OK):
        raise InputError(f"{path}: {place} is not writable. Name another place.")
