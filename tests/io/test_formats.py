"""Formats other than delimited text, several files at once, and standard input."""

import bz2
import gzip
import io
import json
import os
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

from fastmc import InputError, read_ratings
from fastmc.io.readers import input_file
from fastmc.io.readers.by_id import read_attributes, read_titles
from fastmc.io.readers.input_paths import input_files
from tests.helpers import frame, triples, write_parquet

EXPECTED = [(1, "jam", 0), (1, "tea", 3.5), (2, "tea", 5)]
TABLE = frame(*EXPECTED)
MATRIX = scipy.sparse.coo_array(([0, 3.5, 5], ([0, 0, 4], [1, 2, 2])), shape=(9, 9))


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def workbook(**sheets):
    def write(content):
        with pd.ExcelWriter(content, engine="openpyxl") as book:
            for name, table in sheets.items():
                table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)

    return written(write)


FORMATS = {
    "csv": lambda table: table.to_csv(index=False).encode(),
    "csv.gz": lambda table: gzip.compress(FORMATS["csv"](table)),
    "CSV.BZ2": lambda table: bz2.compress(FORMATS["csv"](table)),
    "parquet": lambda table: written(table.to_parquet),
    "jsonl": lambda table: table.to_json(orient="records", lines=True).encode(),
    "json.gz": lambda table: gzip.compress(FORMATS["jsonl"](table)),
    "json": lambda table: table.to_json(orient="records", indent=2).encode(),
    "xlsx": lambda table: workbook(Ratings=table),
}


@pytest.fixture
def piped(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_from_a_file_and_from_standard_input(saved, piped, suffix):
    content = FORMATS[suffix](TABLE.assign(note="x").iloc[:, ::-1])
    assert triples(read_ratings(saved(content, f"ratings.{suffix}"))) == EXPECTED
    piped(content)
    assert triples(read_ratings("-")) == EXPECTED


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_holds_wide_tables_features_and_titles(saved, suffix):
    wide = TABLE.pivot(index="user", columns="item", values="rating").reset_index()
    assert triples(read_ratings(saved(FORMATS[suffix](wide), f"wide.{suffix}"), layout="wide")) == EXPECTED
    items = pd.DataFrame({"year": [1995, 2001], "movieId": [7, 3], "Title": ["Up", "a|b"]})
    path = saved(FORMATS[suffix](items), f"items.{suffix}")
    assert read_attributes(path, "item").year.to_dict() == {7: 1995, 3: 2001}
    assert read_titles(path).to_dict() == {7: "Up", 3: "a|b"}


@pytest.mark.parametrize(
    ("suffix", "place"),
    [("jsonl", "line 2"), ("json", "record 2"), ("xlsx", 'sheet "Ratings", row 5'), ("parquet", "row 1 ")],
)
def test_a_fault_has_its_place_in_every_format(saved, suffix, place):
    with pytest.raises(InputError, match=f'{place}.*the rating "five"'):
        read_ratings(saved(FORMATS[suffix](TABLE.assign(rating=["1", "five", "2"])), f"ratings.{suffix}"))


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "jsonl", "json", "xlsx"])
def test_a_file_cut_short_is_an_error(saved, suffix):
    with pytest.raises(InputError, match=f"ratings.{suffix}"):
        read_ratings(saved(FORMATS[suffix](TABLE)[:-12], f"ratings.{suffix}"))


def test_a_named_pipe():
    reading, writing = os.pipe()
    os.write(writing, FORMATS["csv"](TABLE))
    os.close(writing)
    assert triples(read_ratings(f"/dev/fd/{reading}")) == EXPECTED
    os.close(reading)


def test_json_values_may_change_their_type(saved, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 1000)
    records = [{"user": user, "item": "2024-01-01", "rating": 4, "more": {"a": [user]}} for user in range(300)]
    records += [{"user": "007", "item": "x", "rating": 3.5}, {"item": "x", "user": 2**63 + 1, "rating": "2"}]
    lines = "\n".join(map(json.dumps, records))
    rows = triples(read_ratings(saved(f"\ufeff{lines}\n\n", "ratings.jsonl")))
    assert len(rows) == 302
    assert {("7", "2024-01-01", 4), ("007", "x", 3.5), (str(2**63 + 1), "x", 2)} <= set(rows)
    for last, message in ('{"user": [1]}', "line 303: user holds several values"), ("[1]", "303 is not a JSON object"):
        with pytest.raises(InputError, match=message):
            read_ratings(saved(f"{lines}\n{last}", "ratings.jsonl"))
    with pytest.raises(InputError, match="Name its encoding"):
        read_ratings(saved(lines.encode() + b'\n{"user": 1, "item": "\xe9", "rating": 1}', "ratings.jsonl"))


def test_the_sheet_is_found_or_asked_for(saved):
    films = pd.DataFrame({"item": ["tea", "jam"], "title": ["Tea", "Jam"]})
    ratings = read_ratings(saved(workbook(Films=films, Blank=pd.DataFrame(), Votes=TABLE), "one.xlsx"))
    assert triples(ratings) == EXPECTED
    assert 'sheet "Votes"' in ratings.summary()
    path = saved(workbook(May=TABLE[:1], June=TABLE), "two.xlsx")
    assert triples(read_ratings(path, sheet="june")) == triples(read_ratings(path, sheet=1)) == EXPECTED
    for sheet, message in (None, '"May", "June". Name one with sheet='), ("July", 'no sheet called "July"'):
        with pytest.raises(InputError, match=message):
            read_ratings(path, sheet=sheet)


def test_a_workbook_keeps_text_as_text_and_refuses_rounded_ids(saved):
    table = frame(("007", 5, 1), (7, 5, 0))
    assert triples(read_ratings(saved(workbook(A=table), "a.xlsx"))) == [("007", 5, 1), ("7", 5, 0)]
    with pytest.raises(InputError, match="has lost digits"):
        read_ratings(saved(workbook(A=table.assign(user=1.234567890123456e18)), "a.xlsx"))


def test_a_workbook_without_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r'pip install -e "\.\[excel\]" in a clone'):
        read_ratings(saved(FORMATS["xlsx"](TABLE), "a.xlsx"))


def test_matrices_keep_their_zeros_and_their_own_numbering(saved):
    market = written(lambda content: scipy.io.mmwrite(content, MATRIX))
    for content in market, gzip.compress(market), b"\xef\xbb\xbf" + market.strip():
        assert triples(read_ratings(saved(content, "a.mtx"))) == [(1, 2, 0), (1, 3, 3.5), (5, 3, 5)]
    dense = written(lambda content: scipy.io.mmwrite(content, np.array([[1, np.nan, 0]])))
    assert triples(read_ratings(saved(dense, "a.mtx"))) == [(1, 1, 1), (1, 3, 0)]
    for kind in "coo", "csr", "csc":
        path = saved(b"", "a.npz")
        scipy.sparse.save_npz(path, MATRIX.asformat(kind))
        assert triples(read_ratings(path, layout="wide")) == [(0, 1, 0), (0, 2, 3.5), (4, 2, 5)]


def zipped(content):
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("ratings.csv", "1,2,3")


BANNER = b"%%MatrixMarket matrix coordinate real general\n"
BAD_OFFSETS = {"format": "csr", "shape": [2, 2], "data": [1], "indices": [0], "indptr": [0, 10**9, 1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BANNER + b"2 2 99999999999\n1 1 1\n", "too short"),
        (BANNER + b"2 2 2\n1 1 1\n", "cannot be read as a Matrix Market file"),
        (BANNER + b"2 2 1\n3 1 1\n", "cannot be read as a Matrix Market file"),
        (BANNER + b"2 2 1\n1 1 3,5\n", "cannot be read as a Matrix Market file"),
        (BANNER.replace(b"real", b"integer") + b"2 2 1\n1 1 3.5\n", "cannot be read as a Matrix Market file"),
        (written(lambda content: np.savez(content, np.ones((2, 2)))), "save_npz"),
        (written(lambda content: np.savez(content, **BAD_OFFSETS)), "save_npz"),
        (written(zipped), "Unpack it"),
    ],
    ids=range(8),
)
def test_what_is_no_matrix_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(content, "ratings"))


def test_many_files_are_one_table_in_the_order_of_their_numbers(saved, tmp_path):
    paths = [
        saved("who,what,how\n7,tea,1\n", "part-2.csv"),
        saved("", "part-3.csv"),
        saved("who,what,how\n", "part-4.csv"),
        saved("what;who;how\ntea;7.0;2.5\njam;8;1\n", "part-10.csv"),
    ]
    for path in tmp_path / "part-*.csv", f"{tmp_path}/**/*.csv", [*paths, paths[0]]:
        assert triples(read_ratings(path)) == [(7, "tea", 2.5), (8, "jam", 1)]
        assert input_files(path) == paths
    assert input_files(["-", paths[0]]) == paths[:1]
    more = saved(FORMATS["parquet"](frame(("007", "tea", 5))), "more.parquet")
    assert triples(read_ratings([paths[0], more])) == [("007", "tea", 5), ("7", "tea", 1)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("item,user,rating\n1,1,1\n2,2,five\n", 'b.csv, line 3: the rating "five"'),
        ("tea,1,5\njam,1,4\n", "each its header"),
        ("item,user,rating,time\n1,1,1,1\n", "need the same columns"),
    ],
)
def test_a_file_unlike_the_others_is_named(saved, second, message):
    with pytest.raises(InputError, match=message):
        read_ratings([saved("item,user,rating\ntea,1,2\n", "a.csv"), saved(second, "b.csv")])


def test_parquet_as_databases_export_it(tmp_path):
    users = pa.array([7, 10**15], pa.decimal128(38))
    items = pa.array(["tea", "jam"], pa.string_view())
    write_parquet(pa.table({"USER_ID": users, "ITEM": items, "RATING": [1, 0]}), tmp_path / "r.parquet")
    assert triples(read_ratings(tmp_path / "r.parquet")) == [(7, "tea", 1), (10**15, "jam", 0)]


def test_parquet_with_a_name_twice(tmp_path):
    table = pa.table([[1, 2]] * 4, ["user", "item", "rating", "rating"])
    write_parquet(table, tmp_path / "r.parquet")
    with pytest.raises(InputError, match='2 columns are called "rating"'):
        read_ratings(tmp_path / "r.parquet", rating=3)


def test_a_codec_that_is_not_for_text(saved):
    with pytest.raises(InputError, match='no encoding called "hex"'):
        read_ratings(saved("1,2,3\n"), encoding="hex")
