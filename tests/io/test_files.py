"""Long tables in delimited text."""

import csv
import gzip
import io
import threading
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmc import GS1MC, InputError, Ratings, read_ratings
from fastmc.io.readers import input_file
from fastmc.io.readers.by_id import read_attributes, read_titles
from fastmc.io.readers.layout import Layout
from fastmc.runtime import memory
from tests.helpers import frame, p_like, triples

CLEAN = "user,item,rating\n1,tea,3.5\n1,jam,0\n2,tea,5\n"
EXPECTED = [(1, "jam", 0), (1, "tea", 3.5), (2, "tea", 5)]
BODY = CLEAN.partition("\n")[2]


HABITS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": BODY.replace(",", " "),
    "aligned": "user  item\trating\n" + BODY.replace(",", "   ").replace("\n", " \n  "),
    "double colons": BODY.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "no header": BODY,
    "no header, with times": BODY.replace("\n", ",881250949\n"),
    "unknown header": "who,what,how\n" + BODY,
    "upper case": "USER,ITEM,RATING\n" + BODY,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mark and no header": "\ufeff" + BODY,
    "old Mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Ratings, exported 2024\n\n" + CLEAN,
    "padded title": "Café ratings,,\nYear,2024,\n,,\n" + CLEAN,
    "title and no header": "Ratings\n" + BODY,
    "comment": "# user,item,1\n" + CLEAN,
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "trailing separators and no header": BODY.replace("\n", ",\n"),
    "no last line break": CLEAN.strip(),
    "float ids": "user,item,rating\n1.0,tea,3.5\n1,jam,0\n2.0,tea,5\n",
    "date and time": "user,item,rating,date,time\n" + BODY.replace("\n", ",01/02/2024,09:30\n"),
    "NumPy's ids": "1.000e+00 tea 3.5\n1.000e+00 jam 0\n2.000e+00 tea 5\n",
    "a number among the names": "user,item,rating,2024\n" + BODY.replace("\n", ",x\n"),
    "row index": ",user,item,rating\n0,1,tea,3.5\n1,1,jam,0\n2,2,tea,5\n",
    "R's row names": '"user","item","rating"\n"1",1,"tea",3.5\n"2",1,"jam",0\n"3",2,"tea",5\n',
    "other order and more": 'rating,note,item,user\n3.5,"a, ""b""\nc",tea,1\n0,,jam,1\n5,,tea,2\n',
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_as_people_save_it(saved, habit):
    ratings = read_ratings(saved(HABITS[habit]))
    assert triples(ratings) == EXPECTED
    assert ratings.cells.n_empty == 0


def test_compressed_and_parquet(saved, tmp_path):
    assert triples(read_ratings(saved(gzip.compress(CLEAN.encode()), "r[1]*.csv.gz"))) == EXPECTED
    frame(*EXPECTED).assign(other=1).iloc[:, ::-1].to_parquet(tmp_path / "ratings.bin")
    assert triples(read_ratings(tmp_path / "ratings.bin")) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved(("Café\n" + CLEAN + "3,thé,1\n").encode(encoding))
    assert triples(read_ratings(path, encoding=encoding)) == [*EXPECTED, (3, "thé", 1)]
    with pytest.raises(InputError, match="Name its encoding"):
        read_ratings(path)


def test_late_rows_are_cast_as_strictly_as_early_ones(saved):
    early = "user,item,rating\n" + "".join(f"{user},1,4\n" for user in range(40_000))
    rows = triples(read_ratings(saved(early + "007,1,3.5\nNA,1,1\n")))
    assert {("007", 1, 3.5), ("7", 1, 4), ("NA", 1, 1)} <= set(rows)
    with pytest.raises(InputError, match="not utf-8 text"):
        read_ratings(saved(early.encode() + b"\xe9,1,1\n"))


def test_ids_that_sound_like_column_names_cost_no_rows(saved):
    assert len(read_ratings(saved("ann,tea,yes\nstudent,book,no\nbo,jam,no\n"))) == 3


def test_columns_by_name_or_position(saved):
    path = saved("9,1,tea,good\n8,1,jam,bad\n")
    ratings = read_ratings(path, user=1, item="2", rating=3, likes=["good"], dislikes=["bad"])
    assert triples(ratings) == [(1, "jam", 0), (1, "tea", 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN + "\n,,\n3,tea,five\n", r'ratings.csv, line 9: the rating "five" is not a number'),
        (CLEAN + "3,tea\n4,tea,1\n", "line 5 has 2 cells"),
        (CLEAN.replace(",", "\t") + "3\t\ttea\t1\n", "line 5 has 4 cells"),
        (CLEAN + "3,tea,3,5\n", "line 5 has 4 cells"),
        ("1,2\n" + BODY, "line 1 has 2 cells"),
        ("ann,tea,five\nann,jam,1\nbo,tea,2\n", 'line 1: the rating "five"'),
        (BODY + CLEAN, 'line 4: the rating "rating"'),
        ('user,item,rating,note\n1,1,1,"open\n2,2,2,x\n3,3,3,y\n', "line 2: a quotation mark"),
        ('user,item,note,rating\n1,1,"open,1\n2,2,"again,2\n', "line 2: a quotation mark"),
        ('user,item,rating,note\n1,1,1,"open\n' + "2,2,2,x\n" * 20_000, "line 2: .* or a cell is too long"),
        ("0,1,2\n5,5,1\n", "could be a header or a rating"),
        ("0,5,6,1\n1,5,7,0\n", "fourth column holds no times"),
        ("user,item,rating,date,time\n1,1,1,1,2\n1,1,0,2,1\n", "could each be the time column"),
        ("user,isbn,rating\n1,9.78031E+12,5\n", 'line 2: the item id "9.78031E.12" has lost digits'),
        ("user,item,rating\n", "no ratings"),
        ("user,item\n1,2\n", "no rating column"),
        ("", "is empty"),
        ("just_words\n", "holds no table"),
        ("x" * 20_000_000, "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(content))


def test_files_that_cannot_be_read(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path, "is a folder"),
        (tmp_path / "*.tsv", "no file matches"),
        (saved(CLEAN, "broken.parquet"), "cannot be read"),
        (saved(gzip.compress(CLEAN.encode() * 999)[:-20], "cut.csv.gz"), "cannot be read"),
    ]:
        with pytest.raises(InputError, match=message):
            read_ratings(path)


@pytest.mark.parametrize("neighbour", ["8", "2.310", "x", "008", "8.0", '"1,500"'])
def test_an_id_does_not_depend_on_its_neighbours(saved, neighbour):
    meanings = {"1e+05": "100000", "7.0": "7", "7.000e+00": "7", " 7 ": "7", '"1,204"': "1,204"}
    meanings |= {cell: cell for cell in ("1.204", "1.000", "1 204", "007", "1.5e+00")}
    for cell, expected in meanings.items():
        rows = triples(read_ratings(saved(f"user,item,rating\n{cell},1,1\n{neighbour},1,0\n")))
        assert [str(user) for user, _, rating in rows if rating == 1] == [expected]


cells = st.sampled_from(["7", "0", "12345678901", "9" * 19, "007", "-3", "ann", "é", "a,b", 'a"b', "a\nb", "0x1F"])


@given(
    st.lists(st.tuples(st.integers(0, 300).map(str) | cells, cells, st.sampled_from(["1", "2", "3.5", ""]), cells)),
    st.integers(1, 120),
    st.sampled_from(["\n", "\r\n", "\n\n", "\n,,,\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_blocks_and_threads_change_nothing(tmp_path_factory, rows, block_bytes, ending, quoting):
    rows = [("x", "y", "1", ""), *rows]
    path = tmp_path_factory.mktemp("blocks") / "ratings.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write("user,item,rating,note\n")
        for row in rows:
            line = io.StringIO()
            csv.writer(line, quoting=quoting).writerow(row)
            file.write(line.getvalue().removesuffix("\r\n") + ending)
    with mock.patch.object(input_file, "BLOCK_BYTES", block_bytes):
        ratings = read_ratings(path, n_jobs=3)
    expected = {(user, item): float(rating) for user, item, rating, _ in rows if rating}
    assert triples(ratings) == sorted((*pair, rating) for pair, rating in expected.items())


@pytest.mark.parametrize("options", [{}, {"quoting": csv.QUOTE_ALL, "lineterminator": "\r\n"}, {"sep": " "}], ids=str)
def test_threads_share_the_parsing_and_leave_arrow_as_it_was(thumbs, tmp_path, monkeypatch, options):
    data = thumbs.head(30_000)
    threads = set()
    read_csv = pyarrow.csv.read_csv

    def watched(*arguments):
        threads.add(threading.get_ident())
        return read_csv(*arguments)

    data.to_csv(tmp_path / "ratings.csv", index=False, **options)
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(pyarrow.csv, "read_csv", watched)
    monkeypatch.setattr(Layout, "records", lambda _: pytest.fail("A plain file went row by row."))
    before = pa.cpu_count(), pa.io_thread_count()
    for n_jobs in 1, 2:
        assert triples(read_ratings(tmp_path / "ratings.csv", n_jobs=n_jobs)) == triples(Ratings.from_frame(data))
        assert len(threads) == n_jobs
    assert (pa.cpu_count(), pa.io_thread_count()) == before


def test_a_fault_in_a_late_block_is_named(saved, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 64)
    early = "user,item,rating\n" + "".join(f"{user},1,4\n,,\n\n" for user in range(100))
    for last, message in ("1,2,five", 'line 302: the rating "five"'), ('1,2,"3', "line 302: a quotation mark"):
        with pytest.raises(InputError, match=message):
            read_ratings(saved(f"{early}{last}\n"))


def test_a_file_too_large_is_refused_while_it_is_read(saved, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 64)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 100)
    with pytest.raises(InputError, match=r"Reading .* needs about"):
        read_ratings(saved(CLEAN + BODY * 1000 + "a fault that is never reached\n"), n_jobs=1)


def test_the_summary_says_what_was_taken(saved):
    path = saved("is_correct,note,problem_id,Student,date\ny,,1,ann,5\nn,,2,ann,6\n?,,3,ann,7\n")
    assert read_ratings(path, likes="y", dislikes="n", missing="?").summary().splitlines()[1:3] == [
        f'read {path}: long; user = "Student", item = "problem_id", rating = "is_correct", time = "date"; '
        'left out "note"',
        "codes: likes = y; dislikes = n; missing = ?",
    ]


def test_a_column_can_be_skipped(saved):
    assert triples(read_ratings(saved("0,1,tea,3.5\n1,1,jam,0\n2,2,tea,5\n"), skip=0)) == EXPECTED


@pytest.mark.parametrize(("like", "dislike"), [(0, 1), (6, 1), ("no", "yes"), ("ham", "spam")])
def test_a_file_is_read_by_a_models_names_and_codes(train, tmp_path, like, dislike):
    coded = train.assign(rating=np.where(train.rating >= 4, like, dislike)).set_axis(["who", "what", "how"], axis=1)
    ratings = Ratings.from_frame(coded, likes=[like], dislikes=[dislike])
    model = GS1MC(max_iter=3).fit(ratings)
    coded.iloc[:, [1, 0, 2]].to_csv(tmp_path / "again.csv", index=False)
    assert triples(read_ratings(tmp_path / "again.csv", model=model)) == triples(ratings)
    if like != "ham":  # ratings that were read without the model mean to it what their table would
        unexplained = Ratings.from_frame(coded)
        assert_array_equal(p_like(model.fold_in(unexplained), ratings), p_like(model.fold_in(ratings), ratings))


def test_a_code_is_remembered_however_it_is_spelled(saved):
    path = saved("user,item,rating\n1,1,0\n1,2,1\n2,1,1.0\n")
    ratings = read_ratings(path, likes=0, dislikes=1)
    again = read_ratings(path, model=GS1MC().fit(ratings))
    assert triples(again) == triples(ratings) == [(1, 1, 1), (1, 2, 0), (2, 1, 0)]


def test_attributes_and_titles_without_a_header(saved):
    path = saved("1::Up: A Tale | 2::A|B\n\n2::1984::B\n", "movies.dat")
    assert read_titles(path).to_dict() == {1: "Up: A Tale | 2", 2: "1984"}
    assert read_attributes(path, "item")["2"].to_dict() == {1: ["A", "B"], 2: "B"}
    assert read_attributes(saved("ann,north\nbo,north\n"), "user").index.tolist() == ["ann", "bo"]
    assert read_attributes(saved("user,0,1\nann,0,1\n,,\n"), "user").to_dict("index") == {"ann": {"0": 0, "1": 1}}


@pytest.mark.parametrize("top", ["guest,job,age\n", "Guests,May,\nguest,job,age\n", "job,age\n", ",job,age\n"])
def test_a_value_that_sounds_like_a_column_name_starts_no_table(saved, top):
    table = read_attributes(saved(top + "ann,student,20\nbo,cook,30\ncy,cook,\n"), "user")
    assert table.job.to_dict() == {"ann": "student", "bo": "cook", "cy": "cook"}


def test_attributes(saved):
    table = read_attributes(saved("Films\nyear;movieId;genres;zip\n1995;1;A|B;01\n;2;B;02\n"), "item")
    assert table.index.tolist() == [1, 2]
    assert table.year[1] == 1995
    assert pd.isna(table.year[2])
    assert table.genres.tolist() == [["A", "B"], "B"]
    assert table.zip.tolist() == ["01", "02"]


def test_numbers_and_labels_among_features(saved):
    table = read_attributes(saved("item;size;kind\n1; 2.5 ;a\n2;3,5;\n3;NA;7\n4;-1e2; b|c\n5;;a\n"), "item")
    assert table["size"].fillna(99).tolist() == [2.5, 3.5, 99, -100, 99]
    assert table["kind"].dropna().to_dict() == {1: "a", 3: "7", 4: ["b", "c"], 5: "a"}


def test_a_failed_formula_leaves_a_feature_numeric(saved):
    table = read_attributes(saved("item,price\na,1.5\nb,#DIV/0!\nc,2\n"), "item")
    assert table.price.fillna(-1).tolist() == [1.5, -1, 2]


def test_no_feature_is_lost_to_another_of_its_name(saved):
    with pytest.raises(InputError, match='2 columns are called "genre"'):
        read_attributes(saved("item,genre,genre\n1,a,b\n2,c,d\n"), "item")


def test_a_saved_row_index_is_no_feature(saved, tmp_path):
    pd.DataFrame({"item": [7, 3, 5], "year": [1, 2, 3]}, index=[4, 9, 2]).to_parquet(tmp_path / "items.parquet")
    for path in tmp_path / "items.parquet", saved("Unnamed: 0,item,year\n4,7,1\n9,3,2\n2,5,3\n"):
        assert read_attributes(path, "item").to_dict() == {"year": {7: 1, 3: 2, 5: 3}}


def test_features_without_any_column(saved):
    with pytest.raises(InputError, match="it has no columns"):
        read_attributes(saved("[{}]", "items.json"), "item")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("fault", "cause"), [("é,b,five", ": the rating"), ("é,b", " has 2 cells")])
def test_finding_a_late_fault_walks_only_its_block(saved, monkeypatch, encoding, end, fault, cause):
    lines = ["Títle", "user,item,rating", *(f"é{row},b,1" if row % 9 else "" for row in range(3000)), fault, "a,b,1"]
    records = Layout.records
    walked = []

    def watched(layout):
        for record in records(layout):
            walked.append(record)
            yield record

    monkeypatch.setattr(input_file, "BLOCK_BYTES", 101)
    monkeypatch.setattr(Layout, "records", watched)
    with pytest.raises(InputError, match=f"line 3,003{cause}"):
        read_ratings(saved(end.join(lines).encode(encoding)), encoding=encoding)
    assert len(walked) < 40


def test_a_row_of_totals_is_no_user(saved):
    rows = "user,item,rating\nann,1,4\nbo,2,5\nbo,1,2\n"
    with pytest.raises(InputError, match='line 5: "Total" sums up the table'):
        read_ratings(saved(rows + "Total,4,11\n"))
    assert ("total", 4, 5) in triples(read_ratings(saved(rows + "total,4,5\n")))
