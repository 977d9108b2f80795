"""Linux's table of mounted file systems."""

import os
import re
from pathlib import Path
from typing import NamedTuple

THIS_PROCESS = Path("/proc/self")


class Mount(NamedTuple):
    root: str  # the folder of the file system that shows at the mount point
    mount_point: Path
    file_system: str  # its type, such as "ext4"
    options: list[str]  # of the file system


def read_mounts(process: Path = THIS_PROCESS) -> list[Mount]:
    """The mounts that a process sees. On another system there are none."""
    mounts = []
    for line in read_system_file(process / "mountinfo").split("\n"):
        if line:
            fields = line.split(" ")
            root, mount_point = map(_unescape, fields[3:5])
            file_system, _, options = fields[-3:]
            mounts.append(Mount(root, Path(mount_point), file_system, options.split(",")))
    return mounts


def is_mount_point(path: Path) -> bool:
    """Whether a file system, a folder or a single file is mounted at this resolved path."""
    # Only the table shows a bind mount within one file system.
    return os.path.ismount(path) or any(mount.mount_point == path for mount in read_mounts())


def is_in_memory(path: Path) -> bool:
    """Whether this resolved path lies on a RAM disk."""
    file_systems = {mount.mount_point: mount.file_system for mount in read_mounts()}  # the last one at a place shows
    nearest = next((file_systems[folder] for folder in (path, *path.parents) if folder in file_systems), None)
    return nearest in ("tmpfs", "ramfs")


def read_system_file(file: Path) -> str:
    """The text of a file in /proc or /sys, or "" if this system does not have it."""
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _unescape(path: str) -> str:
    """The table writes white space and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
