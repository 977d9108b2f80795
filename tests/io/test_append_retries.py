"""Every rating of a night's input counts once: none is dropped with an empty file, and none comes twice."""

import gzip
import shutil
from unittest import mock

import pytest

import fastmc
from fastmc.io.preparation import appending
from tests.helpers import frame, triples
from tests.io.test_append import append, assert_same_cells

HEADER = "user,item,time\n"


def n_clicks(clicks):
    return clicks.values @ clicks.value_counts


@pytest.mark.parametrize("text", ["", "\r\n", "\ufeff", "[ ]\n", "user,item,rating\n", "user,item,rating\n1,1,\n"])
def test_a_file_without_ratings_adds_nothing_and_hides_nothing(tmp_path, text):
    quiet = tmp_path / "quiet.csv"
    quiet.write_text(text, "utf-8")
    before = append(frame((1, 1, 5)), tmp_path / "store")
    assert append(quiet, tmp_path / "store").by_user.address == before.by_user.address
    for day, order in (2, 1), (3, -1):
        busy = tmp_path / f"{day}.csv"
        busy.write_text(f"user,item,rating\n{day},1,4\n")
        quiet.write_text(text + "\n" * day, "utf-8")
        assert len(append([quiet, busy][::order], tmp_path / "store")) == day


def test_rows_below_many_blank_lines_are_not_dropped(tmp_path):
    append(frame((1, 1, 5)), tmp_path / "store")
    (tmp_path / "day.csv").write_text("\n" * 300 + "user,item,rating\n2,1,4\n")
    with pytest.raises(fastmc.InputError, match="holds no table"):
        append(tmp_path / "day.csv", tmp_path / "store")


def test_a_job_that_wrote_no_row_is_a_quiet_day(tmp_path):
    store = tmp_path / "store"
    append(frame((1, 1, 5)), store)
    for name in "logs/1", "logs/2":
        (tmp_path / name).mkdir(parents=True)
        with pytest.raises(fastmc.InputError, match="without parts"):
            append(tmp_path / name, store)
        (tmp_path / name / "_SUCCESS").touch()
    assert len(append(tmp_path / "logs/1", store)) == len(append(tmp_path / "logs/1/*.parquet", store)) == 1
    frame((2, 1, 4)).to_parquet(tmp_path / "logs/2/part-0.parquet")
    with pytest.raises(fastmc.InputError, match="no file matches"):
        append(tmp_path / "logs/2/*.csv", store)
    assert len(append(tmp_path / "logs/*", store)) == 2


def test_a_retry_counts_no_click_twice(tmp_path, train):
    files = [tmp_path / f"{day}.csv" for day in range(3)]
    for file, rows in zip(files, (train[:2000], train[1000:3000], train[:3]), strict=True):
        rows[["user", "item"]].to_csv(file, index=False)
    copy = shutil.copy(files[1], tmp_path / "downloaded again.csv")
    for source in files[0], files[0], files[:2], copy, files[2], files[2], files:
        clicks = append(source, tmp_path / "store", implicit=True)
    assert_same_cells(clicks, fastmc.read_ratings(files, implicit=True))
    for table in train[:200], train[:1], train[:1], train[:200]:
        clicks = append(table, tmp_path / "store")
    assert n_clicks(clicks) == 4003 + 201


def test_a_rating_may_return_to_an_earlier_value(tmp_path):
    for rating in 5, 1, 5:
        assert triples(append(frame((1, 1, rating)), tmp_path)) == [(1, 1, rating)]


def test_a_prepared_store_and_its_copy_know_their_files(tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "1.csv").write_text(HEADER + "1,1,1\n")
    fastmc.prepare(logs / "*.csv", tmp_path / "store", implicit=True)
    (logs / "2.csv").write_text(HEADER + "1,1,2\n")
    assert n_clicks(append(logs / "*.csv", tmp_path / "store")) == 2
    fastmc.prepare(tmp_path / "store", tmp_path / "compact")
    moved = shutil.copytree(logs, tmp_path / "moved")
    (moved / "3.csv").write_text(HEADER + "1,1,3\n")
    assert n_clicks(append(moved / "*.csv", tmp_path / "compact")) == 3


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("\ufeffToday's clicks\r\n" + HEADER, "é,{},7\r\n"),
        ("user,item", "\na,{}"),
        ("user   item\n", "a      {}\n"),
        ("", '{{"user": "a", "item": {}}}\n'),
    ],
)
def test_a_log_that_grows_adds_only_its_new_rows(tmp_path, header, row):
    log = tmp_path / "log"
    for n_rows in 2, 3, 3, 7:
        log.write_bytes((header + "".join(row.format(item % 4) for item in range(n_rows))).encode())
        clicks = append(log, tmp_path / "store", implicit=True)
        assert triples(clicks) == triples(fastmc.read_ratings(log, implicit=True))


@pytest.mark.parametrize(
    ("start", "fault"), [(HEADER + "1,1,1\n", "1,2\n"), ('{"user": 1, "item": 1}\n' * 2, '{"user": 1}\n')]
)
def test_an_error_in_a_grown_log_names_its_line(tmp_path, start, fault):
    log = tmp_path / "log"
    log.write_text(start)
    append(log, tmp_path / "store", implicit=True)
    log.write_text(start + fault)
    with pytest.raises(fastmc.InputError, match="line 3"):
        append(log, tmp_path / "store")


def test_clicks_that_cannot_be_told_from_the_old_ones_are_refused(tmp_path, train):
    log = tmp_path / "log.csv.gz"
    start = gzip.compress(train[["user", "item"]].to_csv(index=False).encode(), compresslevel=0)
    log.write_bytes(start)
    append(log, tmp_path / "store", implicit=True)
    log.write_bytes(start + gzip.compress(b"u1,1\n"))
    with pytest.raises(fastmc.InputError, match="has grown"):
        append(log, tmp_path / "store")


def test_a_file_that_arrives_during_the_first_night_waits_for_the_next(tmp_path):
    (tmp_path / "1.csv").write_text(HEADER + "1,1,1\n")
    write = appending.write_plain_store

    def write_after_an_arrival(*arguments):
        (tmp_path / "2.csv").write_text(HEADER + "1,1,2\n")
        write(*arguments)

    with mock.patch.object(appending, "write_plain_store", write_after_an_arrival):
        append(tmp_path / "*.csv", tmp_path / "store", implicit=True)
    assert n_clicks(append(tmp_path / "*.csv", tmp_path / "store")) == 2


def test_a_file_that_changes_while_it_is_read_is_refused(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(HEADER + "1,1,1\n")
    write = appending.write_plain_store

    def write_after_a_click(*arguments):
        log.write_text(log.read_text() + "1,1,2\n")
        write(*arguments)

    for n_rows in 2, 4:  # on the first night, and on a later one
        with (
            mock.patch.object(appending, "write_plain_store", write_after_a_click),
            pytest.raises(fastmc.InputError, match="has changed while it was read"),
        ):
            append(log, tmp_path / "store", implicit=True)
        assert n_clicks(append(log, tmp_path / "store", implicit=True)) == n_rows
        log.write_text(log.read_text() + "1,1,3\n")
