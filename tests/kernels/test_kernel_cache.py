"""The cache of compiled kernels: nothing that happens to its files stops a job."""

import resource
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

from fastmc.kernels.compiler import kernel
from tests.mishaps import flipped


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def fresh_kernel():
    """A kernel that has not been compiled yet, as in a new process."""

    def double(values):
        return 2 * values[0]

    return kernel(double)


def is_cached(values=None, double=None):
    double = double or fresh_kernel()
    assert double(np.array([21]) if values is None else values) == 42
    return bool(double.stats.cache_hits)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "first bit": lambda content: flipped(content, 0, bit=0),
    "machine code": lambda content: flipped(content, content.index(b"\x7fELF") + 100, bit=0),
    "last byte": lambda content: flipped(content, len(content) - 1, bit=0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    assert [is_cached(), is_cached()] == [False, True]
    (file,) = files(folder)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [is_cached(), is_cached()] == [False, True]
    assert files(folder) == [file]


def test_a_file_for_other_types_is_not_run(folder):
    floats = np.array([21.0])
    assert [is_cached(), is_cached(floats), is_cached(), is_cached(floats)] == [False, False, True, True]
    first, second = files(folder)
    shutil.copy(first, second)
    assert sorted([is_cached(), is_cached(floats)]) == [False, True]


def test_read_only_arrays_and_bounds_checks_get_versions_of_their_own(monkeypatch):
    assert not is_cached()
    assert not is_cached(np.frombuffer(np.array([21]).tobytes(), int))
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        fresh_kernel()(np.array([21])[:0])


def test_a_full_disk_leaves_no_file_and_heals(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        while_full = [is_cached(), is_cached()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (while_full, files(folder)) == ([False, False], [])
    assert [is_cached(), is_cached()] == [False, True]


def test_a_folder_that_becomes_unwritable_after_the_import():
    double = fresh_kernel()
    shutil.rmtree(double.stats.cache_path)
    Path(double.stats.cache_path).touch()  # a file in the folder's place stops even root
    assert not is_cached(double=double)
