"""An append is whole or not at all, whatever else happens to the store."""

import itertools
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
import pytest

import fastmc
from fastmc.io.preparation.next_version import NextVersion
from fastmc.io.store.mapped_columns import MappedColumn
from fastmc.io.store.opening import read_store
from tests.helpers import frame, in_child, triples
from tests.mishaps import flipped

BASE = frame(*((user, item) for user in range(9) for item in range(5)), columns=("user", "item"))


def append(table, folder):
    return fastmc.prepare(table, folder, append=True, implicit=True, n_jobs=1)


@pytest.mark.parametrize("is_first_night", [True, False])
def test_a_kill_at_each_step_of_the_commit(tmp_path, is_first_night):
    day = pd.concat([BASE, BASE.assign(item=BASE.item + 3)])  # larger than the store, so the two are merged
    before = None if is_first_night else triples(fastmc.prepare(BASE, tmp_path / "whole", implicit=True))
    after = triples(append(day, tmp_path / "whole"))
    for n_steps in itertools.count():
        store = tmp_path / str(n_steps)
        if not is_first_night:
            fastmc.prepare(BASE, store, implicit=True)

        def killed(store=store, steps_left=iter(range(n_steps)), move=Path.replace):  # noqa: B008
            def step(file, target):
                move(file, target)
                if target.parent == store and next(steps_left, None) is None:
                    os.kill(os.getpid(), signal.SIGKILL)

            with mock.patch.object(Path, "replace", step):
                append(day, store)

        if in_child(killed) == 0:
            break
        try:
            assert triples(fastmc.open_store(store)) in (before, after)
        except fastmc.InputError:
            assert is_first_night
        assert triples(append(day, store)) == after
        assert not list(store.glob(".*"))
    assert n_steps > 6


def test_appends_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: append(BASE.assign(user=BASE.user + day), tmp_path / "store"), range(6)))
    clicks = fastmc.open_store(tmp_path / "store")
    assert clicks.values @ clicks.value_counts == 6 * len(BASE)


def test_without_a_lock_the_slower_append_is_refused(tmp_path):
    append(BASE, tmp_path)

    write = NextVersion.write

    def overtaken_write(*arguments):
        with mock.patch.object(NextVersion, "write", write):
            append(BASE[:1], tmp_path)
        return write(*arguments)

    with (
        mock.patch("fcntl.flock", side_effect=OSError),
        mock.patch.object(NextVersion, "write", overtaken_write),
        pytest.raises(fastmc.InputError, match="Another job has changed"),
    ):
        append(BASE[:2], tmp_path)
    assert append(BASE[:2], tmp_path).value_counts.tolist() == [43, 1, 1]


def test_many_appends_keep_few_files_and_disturb_no_reader(tmp_path):
    reader = fastmc.prepare(BASE, tmp_path, implicit=True)
    expected = triples(reader)
    n_handles = psutil.Process().num_fds()
    for day in range(24):
        clicks = append(frame((day, 0), (day + 1, 0), columns=BASE.columns), tmp_path)
        assert clicks.by_user.index.n_parts <= 5
    assert not (tmp_path / "by_user.columns").exists()
    assert len(list(tmp_path.iterdir())) < 120
    assert psutil.Process().num_fds() - n_handles <= 44
    assert triples(reader) == triples(pickle.loads(pickle.dumps(reader))) == expected

    read = MappedColumn.__getitem__
    lost = list(reader.by_user.index.files.values())

    def read_on_another_machine(column, cells):
        if column in lost:
            raise FileNotFoundError
        return read(column, cells)

    with mock.patch.object(MappedColumn, "__getitem__", read_on_another_machine):
        assert reader.by_user.part(slice(0, 9)).columns.tolist() == [item for _, item, _ in expected]


@pytest.mark.parametrize("mishap", ["missing", "cut", "flipped"])
def test_a_damaged_file_is_named(tmp_path, mishap):
    sound = tmp_path / "sound"
    for day in BASE, BASE[:30], BASE[:2]:
        append(day, sound)
    in_use = {"index.npz", *read_store(sound).manifest.file_names}
    for file in [file for file in sound.iterdir() if file.name in in_use]:
        store = shutil.copytree(sound, tmp_path / "store", dirs_exist_ok=True)
        whole = file.read_bytes()
        (store / file.name).unlink()
        if mishap != "missing":
            (store / file.name).write_bytes(whole[:-1] if mishap == "cut" else flipped(whole, len(whole) // 2, 7))
        with pytest.raises(fastmc.InputError, match=f"The store .* is damaged .*{file.name}"):
            append(BASE.assign(item=BASE.item + 1), store)  # so large a day makes it merge, and so read, all parts


def test_new_files_are_as_private_as_the_store(tmp_path):
    append(BASE, tmp_path)
    for file in tmp_path.iterdir():
        file.chmod(0o600)
    append(BASE[:1], tmp_path)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
