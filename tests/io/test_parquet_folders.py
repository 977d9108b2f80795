"""Parquet as Spark and pandas write it. Each table is read into memory and into a store."""

import datetime
import decimal
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

import fastmc
from fastmc.cli import app
from fastmc.io.readers.by_id import read_attributes, read_titles
from tests.helpers import frame, triples
from tests.io.stores import check_as_read, small_steps

EXPECTED = [(1, 7, 5), (1, 8, 1), (2, 7, 2), (3, 10, 4)]
TABLE = frame(*EXPECTED)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, options=None, **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.table(columns), name, **options or {})
        return name

    return write


def read(source, **options):
    """The triples, or the text of the refusal."""
    with small_steps(1):
        result = check_as_read(source, "store", **options)
    return result if isinstance(result, str) else triples(result)


def test_a_partitioned_folder_however_it_is_named(tmp_path, write):
    TABLE.assign(land="de").to_parquet("logs", partition_cols=["land", "item"])
    write("logs/_temporary/0/land=de/item=9/part-0.parquet", user=[9], rating=[1])
    for name in "_SUCCESS", "_metadata", "_common_metadata", "land=de/item=7/.part-0.parquet.crc":
        (tmp_path / "logs" / name).write_text("no table")
    from_a_shell = [sorted(tmp_path.glob(pattern)) for pattern in ("logs/*", "logs/**/*.parquet")]
    for source in "logs", "logs/", "logs/*", "logs/**", "logs/**/*.parquet", "logs/land=de/item=*", *from_a_shell:
        assert read(source) == EXPECTED
    assert read("logs/land=de/item=10") == EXPECTED[-1:]
    assert CliRunner().invoke(app, ["info", "logs"]).stdout.startswith("4 ratings")


@pytest.mark.parametrize("items", [["007", "8"], ["007", "07"], ["a/b c", "é=%20"], ["1.204", "1.20"], [2**40, -1]])
def test_a_key_keeps_its_value(items):
    table = pd.DataFrame({"user": 1, "item": items, "rating": [4.5, 1.0]})
    table.to_parquet("logs", partition_cols=["item", "rating"])
    assert read("logs") == triples(fastmc.Ratings.from_frame(table))


def test_a_null_partition_is_an_empty_cell():
    TABLE.assign(rating=pd.array([5, None, 2, 4])).to_parquet("ratings", partition_cols=["rating"])
    assert read("ratings") == [EXPECTED[0], *EXPECTED[2:]]
    TABLE.assign(item=["a", None, "a", "b"]).to_parquet("items", partition_cols=["item"])
    assert re.search("__HIVE_DEFAULT_PARTITION__.*the item id is empty", read("items"))


def test_a_key_may_be_the_time_unless_the_files_have_one(write):
    for day, rating, created in ("2024-01-02", 1, 2), ("2024-01-01", 5, 3):
        write(f"days/a={rating}/date={day}/0.parquet", user=[1], item=[1], rating=[rating])
        write(f"both/date={day}/0.parquet", user=[1], item=[1], rating=[rating], created_at=[created])
    assert read("days") == read("both", time="date") == [(1, 1, 1)]
    assert read("both") == [(1, 1, 5)]


def test_a_folder_that_only_keeps_a_file_adds_no_column(tmp_path, write):
    assert read(write("seed=1/long.parquet", who=[1, 1], what_id=[7, 8], how=[5, 1])) == EXPECTED[:2]
    assert read(write("seed=1/wide.parquet", user=[1], a=[5]), layout="wide") == [(1, "a", 5)]
    (tmp_path / "seed=1/plain.csv").write_text("1,7,5\n1,8,1\n")
    assert read("seed=1/plain.csv") == EXPECTED[:2]


def test_partitioned_text(tmp_path):
    for item, rows in TABLE.groupby("item"):
        (tmp_path / f"logs/item={item}").mkdir(parents=True)
        rows[["user", "rating"]].to_csv(f"logs/item={item}/part-00000.csv", index=False)
    assert read("logs") == read("logs/*/*.csv") == EXPECTED


def test_other_folders_are_refused(tmp_path):
    TABLE.to_parquet("logs", partition_cols=["item"])
    (tmp_path / "logs/notes.txt").write_text("9,9,9")
    assert read(re.search('pattern such as "(.*)"', read("logs"))[1]) == EXPECTED
    (tmp_path / "logs/_delta_log").mkdir()
    for source in "logs", "logs/**/*.parquet":
        assert "versioned table" in read(source)


def test_partitioned_pairs():
    model = fastmc.GS1MC(max_iter=1).fit(TABLE)
    model.save("model.fastmc")
    pairs = TABLE[["user", "item"]]
    pairs.to_parquet("pairs", partition_cols=["item"])
    model.predict_to_parquet("out", "pairs")
    assert CliRunner().invoke(app, ["predict", "model.fastmc", "pairs", "--out", "out.parquet"]).exit_code == 0
    for name in "out", "out.parquet":
        predicted = pd.read_parquet(name).sort_values(["user", "item"])
        assert predicted.p_like.tolist() == model.predict_frame(pairs).p_like.tolist()


def test_pairs_to_exclude_may_be_partitioned_by_user():
    model = fastmc.GS1MC(max_iter=1).fit(TABLE)
    model.save("model.fastmc")
    pd.DataFrame({"user": [2], "item": [10]}).to_parquet("seen", partition_cols=["user"])
    command = ["recommend", "model.fastmc", "--exclude", "seen", "--out", "lists.parquet"]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert pd.read_parquet("lists.parquet").query("item == 10").user.tolist() == [1]


def test_features_and_titles_in_a_folder(write):
    items = pd.DataFrame({"item": [7, 8, 10], "title": ["a", "b", "c"], "year": [1995, 2001, 1995]})
    items.to_parquet("items", partition_cols=["year"])
    write("items/empty.parquet")
    assert read_attributes("items", "item").year.to_dict() == {7: 1995, 8: 2001, 10: 1995}
    assert read_titles("items").to_dict() == {7: "a", 8: "b", 10: "c"}
    write("items/year=2002/0.parquet", item=[None], title=["d"])
    with pytest.raises(fastmc.InputError, match=r"year=2002/0\.parquet, row 0 .* id is empty"):
        read_titles("items")


BIG = 12345678901
TYPED_IDS = {
    "floats": (pa.array([float(BIG), 7.0]), [7, BIG]),
    "unsigned": (pa.array([BIG, 2**63], pa.uint64()), [7, BIG, 2**63]),
    "narrow": (pa.array([7, 8], pa.uint8()), [7, 8, BIG]),
    "decimals": (pa.array([decimal.Decimal(BIG), decimal.Decimal(7)], pa.decimal128(15, 2)), [7, BIG]),
    "text": (pa.array(["007", str(BIG)], pa.large_string()), ["007", str(BIG), "7"]),
    "bytes": (pa.array([b"007", b"7"]), ["007", str(BIG), "7"]),
    "dictionary": (pa.array(["007", "7"]).dictionary_encode(), ["007", str(BIG), "7"]),
}


@pytest.mark.parametrize("kind", TYPED_IDS)
@pytest.mark.parametrize("first", [pa.int64(), pa.float64()], ids=str)
def test_parts_of_other_types(write, kind, first):
    ids, expected = TYPED_IDS[kind]
    write("logs/0.parquet", user=pa.array([7, BIG], first), item=[1, 1], rating=[1, 5])
    write("logs/1.parquet", user=ids, item=[2, 2], rating=[1.5, 5.0])
    rows = read("logs")
    assert sorted({user for user, _, _ in rows}) == expected
    assert sorted(rating for _, _, rating in rows) == [1, 1.5, 5, 5]


@pytest.mark.parametrize("other", [7, 7.0, "x"])
def test_a_rounded_id_is_refused_beside_any_part(write, other):
    write("logs/0.parquet", user=np.float32([BIG]), item=[1], rating=[1])
    write("logs/1.parquet", user=[other], item=[1], rating=[5])
    assert re.search("exact integer|lost digits", read("logs"))


def test_a_text_file_does_not_respell_the_ids_of_another(write, saved):
    typed = write("a.parquet", user=["7.0", " x"], item=[1, 1], rating=[1, 2])
    text = saved("user,item,rating\n7.0,2,5\n x,2,4\n")
    assert read([typed, text]) == [(" x", 1, 2), ("7", 2, 5), ("7.0", 1, 1), ("x", 2, 4)]


def test_categories_and_empty_parts(write):
    write("logs/0.parquet")
    write("logs/3.parquet", user=[], item=[], rating=[], time=[])
    for part in 1, 2:
        users = pd.Categorical([f"{part}-{number}" for number in range(100)])
        pd.DataFrame({"user": users, "item": 1, "rating": part}).to_parquet(f"logs/{part}.parquet")
    assert read("logs") == sorted((f"{part}-{number}", 1, part) for part in (1, 2) for number in range(100))


def test_times_of_spark_and_of_other_units(write):
    times = [datetime.datetime(year, 1, 1) for year in (9999, 2020, 1)]
    int96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write("logs/0.parquet", int96, user=[1] * 3, item=[1] * 3, rating=[5, 2, 1], time=times)
    write("logs/1.parquet", user=[1], item=[1], rating=[3], time=pa.array([0], pa.timestamp("ms", "Asia/Tokyo")))
    write("logs/2.parquet", user=[1], item=[1], rating=[4], time=[datetime.date(2024, 1, 1)])
    assert read("logs/0.parquet") == read("logs") == [(1, 1, 5)]


def test_a_damaged_page_is_refused(tmp_path, write):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    path = tmp_path / write("r.parquet", options, user=["alice", "bob"], item=[1, 2], rating=[1, 5])
    path.write_bytes(path.read_bytes().replace(b"alice", b"alicf"))
    assert "checksum" in read(path)


@pytest.mark.parametrize("arrow_type", [pa.uuid(), pa.binary(16)], ids=str)
def test_uuids_are_text(write, arrow_type):
    ids = [uuid.UUID(int=0), uuid.UUID(int=3**80)]
    users = pa.array([id_.bytes for id_ in ids], arrow_type)
    path = write("r.parquet", {"store_schema": False}, user=users, item=[1, 1], rating=[1, 5])
    assert read(path) == [(str(ids[0]), 1, 1), (str(ids[1]), 1, 5)]


@pytest.mark.parametrize("name", ["user", "who", None])
@pytest.mark.parametrize("index", [pd.RangeIndex(5, 1, -2), pd.Index([5, 3])], ids=["range", "stored"])
def test_the_index_of_a_wide_frame(name, index):
    pd.DataFrame({"a": [1, 2], "b": [None, 4]}, index.rename(name)).to_parquet("wide.parquet")
    assert read("wide.parquet", layout="wide") == [(3, "a", 2), (3, "b", 4), (5, "a", 1)]


def test_slices_of_a_wide_frame_are_numbered_on():
    wide = pd.DataFrame({"a": [5, 5, 1, 1]})
    wide[:2].to_parquet("0.parquet")
    wide[2:].to_parquet("1.parquet")
    assert read("*.parquet", layout="wide") == [(0, "a", 5), (1, "a", 5), (2, "a", 1), (3, "a", 1)]


def test_the_index_of_a_long_frame():
    TABLE.set_axis(["who", "what_id", "how"], axis=1).set_index(["who", "what_id"]).to_parquet("pairs.parquet")
    assert read("pairs.parquet") == EXPECTED
    table = pd.DataFrame({"item": [7, 8], "rating": [5, 1], "land": "de"}, pd.RangeIndex(1, 3, name="user"))
    table.to_parquet("range.parquet")
    assert read("range.parquet") == [(1, 7, 5), (2, 8, 1)]
    table.to_parquet("lost", partition_cols=["item"])
    assert "to_parquet(index=True)" in read("lost")
    table.to_parquet("kept", partition_cols=["item"], index=True)
    assert read("kept") == [(1, 7, 5), (2, 8, 1)]
