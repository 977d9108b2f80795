"""Floors of quality on public data. They skip unless FASTMC_DATA names its folder."""

import pytest

from bench.datasets import data_folder, held_out_loss, reference_split
from fastmc import GS1MC, InputError, evaluate, read_ratings
from tests.helpers import triples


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


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("formats/ml-latest-small_header.csv", {}, 12_736),
        ("formats/ml-latest-small_excel-stray-cells.csv", {}, 11_938),
        ("formats/ml-100k_double-colon.dat", {}, 13_278),
        ("formats/bx_semicolon_quoted_latin1.csv", {"encoding": "latin-1"}, 39_268),
        ("amazon-spam/profiles.txt", {}, 51_346 - 248),
    ],
)
def test_files_as_their_owners_saved_them(name, options, size):
    assert len(read_ratings(data_folder() / name, **options)) == size


def test_text_and_parquet_agree():
    text, parquet = (read_ratings(data_folder() / name) for name in ("ml-100k/u.data", "formats/ml-100k.parquet"))
    assert triples(text) == triples(parquet)


def test_votes_need_their_codes_explained():
    path, columns = (
        data_folder() / "us-senate/S116_votes.csv.gz",
        {"user": "icpsr", "item": "rollnumber", "rating": "cast_code"},
    )
    with pytest.raises(InputError, match="look like codes"):
        GS1MC().fit(read_ratings(path, **columns))
    train, test = read_ratings(path, **columns, likes=[1, 2, 3], dislikes=[4, 5, 6], missing=[0, 7, 8, 9]).split()
    assert GS1MC().fit(train).score(test) > 0.95
