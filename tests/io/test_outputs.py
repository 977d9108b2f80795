"""The rule for outputs: what may be replaced, in Python and on the command line."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fastmc
from fastmc import report
from fastmc.io.writers import output_kinds
from fastmc.io.writers.outputs import check_output
from fastmc.io.writers.result_tables import write_table
from tests.helpers import STORED

FILES = [
    "fit ratings.csv --max-iter 2 --out out.fastmc",
    "cluster ratings.csv --max-iter 2 --model-out out.fastmc",
    "predict model.fastmc ratings.csv --out out.csv",
    "predict model.fastmc ratings.csv --interval 0.9 --out out.jsonl",
    "recommend model.fastmc --out out.parquet",
    "cluster ratings.csv --max-iter 2 --out out.tsv",
    "cluster ratings.csv --max-iter 2 --items-out out.csv",
    "detect ratings.csv --out out.csv",
    "detect ratings.csv --method uma --out out.csv",
    "detect ratings.csv --ratings-out out.csv",
    "detect ratings.csv --items-out out.parquet",
    "simulate ratings.csv --labels out.csv",
    "evaluate ratings.csv --max-iter 2 --report out.html",
]
RATINGS = ["detect ratings.csv --clean out.csv", "simulate ratings.csv --no-detect --out out.csv"]
FOLDERS = [
    "predict model.fastmc ratings.csv --parts out",
    "recommend model.fastmc --parts out",
    "prepare ratings.csv --out out",
]
OWN_RATINGS = "user,item,rating\nann,tea,5\n"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def refusal(run, tmp_path, monkeypatch):
    """The message of a command that must stop before it reads anything, and change nothing."""

    def refusal(command):
        before = contents(tmp_path)
        with monkeypatch.context() as patch:
            for name in "read_ratings", "load", "prepare":
                patch.setattr(fastmc, name, None)
            message = run(command, status=2)[1]
        assert contents(tmp_path) == before
        return message

    return refusal


@pytest.fixture
def logs(tmp_path, train):
    """The user's own ratings, named as fastmc names its parts."""
    folder = tmp_path / "out"
    folder.mkdir()
    for number in range(2):
        train[number::2].to_parquet(folder / f"part-0000{number}.parquet")
    return folder


@pytest.mark.parametrize("command", FILES)
def test_a_file_replaces_its_own_kind_and_others_only_by_force(run, refusal, command):
    out = Path(command.split()[-1])
    out.write_text(OWN_RATINGS)
    assert "--force" in refusal(command)
    run(f"{command} --force")
    written = out.read_bytes()
    inode = out.stat().st_ino
    run(command)
    assert out.read_bytes() == written != OWN_RATINGS.encode()
    assert out.stat().st_ino != inode


@pytest.mark.parametrize("command", RATINGS)
def test_a_table_of_ratings_is_replaced_only_by_force(run, refusal, command):
    run(command)
    written = Path("out.csv").read_text()
    assert "--force" in refusal(command)
    Path("out.csv").write_text(OWN_RATINGS)
    run(f"{command} --force")
    assert Path("out.csv").read_text() == written


@pytest.mark.parametrize("command", FOLDERS)
def test_a_folder_replaces_its_own_kind_and_others_only_by_force(run, refusal, logs, command):
    assert "holds part-00000.parquet" in refusal(command)
    run(f"{command} --force")
    written = contents(logs)
    assert logs / "part-00001.parquet" not in written
    run(command)
    assert contents(logs) == written
    (logs / "notes.txt").write_text("mine")
    assert "holds notes.txt" in refusal(command)
    (logs / "older").mkdir()
    assert "never empties the current folder or deletes subfolders" in refusal(f"{command} --force")


def test_an_output_of_another_kind_or_with_notes_is_kept(run, refusal):
    run("recommend model.fastmc --out lists.csv")
    assert "not a table of predictions" in refusal("predict model.fastmc ratings.csv --out lists.csv")
    pd.read_csv("lists.csv").assign(notes="call back").to_csv("lists.csv", index=False)
    assert "not a table of recommendations" in refusal("recommend model.fastmc --out lists.csv")
    run("prepare ratings.csv --out store")
    assert "only another store may replace" in refusal("recommend model.fastmc --parts store --force")
    run("fit ratings.csv --max-iter 2 --checkpoint run --out new.fastmc")
    assert "not a fastmc model" in refusal("fit ratings.csv --out run/state.npz")


@pytest.mark.parametrize("line", [1, 900, -1])
@pytest.mark.parametrize(
    ("name", "old_end", "new_end"),
    [
        ("out.jsonl", "}", ',"note":"call back"}'),
        ("out.jsonl", "}", ',"note":null}'),
        ("out.jsonl", "}", "} call back"),
        ("out.csv", "", ",call back"),
        ("out.tsv", "", "\tcall back"),
    ],
)
def test_a_table_with_a_note_on_any_line_is_kept(tmp_path, monkeypatch, line, name, old_end, new_end):
    monkeypatch.setattr(output_kinds, "_BLOCK_BYTES", 4000)
    path = tmp_path / name
    users = ["2024-01-31", 'a,"b"\t}', "two\nlines", *map(str, range(1000)), "last"]
    write_table([pd.DataFrame({"user": users, "cluster": 1, "probability": [None, *[0.5] * 1003]})], path)
    check_output(path, output_kinds.USER_CLUSTERS, overwrite=False)

    lines = path.read_text().splitlines()
    lines[line] = lines[line].removesuffix(old_end) + new_end
    path.write_text("\n".join(lines))
    with pytest.raises(fastmc.InputError, match="is not a table of users' clusters"):
        check_output(path, output_kinds.USER_CLUSTERS, overwrite=False)


@pytest.mark.parametrize(
    "command",
    [
        "predict model.fastmc out/*.parquet --parts out",
        "predict model.fastmc link.parquet --parts out",
        "recommend model.fastmc --exclude out/part-00001.parquet --parts out",
        "prepare out/*.parquet --out out",
        "detect out/*.parquet --clean link.parquet",
        "fit ratings.csv --out ratings.csv",
        "fit ratings.csv --item-features link.parquet --out out/part-00000.parquet",
    ],
)
def test_not_even_force_replaces_an_input(refusal, logs, command):
    Path("link.parquet").symlink_to(logs / "part-00000.parquet")
    assert "would overwrite the input" in refusal(f"{command} --force")


def test_python_keeps_the_users_files(model, train, held_out, logs, tmp_path):
    page = report.evaluation_page(fastmc.evaluate(model, held_out), model)
    file = tmp_path / "mine.csv"
    for write in model.save, page.save:
        file.write_text(OWN_RATINGS)
        with pytest.raises(fastmc.InputError, match="overwrite=True"):
            write(file)
        with pytest.raises(fastmc.InputError, match="overwrite must be"):
            write(file, overwrite="no")
        assert file.read_text() == OWN_RATINGS
        write(file, overwrite=True)
        write(file)
    assert file.read_text("utf-8") == page.html

    before = contents(logs)
    for write in (
        model.recommend_to_parquet,
        lambda folder, **options: model.predict_to_parquet(folder, held_out, **options),
        lambda folder, **options: fastmc.prepare(train, folder, **options),
    ):
        with pytest.raises(fastmc.InputError, match="overwrite=True"):
            write(logs)
        copy = shutil.copytree(logs, tmp_path / "copy")
        write(copy, overwrite=True)
        assert not (copy / "part-00001.parquet").exists()
        shutil.rmtree(copy)
    with pytest.raises(fastmc.InputError, match="holds their input"):
        model.predict_to_parquet(logs, logs / "*.parquet", overwrite=True)
    with pytest.raises(fastmc.InputError, match="holds their input"):
        fastmc.prepare(logs / "*.parquet", logs, overwrite=True)
    assert contents(logs) == before


def test_a_checkpoint_keeps_the_users_files(train, tmp_path):
    for name in "pattern.npz", "state.npz":
        (tmp_path / name).write_text("mine")
        with pytest.raises(fastmc.InputError, match=name):
            fastmc.GS1MC().fit(train, checkpoint=tmp_path)
        assert contents(tmp_path) == {tmp_path / name: b"mine"}
        (tmp_path / name).unlink()


def test_what_earlier_releases_wrote_is_recognised(tmp_path):
    models = list(STORED.rglob("*.fastmc"))
    assert models
    assert all(map(output_kinds.MODEL.recognises, models))
    assert all(map(output_kinds.STORE.recognises, (STORED / "store-1").iterdir()))
    for kind, header in (
        (output_kinds.PREDICTIONS, "user,item,p_like,unseen_user,unseen_item"),
        (output_kinds.LISTS, "user,item,rank,score,p_like,unseen_user,unseen_item"),
        (output_kinds.USER_CLUSTERS, "user,cluster,probability"),
        (output_kinds.SUSPECT_RATINGS, "user,item,rating,expected,direction,score"),
    ):
        (tmp_path / "old.csv").write_text(header + "\n")
        assert kind.recognises(tmp_path / "old.csv")


@pytest.mark.parametrize(
    "command",
    [
        *(command.replace(" out", " ftp://bucket/out") for command in FILES + RATINGS + FOLDERS),
        "fit ratings.csv --out new.fastmc --checkpoint ftp://bucket/run",
        "demo --pages ftp://bucket/pages",
        "fit ftp://bucket/ratings.csv --out new.fastmc",
        "recommend ftp://bucket/model.fastmc",
    ],
)
def test_commands_refuse_an_unknown_scheme(refusal, command):
    assert "but not ftp://." in refusal(command)


@pytest.mark.parametrize("address", ["ftp://bucket/name", Path("ftp://bucket/name")])
def test_python_refuses_an_unknown_scheme(model, train, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for use in (
        model.save,
        model.recommend_to_parquet,
        report.Page("").save,
        lambda path: model.predict_to_parquet(path, train),
        lambda path: model.predict_to_parquet("scores", path),
        lambda path: fastmc.prepare(train, path),
        lambda path: fastmc.GS1MC().fit(train, checkpoint=path),
        fastmc.read_ratings,
        fastmc.open_store,
        fastmc.load,
    ):
        with pytest.raises(fastmc.InputError, match="but not ftp://"):
            use(address)
    assert contents(tmp_path) == {}
