"""Inputs, models, checkpoints and other outputs at s3:// addresses."""

import errno
import glob
import gzip
import io
import json
import signal
import threading
import traceback
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import fastmc
from fastmc import InputError
from fastmc.errors import StorageError
from fastmc.runtime import leases
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import find, resolved
from fastmc.runtime.remote_path import RemotePath, at_once
from fastmc.runtime.scratch import temporary_folder
from tests.buckets import files_in, put, upload


def rows_in(files):
    """What a reader of every *.parquet gets."""
    parts = [pd.read_parquet(io.BytesIO(content)) for name, content in files.items() if name.endswith(".parquet")]
    return pd.concat(parts, ignore_index=True)


def test_inputs_are_read_as_from_disk(bucket, train, tmp_path):
    table = train[train["item"].isin(["i1", "i2"])]
    table.to_parquet(tmp_path / "by item", partition_cols=["item"])
    (tmp_path / "by item" / "_SUCCESS").touch()
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(table[:50].to_csv(index=False).encode()))
    table[50:].to_csv(tmp_path / "b.csv", index=False)
    upload(tmp_path, bucket)
    for name in "by item", "by item/*/*.parquet", "?.csv*", "b.csv":
        remote = fastmc.read_ratings(f"{bucket}/{name}")
        pd.testing.assert_frame_equal(remote.to_frame(), fastmc.read_ratings(tmp_path / name).to_frame())
    assert len(fastmc.read_ratings([Path(bucket, "b.csv"), tmp_path / "a.csv.gz"])) == len(table)
    with pytest.raises(InputError, match=f"{bucket}/c.csv: there is no such file"):
        fastmc.read_ratings(f"{bucket}/c.csv")


def test_patterns_match_as_on_disk(bucket, tmp_path):
    for name in "a.csv", ".b.csv", "x/a.csv", "x/y/c.txt", "x/.z/a.csv", "[x]/a.csv":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    upload(tmp_path, bucket)
    for pattern in "*", ".*", "*/a.csv", "**/*", "**/a.csv", "x/**/*.txt", "**/.z/*", "[[]x]/*", "[a-b].cs?", "no/*":
        expected = glob.glob(pattern, root_dir=tmp_path, recursive=True)  # noqa: PTH207
        assert set(find(f"{bucket}/{pattern}")) == {f"{bucket}/{name}" for name in expected}, pattern


def test_threads_share_one_connection(bucket, s3_server):
    files = [resolved(f"{bucket}/{number}") for number in range(8)]
    assert not any(at_once(RemotePath.exists, files))
    checks_of_the_bucket = [request for request in s3_server.requests if f"s3:/{request.path}" == bucket]
    assert [request.method for request in checks_of_the_bucket].count("HEAD") == 1


def test_commands_read_and_write_a_bucket(run, bucket, model, train):
    put(f"{bucket}/ratings.csv", train.to_csv(index=False))
    put(f"{bucket}/genres.csv", "item,genre\n" + "".join(f"i{item},g{item % 3}\n" for item in range(120)))
    put(f"{bucket}/items.txt", "i1\ni2\n")
    model_file = f"{bucket}/models/new.fastmc"
    run(f"fit {bucket}/ratings.csv --item-features {bucket}/genres.csv --max-iter 2 --out {model_file}")
    assert "A GS1MC model" in run(f"info {model_file}")[0]
    for _ in range(2):  # the second run knows the first one's table
        out, _ = run(f"recommend {model_file} --candidates {bucket}/items.txt --out {bucket}/lists.csv --json")
    assert json.loads(out)["written"] == [f"{bucket}/lists.csv"]
    run(f"predict model.fastmc {bucket}/ratings.csv --parts {bucket}/scores")

    files = files_in(bucket)
    assert set(pd.read_csv(io.BytesIO(files["lists.csv"]))["item"]) == {"i1", "i2"}
    assert rows_in(files)["p_like"].tolist() == model.predict_frame(train)["p_like"].tolist()
    assert not [name for name in files if ".fastmc-" in name]


def test_outputs_replace_no_input_and_no_foreign_file(run, bucket, model):
    put(f"{bucket}/mine/pairs.csv", "user,item\nu1,i1\n")
    put(f"{bucket}/tree/sub/notes.txt", "mine")
    before = files_in(bucket)
    predict = f"predict model.fastmc {bucket}/mine/pairs.csv"
    assert "overwrite the input" in run(f"{predict} --force --out {bucket}//mine/./pairs.csv", status=2)[1]
    assert "overwrite the input" in run(f"{predict} --force --parts {bucket}/mine/", status=2)[1]
    refusals = {
        "holds their input": lambda: model.predict_to_parquet(f"{bucket}/mine", f"{bucket}/*/*.csv", overwrite=True),
        "is not a fastmc model": lambda: model.save(f"{bucket}/mine/pairs.csv"),
        "is a folder": lambda: model.save(f"{bucket}/mine", overwrite=True),
        "holds pairs.csv": lambda: model.recommend_to_parquet(f"{bucket}/mine"),
        "deletes subfolders": lambda: model.recommend_to_parquet(f"{bucket}/tree", overwrite=True),
        "whole bucket": lambda: model.recommend_to_parquet(bucket, overwrite=True),
    }
    for message, write in refusals.items():
        with pytest.raises(InputError, match=message):
            write()
    assert files_in(bucket) == before
    model.recommend_to_parquet(f"{bucket}/mine", overwrite=True)
    assert list(files_in(f"{bucket}/mine")) == ["part-00000.parquet"]


def test_a_fit_goes_on_from_a_remote_checkpoint(bucket, train, model, held_out):
    fastmc.GS1MC(max_iter=2).fit(train, checkpoint=f"{bucket}/run")
    assert list(files_in(bucket)) == ["run/pattern.npz", "run/state.npz"]
    fastmc.GS1MC().fit(train, checkpoint=f"{bucket}/run").save(f"{bucket}/model")
    assert (fastmc.load(f"{bucket}/model").predict_proba(held_out) == model.predict_proba(held_out)).all()
    with pytest.raises(InputError, match="is of a fit with other"):
        fastmc.GS1MC().fit(held_out, checkpoint=f"{bucket}/run")


def test_a_file_is_whole_after_an_error_or_ctrl_c(bucket, s3_server, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    old, new = b"old", bytes(11 << 20)  # Arrow sends 10 MB at a time

    def write(then=lambda: None):
        with replacing(f"{bucket}/file") as scratch:
            scratch.write_bytes(new)
            then()

    put(f"{bucket}/file", old)
    with pytest.raises(ZeroDivisionError):
        write(then=lambda: 1 / 0)
    assert not list(tmp_path.iterdir())
    s3_server.allows = lambda request: "partNumber=2" not in request.query
    with pytest.raises(StorageError, match="finished result is kept"):
        write()
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [len(new)]
    assert files_in(bucket) == {"file": old}

    def interrupt(request):
        if request.query.startswith("uploads"):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return True

    s3_server.allows = interrupt
    with pytest.raises(KeyboardInterrupt):
        write()
    assert files_in(bucket)["file"] in (old, new)


def test_readers_never_see_a_mix_of_parts(bucket, s3_server, model, train, monkeypatch):
    """The bucket is read before each request that changes it. That is what a kill at that moment would leave."""
    monkeypatch.setattr("fastmc.estimators.parquet_parts._ROWS_PER_PART", 10)
    folder = f"{bucket}/scores"
    model.predict_to_parquet(folder, train[:30])
    states = [files_in(folder)]

    def look(request):
        if request.method not in ("GET", "HEAD") and "/scores/" in request.path:
            states.append(files_in(folder))
        return True

    s3_server.allows = look
    model.predict_to_parquet(folder, train[30:50])
    old, new = states[0], files_in(folder)
    assert (len(rows_in(old)), len(rows_in(new))) == (30, 20)
    mixed = [state for state in states if state not in (old, new)]
    assert mixed
    for state in mixed:
        with pytest.raises(ValueError, match="Parquet"):
            rows_in(state)


def test_a_job_that_fails_in_its_last_step_can_be_run_again(bucket, s3_server, model):
    folder = f"{bucket}/lists"
    s3_server.allows = lambda request: request.method != "PUT" or "/lists/part-" not in request.path
    with pytest.raises(StorageError, match=f"finished result is kept as {bucket}/.fastmc-"):
        model.recommend_to_parquet(folder)
    with pytest.raises(InputError, match="lists is incomplete"):
        fastmc.read_ratings(folder, implicit=True)
    s3_server.allows = lambda request: True
    model.recommend_to_parquet(folder)
    assert list(files_in(bucket)) == ["lists/part-00000.parquet"]


def test_a_lease_keeps_rivals_out_until_it_expires(bucket, monkeypatch):
    target = resolved(f"{bucket}/folder")
    stalled = leases.Lease(target)
    assert stalled.try_to_acquire()
    with leases.leased(target.with_name("other")):
        rival = leases.Lease(target)
        assert not rival.try_to_acquire()
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    assert rival.try_to_acquire()
    with pytest.raises(StorageError, match="Another job has taken over"):
        stalled.confirm()
    rival.confirm()


def test_a_server_that_keeps_failing_is_given_up(bucket, s3_server, monkeypatch):
    monkeypatch.setattr("fastmc.runtime.remote_path._S3_TRIES", 2)
    s3_server.allows = lambda request: not request.path.endswith("/model") or 1 / 0
    with pytest.raises(StorageError, match="model cannot be reached"):
        fastmc.load(f"{bucket}/model")
    assert sum(request.path.endswith(f"{bucket[4:]}/model") for request in s3_server.requests) == 2


def test_a_full_disk_names_the_temporary_folder(bucket, model):
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("zipfile.ZipFile.writestr", side_effect=full), pytest.raises(OSError, match="No space") as failure:
        model.save(f"{bucket}/model")
    assert failure.value.filename == str(temporary_folder())
    assert not files_in(bucket)


def test_failures_name_their_cause_before_the_work(run, bucket, s3_server, model, monkeypatch):
    model.save(f"{bucket}/model")
    monkeypatch.setattr(fastmc, "read_ratings", None)
    assert "There is no bucket s3://missing." in run("fit ratings.csv --out s3://missing/model", status=2)[1]
    assert "There is no bucket s3://missing." in run("info s3://missing/ratings.csv", status=2)[1]
    s3_server.allows = lambda request: request.method in ("GET", "HEAD")
    assert f"{bucket}/new is not writable" in run(f"fit ratings.csv --out {bucket}/new", status=1)[1]
    s3_server.allows = lambda request: request.method != "GET"
    with pytest.raises(StorageError, match=r"model cannot be read\. The credentials are missing or wrong, or lack"):
        fastmc.load(f"{bucket}/model")


@pytest.mark.parametrize(
    "address",
    [
        "s3://key:hunter2@bucket/a.csv",
        "s3://key:hunter/2@bucket/a.csv",
        "s3://bucket/a.csv?X-Amz-Signature=hunter2",
        "https://key:hunter2@127.0.0.1/a.csv?signature=hunter2",
    ],
)
def test_secrets_in_an_address_are_refused_and_never_shown(run, model, train, address):
    for use in (
        model.save,
        model.recommend_to_parquet,
        lambda path: model.predict_to_parquet("scores", path),
        lambda path: fastmc.prepare(train, path),
        lambda path: fastmc.GS1MC().fit(train, checkpoint=path),
        lambda path: fastmc.GS1MC().fit(train, item_features=path),
        fastmc.GS1MC().fit,
        fastmc.read_ratings,
        fastmc.open_store,
        fastmc.load,
    ):
        with pytest.raises(InputError) as failure:
            use(address)
        assert "hunter" not in "".join(traceback.format_exception(failure.value))
    for command in "info {}", "fit ratings.csv --out {}", "recommend model.fastmc --parts {}", "doctor {}":
        assert "hunter" not in "".join(run(command.format(address), status=2))
