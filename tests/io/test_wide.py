"""Files with a row for each user and a column for each item."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmc import InputError, Ratings, read_ratings
from fastmc.io.readers import input_file
from tests.helpers import triples

CLEAN = "user,tea,jam,bun\nann,3.5,0,\nbo,,,5\ncy,1,,1\n"
EXPECTED = [("ann", "jam", 0), ("ann", "tea", 3.5), ("bo", "bun", 5), ("cy", "bun", 1), ("cy", "tea", 1)]
BODY = CLEAN.partition("\n")[2]
SURVEY = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (30, 3)), columns=["tea", "jam", "bun"])


def with_column(name, cell, at_end=True):
    lines = CLEAN.splitlines()
    cells = [name, cell, cell, cell]
    parts = (lines, cells) if at_end else (cells, lines)
    return "".join(f"{first},{second}\n" for first, second in zip(*parts, strict=True))


HABITS = {
    "clean": (CLEAN, {}),
    "an unnamed index": (CLEAN.replace("user", ""), {}),
    "R's row names": (CLEAN.replace("user,", ""), {}),
    "an unknown name for the ids": (CLEAN.replace("user", "guest"), {}),
    "semicolons and decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "spaces after commas": (CLEAN.replace(",", ", "), {}),
    "a title and empty rows": ("Tasting,,,\nYear,2024,,\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"), {}),
    "empty columns": ("".join(f",{line},\n" for line in CLEAN.splitlines()), {}),
    "a form's times": (with_column("Timestamp", "2024-01-01 09:30", at_end=False), {}),
    "remarks": (with_column("Remarks", "checked"), {}),
    "a user without ratings": (CLEAN + "di,,NA,\n", {}),
    "ids by name": (with_column("age", "3", at_end=False).replace("user", "who"), {"user": "WHO", "skip": "age"}),
    "ids by position": (with_column("age", "3", at_end=False), {"user": 1, "skip": [0]}),
    "a code for unrated": (CLEAN.replace(",,", ",99,"), {"missing": 99}),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_wide_file_as_people_save_it(saved, habit):
    content, options = HABITS[habit]
    assert triples(read_ratings(saved(content), layout="wide", **options)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ann,4,\nbo,,1\n", [("ann", 1, 4), ("bo", 2, 1)]),
        (",4,\n5,4,1\n,,\n5,,\n", [(0, 1, 4), (1, 0, 5), (1, 1, 4), (1, 2, 1), (3, 0, 5)]),
        ("101,4,4\n205,,1\n", [(101, 1, 4), (101, 2, 4), (205, 2, 1)]),
        ("tea,jam\nyes,no\nyes,\n", [(0, "jam", 0), (0, "tea", 1), (1, "tea", 1)]),
        (",0,1\n0,1,\n1,0,1\n", [(0, 0, 1), (1, 0, 0), (1, 1, 1)]),
        ("101,205,307\n1,,5\n1,2,\n", [(0, 101, 1), (0, 307, 5), (1, 101, 1), (1, 205, 2)]),
        ("participant,group-id,n-votes,0,1\n5,1,2,-1,0\n", [(5, 0, -1), (5, 1, 0)]),
    ],
)
def test_the_header_and_the_ids_may_each_be_absent(saved, content, expected):
    assert triples(read_ratings(saved(content), layout="wide")) == expected


@given(st.integers(0, 999), st.integers(20, 400))
def test_a_wide_file_is_its_matrix(tmp_path_factory, seed, block_bytes):
    random = np.random.default_rng(seed)
    path = tmp_path_factory.mktemp("wide") / "wide.csv"
    matrix = pd.DataFrame(random.choice([0, 1, 2.5, np.nan], random.integers(3, 30, 2))).add_prefix("i")
    matrix.to_csv(path)
    with mock.patch.object(input_file, "BLOCK_BYTES", block_bytes):
        assert triples(read_ratings(path, layout="wide", n_jobs=2)) == triples(Ratings.from_matrix(matrix))


def test_a_saved_index_in_parquet_and_rows_that_count_on_across_files(saved, tmp_path):
    pd.read_csv(saved(CLEAN), index_col=0).rename_axis(None).to_parquet(tmp_path / "wide.parquet")
    assert triples(read_ratings(tmp_path / "wide.parquet", layout="wide")) == EXPECTED
    paths = [saved("tea,jam\n1,\n1,\n", "a.csv"), saved("bun,tea\n,0\n", "b.csv")]
    assert triples(read_ratings(paths, layout="wide")) == [(0, "tea", 1), (1, "tea", 1), (2, "tea", 0)]


def test_the_summary_says_what_was_taken(saved):
    summary = read_ratings(saved(HABITS["remarks"][0]), layout="wide").summary()
    assert ': wide; user = "user", 3 items from "tea" to "bun"; left out "Remarks"\n' in summary


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("bo,,", "bo,,five"), 'line 3, column "jam": the rating "five"'),
        (CLEAN + ",1,,\n", 'line 5, column "tea": the user id is empty'),
        (CLEAN + "di,1\n", "line 5 has 2 cells"),
        (CLEAN + "Total,4.5,0,6\n", 'line 5: "Total" sums up the table'),
        (with_column("Average", "3"), 'summed up in column "Average"'),
        (CLEAN.replace("jam", "tea"), '2 columns are called "tea"'),
        ("user,sex,1,2,3\nann,1,1,0,1\n", 'unlike column "sex".*skip='),
        (SURVEY.assign(age=range(20, 50)).to_csv(), 'from 1 to 5, and far beyond in column "age".*skip='),
        (SURVEY.assign(guest="x").to_csv(index=False), 'only text in column "guest".*user='),
        ("1,2,3\n3,1,2\n2,2,1\n", "could be a header or ratings"),
        ("user,item,rating\n1,2,3\n", "has a row a rating"),
        ("user,tea,jam\n", "no ratings"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(content), layout="wide")


def test_an_empty_skip_keeps_every_column(saved):
    ratings = read_ratings(saved(with_column("Total", "3")), layout="wide", skip=[])
    assert ratings.items.ids.tolist() == ["Total", "bun", "jam", "tea"]


@pytest.mark.parametrize("width", [2, 3, 4, 5, 30])
@pytest.mark.parametrize("values", [[1, 2, 3, 4, 5], [0, 1], ["yes", "no"], [-9.5, 0.25, 3, 8.75]], ids=str)
@pytest.mark.parametrize("names", [None, "i{}", "10{}"])
@pytest.mark.parametrize("ids", [None, "u{}", "{}"])
def test_a_wide_table_is_never_read_as_a_long_one(saved, width, values, names, ids):
    table = pd.DataFrame(np.random.default_rng(0).choice(values, (40, width)))
    table = table.rename(index=(ids or "").format, columns=(names or "{}").format).rename_axis("user")
    with pytest.raises(InputError, match=r'layout="wide"|found no rating column'):
        read_ratings(saved(table.to_csv(index=ids is not None, header=names is not None)))


def test_nor_is_a_wide_frame_unless_its_item_column_is_named():
    table = SURVEY.iloc[:, :2].rename_axis("user").reset_index()
    with pytest.raises(InputError, match="looks wide"):
        Ratings.from_frame(table)
    assert len(Ratings.from_frame(table, item="tea")) == 30
