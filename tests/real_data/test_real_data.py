"""Public data: floors of quality, and files as they come. All skip unless FASTMC_DATA names its folder."""

import pandas as pd
import pytest

from fastmc import CDMC, GS1MC, InputError, evaluate, read_ratings
from support.datasets import COLUMNS, data_folder, held_out_loss, load, reference_split
from tests.helpers import folded_in_batches, loss, triples


def log_loss(name, **options):
    split = reference_split(name, **options)
    return held_out_loss(GS1MC(like_at=split.like_at).fit(split.train), split)


@pytest.mark.parametrize(
    ("name", "ceiling"),
    {
        "ml-100k": 0.525,
        "ml-1m": 0.494,
        "douban": 0.525,
        "amazon": 0.483,
        "bowling-green": 0.328,
        "senate": 0.11,
    }.items(),
)
def test_binary_log_loss(name, ceiling):
    assert log_loss(name) <= ceiling


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "amazon", "bowling-green-passes", "jester"])
def test_grades_do_no_harm(name):
    assert log_loss(name, graded=True) <= log_loss(name) + 0.002


@pytest.mark.parametrize("graded", [False, True])
def test_lists_and_calibration(graded):
    splits = (reference_split("ml-1m", share=share, graded=graded) for share in (0.8, 0.95))
    lists, predictions = (evaluate(GS1MC().fit(split.train), split.test) for split in splits)
    assert lists["ndcg"] >= 0.38
    assert predictions["calibration_error"] < 0.01


@pytest.mark.parametrize("share", [0.1, 0.5])
@pytest.mark.parametrize(
    ("name", "estimator", "n_calls"), [("ml-100k", GS1MC(), 300), ("ml-100k", CDMC(3, 3), 30), ("ml-1m", GS1MC(), 10)]
)
def test_batching_hardly_matters(name, estimator, n_calls, share):
    train, test, *_ = reference_split(name, graded=True)
    cut = int(share * len(train))
    older = estimator.fit(train[:cut])
    at_once = loss(older.fold_in(train[cut:]), test)
    assert loss(folded_in_batches(older, train[cut:], n_calls), test) == pytest.approx(at_once, abs=0.01)


def long(reader, columns, **options):
    return lambda path: reader(path, **options)[columns].set_axis(COLUMNS, axis=1)


def wide(n_leading, **options):
    def melted(path):
        cells = pd.read_csv(path, **options).iloc[:, n_leading:].rename(columns=int).stack().dropna()
        return cells.reset_index().set_axis(COLUMNS, axis=1)

    return melted


LATEST = ["userId", "movieId", "rating"]
FIRST = [0, 1, 2]
ML_100K = long(lambda _: load("ml-100k"), COLUMNS)
POLIS = {"layout": "wide"}, wide(5, index_col=0)
# Each file's options, and how pandas reads it when it is told everything.
FILES = {
    "formats/ml-latest-small_header.csv": ({}, long(pd.read_csv, LATEST)),
    "formats/ml-latest-small_excel-stray-cells.csv": ({}, long(pd.read_csv, LATEST)),
    "formats/ml-latest-small.xlsx": ({}, long(pd.read_excel, LATEST, sheet_name="ratings", engine="openpyxl")),
    "formats/ml-100k_double-colon.dat": ({}, long(pd.read_csv, FIRST, sep="::", header=None, engine="python")),
    "formats/ml-100k.mtx": ({}, ML_100K),
    "formats/ml-100k.parquet": ({}, ML_100K),
    "ml-100k/u.data": ({}, ML_100K),
    "formats/bx_semicolon_quoted_latin1.csv": (
        {"encoding": "latin-1"},
        long(pd.read_csv, FIRST, sep=";", header=None, encoding="latin-1", converters={1: str.strip}),
    ),
    "formats/amazon_magazines.jsonl": (
        {},
        long(
            lambda path: pd.read_json(path, lines=True, dtype=False).sort_values("unixReviewTime", kind="stable"),
            ["reviewerID", "asin", "overall"],
        ),
    ),
    "formats/jester_wide_99.csv": ({"layout": "wide", "skip": 0, "missing": 99}, wide(1, header=None, na_values=99)),
    "polis/brexit.csv": POLIS,
    "polis/bowling-green.csv": POLIS,
    "amazon-spam/profiles.txt": ({}, long(pd.read_csv, FIRST, sep=" ", header=None)),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_their_owners_saved_them(name):
    (options, read_by_pandas) = FILES[name]
    path = data_folder() / name
    expected = read_by_pandas(path).drop_duplicates(["user", "item"], keep="last")
    assert triples(read_ratings(path, **options)) == sorted(expected.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("formats/bx_semicolon_quoted_latin1.csv", {}, "not utf-8 text.*encoding="),
        ("polis/brexit.csv", {}, 'layout="wide"'),
        ("formats/jester_wide_99.csv", {}, 'layout="wide"'),
        ("formats/jester_wide_99.csv", {"layout": "wide"}, "column 0.*skip="),
        ("formats/jester_wide_99.csv", {"layout": "wide", "missing": 99}, "column 0.*skip="),
        ("formats/jester_wide_99.csv", {"layout": "wide", "skip": 0}, "look like codes.*missing="),
    ],
)
def test_a_file_that_needs_an_option_names_it(name, options, message):
    with pytest.raises(InputError, match=message):
        GS1MC().fit(read_ratings(data_folder() / name, **options))


def test_votes_need_their_codes_explained():
    path = data_folder() / "us-senate/S116_votes.csv.gz"
    columns = {"user": "icpsr", "item": "rollnumber", "rating": "cast_code"}
    with pytest.raises(InputError, match="look like codes"):
        GS1MC().fit(read_ratings(path, **columns))
    train, test = read_ratings(path, **columns, likes=[1, 2, 3], dislikes=[4, 5, 6], missing=[0, 7, 8, 9]).split()
    assert GS1MC().fit(train).score(test) > 0.95
