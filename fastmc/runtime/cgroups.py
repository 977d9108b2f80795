"""The memory limits that Linux control groups set: those of containers, systemd and Slurm."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fastmc.runtime.mounts import THIS_PROCESS, read_mounts, read_system_file


class _CgroupFiles(NamedTuple):
    """Where one version of cgroups keeps its figures. The usage counts every process in the group and below it."""

    limit: str
    usage: str
    reclaimable: tuple[str, ...]  # entries of memory.stat; they leave out tmpfs, which cannot be dropped


# A version is named by the type of its file system.
_VERSIONS = {
    "cgroup": _CgroupFiles(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
    "cgroup2": _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
}


def room_in_cgroups(process: Path = THIS_PROCESS) -> list[int]:
    """The bytes that are left in each group with a limit, from the process's own up to the highest that it sees."""
    rooms = (_room(folder, files) for folder, files in _groups(process))
    return [room for room in rooms if room is not None]


def _groups(process: Path) -> Iterator[tuple[Path, _CgroupFiles]]:
    """The folder of each group that the process is in, and that could limit its memory."""
    memberships = _memberships(process)
    for mount in read_mounts(process):
        version = mount.file_system
        controls_memory = version == "cgroup2" or "memory" in mount.options
        # A container may see only its own branch, mounted as if it were the whole tree.
        if controls_memory and version in memberships and memberships[version].is_relative_to(mount.root):
            own_group = memberships[version].relative_to(mount.root)
            for group in own_group, *own_group.parents:
                yield mount.mount_point / group, _VERSIONS[version]


def _memberships(process: Path) -> dict[str, PurePosixPath]:
    """The process's own group in each version."""
    groups = {}
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(.+)$", read_system_file(process / "cgroup")):
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _room(folder: Path, files: _CgroupFiles) -> int | None:
    limit = _read_number(folder / files.limit)
    if limit is None:
        return None
    entries = re.findall(r"(?m)^(\w+) (\d+)$", read_system_file(folder / "memory.stat"))
    statistics = {name: int(size) for name, size in entries}
    # Version 1 also gives the limit of the ancestors that a container cannot see.
    limit = min(limit, statistics.get("hierarchical_memory_limit", limit))
    usage = _read_number(folder / files.usage) or 0
    reclaimable = sum(statistics.get(name, 0) for name in files.reclaimable)
    return limit - max(0, usage - reclaimable)


def _read_number(file: Path) -> int | None:
    """None for "max", or if there is no such file."""
    text = read_system_file(file).strip()
    return int(text) if text.isdecimal() else None
