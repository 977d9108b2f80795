"""Failures while a file is written, and damage to a file afterwards."""

import functools
import io
import itertools
import resource
import signal
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.helpers import in_child


def check_old_files_survive(write, paths, is_killed):
    """Let `write` run out of room, or be killed, 100 bytes into each of the files that it replaces, in turn."""

    def fail_at(number):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        real_touch = Path.touch
        file_numbers = itertools.count()

        def touch_and_limit(path, **options):
            if path.suffix == ".part" and next(file_numbers) == number:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            real_touch(path, **options)

        with (
            mock.patch.object(Path, "touch", touch_and_limit),
            pytest.raises(OSError, match="File too large") as failure,
        ):
            write()
        assert any(path.name in str(failure.value) for path in paths)

    def state(path):  # the new file has the same bytes, but is another file
        return path.stat().st_ino, path.read_bytes()

    for number in range(len(paths)):
        old = {path: state(path) for path in paths}
        assert in_child(functools.partial(fail_at, number)) == (-signal.SIGXFSZ if is_killed else 0)
        assert sum(state(path) == old[path] for path in paths) == len(paths) - number
        assert is_killed or not list(paths[0].parent.glob("*.part"))


def npy_header(shape, dtype="<f4"):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    return header.getvalue()


def damaged_copies(whole):
    """Cut short; a bit flipped in each member; an array that claims to be huge; and a member that does."""
    yield from (whole[:size] for size in (0, 3, 100, len(whole) // 2, len(whole) - 1))
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {member: archive.read(member) for member in archive.infolist()}
    for member, content in members.items():
        yield flipped(whole, whole.index(content, member.header_offset) + len(content) - 1, 0)
    for header in (
        npy_header((2**40, 2, 16)),
        npy_header((2**27,)),
        npy_header((2**60,), "<U0"),
        npy_header((-1, -(2**40))),
    ):
        forged = io.BytesIO()
        with zipfile.ZipFile(forged, "w") as archive:
            for member, content in members.items():
                archive.writestr(member.filename, header if member.filename == "user_counts.npy" else content)
        yield forged.getvalue()
    sizes_offset = whole.rindex(b"PK\x01\x02") + 20  # in the last entry of the archive's directory
    yield whole[:sizes_offset] + b"\xff\xff\xff\x7f" * 2 + whole[sizes_offset + 8 :]


def flipped(content, offset, bit):
    return content[:offset] + bytes([content[offset] ^ (1 << bit)]) + content[offset + 1 :]
