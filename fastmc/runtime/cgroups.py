"""The memory limits that Linux control groups set: those of containers, systemd and Slurm."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Names(NamedTuple):
    """Where one version of cgroups keeps its figures. Usage counts every process in the group and below it."""

    limit: str
    usage: str
    reclaimable: tuple[str, ...]  # entries of memory.stat. They leave out tmpfs, which cannot be dropped.


# By the type of the file system.
_VERSIONS = {
    "cgroup": _Names("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
    "cgroup2": _Names("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
}


def room_in_cgroups(process: Path = Path("/proc/self")) -> list[int]:
    """The bytes that are left in each group with a limit, from the process's own up to the highest that it sees."""
    rooms = (_room(folder, names) for folder, names in _groups(process))
    return [room for room in rooms if room is not None]


def _groups(process: Path) -> Iterator[tuple[Path, _Names]]:
    memberships = _memberships(process)
    for version, root, mount_point in _mounts(process):
        # A container may see only its own branch, mounted as if it were the whole tree.
        if version in memberships and memberships[version].is_relative_to(root):
            own = memberships[version].relative_to(root)
            for group in own, *own.parents:
                yield mount_point / group, _VERSIONS[version]


def _memberships(process: Path) -> dict[str, PurePosixPath]:
    """The process's group in each version that could limit its memory."""
    groups = {}
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(.+)$", _text(process / "cgroup")):
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _mounts(process: Path) -> Iterator[tuple[str, str, Path]]:
    """Each mounted tree of groups: its version, the group at its top, and its folder."""
    line = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, mount_point, version, options in re.findall(line, _text(process / "mountinfo")):
        if version == "cgroup2" or "memory" in options.split(","):
            yield version, _unescaped(root), Path(_unescaped(mount_point))


def _room(folder: Path, names: _Names) -> int | None:
    limit = _number(folder / names.limit)
    if limit is None:
        return None
    statistics = {name: int(size) for name, size in re.findall(r"(?m)^(\w+) (\d+)$", _text(folder / "memory.stat"))}
    limit = min(limit, statistics.get("hierarchical_memory_limit", limit))  # version 1 tells of hidden ancestors
    used = (_number(folder / names.usage) or 0) - sum(statistics.get(name, 0) for name in names.reclaimable)
    return limit - max(0, used)


def _number(file: Path) -> int | None:
    """None for "max", or if there is no such file."""
    text = _text(file).strip()
    return int(text) if text.isdecimal() else None


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:  # another system, or a group that does not control memory
        return ""


def _unescaped(path: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
