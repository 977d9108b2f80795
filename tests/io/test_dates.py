"""Dates as spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc import GS1MC, InputError, Ratings, prepare, read_ratings
from tests.helpers import triples
from tests.io.stores import small_steps

# Only the last one tells the day from the month.
TIMES = pd.to_datetime(["2024-02-01 00:05", "2024-01-02 12:00", "2023-05-04 23:59"] * 9 + ["2024-01-13 09:30"]).as_unit(
    "us"
)


def table(times):
    return pd.DataFrame({"user": range(len(times)), "item": 1, "rating": np.arange(len(times)) % 2, "date": times})


def dates_of(ratings):
    return ratings.cells.times.view(f"M8[{ratings.cells.time_unit}]")


@pytest.fixture(params=["frame", "file", "store"])
def read(request, saved, tmp_path):
    def read_times(texts, **options):
        if request.param == "frame":
            return Ratings.from_frame(table(texts), **options)
        rows = table(texts)
        paths = [saved(rows[:-1].to_csv(index=False), "a.csv"), saved(rows[-1:].to_csv(index=False), "b.csv")]
        if request.param == "file":
            return read_ratings(paths, **options)
        with small_steps(5, 100):
            return prepare(paths, tmp_path / "store", **options)

    return read_times


@pytest.mark.parametrize("clock", ["", " %H:%M", ", %I:%M:%S %p"])
@pytest.mark.parametrize("date", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"])
def test_one_format_is_found_for_the_whole_column(read, date, clock):
    assert_array_equal(dates_of(read(TIMES.strftime(date + clock))), TIMES if clock else TIMES.normalize())


def test_empty_cells_short_numbers_and_zones(read):
    texts = [""] * 30 + ["1/2/2024", "1/2/2024 0:30 +0200", "", "1/13/2024 11:30 PM -0500"]
    expected = ["NaT"] * 30 + ["2024-01-02", "2024-01-01T22:30", "NaT", "2024-01-14T04:30"]
    assert_array_equal(dates_of(read(texts)), np.array(expected, "M8[us]"))
    assert read([""] * 130 + ["7", "5"]).cells.times.tolist() == [-np.inf] * 130 + [7, 5]


@pytest.mark.parametrize("time_format", ["%d/%m/%Y", "%d/%m/%Y %H:%M"])
def test_dates_that_could_be_swapped_need_their_format(read, time_format):
    texts = TIMES[:-1].strftime("%d/%m/%Y %H:%M")
    ratings = read(texts)
    with pytest.raises(InputError, match=r'"01/02/2024" is not clear: .*2024-02-01 or 2024-01-02.*format="%d/%m/%Y"'):
        ratings.split(0.2, by="time")
    assert_array_equal(dates_of(read(texts, time_format=time_format)), TIMES[:-1])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["13/01/2024"] * 20 + ["01/13/2024"], '"01/13/2024" is not clear'),
        (["13/01/2024", "30/02/2024"], '"30/02/2024" is not clear'),
        (["13/01/2024", "13/01/2024 25:00"], '"13/01/2024 25:00" is not clear'),
        (["24/01/13", "24/01/30"], 'time_format="%y/%m/%d"'),
    ],
)
def test_no_format_is_forced_on_a_column(read, texts, message):
    assert message in read(texts).cells.time_error


def test_a_given_format_reads_numbers_and_must_fit(read):
    assert_array_equal(dates_of(read([13012024, 14012024], time_format="%d%m%Y"))[0], np.datetime64("2024-01-13"))
    with pytest.raises(InputError, match='"1/13/2024" does not fit'):
        read(["1/2/2024", "1/13/2024"], time_format="%d/%m/%Y")
    with pytest.raises(InputError, match="time_format must hold codes"):
        read(["1/2/2024", "1/13/2024"], time_format="dd/mm/yyyy")


@pytest.mark.parametrize(("time_format", "expected"), [("%d/%m/%Y", "2024-04-03"), ("%m/%d/%Y", "2024-03-04")])
def test_a_model_reads_one_day_as_it_read_its_training_table(read, saved, tmp_path, time_format, expected):
    GS1MC(rank=1, max_iter=2).fit(read(TIMES.strftime(time_format))).save(tmp_path / "model.fastmc")
    batch = saved(table(["03/04/2024 10:00"]).to_csv(index=False))
    ratings = read_ratings(batch, model=fastmc.load(tmp_path / "model.fastmc"))
    assert dates_of(ratings)[0] == np.datetime64(expected + "T10:00")


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("01022024", "31012024"),
        ("1022024", "31012024"),
        ("01012024", "12312023"),
        ("01022024 08:00", "31012024 09:00"),
        ("20240201", "20240131"),
        ("31012024", "30999999"),
    ],
)
def test_compact_dates_sort_by_time(saved, newer, older):
    path = saved(f"user,item,rating,date\na,x,5,{newer}\na,x,1,{older}\nb,y,2,\n")
    assert triples(read_ratings(path)) == [("a", "x", 5), ("b", "y", 2)]


@pytest.mark.parametrize("date", ["%d%m%Y", "%m%d%Y"])
def test_compact_dates_that_lost_their_first_zero(read, date):
    assert_array_equal(dates_of(read(TIMES.strftime(date).astype(int))), TIMES.normalize())
