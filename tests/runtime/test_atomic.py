"""The last step of writing: mount points, owners, and renames that fail or must survive a power cut."""

import errno
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastmc
from fastmc.runtime.atomic import make_folder, replacing

OWNER = 1234, 5678


def with_mounts(script):
    """Run a shell script in a mount namespace of its own, which ends with it."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("this machine gives no mount namespace")
    script = f'fastmc() {{ {shlex.quote(sys.executable)} -m fastmc "$@"; }}\n{script}'
    result = subprocess.run(["unshare", "-rm", "sh", "-ec", script], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_outputs_may_be_mount_points(run, model, train):
    for folder in "lists", "volume", "store":
        Path(folder).mkdir()
    run("recommend model.fastmc --top 1 --parts volume")
    run("recommend model.fastmc --top 1 --out outside.csv")
    Path("inside.csv").touch()
    with_mounts(
        """
        mount --bind volume lists
        fastmc recommend model.fastmc --top 3 --parts lists
        mount --bind outside.csv inside.csv
        fastmc recommend model.fastmc --top 2 --out inside.csv
        mount -t tmpfs none store
        fastmc prepare ratings.csv --out store
        fastmc prepare ratings.csv --out store
        cp -r store copy
        """
    )
    assert [file.name for file in Path("volume").iterdir()] == ["part-00000.parquet"]
    assert pd.read_parquet("volume").item.tolist() == model.recommend(n=3).item.tolist()
    assert pd.read_csv("outside.csv").item.tolist() == model.recommend(n=2).item.tolist()
    assert len(fastmc.open_store("copy")) == len(train)
    assert not list(Path().rglob(".fastmc-*"))


def test_a_folder_that_cannot_be_renamed_gets_the_files(model, tmp_path, monkeypatch):
    folder = tmp_path / "lists"
    model.recommend_to_parquet(folder, n=1)
    rename = Path.rename

    def busy(path, destination):
        if path == folder:
            raise OSError(errno.EBUSY, "Device or resource busy")
        return rename(path, destination)

    monkeypatch.setattr(Path, "rename", busy)
    model.recommend_to_parquet(folder, n=2)
    assert pd.read_parquet(folder).item.tolist() == model.recommend(n=2).item.tolist()
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "part-00000.parquet"]


def test_a_failed_rename_loses_neither_the_result_nor_the_old_output(model, tmp_path, monkeypatch):
    folder = tmp_path / "lists"
    model.recommend_to_parquet(folder, n=1)

    def denied(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "rename", denied)
    with pytest.raises(OSError, match="could not be replaced") as failure:
        model.recommend_to_parquet(folder, n=2)
    kept = Path(re.search(r"kept as (.*\.part)", str(failure.value))[1])
    assert len(pd.read_parquet(kept / "part-00000.parquet")) == 600
    assert len(pd.read_parquet(folder)) == 300


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_keeps_owners_and_modes(model, train, tmp_path):
    def write():
        model.save(tmp_path / "model.fastmc")
        model.recommend_to_parquet(tmp_path / "lists")
        fastmc.prepare(train, tmp_path / "store")

    write()
    modes = {path: 0o750 if path.is_dir() else 0o640 for path in tmp_path.rglob("*")}
    for path, mode in modes.items():
        os.chown(path, *OWNER)
        path.chmod(mode)
    write()
    assert {path: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == modes
    assert {(path.stat().st_uid, path.stat().st_gid) for path in modes} == {OWNER}


def test_folders_are_synced_once_they_hold_the_new_name(model, tmp_path, monkeypatch):
    listings = []

    def record_listing(handle):
        if os.path.samestat(os.fstat(handle), tmp_path.stat()):
            listings.append({path.name for path in tmp_path.iterdir()})

    monkeypatch.setattr(os, "fsync", record_listing)
    with replacing(tmp_path / "file") as scratch:
        scratch.write_text("new")
    model.recommend_to_parquet(tmp_path / "lists")
    make_folder(tmp_path / "runs" / "today")
    assert listings == [{"file"}, {"file", "lists"}, {"file", "lists", "runs"}]
