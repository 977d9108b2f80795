"""What can befall a file: while it is written, and afterwards."""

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
        touch, begun = Path.touch, itertools.count()

        def begin(scratch, **options):
            if scratch.suffix == ".part" and next(begun) == number:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            touch(scratch, **options)

        with mock.patch.object(Path, "touch", begin), pytest.raises(OSError, match="File too large") as failure:
            write()
        assert any(path.name in str(failure.value) for path in paths)

    def state(path):  # the new file has the same bytes, but is another file
        return path.stat().st_ino, path.read_bytes()

    for number in range(len(paths)):
        old = {path: state(path) for path in paths}
        assert in_child(functools.partial(fail_at, number)) == (-signal.SIGXFSZ if is_killed else 0)
        assert sum(state(path) == old[path] for path in paths) == len(paths) - number
        assert is_killed or not list(paths[0].parent.glob("*.part"))


def npy(shape, kind="<f4"):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": kind, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def damaged_copies(whole):
    """Cut short; a bit flipped in each member; an array that claims to be huge; and a member that does."""
    yield from (whole[:size] for size in (0, 3, 100, len(whole) // 2, len(whole) - 1))
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {member: archive.read(member) for member in archive.infolist()}
    for member, content in members.items():
        yield flipped(whole, whole.index(content, member.header_offset) + len(content) - 1, 0)
    for header in npy((2**40, 2, 16)), npy((2**27,)), npy((2**60,), "<U0"), npy((-1, -(2**40))):
        with zipfile.ZipFile(forged := io.BytesIO(), "w") as archive:
            for member, content in members.items():
                archive.writestr(member.filename, header if member.filename == "user_factors.npy" else content)
        yield forged.getvalue()
    sizes = whole.rindex(b"PK\x01\x02") + 20
    yield whole[:sizes] + b"\xff\xff\xff\x7f" * 2 + whole[sizes + 8 :]


def flipped(content, place, bit):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]
